"""A `HeteroData` as one graph, whose nodes are numbered type by type, as in ``to_homogeneous``."""

from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._graphs.edges import declared_direction, from_data, is_two_sided
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.headings import length_rank
from pyg_gmembed._graphs.node_types import typed_pairs


def node_counts(data: HeteroData) -> dict[str, int]:
    counts = {node_type: store.num_nodes for node_type, store in data.node_items()}
    for source, _, target in data.edge_types:
        counts.setdefault(source, None)
        counts.setdefault(target, None)
    for node_type, count in counts.items():
        if count is None:
            raise ValueError(f"Set data[{node_type!r}].num_nodes, as nothing else gives it.")
    return counts


def from_pyg(
    data: Data | HeteroData, length_attr: str | None, weight_attr: str | None = None
) -> InputGraph:
    """PyG's own conversion would copy every feature."""
    if is_two_sided(data):
        arcs = {
            key: value
            for key, value in data.items()
            if key.startswith(("edge", "weight")) or length_rank(key) == 3 or key == "travel_time"
        }
        arcs |= {key: data[key] for key in (length_attr, weight_attr) if key in data}
        data = HeteroData({"s": {"x": data.x_s}, "t": {"x": data.x_t}, ("s", "to", "t"): arcs})
    if not isinstance(data, HeteroData):
        return from_data(data, length_attr, weight_attr)
    counts = node_counts(data)
    ends = [torch.empty(2, 0, dtype=torch.long)]
    lengths = {}
    weights, edge_types, declared = [], [], []
    overall = declared_direction(data)[0]
    has_weights = weight_attr is not None and weight_attr in data
    for edge_type, store in data.edge_items():
        source, _, target = edge_type
        own = Data.from_dict({**store, "num_nodes": max(counts[source], counts[target])})
        try:
            lacks_weights = has_weights and weight_attr not in own
            edges = from_data(own, length_attr, None if lacks_weights else weight_attr)
        except ValueError as error:
            raise ValueError(f"In {edge_type}: {error}") from None
        edge_types.append([*edge_type, len(edges.tails)])
        # PyG lists a relation between two types one way, whether or not it has a direction.
        own_word = overall if edges.declared[0] is None else edges.declared[0]
        declared.append(own_word if source == target else bool(own_word))
        if len(edges.tails):
            ends.append(typed_pairs(edges.edge_index, edge_type, counts))
            lengths[edge_type] = edges.lengths
            weights.append(_relative_weights(edges))

    tails, heads = torch.cat(ends, 1).numpy()
    return InputGraph(
        tails,
        heads,
        _joined(lengths),
        sum(counts.values()),
        length_attr,
        node_types=counts,
        edge_types=edge_types,
        declared=declared,
        part=np.arange(len(edge_types)).repeat([own[3] for own in edge_types]),
        weights=np.concatenate(weights) if weight_attr and weights else None,
        attributes=[data[kind].get("x") if kind in data.node_types else None for kind in counts],
    )


def _joined(lengths: dict[Any, np.ndarray | None]) -> np.ndarray | None:
    given = [values for values in lengths.values() if values is not None]
    if given and len(given) < len(lengths):
        lacking = next(edge_type for edge_type, values in lengths.items() if values is None)
        raise ValueError(
            f"{lacking} has no '{LENGTH_ATTR}', unlike other edge types. Give it lengths, or "
            "count hops with length_attr=None."
        )
    return np.concatenate(given) if given else None


def _relative_weights(edges: InputGraph) -> np.ndarray:
    """Edge types have units of their own, so each type's typical weight becomes 1."""
    if edges.weights is None:
        return np.broadcast_to(1.0, len(edges.tails))
    sizes = np.abs(edges.weights[edges.weights != 0])
    return edges.weights / (np.median(sizes) if len(sizes) else 1.0)
