"""From the records of a file or a table to a simple PyG graph."""

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_gmembed._graphs.direction import check_directed, judge_direction, summed_weights
from pyg_gmembed._graphs.graph import Graph as Graph, Guess, ReadGraph
from pyg_gmembed._graphs.names import Names
from pyg_gmembed._graphs.records import Records
from pyg_gmembed._graphs.table import Origin, folded
from pyg_gmembed._kernels.arcs import distinct_arcs
from pyg_gmembed._kernels.graph import to_csr


def build(origin: Origin, records: Records) -> ReadGraph:
    """A simple graph, with every edge both ways unless it is directed."""
    graph = records.graph(origin)
    _note_odd_weights(origin, records)
    for name in ("raw", "data"):  # no later message needs a line, and the arcs need the memory
        vars(origin).pop(name, None)
    tails, heads, count = graph.tails, graph.heads, graph.num_nodes
    directed, doubt = origin.options.directed, None
    check_directed(directed)
    if directed is None:
        directed, doubt = judge_direction(graph, graph.declared[0])
    index, is_listed = distinct_arcs(tails, heads, count, not directed, torch.get_num_threads())
    data = Data(edge_index=torch.from_numpy(index), num_nodes=count)
    if graph.lengths is not None:
        shortest = to_csr(tails, heads, graph.lengths, count, not directed)[2]
        if doubt:  # each listed arc keeps its own length, until the direction is settled
            shortest[is_listed] = to_csr(tails, heads, graph.lengths, count, False)[2]
        data.edge_length = torch.from_numpy(shortest)
    if graph.weights is not None and index.size:
        data.edge_weight = torch.from_numpy(summed_weights(graph, directed)[tuple(index)]).float()
    if graph.is_zone is not None:
        data.is_zone = torch.from_numpy(graph.is_zone)
    data.directed = bool(
        directed
    )  # on every graph, as those in a batch must have the same attributes

    loops = np.count_nonzero(tails == heads)
    if repeats := len(tails) - loops - np.count_nonzero(is_listed):
        how = ", keeping the shortest" * ("edge_length" in data)
        how += ", and their weights add up" * ("edge_weight" in data)
        origin.note(f"{repeats} repeated edges are merged{how}")
    if loops:
        origin.note(f"{loops} self-loops are left out")
    _note_look_alikes(origin, records.names)
    if doubt:
        origin.note(f"{doubt}, so distances need --directed or --undirected")
    result = ReadGraph(data, Names.of(graph.names or []))
    result.weight_heading = records.weight_heading(origin)
    if origin.options.directed is None and graph.declared[0] is None:
        result.guess = Guess(data.edge_index, directed, doubt is not None, is_listed)
    return result


def summary(records: Records, graph: Graph) -> str:
    """What was read, in words."""
    data, prefixes = graph.data, list(Names.of(graph.names).id_types)
    edges = data.num_edges if data.directed else data.num_edges // 2
    text = f"{data.num_nodes:,} nodes and {edges:,} {'un' * (not data.directed)}directed edges"
    if records.end_labels:
        text += f", between the columns {records.end_labels}"
    if len(prefixes) > 1:
        text += f". The two sides' names start with {' and '.join(map(repr, prefixes))}"
    length, weight = (records.column(is_length) for is_length in (True, False))
    if length and "edge_length" in data:
        return (
            f"{text}. Distances add up the lengths{f' in {length.label!r}' * bool(length.label)}."
        )
    hint = f", as {weight.label or '3'!r} holds weights (see --length)" if weight else ""
    return f"{text}. Distances count hops{hint}."


def _note_look_alikes(origin: Origin, names: list[str]) -> None:
    joined = "\0".join(names) + "\0"
    plain = folded(joined).replace(".\0", "\0")
    first: dict[str, str] = {}
    for name, key in zip(names, plain.split("\0") if plain != joined else [], strict=False):
        if first.setdefault(key, name) != name:
            origin.note(f"names such as {first[key]!a} and {name!a} look alike, and stay two nodes")
            return


def _note_odd_weights(origin: Origin, records: Records) -> None:
    if (weight := records.column(is_length=False)) is None:
        return
    if len(records.columns) == 1 and (zeros := np.count_nonzero(weight.values == 0)):
        origin.note(f"{zeros} edges of weight 0 are kept; remove any that mean no edge")
    if (missing := np.isnan(weight.values) & (records.ends[0] != records.ends[1])).any():
        line = weight.line_of(int(missing.argmax()))
        origin.note(f"{missing.sum()} edges have no number for a weight, and get NaN", line)
