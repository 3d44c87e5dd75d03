"""What every reader finds: named nodes, and edges as they are listed, with their numbers."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import torch

from pyg_gmembed._kernels.distinct import distinct_texts
from pyg_gmembed.io import headings
from pyg_gmembed.io.graph import LENGTH_ATTR, InputGraph, with_return_arcs
from pyg_gmembed.io.names import Names, plain_spelling
from pyg_gmembed.io.table import Cells, Origin, folded, is_number, pa, pc, to_number

_NUMERAL = re.compile(r"[-+]?(0|[1-9]\d{0,17})(\.\d*)?([eE][-+]?\d\d?)?")  # 007 is a code instead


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

    def weight_heading(self, origin: Origin) -> str | None:
        """The heading of weights that may have been meant as lengths, unless the user chose."""
        weight, options = self.column(False), origin.options
        if not weight or options.weight is not None or options.hops or (weight.values == 1).all():
            return None
        return weight.label if {*headings.words(weight.label)} & {"weight", "value"} else None

    def graph(self, origin: Origin) -> InputGraph:
        """The graph, with checked lengths. An undirected edge among arcs goes both ways."""
        length, weight = None if origin.options.hops else self.column(True), self.column(False)
        tails, heads = np.ascontiguousarray(self.ends, np.int32)
        lengths = None if length is None else np.where(tails == heads, 0, length.values)
        good = np.array(True) if lengths is None else (lengths >= 0) & (lengths < np.inf)
        if length and not good.all():  # a loop is left out, so it needs no number
            edge = int(good.argmin())
            ends = " to ".join(repr(self.names[int(node)]) for node in self.ends[:, edge])
            value = length.values[edge]
            fault = "no number for a length" if np.isnan(value) else f"length {value:g}"
            rule = "lengths must be finite and not negative, and --hops ignores them"
            origin.fail(f"the edge from {ends} has {fault}; {rule}", length.line_of(edge))
        graph = InputGraph(
            tails,
            heads,
            lengths,
            len(self.names),
            LENGTH_ATTR,
            self.names if isinstance(self.names, Names) else Names(self.names),
            declared=[None if self.directed is None else bool(np.any(self.directed))],
            is_zone=self.is_zone,
            weights=weight and np.where(tails == heads, 1, weight.values),
            attributes=[None],
            is_table=True,
        )
        if not graph.declared[0] or origin.options.directed is False:
            return graph
        return with_return_arcs(graph, self.directed | (tails == heads))

    def part_sides(self, id_types: dict[str, Any], labels: list[str] | None = None) -> None:
        """Make the two ends two sides, with the prefixes and the types of ids in ``id_types``."""
        names: list[str] = []
        for side, prefix in zip(self.ends, id_types, strict=True):
            is_used = np.bincount(side, minlength=len(self.names)) > 0
            side[:] = (is_used.cumsum() - 1 + len(names))[side]
            names += [prefix + self.names[node] for node in np.flatnonzero(is_used).tolist()]
        self.names = Names(names, id_types, labels)


def number_names(
    origin: Origin, sides: Sequence[Cells], is_typed: bool = False
) -> tuple[list[str], np.ndarray]:
    """The names, by value if all are whole numbers or else as they come, and ``[2, E]`` indices."""
    names, codes = distinct_texts(sides, torch.get_num_threads())
    spelled = names
    if not pc.all(pc.string_is_ascii(names)).as_py():
        spelled = pa.array(_merge_forms(names.to_pylist()))
    if not is_typed and pc.any(pc.match_substring_regex(names, r"^[-+\d]")).as_py():
        words = names.filter(pc.invert(pc.match_substring_regex(names, r"^[-+\d.eE]*\d\.?$")))
        if 0 < len(words) <= 2 < len(names) - len(words):
            listed = " and ".join(map(repr, words.to_pylist()))
            origin.note(f"all names are numbers but {listed}; remove any rows that are not edges")
        if pc.any(pc.match_substring_regex(names, r"^\+|^-?\d+[.eE]")).as_py():
            spelled = pa.array(_merge_numerals(origin, spelled.to_pylist()))
    if spelled is not names:
        merged = spelled.dictionary_encode()
        names, codes = merged.dictionary, np.array(merged.indices)[codes]
    whole = r"^-?\d{1,15}(\.0*)?$"
    if re.match(whole, names[0].as_py()) and pc.all(pc.match_substring_regex(names, whole)).as_py():
        order = np.array(names.cast(pa.float64())).argsort(kind="stable")
        names, codes = names.take(order), order.argsort().astype(np.int32)[codes]
    return names.to_pylist(), codes


def _merge_forms(names: list[str]) -> list[str]:
    """A name that is typed in several Unicode forms gets the plain one. Others stay as they are."""
    plain = list(map(plain_spelling, names))
    uses = Counter(plain)
    return [key if uses[key] > 1 else name for name, key in zip(names, plain, strict=True)]


def _merge_numerals(origin: Origin, names: list[str]) -> list[str]:
    """Where all names are whole numbers, 2 and 2.0 are one. Elsewhere 1.1 need not be 1.10."""
    values = {name: Decimal(name) for name in names if _NUMERAL.fullmatch(name)}
    spelling = {value: name for name, value in values.items()}
    if len(spelling) == len(values):
        return names
    if all(map(is_number, names)) and all(value == int(value) for value in spelling):
        return [str(int(values[name])) if name in values else name for name in names]
    name = next(name for name in values if spelling[values[name]] != name)
    origin.note(
        f"names such as {name!r} and {spelling[values[name]]!r} look alike, and stay two nodes"
    )
    return names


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

    is_wanted = {
        name: headings.length_rank(name) > 2 or not np.isnan(values[name]).all() for name in keys
    }
    numeric = {name: x[~np.isnan(x)] for name, x in values.items() if is_wanted[name]}
    length = picked("length") or choose_length(origin, numeric)
    numeric.pop(length or "", None)
    weight = picked("weight") or choose_weight(origin, numeric, length is not None)
    return [Column(key, values[key], key == length) for key in (length, weight) if key]
