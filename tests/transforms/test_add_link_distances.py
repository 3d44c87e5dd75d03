import networkx as nx
import pytest
import torch
from helpers import all_pairs, cycle, grid, path, random_graph
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import LinkLoader
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.loader import UniformNeighborSampler
from pyg_gmembed.transforms import AddLinkDistances


def by_networkx(data, links, directed=False):
    whole = nx.empty_graph(data.num_nodes, nx.MultiDiGraph if directed else nx.MultiGraph)
    lengths = data.get("edge_length", torch.ones(data.num_edges)).tolist()
    whole.add_weighted_edges_from(zip(*data.edge_index.tolist(), lengths, strict=True))

    def without(u, v):
        rest = nx.restricted_view(whole, [], [(u, v, key) for key in whole[u].get(v, ())])
        return nx.dijkstra_path_length(rest, u, v) if nx.has_path(rest, u, v) else -1

    return torch.tensor([without(u, v) for u, v in links.T.tolist()], dtype=torch.float32)


def labelled(data):
    others = all_pairs(data.num_nodes)[:, :: 1 + data.num_nodes // 2]
    data.edge_label_index = torch.cat([data.edge_index, data.edge_index.flip(0), others], 1)
    return data


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("lengths", [False, True])
def test_it_equals_networkx_without_the_edge(lengths, directed):
    for seed in range(3):
        data = labelled(random_graph(seed, 30, 25 + 25 * seed, lengths))
        true = by_networkx(data, data.edge_label_index, directed)
        indexed = GraphDistances(data, directed=directed).build_index()
        for transform in (AddLinkDistances(directed=directed), AddLinkDistances(indexed)):
            torch.testing.assert_close(transform(data).edge_label_dist, true)
        assert "edge_label_dist" not in data


def test_a_batch_gives_what_its_graphs_would_and_splits_up_again():
    graphs = [labelled(own) for own in (cycle(5), path(3), grid(3, 4))]
    batch = AddLinkDistances(attr_name="hops")(Batch.from_data_list(graphs))
    for data, found in zip(graphs, batch.to_data_list(), strict=True):
        assert torch.equal(found.hops, by_networkx(data, data.edge_label_index))


@pytest.mark.parametrize("workers", [0, 1])
def test_sampled_batches_get_the_whole_graphs_distances(workers):
    train = RandomLinkSplit(is_undirected=True)(ToUndirected()(grid(7, 9)))[0]
    options = {"batch_size": 16, "neg_sampling": "binary", "num_workers": workers}
    sampler, transform = UniformNeighborSampler(train, [1]), AddLinkDistances(GraphDistances(train))
    for batch in LinkLoader(train, sampler, transform=transform, **options):
        assert torch.equal(
            batch.edge_label_dist, by_networkx(train, batch.n_id[batch.edge_label_index])
        )
    with pytest.raises(ValueError, match="sampled batch"):
        AddLinkDistances()(batch)


def test_split_labels_get_an_attribute_each():
    split = RandomLinkSplit(is_undirected=True, split_labels=True)
    train = AddLinkDistances()(split(ToUndirected()(grid(5, 6)))[0])
    assert torch.equal(train.pos_edge_label_dist, by_networkx(train, train.pos_edge_label_index))
    assert torch.equal(train.neg_edge_label_dist, by_networkx(train, train.neg_edge_label_index))


def test_users_and_items():
    edges, links = (
        torch.tensor([[0, 0, 1, 1, 2], [0, 1, 0, 1, 1]]),
        torch.tensor([[0, 2, 2], [0, 1, 0]]),
    )
    data = HeteroData(user={"x": torch.ones(3, 1)}, item={"x": torch.ones(2, 1)})
    data["user", "buys", "item"].edge_index = edges
    data = ToUndirected()(data)
    exact = GraphDistances(data)
    data["buys"].edge_label_index = links
    assert AddLinkDistances()(data)["buys"].edge_label_dist.tolist() == [3, -1, 3]
    twice = AddLinkDistances()(Batch.from_data_list([data, data]))
    assert twice[1]["buys"].edge_label_dist.tolist() == [3, -1, 3]

    data["user"].n_id, data["item"].n_id = torch.tensor([2, 1, 0]), torch.tensor([0, 1])
    assert AddLinkDistances(exact)(data)["buys"].edge_label_dist.tolist() == [3, 3, 3]
    sides = Data(
        x_s=torch.ones(3, 1), x_t=torch.ones(2, 1), edge_index=edges, edge_label_index=links
    )
    assert AddLinkDistances()(sides).edge_label_dist.tolist() == [3, -1, 3]


def test_bad_input_names_its_fault():
    data = path(4)
    with pytest.raises(ValueError, match="no 'edge_label_index'"):
        AddLinkDistances()(data)
    data.edge_label_index = torch.tensor([[0], [4]])
    with pytest.raises(IndexError, match="names node 4"):
        AddLinkDistances()(data)
    with pytest.raises(ValueError, match="no 'n_id'"):
        AddLinkDistances(GraphDistances(path(9)))(data)
    with pytest.raises(TypeError, match="GraphDistances"):
        AddLinkDistances(data)
