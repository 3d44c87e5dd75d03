"""Which nodes and components of a changed graph are those of an embedding."""

import torch
from torch import Tensor

from pyg_gmembed._storage.contents import Contents
from pyg_gmembed._storage.graph_fields import text_names
from pyg_gmembed.distances import Distances


def new_indices(old: Contents, distances: Distances) -> Tensor:
    """Each old node's index in the graph, or −1. Nodes without names go by their indices."""
    indices = torch.arange(len(old.raw))
    if old.names is None and distances.names is None:
        return indices.masked_fill(indices >= distances.num_nodes, -1)
    new_names = text_names(distances) or map(str, range(distances.num_nodes))
    index = {name: k for k, name in enumerate(new_names)}
    return torch.tensor([index.get(str(name), -1) for name in old.names or indices.tolist()])


def largest_old_parts(component: Tensor, nodes: Tensor, old_component: Tensor) -> Tensor:
    """For each component, the old one that most of its ``nodes`` came from, or −1."""
    origins = torch.stack([component[nodes], old_component])
    parts, sizes = origins.unique(dim=1, return_counts=True)
    largest = [-1] * (int(component.max()) + 1)
    for new, old in parts.T[sizes.argsort(stable=True)].tolist():
        largest[new] = old
    return torch.tensor(largest)
