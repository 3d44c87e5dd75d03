"""From the nodes that a user names to their indices, and from indices back to the user's ids."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._support.checks import Nodes, as_mask, as_nodes, as_pairs
from pyg_gmembed._support.feedback import warn
from pyg_gmembed.io.edge_table import pair_columns
from pyg_gmembed.io.headings import kind_of
from pyg_gmembed.io.names import (
    INDEX,
    LITERAL,
    Names,
    NodeNames,
    as_name,
    node_names,
    plain_spelling,
    without_point,
)
from pyg_gmembed.io.table import is_table

if TYPE_CHECKING:
    import pandas


_MAX_SUGGESTED_FROM = 50_000
_INTEGERS = frozenset([int, np.int64, np.int32])


class UnknownNodeError(KeyError, IndexError):
    """An id or a name that the graph lacks."""


class _Question(NamedTuple):
    side: str | None = None  # the prefix of bare ids. None: any side that has them.
    unknown: dict[Any, int] | None = None  # collects unknown ids, as nodes N, N + 1 and so on
    only_ids: bool = False  # whether even a tensor holds ids


class NodeLookup:
    """The one rule for what names a node, wherever a method asks for some.

    A tensor holds indices. Other integers are ids if the graph's ids are numbers, and otherwise
    indices. Any other value is an id, or a name such as ``"user:7"``. A column says its side by
    its heading, and a bare id must be on one side only.
    """

    def __init__(self, names: Sequence[Any] | None, num_nodes: int) -> None:
        self._given = names
        self.num_nodes = num_nodes

    @cached_property
    def names(self) -> NodeNames:
        return node_names(self._given, self.num_nodes)

    def indices(
        self, nodes: Nodes, name: str, side: str | None = None, unknown: Any = None
    ) -> Tensor:
        """Checked indices in the shape of ``nodes``. ``name`` is the argument's, for errors."""
        found = self._resolved(nodes, _Question(side, unknown))
        return as_nodes(found, self.num_nodes + len(unknown or ()), name)

    def index(self, node: Any) -> Any:
        """The unchecked index of one node, at little cost. Anything else stays as it is."""
        return (
            self._resolved(node, _Question()) if isinstance(node, int | str | np.integer) else node
        )

    def is_index(self, node: Any) -> bool:
        """Whether a result of `index` is one node's. All else, errors included, needs `indices`."""
        return type(node) in _INTEGERS and 0 <= node < self.num_nodes

    def find(self, ids: Any, side: str | None = None, unknown: Any = None) -> Tensor:
        """The indices of ids or names, for which even a tensor's integers are taken."""
        found = self._resolved(ids, _Question(side, unknown, only_ids=True))
        return as_nodes(found, self.num_nodes + len(unknown or ()), "names")

    def pairs(self, pairs: Nodes, name: str) -> Tensor:
        """Checked ``[2, P]`` indices, also from a table with a row for each pair."""
        if not is_table(pairs) or len(getattr(pairs, "shape", "2D")) < 2:
            return as_pairs(self._resolved(pairs, _Question()), self.num_nodes, name)
        columns = pair_columns(pairs, self.names.headings)
        return torch.stack([self.indices(ids, name, self.side_of(label)) for label, ids in columns])

    def broadcast(self, u: Nodes, v: Nodes) -> tuple[Tensor, Tensor]:
        """Checked indices, as views of one shape."""
        first, second = self.indices(u, "u"), self.indices(v, "v")
        try:
            return tuple(torch.broadcast_tensors(first, second))
        except RuntimeError:
            shapes = f"{list(first.shape)} and {list(second.shape)}"
            raise ValueError(f"'u' and 'v' have shapes {shapes}, which do not broadcast.") from None

    def mask(self, nodes: Nodes, name: str, side: str | None = None) -> Tensor:
        """A checked ``[N]`` mask, from a mask or from a list of nodes."""
        labels = getattr(nodes, "index", None)
        if hasattr(labels, "equals") and nodes.dtype == bool:  # type: ignore[union-attr]
            is_by_position = list(labels) == list(range(len(labels)))  # type: ignore[arg-type]
            nodes = nodes if is_by_position else labels[nodes]  # type: ignore[index]
        if not _is_binary(nodes, self.num_nodes):
            nodes = self._resolved(nodes, _Question(side))
        return as_mask(nodes, self.num_nodes, name)

    def selection(self, nodes: Nodes, name: str, side: str | None = None) -> Tensor:
        """A `mask` that must leave some node."""
        mask = self.mask(nodes, name, side)
        if not mask.any():
            raise ValueError(f"'{name}' has no node, so there are no pairs.")
        return mask

    def side_of(self, heading: Any) -> str | None:
        """The prefix of the side that a column's heading names, if it does."""
        if heading is None or self._given is None or "" in self.names.id_types:
            return None
        prefixes = list(self.names.id_types)
        sides = dict(zip(self.names.headings or (), prefixes, strict=False))
        sides |= {prefix.removesuffix(":"): prefix for prefix in prefixes}
        return sides.get(str(heading)) or sides.get(kind_of(str(heading)))

    def __contains__(self, name: object) -> bool:
        """Whether any side has this name or id."""
        return bool(self._matches(name, None))

    @cached_property
    def integers_are_ids(self) -> bool:
        kinds = {INDEX} if self._given is None else set(self.names.id_types.values())
        if kinds <= {INDEX, "string"}:
            return False
        sides = self.names.ids.values()
        return any(ids.dtype.kind in "iuf" or int in map(type, ids) for ids in sides)

    def _resolved(self, nodes: Any, question: _Question) -> Any:
        """Indices or a mask, unchecked, and nested as ``nodes`` are."""
        takes_integers = question.only_ids or self.integers_are_ids
        if isinstance(nodes, Tensor):
            if not question.only_ids:
                return nodes
            nodes = nodes.cpu().numpy()
        if isinstance(nodes, bool | np.bool_ | None) or (
            isinstance(nodes, Real) and not takes_integers
        ):
            return nodes
        if hasattr(nodes, "__array__") and not isinstance(nodes, np.generic):
            side = self.side_of(heading_of(nodes))
            return self._of_array(nodes, question._replace(side=side or question.side))
        if (
            isinstance(nodes, str | bytes)
            or not isinstance(nodes, Iterable)
            or self._is_one_id(nodes)
        ):
            return self._find(nodes, question)
        if not (takes_integers or self._has_tuples or is_named(nodes, or_ids=True)):
            return nodes
        nodes = list(nodes)
        kinds = set(map(type, nodes))
        if kinds == {int} and (numbers := np.array(nodes)).dtype.kind == "i":
            return self._of_array(numbers, question)
        if kinds == {str}:
            known, prefix = self._by_name, question.side or ""
            return [known.get(prefix + node) or self._find(node, question) for node in nodes]
        found = [self._resolved(node, question) for node in nodes]
        return [own.tolist() if isinstance(own, Tensor | np.ndarray) else own for own in found]

    def _is_one_id(self, nodes: Any) -> bool:
        """Whether a tuple is a label, as on a networkx grid, and no list of nodes."""
        if not isinstance(nodes, tuple | frozenset) or self._given is None:
            return False
        is_flat = not any(isinstance(part, Iterable) for part in nodes)
        return str(nodes) in self._by_name or (is_flat and self._has_tuples)

    @cached_property
    def _has_tuples(self) -> bool:
        is_literal = self._given is not None and LITERAL in self.names.id_types.values()
        return is_literal and any(name.startswith("(") for name in self.names)

    def _of_array(self, nodes: Any, question: _Question) -> Any:
        """Numbers are looked up all at once. Those left over go one by one, and get the errors."""
        cells = np.asarray(nodes)
        if cells.dtype == "datetime64[ns]":  # as objects, those would be integers
            return self._resolved(cells.astype("datetime64[us]").tolist(), question)
        if cells.dtype.kind not in "biuf":
            return self._resolved(np.asarray(nodes, object).tolist(), question)
        if cells.dtype.kind == "b" or not (question.only_ids or self.integers_are_ids):
            return cells
        numbers = cells.reshape(-1)
        sides = self.names.sides if question.side is None else [question.side]
        matches = np.stack([self._search(numbers, side) for side in sides])
        found = matches.max(0)
        for k in np.flatnonzero((matches >= 0).sum(0) != 1):
            found[k] = self._find(numbers[k].item(), question)
        return found.reshape(cells.shape)

    def _search(self, numbers: np.ndarray, side: str) -> np.ndarray:
        """Each number's index on one side, or −1."""
        ids = self.names.ids[side]
        if ids.dtype.kind not in "iuf" or len(ids) == 0:
            return np.full(len(numbers), -1)
        with np.errstate(invalid="ignore"):
            wanted = numbers.astype(ids.dtype)
            place = (wanted - ids[0]).astype(np.int64).clip(0, len(ids) - 1)
        if (ids[place] != wanted).any():  # the ids do not simply count up
            order = self._orders[side]
            place = order[ids[order].searchsorted(wanted).clip(max=len(ids) - 1)]
        is_found = (ids[place] == wanted) & (wanted == numbers)
        return np.where(is_found, place + self.names.sides[side].start, -1)

    def _find(self, node: Any, question: _Question) -> int:
        matches = self._matches(node, question.side)
        if len(matches) == 1:
            return matches[0]
        if matches:
            either = " or ".join(repr(self.names[k]) for k in matches)
            raise ValueError(
                f"The id {node!s} is on several sides. Write {either}, or pass a column whose "
                "heading names its side."
            )
        if question.unknown is None:
            raise UnknownNodeError(self._not_found(node, question.side))
        return question.unknown.setdefault(node, self.num_nodes + len(question.unknown))

    def _matches(self, node: Any, side: str | None) -> list[int]:
        """The nodes with this id on the given side, or this whole name, or this id on any side."""
        texts = [str(node), as_name(node)]
        if isinstance(node, Real) and node % 1 == 0:  # 2 and 2.0 are one id
            texts = [str(int(node)), *texts, f"{int(node)}.0"]  # type: ignore[call-overload]
        elif isinstance(node, str) and self.integers_are_ids:
            texts += [without_point(node), f"{node}.0"]
        tiers = [[""], list(self.names.id_types)] if side is None else [[side], [""]]
        for prefixes in tiers:
            for text in texts:
                if found := [k for p in prefixes if (k := self._by_name.get(p + text)) is not None]:
                    return found
        key = plain_spelling(node) if isinstance(node, str) else node
        prefixes = list(self.names.id_types) if side is None else [side]
        return [k for p in prefixes if (k := self._by_id.get((p, key))) is not None]

    @cached_property
    def _by_name(self) -> dict[str, int]:
        indices = {name: k for k, name in enumerate(self.names)}
        if len(indices) < self.num_nodes:
            name = next(name for k, name in enumerate(self.names) if indices[name] != k)
            warn(f"Names such as {name!r} repeat, and give their last node.")
        return indices

    @cached_property
    def _by_id(self) -> dict[tuple[str, Any], int]:
        """Indices by side and id, for an id that is not written as its name is."""
        return {
            (side, plain_spelling(own) if isinstance(own, str) else own): k
            for side, nodes in self.names.sides.items()
            for k, own in zip(nodes, self.names.ids[side].tolist(), strict=True)
        }

    @cached_property
    def _orders(self) -> dict[str, np.ndarray]:
        return {side: ids.argsort() for side, ids in self.names.ids.items() if ids.dtype != object}

    def _not_found(self, node: Any, side: str | None) -> str:
        where = f" on the side {side.removesuffix(':')!r}" if side else ""
        fault = f"There is no node {str(node) if isinstance(node, Real) else repr(node)}{where}."
        if elsewhere := self._matches(node, None):
            return f"{fault} Did you mean {self.names[elsewhere[0]]!r}?"
        if isinstance(node, Integral):
            return f"{fault} Ids look like {self.names[0]}. For indices, pass a torch tensor."
        key = str(node).casefold().strip()
        names: list[str] = self.names
        if len(names) > _MAX_SUGGESTED_FROM:
            alike = [other for other in names if other[:2].casefold() == key[:2]]
            names = alike[:_MAX_SUGGESTED_FROM]
        folded = {other.casefold(): other for other in names}
        if close := difflib.get_close_matches(key, folded, n=3, cutoff=0.5):
            return f"{fault} Did you mean {' or '.join(repr(folded[c]) for c in close)}?"
        return f"{fault} Names look like {self.names[0]!r}."


def heading_of(nodes: Any) -> Any:
    """The name of a column, or of a table's only one. Otherwise None."""
    columns = list(getattr(nodes, "columns", ()))
    return columns[0] if len(columns) == 1 else None if columns else getattr(nodes, "name", None)


def is_named(nodes: Any, or_ids: bool = False) -> bool:
    """Whether any of the nodes is given as a string. ``or_ids``: as anything but an index."""
    if isinstance(nodes, Tensor | Real | range):
        return False
    if isinstance(nodes, list | tuple):
        return any(is_named(node, or_ids) for node in nodes if type(node) is not int)
    return or_ids or any(isinstance(cell, str) for cell in np.asarray(nodes, object).flat)


def _is_binary(nodes: Any, num_nodes: int) -> bool:
    """Whether it is a 0 or a 1 for each node, which no list of ids would be."""
    if isinstance(nodes, Tensor | str) or not hasattr(nodes, "__len__"):
        return False
    return len(nodes) == num_nodes > 2 and all(np.isscalar(x) and x in (0, 1) for x in nodes)


def node_index(names: Names) -> pandas.Index:
    """The ids as the index of a table, with a first level for the sides if there are any."""
    import pandas

    sides = {
        p.removesuffix(":"): pandas.Series(ids).infer_objects() for p, ids in names.ids.items()
    }
    indices = {side: pandas.Index(ids, name="node") for side, ids in sides.items()}
    if "" in indices:
        return indices[""]
    return pandas.concat({k: ids.to_series() for k, ids in indices.items()}, names=["side"]).index


def ranked_frame(
    names: Names,
    asking: Tensor,
    found: Tensor,
    values: dict[str, Tensor],
    sides: Sequence[str] | None = None,
    unknown: Iterable[Any] = (),
) -> pandas.DataFrame:
    """A row for each of ``[..., k]`` answers, without padding, and once for each node that asks.

    With the prefixes of the two ends' ``sides``, the ids stand under the user's own headings.
    """
    import pandas

    firsts = np.sort(np.unique(asking.numpy(), return_index=True)[1])
    answers = found.reshape(-1, found.size(-1)).numpy()
    rows, ranks = (answers[firsts] >= 0).nonzero()
    rows = firsts[rows]
    ends = {"source": asking.numpy().ravel()[rows], "target": answers[rows, ranks]}
    labels = [prefix.removesuffix(":") for prefix in names.id_types]
    headings = dict(zip(names.id_types, names.headings or labels, strict=False))
    parts = [*names.ids.values(), np.fromiter(unknown, object)]
    starts = np.cumsum([0, *map(len, parts)])
    columns = {}
    for end, (label, nodes) in enumerate(ends.items()):
        part = starts.searchsorted(nodes, "right") - 1
        if len(used := np.unique(part)) == 1:
            ids = parts[used[0]][nodes - starts[used[0]]]
        else:
            ids = np.concatenate([own.astype(object) for own in parts])[nodes]
        columns[headings[sides[end]] if sides else label] = pandas.Series(ids).infer_objects()
        if len(labels) > 1 and not sides:
            columns[f"{label}_side"] = np.array([*labels, None])[part]
    numbers = {k: x.reshape(answers.shape).numpy()[rows, ranks] for k, x in values.items()}
    return pandas.DataFrame(columns | {"rank": ranks + 1} | numbers)
