"""The nodes' names: text that knows the user's ids behind it, and which side each is on."""

import ast
import datetime
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np
import torch
from torch import Tensor

LITERAL = "literal"  # the type of ids that Arrow has none for: tuples, huge integers, or a mix
INDEX = "index"  # that of a `HeteroData`'s nodes, which have no ids but their numbers

_PLAIN = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\u2060\ufeff")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0*)?")


def plain_spelling(name: str) -> str:
    """A name with composed accents and ordinary spaces, and without invisible characters."""
    return normalize("NFC", name).translate(_PLAIN)


def without_point(text: str) -> str:
    """A whole number without any decimals, as 2 for 2.0. Other text stays as it is."""
    return whole[1] if "." in text and (whole := _WHOLE.fullmatch(text)) else text


class Names(list[str]):
    """A name is a side's prefix, such as ``"user:"``, and an id. The sides come in turn.

    Args:
        names: The text of each.
        id_types: Each side's prefix, or just ``""``, with the Arrow type of its ids. None stands
            for ids from a text file, which are integers if all look so.
        headings: Those of the two columns, if the ids came from a table.
    """

    def __init__(
        self,
        names: Iterable[str] = (),
        id_types: dict[str, str | None] | None = None,
        headings: list[str] | None = None,
    ) -> None:
        super().__init__(names)
        self.id_types = id_types or {"": None}
        self.headings = headings

    @staticmethod
    def of(ids: Sequence[Any]) -> "Names":
        """The names of Python objects, such as the labels of a networkx graph."""
        if isinstance(ids, Names):
            return ids
        ids = ids.tolist() if isinstance(ids, Tensor) else ids
        return Names(map(as_name, ids), {"": python_id_type(ids)})

    @staticmethod
    def of_sides(sides: dict[str, "Names"], headings: list[str] | None = None) -> "Names":
        """The names of several sides in turn, each under its prefix."""
        names = (prefix + name for prefix, own in sides.items() for name in own)
        return Names(names, {prefix: own.id_types[""] for prefix, own in sides.items()}, headings)

    @cached_property
    def sides(self) -> dict[str, range]:
        """The nodes under each prefix."""
        sides, start = {}, 0
        for prefix in self.id_types:
            stop = bisect_left(self, True, start, key=lambda name: not name.startswith(prefix))
            sides[prefix], start = range(start, stop), stop
        return sides

    @property
    def is_two_sided(self) -> bool:
        return len(self.id_types) == 2 and INDEX not in self.id_types.values()

    def bare(self, prefix: str) -> list[str]:
        """The ids of one side, as text."""
        nodes = self.sides[prefix]
        return [name[len(prefix) :] for name in self[nodes.start : nodes.stop]]

    def all_bare(self) -> list[str]:
        """The ids of all sides in turn, as text."""
        return [name for prefix in self.id_types for name in self.bare(prefix)]

    def shortest(self) -> list[str]:
        """The names, without the prefixes of a table's two sides if those share no id."""
        if not self.headings:
            return self
        ids = self.all_bare()
        return ids if len(set(ids)) == len(self) else self

    @cached_property
    def ids(self) -> dict[str, np.ndarray]:
        """The ids under each prefix, in their own type."""
        return {prefix: _typed(self.bare(prefix), kind) for prefix, kind in self.id_types.items()}

    def spelled(self, prefix: str, texts: Sequence[str]) -> list[str]:
        """Other ids of one side. Among numbers, 2 and 2.0 are written as that side writes them."""
        if self.ids[prefix].dtype.kind not in "iuf":
            return list(texts)
        known = {without_point(text): text for text in self.bare(prefix)}
        return [known.get(plain, plain) for plain in map(without_point, texts)]

    def with_ids(self, sides: Sequence[Sequence[str]]) -> "Names":
        """Names for other ids of each side. Integers stay integers beside a new kind of id."""
        own = {}
        for (prefix, kind), texts in zip(self.id_types.items(), sides, strict=True):
            kind = kind or _type_of_text(self.bare(prefix))
            try:
                has_type = len(set(_typed(texts, kind))) == len(set(texts))
            except ValueError:
                has_type = False
            own[prefix] = Names(texts, {"": kind if has_type else LITERAL})
        return Names.of_sides(own, self.headings)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy builds its own caches."""
        return type(self), (list(self), self.id_types, self.headings)


class NodeNames(Names):
    """The names of an embedding's nodes. −1, which pads a list of nodes, has none."""

    def __getitem__(self, index: Any) -> Any:
        is_padding = not isinstance(index, slice) and index == -1
        return None if is_padding else super().__getitem__(index)


def node_names(names: Sequence[Any] | None, num_nodes: int) -> NodeNames:
    """A graph without names has its indices as text."""
    own = Names(map(str, range(num_nodes)), {"": INDEX}) if names is None else Names.of(names)
    return NodeNames(own, own.id_types, own.headings)


def save_names(names: Names | None, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Add any names to a file's parts. They go in tensors, as a header holds at most 100 MB."""
    if names is not None:
        header |= {"id_types": names.id_types, "headings": names.headings}
        encoded = [name.encode(errors="surrogatepass") for name in names]
        tensors["name_bytes"] = torch.from_numpy(np.frombuffer(b"".join(encoded), np.uint8).copy())
        tensors["name_lengths"] = torch.from_numpy(np.array(list(map(len, encoded)), np.int32))


def load_names(header: dict[str, Any], tensors: dict[str, Tensor], count: int) -> Names | None:
    if not tensors.keys() & {"name_bytes", "name_lengths"}:
        return None
    text, lengths = tensors["name_bytes"], tensors["name_lengths"]
    layout = text.dtype, text.shape, lengths.dtype, lengths.shape
    if layout != (torch.uint8, (int(lengths.sum()),), torch.int32, (count,)):
        raise TypeError("the names have the wrong type or shape")
    data, ends = text.numpy().tobytes(), [0, *lengths.cumsum(0).tolist()]
    names = (data[a:b].decode(errors="surrogatepass") for a, b in pairwise(ends))
    return Names(names, header["id_types"], header["headings"])


def as_name(node: Any) -> str:
    """An id as text. Inside a tuple, NumPy's numbers would print with their type."""
    if isinstance(node, tuple) and any(isinstance(part, np.generic) for part in node):
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in node))
    return str(node)


def python_id_type(ids: Iterable[Any]) -> str | None:
    """The type under which the text of these objects gives them back."""
    kinds = set(map(type, ids))
    if all(issubclass(kind, Integral) and kind is not bool for kind in kinds):
        return None
    if all(issubclass(kind, float | np.floating) for kind in kinds):
        return "double"
    if kinds == {datetime.date}:
        return "date32"
    return LITERAL if any(issubclass(kind, Integral | tuple) for kind in kinds) else "string"


def _type_of_text(texts: Sequence[str]) -> str:
    if not all(map(_WHOLE.fullmatch, texts)):
        return "string"
    if any("." in text for text in texts):
        return "double"
    return "int64" if all(-(2**63) <= int(text) < 2**63 for text in texts) else LITERAL


def _typed(texts: Sequence[str], kind: str | None) -> np.ndarray:
    import pyarrow as pa

    kind = "int64" if kind == INDEX else kind or _type_of_text(texts)
    if kind == LITERAL:
        return np.fromiter(map(_literal, texts), object, len(texts))
    ids = pa.array(texts, pa.large_string()).cast(kind)
    if pa.types.is_temporal(ids.type):
        return np.array(ids.to_pylist(), object)
    return ids.to_numpy(zero_copy_only=False)


def _literal(text: str) -> Any:
    """The number or tuple that prints as ``text``, or else the text."""
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if re.match(r"[-(\d]", text) and str(value := ast.literal_eval(text)) == text:
            return value
    return text
