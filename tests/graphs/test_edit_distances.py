import operator

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import labelled_graph, renumbered_graph
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader

from pyg_gmembed.distances import EditDistances


def as_networkx(data, directed):
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from((k, {"x": x}) for k, x in enumerate(data.x.tolist()))
    edges = zip(*data.edge_index.tolist(), data.edge_attr.tolist(), strict=True)
    graph.add_edges_from((u, v, {"e": label}) for u, v, label in edges)
    return graph


def matrix(graphs, **options):
    return EditDistances(graphs, **options).between(torch.arange(len(graphs)))


def by_every_matching(a, b, directed):
    """Any node may be deleted or inserted, whatever the sizes."""
    first, second = as_networkx(a, directed), as_networkx(b, directed)
    everything = len(first) + len(second) + first.size() + second.size()

    def saved(place):
        nodes = sum(1 + (first.nodes[u] == second.nodes[p]) for u, p in place.items())
        ends = ((place.get(u), place.get(v), label) for u, v, label in first.edges(data=True))
        return nodes + sum(
            1 + (label == second[p][q]) for p, q, label in ends if second.has_edge(p, q)
        )

    places = [{}]
    for u in first:
        places += [own | {u: p} for own in places for p in second if p not in own.values()]
    return everything - max(map(saved, places))


@pytest.mark.parametrize("directed", [False, True])
def test_equals_networkx_with_empty_graphs(directed):
    graphs = [labelled_graph(seed, seed % 6, directed=directed) for seed in range(9)]
    twins = [as_networkx(data, directed) for data in graphs]
    expected = [
        [nx.graph_edit_distance(a, b, operator.eq, operator.eq) for a in twins] for b in twins
    ]
    assert matrix(graphs).tolist() == expected


@pytest.mark.parametrize("directed", [False, True])
def test_self_loops_are_edges(directed):
    graphs = [labelled_graph(seed, seed % 6, 0.5, directed, loops=True) for seed in range(10)]
    expected = [[by_every_matching(a, b, directed) for a in graphs] for b in graphs]
    assert matrix(graphs).tolist() == expected


def test_a_self_loop_costs_what_networkx_says():
    looped = Data(torch.zeros(2), torch.tensor([[0, 0, 1], [0, 1, 0]]), torch.zeros(3))
    plain = Data(torch.zeros(2), torch.tensor([[0, 1], [1, 0]]), torch.zeros(2))
    expected = nx.graph_edit_distance(as_networkx(looped, False), as_networkx(plain, False))
    assert matrix([looped, plain])[0, 1] == expected == 1


@pytest.mark.parametrize("directed", [False, True])
def test_annealing_finds_the_exact_distance_and_never_less(directed):
    """Equal nodes without edges change no distance, but take the pair beyond the exact size."""
    graphs = [labelled_graph(seed, 9, 0.3, directed, loops=True) for seed in range(12)]
    padded = [graph.clone() for graph in graphs]
    for graph in padded:
        graph.x = torch.cat([graph.x, torch.full([4], 9)])
        graph.num_nodes = 13
    gap = matrix(padded) - matrix(graphs)
    assert gap.min() == 0 and (gap == 0).double().mean() > 0.9


@pytest.mark.parametrize("size", [8, 30, 90])
@pytest.mark.parametrize("directed", [False, True])
def test_a_renumbered_graph_is_at_0_and_a_few_edits_are_found(size, directed):
    for seed in range(4):
        graph = labelled_graph(seed, size, 3 / size, directed)
        twin = renumbered_graph(graph, seed)
        edited = twin.clone()
        edited.x[:2] = 7
        assert matrix([graph, twin, edited], directed=directed)[0].tolist() == [0, 0, 2]


def test_a_pair_has_one_distance_in_any_order_dataset_and_number_of_threads():
    graphs = [labelled_graph(seed, 20 + seed % 2, 0.2) for seed in range(8)]
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        found = matrix(graphs, effort=0.1)
        torch.set_num_threads(1)
        assert torch.equal(matrix(graphs[:1:-1], effort=0.1), found[2:, 2:].flip(0, 1))
    finally:
        torch.set_num_threads(threads)
    assert not torch.equal(matrix(graphs, effort=0.1, seed=1), found)
    assert matrix(graphs).sum() < found.sum()


def test_labels_may_be_classes_one_hot_rows_or_left_out():
    graphs = [labelled_graph(seed, 6) for seed in range(5)]
    eye = torch.eye(3)
    one_hot = [Data(eye[g.x], g.edge_index, eye[g.edge_attr]) for g in graphs]
    bare = [Data(edge_index=g.edge_index, num_nodes=6) for g in graphs]
    assert torch.equal(matrix(one_hot), matrix(graphs))
    assert torch.equal(
        EditDistances(Batch.from_data_list(graphs)).between(range(5)), matrix(graphs)
    )
    assert torch.equal(EditDistances(DataLoader(graphs, 2)).between(range(5)), matrix(graphs))
    assert torch.equal(matrix(graphs, node_attr=None, edge_attr=None), matrix(bare))
    assert (matrix(bare) < matrix(graphs)).any()


def test_edges_that_are_listed_once_are_arcs_unless_told_otherwise():
    forth, back = (Data(torch.tensor([0, 1]), torch.tensor([[u], [1 - u]])) for u in (0, 1))
    with pytest.warns(UserWarning, match="directed=False"):
        assert matrix([forth, back])[0, 1] == 2
    assert matrix([forth, back], directed=False)[0, 1] == 0


EDGE = torch.tensor([[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("graphs", "message"),
    [
        ([Data(torch.tensor([0.5, 1]), EDGE)], "continuous.*node_attr=None"),
        ([Data(torch.ones(2), EDGE, torch.full([2], 0.5))], "continuous.*edge_attr=None"),
        ([Data(torch.tensor([np.nan, 1]), EDGE)], "NaN"),
        ([Data(torch.ones(2), EDGE), Data(edge_index=EDGE, num_nodes=2)], "In graph 1, 'x'"),
        ([Data(torch.ones(2), EDGE), Data(torch.ones(2, 3), EDGE)], "3 columns"),
        ([Data(torch.ones(2), EDGE + 1)], "indices of its 2 nodes"),
        ([Data(torch.ones(2), EDGE.repeat(1, 2), torch.arange(4))], r"edge \[0, 1\] twice"),
        ([], "no graphs"),
        ([nx.path_graph(3)], "from_networkx"),
        (HeteroData(), "to_homogeneous"),
    ],
)
def test_bad_graphs_are_named(graphs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        EditDistances(graphs)
