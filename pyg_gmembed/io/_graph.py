"""From the records of a file to a simple PyG graph."""

import shlex
from dataclasses import replace

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_gmembed._graphs.direction import one_way_arcs, with_return_arcs
from pyg_gmembed._graphs.graph import Graph as Graph, InputGraph
from pyg_gmembed._kernels.arcs import distinct_arcs
from pyg_gmembed._kernels.graph import to_csr
from pyg_gmembed.io._records import Column, Records, folded
from pyg_gmembed.io._source import Source


def build(source: Source, records: Records) -> Graph:
    length, weight = _checked_values(source, records)
    del source.data  # no later message needs a line, and the arcs need the memory
    tails, heads = np.ascontiguousarray(records.ends, np.int32)
    lengths, weights = (column and column.values for column in (length, weight))
    graph = InputGraph(tails, heads, lengths, len(records.names), None, weights=weights)
    graph, directed = _with_direction(graph, records, source.options.directed)
    tails, heads, count = graph.tails, graph.heads, graph.num_nodes

    def least(values: np.ndarray) -> np.ndarray:
        """For each distinct arc, the least value among its repeats."""
        return to_csr(tails, heads, values, count, not directed)[2]

    index, arcs = distinct_arcs(tails, heads, count, not directed, torch.get_num_threads())
    data = Data(edge_index=torch.from_numpy(index), num_nodes=count)
    if graph.lengths is not None:
        data.edge_length = torch.from_numpy(least(graph.lengths))
    if graph.weights is not None:
        first = least(np.arange(len(tails), dtype=np.float64)).astype(np.int64)
        data.edge_weight = torch.from_numpy(graph.weights[first]).float()
    if records.is_zone is not None:
        data.is_zone = torch.from_numpy(records.is_zone)
    data.directed = directed  # on every graph, as those in a batch must have the same attributes

    loops = np.count_nonzero(tails == heads)
    if repeats := len(tails) - loops - arcs:
        kept = "shortest" if length else "first"
        source.note(f"{repeats} repeated edges are merged, keeping the {kept}")
    if loops:
        source.note(f"{loops} self-loops are left out")
    _note_look_alikes(source, records.names)
    return Graph(data, records.names)


def _with_direction(
    graph: InputGraph, records: Records, directed: bool | None
) -> tuple[InputGraph, bool]:
    """An undirected edge among arcs goes both ways."""
    declared = records.directed
    if isinstance(declared, np.ndarray):
        if declared.any() and directed is not False:
            graph = with_return_arcs(graph, declared | (graph.tails == graph.heads))
        declared = bool(declared.any())
    return graph, bool(one_way_arcs(replace(graph, declared=[declared]), directed))


def summary(records: Records, data: Data) -> str:
    """What was read, in words."""
    edges = data.num_edges if data.directed else data.num_edges // 2
    text = f"{data.num_nodes:,} nodes and {edges:,} {'un' * (not data.directed)}directed edges"
    if records.end_labels:
        text += f", between the columns {records.end_labels}"
    if "edge_length" not in data:
        return f"{text}. Distances count hops."
    label = next(column.label for column in records.columns if column.is_length)
    return f"{text}. Distances add up the lengths{f' in {label!r}' * (label != '')}."


def _note_look_alikes(source: Source, names: list[str]) -> None:
    joined = "\0".join(names) + "\0"
    plain = folded(joined).replace("\u200b", "").replace("\ufeff", "")  # these two are invisible
    plain = plain.replace(".\0", "\0")
    first: dict[str, str] = {}
    for name, key in zip(names, plain.split("\0") if plain != joined else [], strict=False):
        if first.setdefault(key, name) != name:
            source.note(f"names such as {first[key]!a} and {name!a} look alike, and stay two nodes")
            return


def _checked_values(source: Source, records: Records) -> tuple[Column | None, Column | None]:
    hops = source.options.hops
    length = next((column for column in records.columns if column.is_length and not hops), None)
    weight = next((column for column in records.columns if not column.is_length), None)
    if length and not (good := (length.values >= 0) & (length.values < np.inf)).all():
        edge = int(good.argmin())
        ends = " to ".join(repr(records.names[int(node)]) for node in records.ends[:, edge])
        value = length.values[edge]
        fault = "no number for a length" if np.isnan(value) else f"length {value:g}"
        rule = "lengths must be finite and not negative, and --hops ignores them"
        source.fail(f"the edge from {ends} has {fault}; {rule}", length.line_of(edge))
    if weight and not length and not hops:
        label = shlex.quote(weight.label or "3")
        cure = f"if it holds lengths, use --length {label}"
        source.note(f"column {label} becomes edge_weight and distances count hops; {cure}")
    if weight and not length and (zeros := np.count_nonzero(weight.values == 0)):
        source.note(f"{zeros} edges of weight 0 are kept; remove any that mean no edge")
    if weight and (missing := np.isnan(weight.values)).any():
        line = weight.line_of(int(missing.argmax()))
        source.note(f"{missing.sum()} edges have no number for a weight, and get NaN", line)
    return length, weight
