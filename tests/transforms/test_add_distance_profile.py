from collections import Counter

import networkx as nx
import pytest
import torch
from helpers import graph, grid, random_graph
from torch_geometric.data import Batch, HeteroData, TemporalData
from torch_geometric.transforms import ToSparseTensor

from pyg_gmembed.datasets import RandomTree
from pyg_gmembed.transforms import AddDistanceProfile, _add_distance_profile


def by_networkx(data, num_hops):
    network = nx.Graph(data.edge_index.T.tolist())
    network.add_nodes_from(range(data.num_nodes))
    network.remove_edges_from(list(nx.selfloop_edges(network)))
    rows = []
    for node in range(data.num_nodes):
        hops = nx.single_source_shortest_path_length(network, node)
        nodes = Counter(hops.values())
        edges = Counter(tuple(sorted((hops[u], hops[v]))) for u, v in network.edges if u in hops)
        shells = range(1, num_hops + 1)
        rows.append([(nodes[h], edges[h, h], edges[h - 1, h] - nodes[h]) for h in shells])
    return torch.tensor(rows).flatten(1).float().log1p()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("num_hops", [1, 3, 12])
def test_it_counts_what_networkx_does(seed, num_hops):
    data = random_graph(seed, lengths=bool(seed % 2))
    found = AddDistanceProfile(num_hops)(data).distance_profile
    torch.testing.assert_close(found, by_networkx(data, num_hops))
    assert "distance_profile" not in data


@pytest.mark.parametrize("num_hops", [2, 9])
def test_many_sources_at_once_count_the_same(num_hops, monkeypatch):
    torch.set_num_threads(2)
    monkeypatch.setattr(_add_distance_profile, "_TIME_PER_THREAD", 1)
    monkeypatch.setattr(_add_distance_profile, "_SHARED_ARC_TIME", 0)
    for data in (random_graph(0, 200, 260), random_graph(1, 131, 900)):
        found = AddDistanceProfile(num_hops)(data).distance_profile
        torch.testing.assert_close(found, by_networkx(data, num_hops))


def test_events_count_as_edges():
    data = random_graph(0)
    events = TemporalData(*data.edge_index, t=torch.arange(data.num_edges))
    found = AddDistanceProfile(3)(events).distance_profile
    torch.testing.assert_close(found, by_networkx(data, 3)[: events.num_nodes])


def test_threads_share_a_large_graph():
    torch.set_num_threads(2)
    profile = AddDistanceProfile()(grid(120, 120)).distance_profile.view(120, 120, 8, 3).expm1()
    shells = 4 * torch.arange(
        1.0, 9
    )  # in the open, all but four of a shell's nodes have two parents
    expected = torch.stack([shells, 0 * shells, shells - 4], 1)
    torch.testing.assert_close(profile[8:-8, 8:-8], expected.expand(104, 104, 8, 3))


def test_a_batch_gives_what_its_graphs_would():
    graphs = [random_graph(0), graph([], 0), graph([], 2), random_graph(1, 20, 40)]
    for data in graphs:
        data.x = torch.ones(data.num_nodes, 2, dtype=torch.long)
    transform = AddDistanceProfile(3, attr_name=None)
    for data, part in zip(
        graphs, transform(Batch.from_data_list(graphs)).to_data_list(), strict=True
    ):
        assert torch.equal(part.x, transform(data).x) and part.x.shape == (data.num_nodes, 11)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_other_forms_of_a_graph():
    transform = AddDistanceProfile(2)
    tree = RandomTree(9, pre_transform=transform)[0]
    torch.testing.assert_close(tree.distance_profile, by_networkx(tree, 2))
    sparse = ToSparseTensor(layout=torch.sparse_csr)(RandomTree(9)[0])
    assert torch.equal(transform(sparse).distance_profile, tree.distance_profile)
    hetero = HeteroData({"a": {"num_nodes": 2}, "b": {"num_nodes": 1}})
    hetero["a", "to", "b"].edge_index = torch.tensor([[0, 1], [0, 0]])
    assert transform(hetero)["b"].distance_profile.expm1().round().tolist() == [[2, 0, 0, 0, 0, 0]]
    assert repr(transform) == "AddDistanceProfile(num_hops=2, attr_name='distance_profile')"


def test_a_large_graph_with_hubs_is_refused_with_a_number_of_hops_that_fits():
    count = 1_000_000
    data = graph([], count)
    leaves = torch.arange(1, count)
    data.edge_index = torch.stack([leaves, (leaves - 1) // 1000])  # a root, hubs and leaves
    with pytest.raises(ValueError, match="Use num_hops=2"):
        AddDistanceProfile()(data)
    assert AddDistanceProfile(1)(data).distance_profile[0, 0].expm1().round() == 1000
    data.edge_index = torch.stack([leaves, 0 * leaves])
    with pytest.raises(ValueError, match="Not even one hop"):
        AddDistanceProfile(1)(data)
