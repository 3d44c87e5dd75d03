"""Checked edges and lengths, from whichever form a PyG graph keeps them in."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import to_edge_index

from pyg_gmembed._graphs import LENGTH_ATTR, WEIGHT_ATTR
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.headings import length_labels, length_rank
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.indices import as_float64, as_mask

_MAX_NODES = 2**31 - 1
_LIKELY_WEIGHTS = ("weight", "adj_t")
_NO_LENGTHS = ("time", "edge_time", "pair_dist", "landmark_dist", "distance_unit")
_CONVERSIONS = {
    "adj": "Take its distances before ToDense, or convert it with dense_to_sparse.",
    "face": "Apply FaceToEdge first.",
}


def is_two_sided(data: Any) -> bool:
    """Whether it follows PyG's recipe for bipartite graphs, whose sides are numbered apart."""
    return isinstance(data, Data) and "x_s" in data and "x_t" in data and "edge_index" in data


def from_data(data: Any, length_attr: str | None, weight_attr: str | None = None) -> InputGraph:
    """The default attributes may be absent. One that the user has named may not."""
    if isinstance(data, HeteroData):
        raise TypeError("Distances need one kind of node: call data.to_homogeneous() first.")
    if is_two_sided(data):
        raise TypeError("Distances need one kind of node: join the sides 'x_s' and 'x_t' first.")
    if not isinstance(data, Data):
        raise TypeError(f"Expected a torch_geometric Data, not a {type(data).__name__}.")
    if not isinstance(data.edge_index, Tensor | None):
        data = copy.copy(data)
        data.edge_index = torch.from_numpy(np.array(data.edge_index))
    num_nodes = data.num_nodes or 0
    index, attributes = _edges_and_attributes(data)
    weight_attr = weight_name(attributes, length_attr, weight_attr)
    for name, role in ((length_attr, "lengths"), (weight_attr, "weights")):
        if name not in (None, LENGTH_ATTR, *attributes):
            known = ", ".join(sorted(data.keys()))
            raise ValueError(f"The graph has no attribute '{name}' for {role}. It has: {known}.")
    weights = attributes.get(weight_attr)
    found = length_attr
    if length_attr == LENGTH_ATTR and length_attr not in attributes:
        found = length_name(_likely_lengths(attributes, index, num_nodes))
    lengths = None if found is None else attributes.get(found)
    if lengths is None and length_attr == LENGTH_ATTR:
        others = (name for name in _LIKELY_WEIGHTS if name != weight_attr)
        warn_of_hops(name for name in others if _may_be_lengths(attributes.get(name), index))
    if num_nodes > _MAX_NODES:
        raise ValueError(f"A graph may have at most {_MAX_NODES} nodes, not {num_nodes}.")

    ends = _checked_index(index, num_nodes)
    return InputGraph(
        ends[0],
        ends[1],
        None if lengths is None else _checked_numbers(lengths, ends, found, "length"),
        num_nodes,
        length_attr,
        declared=declared_direction(data),
        part=data.batch.cpu().numpy()[ends[0]] if _is_batch(data) else None,
        is_zone=_checked_zones(data.get("is_zone"), num_nodes),
        weights=None if weights is None else _checked_numbers(weights, ends, weight_attr, "weight"),
        attributes=[data.get("x")],
    )


def declared_direction(data: Data | HeteroData) -> list[bool | None]:
    """For each graph, what its attribute ``directed`` says. Collation makes that a tensor."""
    declared = getattr(data, "directed", None)
    values = [None] if declared is None else torch.as_tensor(declared).bool().view(-1).tolist()
    return values * data.num_graphs if _is_batch(data) and len(values) == 1 else values


def _is_batch(data: Any) -> bool:
    return isinstance(data, Batch) and isinstance(data, Data) and data.batch is not None


def _checked_zones(is_zone: Any, num_nodes: int) -> np.ndarray | None:
    if is_zone is None:
        return None
    mask = as_mask(is_zone, num_nodes, "is_zone")
    return mask.numpy().copy() if mask.any() else None


def weight_name(found: Iterable[Any], length_attr: str | None, weight_attr: str | None) -> Any:
    """Without the default attribute, the weights are those that networkx or ``adj_t`` has."""
    if weight_attr != WEIGHT_ATTR:
        return weight_attr
    names = set(found) - {length_attr}
    return next((name for name in (WEIGHT_ATTR, *_LIKELY_WEIGHTS) if name in names), None)


def length_name(numbers: dict[str, np.ndarray]) -> str | None:
    """Which of the edges' attributes has their lengths, by the rule for a table's headings."""
    names = length_labels({k: x for k, x in sorted(numbers.items()) if not np.isnan(x).all()})
    if len(names) > 1:
        raise ValueError(
            f"{' and '.join(map(repr, names))} could each be the edges' lengths. Choose with "
            "length_attr, or count hops with length_attr=None."
        )
    return names[0] if names else None


def _likely_lengths(attributes: dict[Any, Any], index: Tensor, num_nodes: int) -> dict[str, Any]:
    """With as many nodes as edges, only the plainest names are surely those of edges."""
    count = index.size(-1)
    least_rank = 3 if count == num_nodes else 1
    return {
        name: as_float64(values).numpy().ravel()
        for name, values in attributes.items()
        if isinstance(values, Tensor | np.ndarray)
        and tuple(values.shape) in ((count,), (count, 1))
        and name not in _NO_LENGTHS
        and (length_rank(name) >= least_rank or name == "travel_time")
    }


def warn_of_hops(edge_attributes: Iterable[str]) -> None:
    """For a graph without the default lengths, warn if another attribute may hold some."""
    found = set(edge_attributes)
    if name := next((name for name in _LIKELY_WEIGHTS if name in found), None):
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


def _checked_numbers(values: Any, ends: np.ndarray, name: str | None, role: str) -> np.ndarray:
    """The edges' lengths or weights."""
    numbers = as_float64(values).contiguous().numpy().ravel()
    if len(numbers) != ends.shape[1]:
        raise ValueError(
            f"'{name}' has {len(numbers)} {role}s for {ends.shape[1]} edges. A transform that adds "
            f"edges, such as AddSelfLoops, must add their {role}s too, or come later."
        )
    is_length = role == "length"
    if not (good := np.isfinite(numbers) & (numbers >= 0 if is_length else True)).all():
        e = good.argmin()
        raise ValueError(
            f"Edge {e}, from node {ends[0, e]} to node {ends[1, e]}, has {role} {numbers[e]:g}. "
            f"{role.title()}s must be finite{' and not negative' * is_length}."
        )
    return numbers
