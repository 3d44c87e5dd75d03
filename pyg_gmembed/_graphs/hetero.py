"""A `HeteroData` as one graph, whose nodes are numbered type by type, as in ``to_homogeneous``."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._graphs.edges import from_data
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._support.indices import as_nodes


def node_counts(data: HeteroData) -> dict[str, int]:
    counts = {node_type: store.num_nodes for node_type, store in data.node_items()}
    for source, _, target in data.edge_types:
        counts.setdefault(source, None)
        counts.setdefault(target, None)
    for node_type, count in counts.items():
        if count is None:
            raise ValueError(f"Set data[{node_type!r}].num_nodes, as nothing else gives it.")
    return counts


def typed_pairs(ends: Tensor, edge_type: Any, counts: dict[str, int]) -> Tensor:
    """``[2, P]`` pairs of one edge type, in the numbers of the whole graph."""
    is_triple = isinstance(edge_type, tuple | list) and len(edge_type) == 3
    if not (is_triple and edge_type[0] in counts and edge_type[2] in counts):
        raise ValueError(
            f"'edge_type' must be (source, relation, target) with ends among the graph's node "
            f"types {list(counts)}, not {edge_type!r}."
        )
    first = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
    sides = [
        first[node_type] + as_nodes(nodes, counts[node_type], f"{edge_type[1]}: {node_type}")
        for nodes, node_type in zip(ends, edge_type[::2], strict=True)
    ]
    return torch.stack(sides)


def from_pyg(data: Data | HeteroData, length_attr: str | None) -> InputGraph:
    """Only the edges and their lengths, where PyG's own conversion would copy every feature."""
    if not isinstance(data, HeteroData):
        return from_data(data, length_attr)
    counts = node_counts(data)
    ends = [torch.empty(2, 0, dtype=torch.long)]
    lengths = {}
    for edge_type, store in data.edge_items():
        source, _, target = edge_type
        own = Data.from_dict({**store, "num_nodes": max(counts[source], counts[target])})
        try:
            edges = from_data(own, length_attr)
        except ValueError as error:
            raise ValueError(f"In {edge_type}: {error}") from None
        if len(edges.tails):
            ends.append(typed_pairs(edges.edge_index, edge_type, counts))
            lengths[edge_type] = edges.lengths

    given = [values for values in lengths.values() if values is not None]
    if given and len(given) < len(lengths):
        lacking = next(edge_type for edge_type, values in lengths.items() if values is None)
        raise ValueError(
            f"{lacking} has no '{LENGTH_ATTR}', unlike other edge types. Give it lengths, or "
            "count hops with length_attr=None."
        )
    tails, heads = torch.cat(ends, 1).numpy()
    joined = np.concatenate(given) if given else None
    return InputGraph(tails, heads, joined, sum(counts.values()), length_attr, node_types=counts)
