"""Datasets of one generated graph: trees, 2-hop graphs, random graphs and points on a sphere."""

import operator
from collections.abc import Callable
from typing import Any

import networkx as nx
import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.utils import coalesce, remove_self_loops, to_undirected

from pyg_gmembed._support.checks import as_count
from pyg_gmembed._support.feedback import require_memory
from pyg_gmembed.distances import SphereDistances

Transform = Callable[[Data], Data] | None

_BYTES_PER_ITEM = 500  # a node or an edge as Python objects


class GeneratedGraph(InMemoryDataset):
    """A dataset of one graph, built in memory. Its ``repr`` shows the ``settings``."""

    def __init__(
        self, data: Data, transform: Transform, pre_transform: Transform, **settings: Any
    ) -> None:
        super().__init__(None, transform, pre_transform)
        self._settings = settings
        self.data, self.slices = self.collate([pre_transform(data) if pre_transform else data])

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings.items())
        return f"{type(self).__name__}({settings})"


def check_fits(num_nodes: int, num_edges: int) -> None:
    """Refuse a graph that would not fit in memory while it is built."""
    job = f"A graph of {num_nodes:,} nodes and {num_edges:,} edges"
    require_memory(_BYTES_PER_ITEM * (num_nodes + num_edges), job)


def simple_graph(edge_index: Tensor, num_nodes: int) -> Data:
    """An undirected graph without loops or repeated edges."""
    edge_index = to_undirected(remove_self_loops(edge_index)[0], num_nodes=num_nodes)
    return Data(edge_index=edge_index, num_nodes=num_nodes)


def from_networkx(graph: nx.Graph) -> Data:
    index = {node: k for k, node in enumerate(sorted(graph))}
    edges = torch.tensor([(index[u], index[v]) for u, v in graph.edges()], dtype=torch.long)
    return simple_graph(edges.view(-1, 2).T, len(index))


class BalancedTree(GeneratedGraph):
    """The tree in which all inner nodes have as many children, and all leaves one depth.

    Args:
        branching: How many children an inner node has.
        depth: The number of edges from the root, node 0, to a leaf.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> BalancedTree(2, 6)[0].num_nodes
    127
    """

    def __init__(
        self,
        branching: int,
        depth: int,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        branching = as_count(branching, "branching")
        depth = as_count(depth, "depth")
        nodes = depth + 1 if branching == 1 else branching ** min(depth + 1, 64) // (branching - 1)
        check_fits(nodes, nodes)
        data = from_networkx(nx.balanced_tree(branching, depth))
        super().__init__(data, transform, pre_transform, branching=branching, depth=depth)


class RandomTree(GeneratedGraph):
    """A uniformly random labelled tree.

    Args:
        num_nodes: The number of nodes.
        lengths: A range ``(low, high)``, in which ``edge_length`` is then uniform.
        seed: Fixes the graph.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> RandomTree(10, lengths=(1, 2))[0]
    Data(edge_index=[2, 18], num_nodes=10, edge_length=[18])
    """

    def __init__(
        self,
        num_nodes: int,
        lengths: tuple[float, float] | None = None,
        seed: int = 0,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        num_nodes = as_count(num_nodes, "num_nodes")
        seed = operator.index(seed)
        check_fits(num_nodes, num_nodes)
        data = from_networkx(nx.random_labeled_tree(num_nodes, seed=seed))
        if lengths is not None:
            low, high = lengths
            if not 0 <= low <= high < float("inf"):
                raise ValueError(f"'lengths' must be a range from 0 upwards, not {lengths}.")
            edge = data.edge_index.sort(0).values.unique(dim=1, return_inverse=True)[1]
            draws = torch.rand(num_nodes, generator=torch.Generator().manual_seed(seed))
            data.edge_length = low + (high - low) * draws[edge]
        super().__init__(
            data, transform, pre_transform, num_nodes=num_nodes, lengths=lengths, seed=seed
        )


class FriendshipGraph(GeneratedGraph):
    """Triangles that share one node.

    Args:
        num_triangles: At least 2.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> FriendshipGraph(3)[0].num_nodes
    7
    """

    def __init__(
        self,
        num_triangles: int,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        num_triangles = as_count(num_triangles, "num_triangles", least=2)
        check_fits(2 * num_triangles + 1, 3 * num_triangles)
        data = from_networkx(nx.windmill_graph(num_triangles, 3))
        super().__init__(data, transform, pre_transform, num_triangles=num_triangles)


class CompleteBipartiteGraph(GeneratedGraph):
    """Two sets of nodes, with an edge between any two from different sets.

    Args:
        left: The number of nodes on one side. They come first.
        right: The number on the other.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> CompleteBipartiteGraph(2, 3)[0]
    Data(edge_index=[2, 12], num_nodes=5)
    """

    def __init__(
        self,
        left: int,
        right: int,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        left = as_count(left, "left")
        right = as_count(right, "right")
        check_fits(left + right, left * right)
        data = from_networkx(nx.complete_bipartite_graph(left, right))
        super().__init__(data, transform, pre_transform, left=left, right=right)


class CocktailPartyGraph(GeneratedGraph):
    """Couples, in which everyone is joined to all but their partner.

    Args:
        num_couples: At least 2.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> CocktailPartyGraph(3)[0]
    Data(edge_index=[2, 24], num_nodes=6)
    """

    def __init__(
        self,
        num_couples: int,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        num_couples = as_count(num_couples, "num_couples", least=2)
        check_fits(2 * num_couples, 2 * num_couples * (num_couples - 1))
        data = from_networkx(nx.complete_multipartite_graph(*[2] * num_couples))
        super().__init__(data, transform, pre_transform, num_couples=num_couples)


class WheelGraph(GeneratedGraph):
    """A hub joined to every node of a cycle.

    Args:
        num_nodes: At least 4, with the hub, which is node 0.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> WheelGraph(5)[0].edge_index[0].bincount()
    tensor([4, 3, 3, 3, 3])
    """

    def __init__(
        self,
        num_nodes: int,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        num_nodes = as_count(num_nodes, "num_nodes", least=4)
        check_fits(num_nodes, 2 * num_nodes)
        data = from_networkx(nx.wheel_graph(num_nodes))
        super().__init__(data, transform, pre_transform, num_nodes=num_nodes)


class RandomGraph(GeneratedGraph):
    """G(n, m): a uniformly random graph with so many nodes and edges. It may be disconnected.

    Args:
        num_nodes: n.
        num_edges: m. ``edge_index`` has each edge both ways.
        seed: Fixes the graph.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> RandomGraph(10, 15)[0]
    Data(edge_index=[2, 30], num_nodes=10)
    """

    def __init__(
        self,
        num_nodes: int,
        num_edges: int,
        seed: int = 0,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        num_nodes = as_count(num_nodes, "num_nodes")
        num_edges = as_count(num_edges, "num_edges", least=0)
        seed = operator.index(seed)
        if num_edges > (most := num_nodes * (num_nodes - 1) // 2):
            raise ValueError(f"{num_nodes} nodes allow {most} edges, not {num_edges}.")
        check_fits(num_nodes, num_edges)
        data = from_networkx(nx.gnm_random_graph(num_nodes, num_edges, seed))
        super().__init__(
            data, transform, pre_transform, num_nodes=num_nodes, num_edges=num_edges, seed=seed
        )


class RandomAcyclicGraph(GeneratedGraph):
    """A directed graph like one of citations: each node has arcs to some that came before it.

    Args:
        num_nodes: n.
        degree: How many earlier nodes each draws. One that it draws twice gives one arc.
        window: How far back it may look. The less, the more pairs have a path. By default, to 0.
        seed: Fixes the graph.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> RandomAcyclicGraph(4, window=1)[0].edge_index.tolist()
    [[1, 2, 3], [0, 1, 2]]
    """

    def __init__(
        self,
        num_nodes: int,
        degree: int = 4,
        window: int | None = None,
        seed: int = 0,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        num_nodes, degree = as_count(num_nodes, "num_nodes"), as_count(degree, "degree")
        window = num_nodes if window is None else as_count(window, "window")
        seed = operator.index(seed)
        check_fits(num_nodes, num_nodes * degree // 4)  # it makes no Python objects
        tails = torch.arange(1, num_nodes).repeat_interleave(degree)
        draws = torch.randint(2**62, tails.shape, generator=torch.Generator().manual_seed(seed))
        arcs = torch.stack([tails, tails - 1 - draws % tails.clamp(max=window)])
        data = Data(edge_index=coalesce(arcs), num_nodes=num_nodes, directed=True)
        settings = {"num_nodes": num_nodes, "degree": degree, "window": window, "seed": seed}
        super().__init__(data, transform, pre_transform, **settings)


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
