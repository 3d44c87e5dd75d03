"""Points on a sphere."""

import operator

import torch
from scipy.spatial import cKDTree
from torch import Tensor

from pyg_gmembed._support.checks import as_count
from pyg_gmembed._support.memory import require_memory
from pyg_gmembed.datasets._generated import (
    GeneratedGraph,
    Transform,
    check_fits,
    simple_graph,
)
from pyg_gmembed.distances import SphereDistances


class SphereGraph(GeneratedGraph):
    """Uniform points ``pos`` on a sphere, each joined to its nearest by their arc lengths.

    For the exact geodesic distance in place of the graph's, use ``SphereDistances(data.pos)``.

    Args:
        num_nodes: The number of points.
        dim: The sphere's own dimension. ``pos`` has one more column.
        num_neighbors: How many of its nearest each point is joined to.
        num_landmarks: So many of the first points are spread evenly, to serve as landmarks.
        seed: Fixes the graph.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> data = SphereGraph(100, dim=2, num_landmarks=13)[0]
    >>> SphereDistances(data.pos)
    SphereDistances(num_nodes=100)
    """

    def __init__(
        self,
        num_nodes: int,
        dim: int = 2,
        num_neighbors: int = 10,
        num_landmarks: int = 0,
        seed: int = 0,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        dim = as_count(dim, "dim")
        num_neighbors = as_count(num_neighbors, "num_neighbors", least=0)
        num_landmarks = as_count(num_landmarks, "num_landmarks", least=0)
        num_nodes = as_count(num_nodes, "num_nodes", least=max(num_neighbors + 1, num_landmarks))
        seed = operator.index(seed)
        check_fits(num_nodes, num_nodes * num_neighbors)
        copies = 4 * (num_nodes * (num_neighbors + 1) + num_landmarks**2)
        require_memory(8 * copies * (dim + 1), f"A graph of points in {dim + 1:,} dimensions")
        generator = torch.Generator().manual_seed(seed)
        points = torch.randn(num_nodes, dim + 1, dtype=torch.float64, generator=generator)
        points = SphereDistances(points).points
        if num_landmarks > 1:
            points[:num_landmarks] = _repelled(points[:num_landmarks])

        nearest = torch.from_numpy(cKDTree(points).query(points, range(1, num_neighbors + 2))[1])
        own = torch.arange(num_nodes).repeat_interleave(num_neighbors + 1)
        data = simple_graph(torch.stack([own, nearest.flatten()]), num_nodes)
        chord = (points[data.edge_index[0]] - points[data.edge_index[1]]).norm(dim=-1)
        data.pos = points
        data.edge_length = 2 * (chord / 2).clamp(max=1).asin()
        super().__init__(
            data,
            transform,
            pre_transform,
            num_nodes=num_nodes,
            dim=dim,
            num_neighbors=num_neighbors,
            num_landmarks=num_landmarks,
            seed=seed,
        )


def _repelled(points: Tensor, steps: int = 400) -> Tensor:
    """Let the points push each other apart like equal charges, in ever smaller steps."""
    for step in range(steps):
        gap = points[:, None] - points
        force = (gap / gap.norm(dim=-1, keepdim=True).clamp(min=1e-9) ** 3).sum(1)
        force -= (force * points).sum(-1, keepdim=True) * points
        step_size = 0.2 * 0.985**step / force.norm(dim=-1).max().clamp(min=1e-12)
        points = torch.nn.functional.normalize(points + step_size * force, dim=-1)
    return points
