"""Trees, 2-hop graphs and random graphs, from networkx's generators."""

import operator

import networkx as nx
import torch
from torch_geometric.data import Data
from torch_geometric.utils import coalesce

from pyg_gmembed._support.checks import as_count
from pyg_gmembed.datasets._generated import (
    GeneratedGraph,
    Transform,
    check_fits,
    from_networkx,
)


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
