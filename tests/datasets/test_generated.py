import math

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import true_distances

from pyg_gmembed import datasets
from pyg_gmembed.distances import SphereDistances
from pyg_gmembed.transforms import AddLandmarkDistances


def as_networkx(dataset):
    assert len(dataset) == 1 and dataset[0].is_undirected() and not dataset[0].has_self_loops()
    return nx.Graph(dataset[0].edge_index.T.tolist())


def order_girth_diameter(graph):
    """These graphs look alike from every node, so one search tells."""
    depth = nx.single_source_shortest_path_length(graph, 0)
    odd = [2 * depth[u] + 1 for u, v in graph.edges if depth[u] == depth[v]]
    even = [2 * depth[v] for v in graph if sum(depth[u] < depth[v] for u in graph[v]) > 1]
    return len(graph), min(odd + even), max(depth.values())


SEXTETS = {
    3: (30, 8, 4),
    5: (650, 12, 11),
    7: (14, 6, 3),
    17: (102, 9, 7),
    23: (506, 14, 10),
    31: (620, 15, 10),
    47: (2162, 15, 12),
    73: (16206, 22, 16),
}


@pytest.mark.parametrize("p", SEXTETS)
def test_sextet_graphs(p):
    graph = as_networkx(datasets.SextetGraph(p))
    assert order_girth_diameter(graph) == SEXTETS[p] and {d for _, d in graph.degree} == {3}
    assert nx.is_bipartite(graph) == (p % 16 not in (1, 15))


@pytest.mark.parametrize(
    ("p", "q", "facts"), [(5, 13, (2184, 8, 7)), (13, 17, (2448, 6, 4)), (17, 13, (1092, 3, 4))]
)
def test_lps_graphs_are_ramanujan(p, q, facts):
    graph = as_networkx(datasets.LPSGraph(p, q))
    assert order_girth_diameter(graph) == facts and {d for _, d in graph.degree} == {p + 1}
    sizes = np.sort(abs(np.linalg.eigvalsh(nx.to_numpy_array(graph))))
    assert sizes[-2 - nx.is_bipartite(graph)] <= 2 * math.sqrt(p)


@pytest.mark.parametrize(
    ("dataset", "nodes", "edges"),
    [
        (datasets.FriendshipGraph(4), 9, 12),
        (datasets.CompleteBipartiteGraph(3, 5), 8, 15),
        (datasets.CocktailPartyGraph(4), 8, 24),
        (datasets.WheelGraph(9), 9, 16),
    ],
    ids=repr,
)
def test_two_hop_graphs(dataset, nodes, edges):
    graph = as_networkx(dataset)
    assert (len(graph), graph.size(), nx.diameter(graph)) == (nodes, edges, 2)


def test_trees_and_other_expanders():
    assert nx.is_tree(tree := as_networkx(datasets.BalancedTree(3, 3))) and len(tree) == 40
    data = datasets.RandomTree(50, lengths=(1, 2))[0]
    assert (
        nx.is_tree(as_networkx([data]))
        and 1 <= data.edge_length.min() < data.edge_length.max() <= 2
    )
    assert (
        nx.algebraic_connectivity(as_networkx(datasets.MargulisGraph(12)), method="lobpcg", seed=0)
        > 0.5
    )
    assert {d for _, d in as_networkx(datasets.RandomRegularGraph(20, 3)).degree} == {3}
    assert datasets.RandomGraph(30, 11)[0].num_edges == 22


@pytest.mark.parametrize("kind", ["RandomTree", "RandomGraph", "RandomRegularGraph", "SphereGraph"])
def test_seeds_and_transforms(kind):
    def make(**options):
        return getattr(datasets, kind)(*[30] if kind == "RandomTree" else [30, 4], **options)[0]

    assert torch.equal(make().edge_index, make().edge_index)
    assert not torch.equal(make().edge_index, make(seed=1).edge_index)
    data = make(
        pre_transform=AddLandmarkDistances(2, attr_name=None),
        transform=AddLandmarkDistances(3, attr_name=None),
    )
    assert data.x.shape == (30, 5)


def test_sphere_landmarks_spread_and_paths_approach_arcs():
    data = datasets.SphereGraph(400, num_neighbors=20, num_landmarks=12)[0]
    arcs = SphereDistances(data.pos).between(torch.arange(400))
    assert (arcs[:12, :12] + 9 * torch.eye(12)).min() == pytest.approx(
        math.atan(2), abs=0.02
    )  # an icosahedron
    excess = true_distances(data) - arcs
    assert excess.min() > -1e-9 and excess.mean() < 0.06


@pytest.mark.parametrize(
    ("kind", "sizes", "error"),
    [
        ("SextetGraph", [9], ValueError),
        ("SextetGraph", [2], ValueError),
        ("SextetGraph", [101], MemoryError),
        ("LPSGraph", [7, 13], ValueError),
        ("BalancedTree", [10, 40], MemoryError),
        ("RandomGraph", [3, 4], ValueError),
    ],
)
def test_impossible_sizes_are_refused(kind, sizes, error):
    with pytest.raises(error):
        getattr(datasets, kind)(*sizes)


@pytest.mark.parametrize(("n", "degree"), [(100, 98), (10, 6)])
def test_dense_regular_graphs(n, degree):
    data = datasets.RandomRegularGraph(n, degree)[0]
    assert data.edge_index[0].bincount().tolist() == [degree] * n


def test_a_seed_gives_networkxs_regular_graph_where_that_finishes():
    edges = datasets.RandomRegularGraph(10, 6, seed=3)[0].edge_index.T.tolist()
    assert sorted(map(tuple, edges)) == sorted(
        nx.random_regular_graph(6, 10, 3).to_directed().edges
    )


def test_too_many_dimensions_are_refused():
    with pytest.raises(MemoryError, match="1,000,000,001 dimensions"):
        datasets.SphereGraph(11, 10**9)
