import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_networkx

from pyg_gmembed.datasets import GraphFamily
from pyg_gmembed.transforms import AddLandmarkDistances


def by_kind(dataset):
    for data in dataset:
        assert data.is_undirected() and data.is_coalesced() and not data.has_self_loops()
        yield dataset.kinds[data.y], to_networkx(data, to_undirected=True)


def edge_lists(dataset):
    return [data.edge_index.tolist() for data in dataset]


def test_trees_have_every_size_of_the_range():
    trees = [tree for _, tree in by_kind(GraphFamily("trees", (5, 8), 40))]
    assert len(trees) == 40 and all(map(nx.is_tree, trees))
    assert {len(tree) for tree in trees} == {5, 6, 7, 8}


def test_expanders_are_what_their_labels_say():
    tutte_coxeter = nx.LCF_graph(30, [-13, -9, 7, -7, 9, 13], 5)
    graphs = list(by_kind(GraphFamily("expanders", (20, 60), 10)))
    assert len({kind for kind, _ in graphs}) == 5
    for kind, graph in graphs:
        assert 20 <= len(graph) <= 60
        assert np.sort(nx.normalized_laplacian_spectrum(graph))[1] > 0.03
        if kind == "sextet":
            assert nx.is_isomorphic(graph, tutte_coxeter)
        elif kind != "Margulis":
            assert {degree for _, degree in graph.degree} == {int(kind[0])}


@pytest.mark.parametrize("size", [14, 102, 506, 650])
def test_every_sextet_graph_is_found_by_its_size(size):
    assert "sextet" in dict(by_kind(GraphFamily("expanders", size, 4)))


def test_small_cubic_graphs_are_connected():
    """One in 500 of 8 nodes is two copies of K4, as is the first that the seed 48 draws."""
    ((kind, graph),) = by_kind(GraphFamily("expanders", 8, 1, seed=48))
    assert kind == "3-regular" and nx.is_connected(graph)


def test_two_hop_graphs_are_what_their_labels_say():
    models = {
        "wheel": lambda graph: nx.wheel_graph(len(graph)),
        "friendship": lambda graph: nx.windmill_graph(len(graph) // 2, 3),
        "cocktail": lambda graph: nx.turan_graph(len(graph), len(graph) // 2),
        "bipartite": lambda graph: nx.complete_bipartite_graph(*map(len, nx.bipartite.sets(graph))),
    }
    for kind, graph in by_kind(GraphFamily("two-hop", (6, 11), 12)):
        assert nx.diameter(graph) == 2 and nx.is_isomorphic(graph, models[kind](graph))


def test_a_seed_fixes_the_graphs_and_their_numbering_varies():
    state = torch.get_rng_state()
    wheels = edge_lists(GraphFamily("two-hop", 9, 8, seed=1))
    assert wheels[:5] == edge_lists(GraphFamily("two-hop", 9, 5, seed=np.int64(1)))
    assert wheels != edge_lists(GraphFamily("two-hop", 9, 8, seed=2))
    assert wheels[0] != wheels[3]  # there is no cocktail party of 9
    assert torch.equal(state, torch.get_rng_state())


def test_it_is_an_ordinary_dataset():
    dataset = GraphFamily("two-hop", (8, 9), 8, pre_transform=AddLandmarkDistances(3))
    batch = next(iter(DataLoader(dataset[2:], batch_size=4)))
    assert batch.y.tolist() == [2, 3, 0, 1] and dataset.num_classes == 4
    assert batch.landmark_dist.shape == (batch.num_nodes, 3)
    assert repr(dataset) == "GraphFamily('two-hop', num_nodes=(8, 9), num_graphs=8, seed=0)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tree"], "must be one of"),
        (["trees", (60, 20)], "a range"),
        (["trees", (2, 3, 4)], "a range"),
        (["trees", (2.5, 6)], "whole number"),
        (["trees", 5, 0], "'num_graphs'"),
        (["two-hop", (2, 3)], "No graph"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        GraphFamily(*arguments)


def test_a_dataset_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError):
        GraphFamily("two-hop", (10, 10**7))
