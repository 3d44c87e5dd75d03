"""What every reader finds: edges as they are listed, with their numbers."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyg_gmembed._graphs import LENGTH_ATTR, headings
from pyg_gmembed._graphs.direction import with_return_arcs
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.names import Names
from pyg_gmembed._graphs.tables.numbers import folded, to_number
from pyg_gmembed._graphs.tables.origin import Origin


class Column(NamedTuple):
    """A number for each edge: NaN where the input has none."""

    label: str  # empty where the format has just one such number
    values: np.ndarray
    is_length: bool
    line_of: Callable[[int], int | None] = lambda edge: None


@dataclass
class Records:
    names: list[str]
    ends: np.ndarray  # [2, E]
    columns: list[Column] = field(default_factory=list)  # at most one length and one weight
    directed: bool | np.ndarray | None = None  # what the file says: for all edges, or for each
    is_zone: np.ndarray | None = None  # [N]: where no path passes through
    end_labels: str = ""  # a table's two columns of ends

    def column(self, is_length: bool) -> Column | None:
        return next((column for column in self.columns if column.is_length == is_length), None)

    def graph(self, origin: Origin) -> InputGraph:
        """With checked lengths. An undirected edge among arcs goes both ways."""
        length, weight = None if origin.options.hops else self.column(True), self.column(False)
        if length and not (good := (length.values >= 0) & (length.values < np.inf)).all():
            edge = int(good.argmin())
            ends = " to ".join(repr(self.names[int(node)]) for node in self.ends[:, edge])
            value = length.values[edge]
            fault = "no number for a length" if np.isnan(value) else f"length {value:g}"
            rule = "lengths must be finite and not negative, and --hops ignores them"
            origin.fail(f"the edge from {ends} has {fault}; {rule}", length.line_of(edge))
        tails, heads = np.ascontiguousarray(self.ends, np.int32)
        graph = InputGraph(
            tails,
            heads,
            length.values if length else None,
            len(self.names),
            LENGTH_ATTR,
            self.names if isinstance(self.names, Names) else Names(self.names),
            declared=[None if self.directed is None else bool(np.any(self.directed))],
            is_zone=self.is_zone,
            weights=weight.values if weight else None,
            attributes=[None],
        )
        if not graph.declared[0] or origin.options.directed is False:
            return graph
        return with_return_arcs(graph, self.directed | (tails == heads))


def choose_length(origin: Origin, numbers: dict[str, np.ndarray]) -> str | None:
    lengths = [] if origin.options.hops else headings.length_labels(numbers)
    if len(lengths) > 1:
        listed = " and ".join(map(repr, lengths))
        origin.fail(f"{listed} could each be the lengths; choose with --length, or use --hops")
    return lengths[0] if lengths else None


def choose_weight(origin: Origin, numbers: dict[str, np.ndarray], has_length: bool) -> str | None:
    """The numbers that are headed so. Without lengths, or else the first that may be anything."""
    labels = [k for k, values in numbers.items() if not headings.is_timestamp(k, values)]
    labels = [label for label in labels if not headings.length_rank(label)]
    named = sorted(filter(headings.is_weight, labels), key=lambda label: label.lower() != "weight")
    others = [label for label in labels if not headings.is_id(label)]
    if named or has_length or not others:
        return next(iter(named), None)
    if len(others) > 1 and headings.is_id(labels[0]):
        origin.note(f"no heading says which of {', '.join(others)} is a weight, so none is read")
        return None
    is_timed = len(labels) < len(numbers)  # events have ratings or amounts, and no lengths
    if not (origin.options.hops or is_timed or (numbers[others[0]] < 0).any()):
        label = shlex.quote(others[0])
        origin.note(
            f"column {label} is taken as weights; say so with --weight, or use --length {label}"
        )
    return others[0]


def sole_column(origin: Origin, column: Column) -> list[Column]:
    """The one number that a format gives each edge. ``--length`` makes it a length."""
    is_blank = np.isnan(column.values).all()
    if (choice := origin.options.length) is not None:
        if str(choice).lower() not in ("3", *headings.WEIGHT_WORDS, *headings.LENGTH_WORDS):
            origin.fail(f"there is no column {choice!r}; the edges' values are --length 3")
        if is_blank:
            origin.fail("the edges have no values to take as lengths")
    return [] if is_blank else [column._replace(is_length=column.is_length or choice is not None)]


def attribute_columns(origin: Origin, edges: list[dict[Any, Any]]) -> list[Column]:
    """The attributes of edges that hold their lengths and their weights."""
    keys = {str(key): key for edge in edges for key in edge}
    values = {name: np.array([to_number(edge.get(keys[name])) for edge in edges]) for name in keys}

    def picked(flag: str) -> str | None:
        choice = getattr(origin.options, flag)
        found = next((name for name in keys if folded(name) == folded(str(choice))), None)
        if choice is not None and found is None:
            origin.fail(
                f"--{flag} {choice} is no attribute; the edges have {', '.join(keys) or 'none'}"
            )
        return None if choice is None else found

    numeric = {name: x[~np.isnan(x)] for name, x in values.items() if not np.isnan(x).all()}
    length = picked("length") or choose_length(origin, numeric)
    numeric.pop(length or "", None)
    weight = picked("weight") or choose_weight(origin, numeric, length is not None)
    return [Column(key, values[key], key == length) for key in (length, weight) if key]
