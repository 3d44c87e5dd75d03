"""Checked edges and lengths, from whichever form a PyG graph keeps them in."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_edge_index

LENGTH_ATTR = "edge_length"
_MAX_NODES = 2**31 - 1


class Edges(NamedTuple):
    tails: np.ndarray
    heads: np.ndarray
    lengths: np.ndarray | None
    num_nodes: int


def read_edges(data: Any, length_attr: str | None) -> Edges:
    """The default ``length_attr`` may be absent, which means hops. One that is named may not."""
    if isinstance(data, HeteroData):
        raise TypeError("Distances need one kind of node: call data.to_homogeneous() first.")
    if not isinstance(data, Data):
        raise TypeError(f"Expected a torch_geometric Data, not a {type(data).__name__}.")
    num_nodes, index, lengths = data.num_nodes or 0, data.edge_index, None
    if length_attr is not None and length_attr in data:
        lengths = data[length_attr]
    if index is None and "adj_t" in data:
        transposed, values = to_edge_index(data.adj_t)
        index, lengths = transposed.flip(0), values if length_attr == "adj_t" else lengths
    if lengths is None and length_attr not in (None, LENGTH_ATTR):
        known = ", ".join(sorted(data.keys()))
        raise ValueError(
            f"The graph has no attribute '{length_attr}' for lengths. It has: {known}."
        )
    if num_nodes > _MAX_NODES:
        raise ValueError(f"A graph may have at most {_MAX_NODES} nodes, not {num_nodes}.")

    tails, heads = _checked_index(torch.empty(2, 0).long() if index is None else index, num_nodes)
    if lengths is not None:
        lengths = _checked_lengths(torch.as_tensor(lengths), tails, heads, str(length_attr))
    return Edges(tails, heads, lengths, num_nodes)


def _checked_index(index: Tensor, num_nodes: int) -> np.ndarray:
    index = index.as_tensor() if hasattr(index, "as_tensor") else index
    if index.dim() != 2 or len(index) != 2 or (index.is_floating_point() and index.numel()):
        raise ValueError(
            f"'edge_index' must be whole numbers of shape [2, E], not {index.dtype} of shape "
            f"{list(index.shape)}."
        )
    array = np.ascontiguousarray(index.cpu().numpy(), np.int64)
    if array.size and (array.min() < 0 or array.max() >= num_nodes):
        e = ((array < 0) | (array >= num_nodes)).any(0).argmax()
        raise ValueError(
            f"Edge {e}, from node {array[0, e]} to node {array[1, e]}, lies outside the graph's "
            f"{num_nodes} nodes."
        )
    return array


def _checked_lengths(values: Tensor, tails: np.ndarray, heads: np.ndarray, name: str) -> np.ndarray:
    lengths = values.detach().to("cpu", torch.float64).contiguous().numpy().ravel()
    if len(lengths) != len(tails):
        raise ValueError(
            f"'{name}' has {len(lengths)} lengths for {len(tails)} edges. A transform that adds "
            "edges, such as AddSelfLoops, must add their lengths too, or come later."
        )
    if not (good := (lengths >= 0) & (lengths < np.inf)).all():
        e = good.argmin()
        raise ValueError(
            f"Edge {e}, from node {tails[e]} to node {heads[e]}, has length {lengths[e]:g}. "
            "Lengths must be finite and not negative."
        )
    return lengths
