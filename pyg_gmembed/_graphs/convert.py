"""The door: every kind of graph that a user may bring becomes an `InputGraph`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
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
from pyg_gmembed._graphs.graph import Graph, InputGraph
from pyg_gmembed._graphs.headings import length_rank
from pyg_gmembed._graphs.hetero import from_pyg
from pyg_gmembed._graphs.names import Names
from pyg_gmembed._graphs.tables.edges import edge_records
from pyg_gmembed._graphs.tables.numbers import to_number
from pyg_gmembed._graphs.tables.origin import Options, Origin
from pyg_gmembed._graphs.tables.table import Table, is_table
from pyg_gmembed._support.feedback import warn


def as_graph(given: Any, length_attr: str | None, weight_attr: str | None = None) -> InputGraph:
    """With a ``weight_attr``, a SciPy matrix holds weights, and otherwise lengths."""
    names = length_attr, weight_attr
    if isinstance(given, InputGraph):
        return given
    if isinstance(given, HeteroData) or is_two_sided(given):
        graph = from_pyg(given, *names)
        counts = graph.node_types or {}
        ids = (f"{kind}:{k}" for kind, count in counts.items() for k in range(count))
        return _named(graph, Names(ids, {f"{kind}:": "int64" for kind in counts}))
    if isinstance(given, TemporalData):
        values = {key: value for key, value in given.to_dict().items() if key != "t"}
        given = Data(edge_index=given.edge_index, num_nodes=given.num_nodes).update(values)
    if isinstance(given, Data):
        return from_data(given, *names)
    if is_table(given):
        return _from_table(given, *names)
    if isinstance(given, Graph):
        return _named(from_data(given.data, *names), given.names)
    if isinstance(given, nx.Graph):
        return _from_networkx(given, *names)
    if issparse(given):
        return _from_scipy(given, *names)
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


def warn_of_labels(given: Any) -> None:
    for k, node in enumerate(given if isinstance(given, nx.Graph) else ()):
        if isinstance(node, Integral) and node != k and 0 <= int(node) < len(given):
            warn(
                f"The graph's labels are not indices: node {node} has index {k}. The embedding's "
                "methods take indices, so look labels up with embedding.index(labels)."
            )
            return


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


def _from_table(table: Any, length_attr: str | None, weight_attr: str | None) -> InputGraph:
    length = None if length_attr == LENGTH_ATTR else length_attr
    weight = None if weight_attr == WEIGHT_ATTR else weight_attr
    origin = Origin(Options(length=length, weight=weight, hops=length_attr is None))
    graph = replace(edge_records(Table.of(origin, table)).graph(origin), length_attr=length_attr)
    if weight_attr is None or graph.weights is None:
        return replace(graph, weights=None)
    if not (is_finite := np.isfinite(graph.weights)).all():
        origin.fail("the weight is missing or infinite", int(is_finite.argmin()))
    return graph


def _from_scipy(matrix: Any, length_attr: str | None, weight_attr: str | None) -> InputGraph:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"An adjacency matrix must be square, not {list(matrix.shape)}.")
    rows = csr_array(matrix, copy=True)
    rows.sum_duplicates()
    entries = rows.tocoo()
    zeros = np.count_nonzero((entries.data == 0) & (entries.row != entries.col))
    if zeros and weight_attr is None:
        warn(f"{zeros} stored zeros count as edges. If they mean no edge, call eliminate_zeros().")
    index = torch.from_numpy(np.stack([entries.row, entries.col])).long()
    data = Data(edge_index=index, num_nodes=matrix.shape[0], directed=True)  # unless symmetric
    if weight_attr is not None:
        data[weight_attr] = entries.data
    elif length_attr is not None and (entries.data != 1).any():
        data[LENGTH_ATTR] = torch.from_numpy(entries.data.astype(np.float64))
    return from_data(data, length_attr, weight_attr)
