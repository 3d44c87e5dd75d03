"""The names of nodes: the ids that they stand for, and their indices."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._support.feedback import warn

# Each side's prefix, or "" if there are no sides, and the Arrow type of its ids. None: from a text.
IdTypes = dict[str, str | None]

_MAX_SUGGESTED_FROM = 50_000
_PLAIN = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\u2060\ufeff")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def plain_spelling(name: str) -> str:
    """With composed accents and ordinary spaces, and without invisible characters."""
    return normalize("NFC", name).translate(_PLAIN)


class Names(list[str]):
    """Names as text, which remember the type of the ids that they were made from."""

    def __init__(self, names: Iterable[str] = (), id_types: IdTypes | None = None) -> None:
        super().__init__(names)
        self.id_types = id_types or {"": None}

    @staticmethod
    def of(ids: Sequence[Any]) -> "Names":
        if isinstance(ids, Names):
            return ids
        ids = ids.tolist() if isinstance(ids, Tensor) else ids
        kinds = set(map(type, ids))
        is_whole = all(issubclass(kind, Integral) and kind is not bool for kind in kinds)
        is_real = all(issubclass(kind, float) for kind in kinds)
        return Names(map(str, ids), {"": None if is_whole else "double" if is_real else "string"})

    def ids(self) -> dict[str, Any]:
        """The ids in their own type, as an Arrow array for each side. The sides come in turn."""
        import pyarrow as pa

        found = {}
        for prefix, id_type in self.id_types.items():
            own = [name.removeprefix(prefix) for name in self if name.startswith(prefix)]
            if id_type is None and all(map(_INTEGER.fullmatch, own)):
                id_type = "int64" if max(map(abs, map(int, own)), default=0) < 2**63 else None
            found[prefix.removesuffix(":")] = pa.array(own, pa.string()).cast(id_type or "string")
        return found


class NodeNames(Names):
    """The names of an embedding or of distances. −1, which pads a list of nodes, has none."""

    def __getitem__(self, index: Any) -> Any:
        is_padding = not isinstance(index, slice) and index == -1
        return None if is_padding else super().__getitem__(index)

    def __contains__(self, name: object) -> bool:
        return name in self._indices

    def find(self, names: Any) -> Tensor:
        """The indices of one name or of some, which are compared as text."""
        if hasattr(names, "__array__"):
            names = names.tolist() if isinstance(names, Tensor) else np.asarray(names).tolist()
        is_one = isinstance(names, tuple | frozenset) and str(names) in self
        if is_one or isinstance(names, str) or not isinstance(names, Iterable):
            return self.find([names])[0]
        return torch.tensor([self._find(str(name)) for name in names], dtype=torch.long)

    def resolved(self, nodes: Any) -> Any:
        """Nodes in any shape, with its index in place of each string. Integers are indices."""
        if not has_text(nodes):
            return nodes
        if isinstance(nodes, set | frozenset):
            nodes = list(nodes)
        try:
            array = np.asarray(nodes)
        except (ValueError, TypeError, RuntimeError):  # the caller's own check names the fault
            return nodes
        if (
            array.dtype.kind in "iu"
            and hasattr(nodes, "__arrow_c_stream__")
            and self._has_other_ids
        ):
            warn(
                "This column's integers are taken as node indices, which differ from the graph's "
                "ids. If they are ids, pass index(column). If not, pass column.to_numpy()."
            )
        if array.dtype.kind not in "OUT":
            return array.copy()
        cells = np.asarray(nodes, object)  # in which an integer beside a string stays one
        found = [self._find(cell) if isinstance(cell, str) else cell for cell in cells.flat]
        return np.array(found).reshape(cells.shape)

    def question(self, nodes: Any) -> None:
        """Warn where typed-in integers, which are indices, are likely meant as a table's ids."""
        first = nodes[0] if isinstance(nodes, list | tuple) and nodes else nodes
        if isinstance(first, int) and self._has_other_ids:
            warn(
                "Integers are node indices, which differ from this table's ids. For ids, pass "
                "strings or index(ids). For indices, pass a tensor."
            )

    @cached_property
    def _has_other_ids(self) -> bool:
        return any(name != str(k) and name.isdecimal() for k, name in enumerate(self))

    @cached_property
    def _indices(self) -> dict[str, int]:
        indices = {name: k for k, name in enumerate(self)}
        if len(indices) < len(self):
            name = next(name for k, name in enumerate(self) if indices[name] != k)
            warn(f"Names such as {name!r} repeat, and give their last node.")
        return indices

    @cached_property
    def _plain_indices(self) -> dict[str, int]:
        return {plain_spelling(name): k for k, name in enumerate(self)}

    def _find(self, name: str) -> int:
        if name in self._indices:
            return self._indices[name]
        if (plain := plain_spelling(name)) in self._plain_indices:
            return self._plain_indices[plain]
        raise KeyError(self._unknown(name))

    def _unknown(self, name: str) -> str:
        key = name.casefold().strip()
        names: list[str] = self
        if len(names) > _MAX_SUGGESTED_FROM:
            alike = [other for other in names if other[:2].casefold() == key[:2]]
            names = alike[:_MAX_SUGGESTED_FROM]
        folded = {other.casefold(): other for other in names}
        close = difflib.get_close_matches(key, folded, n=3, cutoff=0.5)
        if not close:
            return f"There is no node {name!r}. Names look like {self[0]!r}."
        guesses = " or ".join(repr(folded[c]) for c in close)
        return f"There is no node {name!r}. Did you mean {guesses}?"


def node_names(names: Sequence[Any] | None, num_nodes: int) -> NodeNames:
    """A graph without names has its indices as text."""
    own = Names(map(str, range(num_nodes))) if names is None else Names.of(names)
    return NodeNames(own, own.id_types)


def has_integer_ids(names: Sequence[str] | None) -> bool:
    """Whether they came from a table's integer columns."""
    return isinstance(names, Names) and "int" in (names.id_types.get("") or "")


def has_text(nodes: Any) -> bool:
    """Whether these may be names. It spares indices the cost of a graph's `NodeNames`."""
    if isinstance(nodes, list | tuple):
        return any(map(has_text, nodes))
    is_numeric = isinstance(nodes, np.ndarray | np.number) and nodes.dtype.kind in "biuf"
    return not (nodes is None or is_numeric or isinstance(nodes, Tensor | int | range))


def is_named(nodes: Any) -> bool:
    """Whether the nodes are given as strings."""
    return has_text(nodes) and any(isinstance(cell, str) for cell in np.asarray(nodes, object).flat)
