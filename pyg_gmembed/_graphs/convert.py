"""The door: every kind of graph that a user may bring becomes an `InputGraph`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import torch
from scipy.sparse import csr_array, issparse
from torch import Tensor
from torch_geometric.data import Data, Dataset, HeteroData, TemporalData

from pyg_gmembed._graphs import LENGTH_ATTR, WEIGHT_ATTR
from pyg_gmembed._graphs.edges import (
    from_data,
    is_two_sided,
    length_name,
    warn_of_hops,
    weight_name,
)
from pyg_gmembed._graphs.graph import Graph, InputGraph, ReadGraph
from pyg_gmembed._graphs.headings import length_rank
from pyg_gmembed._graphs.hetero import from_pyg
from pyg_gmembed._graphs.matrices import frame_records
from pyg_gmembed._graphs.names import INDEX, Names
from pyg_gmembed._graphs.table import Options, Origin, is_table, to_number
from pyg_gmembed._support.feedback import warn


def as_graph(
    given: Any,
    length_attr: str | None,
    weight_attr: str | None = None,
    directed: bool | None = None,
    like: Names | None = None,
) -> InputGraph:
    """Whatever `fit` takes, as checked arcs.

    Args:
        given: The graph.
        length_attr: Where its lengths are.
        weight_attr: Where its weights are, if they are wanted. A SciPy matrix then holds weights.
        directed: The direction that it has if it states none.
        like: The names of an earlier form of the graph, whose sides and types of ids it gets.
    """
    graph = _converted(given, length_attr, weight_attr, directed, like).named_like(like)
    if graph.part is not None:
        return graph
    return replace(graph, declared=[directed]) if graph.declared[0] is None else graph


def _converted(
    given: Any,
    length_attr: str | None,
    weight_attr: str | None,
    directed: bool | None,
    like: Names | None,
) -> InputGraph:
    attrs = length_attr, weight_attr
    if isinstance(given, InputGraph):
        return given
    if isinstance(given, HeteroData) or is_two_sided(given):
        graph = from_pyg(given, *attrs)
        return _named(graph, _numbered_sides(graph.node_types or {}, INDEX))
    if isinstance(given, TemporalData):
        values = {key: value for key, value in given.to_dict().items() if key != "t"}
        given = Data(edge_index=given.edge_index, num_nodes=given.num_nodes).update(values)
    if isinstance(given, Data):
        return from_data(given, *attrs)
    if is_table(given):
        return _from_table(given, *attrs, directed, like)
    if isinstance(given, Graph):
        graph = _named(from_data(given.data, *attrs), given.names)
        if not isinstance(given, ReadGraph):
            return graph
        _warn_of_weights(graph, given.weight_heading, weight_attr)
        return _before_guess(graph, given, directed)
    if isinstance(given, nx.Graph):
        return _from_networkx(given, *attrs)
    if issparse(given):
        return _from_scipy(given, *attrs, like is not None and like.is_two_sided)
    hint = ""
    if isinstance(given, str | PathLike):
        hint = " Read a file with read_graph(path)."
    elif isinstance(given, Dataset):
        hint = " Take one of a dataset's graphs, as dataset[0]."
    elif isinstance(given, Tensor | np.ndarray):
        hint = " Wrap it as MatrixDistances(matrix) or Data(edge_index=...)."
    raise TypeError(
        f"Expected a Graph, a Data, a networkx graph, a table of edges, a sparse matrix or a "
        f"Distances, not a {type(given).__name__}.{hint}"
    )


def _numbered_sides(counts: dict[str, int], id_type: str) -> Names:
    sides = {f"{side}:": Names(map(str, range(n)), {"": id_type}) for side, n in counts.items()}
    return Names.of_sides(sides)


def _before_guess(graph: InputGraph, given: ReadGraph, directed: bool | None) -> InputGraph:
    """The arcs as their table listed them, wherever the guess at its direction may not stand."""
    guess, data = given.guess, given.data
    if not guess or data.edge_index is not guess.edge_index or data.directed != guess.directed:
        return graph
    if not (directed or guess.directed or guess.is_doubtful):
        return graph
    arrays = {name: getattr(graph, name) for name in ("tails", "heads", "lengths", "weights")}
    listed = {name: x[guess.is_listed] for name, x in arrays.items() if x is not None}
    return replace(graph, **listed, declared=[None], is_table=True)


def _warn_of_weights(graph: InputGraph, heading: str | None, weight_attr: str | None) -> None:
    """Where distances are wanted and count hops, a table's weights may have been lengths."""
    if heading and graph.lengths is None and graph.length_attr and weight_attr is None:
        warn(
            f"Distances count hops, although the edges have numbers in {heading!r}. Pass "
            f"length={heading!r} to read_graph if those are lengths, or else length_attr=None."
        )


def _named(graph: InputGraph, names: Sequence[Any]) -> InputGraph:
    if len(names) != graph.num_nodes:
        raise ValueError(f"There are {len(names)} names for {graph.num_nodes} nodes.")
    return replace(graph, names=Names.of(names))


def _from_networkx(graph: nx.Graph, length_attr: str | None, weight_attr: str | None) -> InputGraph:
    names = Names.of(list(graph))
    index = {node: k for k, node in enumerate(graph)}
    if len(set(names)) < len(names):
        raise ValueError(f"Several nodes are called {Counter(names).most_common(1)[0][0]!r}.")
    edges = list(graph.edges(data=True))
    ends = torch.tensor([(index[u], index[v]) for u, v, _ in edges], dtype=torch.long)
    data = Data(edge_index=ends.view(-1, 2).T, num_nodes=len(names), directed=graph.is_directed())
    found = {name for _, _, values in edges for name in values}
    asked_for = length_attr
    if length_attr == LENGTH_ATTR and length_attr not in found:
        likely = (name for name in found if isinstance(name, str) and length_rank(name))
        columns = {name: np.array([to_number(e[2].get(name)) for e in edges]) for name in likely}
        length_attr = length_name(columns) or length_attr
    weight_attr = weight_name(found, length_attr, weight_attr)
    if weight_attr in found:  # as in networkx, a missing weight is 1
        data[weight_attr] = np.array([float(values.get(weight_attr, 1)) for _, _, values in edges])
    if length_attr in found:
        for u, v, values in edges:
            if length_attr not in values:
                raise ValueError(f"The edge from {u!r} to {v!r} has no '{length_attr}'.")
        lengths = [float(values[length_attr]) for _, _, values in edges]
        data[length_attr] = torch.tensor(lengths, dtype=torch.float64)
    elif length_attr == LENGTH_ATTR:
        warn_of_hops(found - {weight_attr})
    x = [value for _, value in graph.nodes(data="x")]
    named = _named(from_data(data, length_attr, weight_attr), names)
    return replace(
        named, length_attr=asked_for, attributes=[None if all(value is None for value in x) else x]
    )


def _from_table(
    table: Any,
    length_attr: str | None,
    weight_attr: str | None,
    directed: bool | None,
    like: Names | None,
) -> InputGraph:
    options = Options(
        length=None if length_attr == LENGTH_ATTR else length_attr,
        weight=None if weight_attr == WEIGHT_ATTR else weight_attr,
        hops=length_attr is None,
        directed=directed,
    )
    origin = Origin(options.following(like))
    records = frame_records(origin, table)
    graph = replace(records.graph(origin), length_attr=length_attr)
    _warn_of_weights(graph, records.weight_heading(origin), weight_attr)
    if weight_attr is None or graph.weights is None:
        return replace(graph, weights=None)
    if not (is_finite := np.isfinite(graph.weights)).all():
        origin.fail("the weight is missing or infinite", int(is_finite.argmin()))
    return graph


def _from_scipy(
    matrix: Any, length_attr: str | None, weight_attr: str | None, has_sides: bool
) -> InputGraph:
    """The rows and the columns are two sides if it is not square."""
    if matrix.ndim != 2:
        raise ValueError(f"A graph's matrix must have two axes, not {list(matrix.shape)}.")
    height, width = matrix.shape
    has_sides = has_sides or height != width
    rows = csr_array(matrix, copy=True)
    rows.sum_duplicates()
    entries = rows.tocoo()
    index = torch.from_numpy(np.stack([entries.row, entries.col])).long()
    index[1] += height * has_sides
    zeros = np.count_nonzero((entries.data == 0) & (index[0] != index[1]).numpy())
    if zeros and weight_attr is None:
        warn(f"{zeros} stored zeros count as edges. If they mean no edge, call eliminate_zeros().")
    data = Data(edge_index=index, num_nodes=height * has_sides + width, directed=not has_sides)
    if weight_attr is not None:
        data[weight_attr] = entries.data
    elif length_attr is not None and (entries.data != 1).any():
        data[LENGTH_ATTR] = torch.from_numpy(entries.data.astype(np.float64))
    graph = from_data(data, length_attr, weight_attr)
    sides = {"row": height, "column": width}
    return _named(graph, _numbered_sides(sides, "int64")) if has_sides else graph
