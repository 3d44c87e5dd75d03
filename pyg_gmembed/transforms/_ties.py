"""An order of the nodes that follows the graph's structure, and not their numbers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.groups import Groups
from pyg_gmembed._kernels.colours import colour_components, hash_rows
from pyg_gmembed._kernels.graph import to_csr
from pyg_gmembed.distances import GraphDistances


def structural_order(data: Any, graph: InputGraph, distances: GraphDistances) -> Groups:
    """Each component's nodes. Renumbering changes their order only by a symmetry of the graph.

    ``x``, ``edge_attr``, lengths and direction count only among nodes that edges cannot tell apart.
    """
    component = distances.components().numpy()
    groups = Groups.of(component)
    counts = [graph.num_nodes] if graph.node_types is None else graph.node_types.values()
    parts = enumerate(zip(graph.attributes, counts, strict=True))
    by_type = [_hashes(x, count) + np.uint64(k) for k, (x, count) in parts]
    given = np.concatenate([np.empty(0, np.uint64), *by_type])

    offsets, heads, labels = _labelled_rows(data, graph, distances.directed)
    plain, full = colour_components((offsets, heads, labels.view(np.uint64)), *groups, given)
    return Groups(np.lexsort((full, plain, component)), groups.starts)


def _labelled_rows(data: Any, graph: InputGraph, directed: bool) -> tuple[np.ndarray, ...]:
    """Every edge both ways, with a hash of anything that it carries as its length."""
    tails, heads, count = graph.tails, graph.heads, graph.num_nodes
    edge_attr = data.get("edge_attr") if graph.node_types is None else None
    if edge_attr is None and graph.lengths is None and not directed:
        return to_csr(tails, heads, np.empty(0), count, True)
    hashes = _hashes(edge_attr, len(tails)) ^ _hashes(graph.lengths, len(tails))
    labels = (hashes >> np.uint64(13)).astype(np.float64)
    if not directed:
        return to_csr(tails, heads, labels, count, True)
    is_one_way = ~np.isin(heads * count + tails, tails * count + heads)
    labels = np.concatenate([labels + 0.25 * is_one_way, labels[is_one_way] + 0.5])
    tails, heads = np.append(tails, heads[is_one_way]), np.append(heads, tails[is_one_way])
    return to_csr(tails, heads, labels, count, False)


def _hashes(values: Any, count: int) -> np.ndarray:
    """One for each row of numbers. Anything else tells no rows apart."""
    if isinstance(values, Tensor) and (values.dim() != 2 or values.dense_dim()):
        values = values.to_dense()
    if isinstance(values, Tensor) and values.layout != torch.strided:
        values = (
            values.double()
            @ torch.arange(1.0, 1 + values.size(1), device=values.device).double().sin()
        )
        values = values.round(decimals=6)
    if isinstance(values, Tensor):
        values = values.detach().float().cpu().numpy()
    if (
        not isinstance(values, np.ndarray)
        or values.shape[:1] != (count,)
        or values.dtype.kind not in "biuf"
        or not count
    ):
        return np.zeros(count, np.uint64)
    return hash_rows(np.ascontiguousarray(values, np.float32).reshape(count, -1).view(np.uint32))
