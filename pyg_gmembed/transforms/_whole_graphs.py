"""Telling a sampled batch from whole graphs, and treating a batch's graphs one by one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pyg_gmembed._graphs.direction import one_way_arcs
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed.distances import GraphDistances

_MARKS_OF_SAMPLING = ("input_id", "e_id", "num_sampled_nodes", "node_norm", "root_n_id")


def has_marks_of_sampling(data: Any) -> bool:
    return any(mark in store for store in data.stores for mark in _MARKS_OF_SAMPLING)


def require_whole(data: Any, transform: object) -> None:
    if has_marks_of_sampling(data):
        raise ValueError(
            "This is a sampled batch, whose own paths are not the graph's. Apply "
            f"{type(transform).__name__} to the whole graph, before making the loader."
        )


def by_direction(
    graph: InputGraph, directed: bool | None, rows_of: Callable[[GraphDistances], Tensor]
) -> Tensor:
    """Each node's row. A batch's undirected graphs get the rows that they would get alone."""
    distances = GraphDistances(graph, directed=directed)
    rows = rows_of(distances)
    if distances.directed and graph.node_types is None and graph.part is not None:
        two_way = ~one_way_arcs(graph, directed)
        if two_way.any():
            is_undirected = torch.zeros(graph.num_nodes, 1, dtype=torch.bool)
            is_undirected[graph.edge_index[:, two_way]] = True
            rows = rows_of(GraphDistances(graph, directed=False)).where(is_undirected, rows)
    return rows
