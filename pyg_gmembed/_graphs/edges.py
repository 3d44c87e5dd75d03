"""Checked edges and lengths, from whichever form a PyG graph keeps them in."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_edge_index

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.indices import as_float64

_MAX_NODES = 2**31 - 1
_LIKELY_LENGTHS = ("length", "distance", "cost", "weight", "adj_t")
_CONVERSIONS = {
    "adj": "Take its distances before ToDense, or convert it with dense_to_sparse.",
    "face": "Apply FaceToEdge first.",
}


def from_data(data: Any, length_attr: str | None) -> InputGraph:
    """The default ``length_attr`` may be absent, which means hops. One that is named may not."""
    if isinstance(data, HeteroData):
        raise TypeError("Distances need one kind of node: call data.to_homogeneous() first.")
    if not isinstance(data, Data):
        raise TypeError(f"Expected a torch_geometric Data, not a {type(data).__name__}.")
    if not isinstance(data.edge_index, Tensor | None):
        data = copy.copy(data)
        data.edge_index = torch.from_numpy(np.array(data.edge_index))
    num_nodes = data.num_nodes or 0
    index, attributes = _edges_and_attributes(data)
    lengths = attributes.get(length_attr)
    if lengths is None and length_attr == LENGTH_ATTR:
        warn_of_hops(k for k in _LIKELY_LENGTHS if _may_be_lengths(attributes.get(k), index))
    if lengths is None and length_attr not in (None, LENGTH_ATTR):
        known = ", ".join(sorted(data.keys()))
        raise ValueError(
            f"The graph has no attribute '{length_attr}' for lengths. It has: {known}."
        )
    if num_nodes > _MAX_NODES:
        raise ValueError(f"A graph may have at most {_MAX_NODES} nodes, not {num_nodes}.")

    tails, heads = _checked_index(index, num_nodes)
    if lengths is not None:
        lengths = _checked_lengths(as_float64(lengths), tails, heads, str(length_attr))
    is_directed = data.get("directed") is True
    return InputGraph(tails, heads, lengths, num_nodes, length_attr, is_directed=is_directed)


def warn_of_hops(edge_attributes: Iterable[str]) -> None:
    """For a graph without the default lengths, warn if another attribute may hold some."""
    found = set(edge_attributes)
    if name := next((name for name in _LIKELY_LENGTHS if name in found), None):
        warn(
            f"Distances count hops, although the edges have numbers in '{name}'. Pass "
            f"length_attr='{name}' if those are lengths, and otherwise length_attr=None."
        )


def _edges_and_attributes(data: Data) -> tuple[Tensor, dict[str | None, Any]]:
    attributes = data.to_dict()
    if data.edge_index is not None:
        attributes.pop("adj_t", None)  # its values are in another order
        return data.edge_index, attributes
    if "adj_t" in data:
        transposed, attributes["adj_t"] = to_edge_index(data.adj_t)
        return transposed.flip(0), attributes
    for name, cure in _CONVERSIONS.items():
        if name in data:
            raise ValueError(f"The graph has '{name}', but no 'edge_index'. {cure}")
    return torch.empty(2, 0, dtype=torch.long), attributes


def _may_be_lengths(values: Any, index: Tensor) -> bool:
    if not isinstance(values, Tensor | np.ndarray) or values.shape != index.shape[1:]:
        return False
    return bool((values != 1).any())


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
    lengths = values.contiguous().numpy().ravel()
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
