"""What every reader ends in: records of edges, made into a simple PyG graph."""

import re
import shlex
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_gmembed._kernels.arcs import distinct_arcs
from pyg_gmembed._kernels.graph import compress
from pyg_gmembed.io._source import Options, Source

LENGTH_WORDS = ("length", "distance", "cost", "dist", "len")


class Graph(NamedTuple):
    """A graph and its nodes' names. On ``data`` they would break PyG's loaders."""

    data: Data
    names: list[str]


class Column(NamedTuple):
    """A number for each edge: NaN where the file has none."""

    label: str
    values: np.ndarray
    is_length: bool
    lines: np.ndarray | None = None


@dataclass
class Records:
    """Edges as a file lists them."""

    names: list[str]
    tails: np.ndarray
    heads: np.ndarray
    columns: list[Column]
    directed: bool = False


def is_length_label(label: str) -> bool:
    """Whether a heading such as 'Length', 'edge_length' or 'Distance (km)' names lengths."""
    return any(word in LENGTH_WORDS for word in re.findall("[a-z]+", label.lower()))


def folded(text: str) -> str:
    """Text without the differences of letter case and of Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold()


def third_column(
    source: Source, options: Options, values: np.ndarray, lines: np.ndarray, is_length: bool = False
) -> list[Column]:
    """The one number that a format gives each edge, after its two ends."""
    if options.length is not None:
        if str(options.length).lower() not in ("3", "weight", "value", *LENGTH_WORDS):
            source.fail(f"there is no column {options.length!r}; the edges' values are --length 3")
        if np.isnan(values).all():
            source.fail("the edges have no values to take as lengths")
        is_length = True
    return [] if np.isnan(values).all() else [Column("3", values, is_length, lines)]


def build(source: Source, records: Records, options: Options) -> Graph:
    tails, heads = (np.ascontiguousarray(a, np.int32) for a in (records.tails, records.heads))
    count, both_ways = len(records.names), not records.directed

    def least(values: np.ndarray) -> np.ndarray:
        """For each distinct arc, the least value among its repeats."""
        return compress(tails, heads, values, count, both_ways)[2]

    length, weight = _choose_columns(source, records, options)
    index, arcs = distinct_arcs(tails, heads, count, both_ways, torch.get_num_threads())
    data = Data(edge_index=torch.from_numpy(index), num_nodes=count)
    if length is not None:
        data.edge_length = torch.from_numpy(least(length))
    if weight is not None:
        first = least(np.arange(len(tails), dtype=np.float64)).astype(np.int64)
        data.edge_weight = torch.from_numpy(weight[first]).float()
    if records.directed:
        data.directed = True

    loops, edges = int((tails == heads).sum()), index.shape[1] // (1 + both_ways)
    if repeats := len(tails) - loops - arcs:
        rule = ", keeping the shortest" if length is not None else ", keeping the first"
        source.note(f"{repeats} repeated edges are merged{rule}")
    if edges < arcs < 2 * edges:
        source.note(f"only {arcs - edges} of {edges} edges go both ways; direction is ignored")
    if loops:
        source.note(f"{loops} self-loops are left out")
    _note_look_alikes(source, records.names)
    return Graph(data, records.names)


def _note_look_alikes(source: Source, names: list[str]) -> None:
    joined = "\0".join(names)
    if (plain := folded(joined)) == joined:
        return
    first: dict[str, str] = {}
    for name, key in zip(names, plain.split("\0"), strict=False):
        if first.setdefault(key, name) != name:
            source.note(f"names such as {first[key]!a} and {name!a} look alike, and stay two nodes")
            return


def _choose_columns(
    source: Source, records: Records, options: Options
) -> tuple[np.ndarray | None, np.ndarray | None]:
    lengths = [c for c in records.columns if c.is_length and not options.hops]
    weights = [c for c in records.columns if not c.is_length]
    if len(lengths) > 1:
        labels = " and ".join(repr(c.label) for c in lengths)
        source.fail(f"{labels} could each be the lengths; choose with --length, or use --hops")
    if lengths:
        _, values, _, lines = lengths[0]
        if not (good := (values >= 0) & (values < np.inf)).all():
            e = int(good.argmin())
            ends = " to ".join(
                repr(records.names[side[e]]) for side in (records.tails, records.heads)
            )
            fault = "no number for a length" if np.isnan(values[e]) else f"length {values[e]:g}"
            source.fail(
                f"the edge from {ends} has {fault}; lengths must be finite and not negative, "
                "and --hops ignores them",
                None if lines is None else int(lines[e]),
            )
    elif weights and not options.hops:
        label = shlex.quote(weights[0].label)
        source.note(
            f"column {label} becomes edge_weight and distances count hops; if it holds lengths, "
            f"use --length {label}"
        )
    return lengths[0].values if lengths else None, weights[0].values if weights else None
