import pickle

import networkx as nx
import pytest
import torch
from helpers import all_pairs, graph, planted
from torch_geometric.data import Data, HeteroData

import pyg_gmembed as gm

pytestmark = pytest.mark.filterwarnings("ignore:.*edges of the embedded graph")


def random_arcs(seed, count=30):
    """A directed graph with signed weights, and its matrix."""
    generator = torch.Generator().manual_seed(seed)
    matrix = torch.rand(count, count, generator=generator) * 4 - 1
    matrix *= torch.rand(count, count, generator=generator) < 0.08
    ends = matrix.fill_diagonal_(0).nonzero().T
    data = Data(edge_index=ends, edge_weight=matrix[tuple(ends)], num_nodes=count, directed=True)
    return data, matrix


@pytest.mark.parametrize("seed", range(3))
def test_walk_and_direction_columns_are_powers_of_the_matrix(seed):
    data, matrix = random_arcs(seed)
    x = gm.pretrain(data, steps=2).pair_features(all_pairs(30)).view(30, 30, 20)
    typical = data.edge_weight.abs().quantile(0.5)
    ties = torch.maximum(matrix, matrix.T).clamp(min=0).double() / typical
    strength = ties.sum(1).clamp(min=1e-20)
    powers = [(ties / strength[:, None]).matrix_power(hops) for hops in range(2, 11)]
    later = sum(0.85**k * power for k, power in enumerate(powers[3:]))
    chances = torch.stack([*powers[:3], later], -1) / strength[:, None]
    torch.testing.assert_close(x[..., 8:12], (chances / 1e-7).log1p().float(), atol=1e-3, rtol=0)

    arcs = (matrix != 0).float()
    out, into = arcs.sum(1), arcs.sum(0)
    counts = torch.broadcast_tensors(out[:, None], out, into[:, None], into, arcs @ arcs)
    torch.testing.assert_close(x[..., 13:18], torch.stack(counts, -1).log1p())
    assert torch.equal(x[..., 18], matrix.T.sign())


def test_an_undirected_pair_has_the_same_features_both_ways():
    data = planted().update({"x": torch.randn(240, 3)})
    result, pairs = gm.pretrain(data, steps=2), torch.randint(240, (2, 300))
    x = result.pair_features(pairs)
    assert torch.equal(x, result.pair_features(pairs.flip(0))) and not x[:, 13:19].any()
    torch.testing.assert_close(x[:, 19], torch.cosine_similarity(*result.features()[pairs]))
    assert (
        torch.corrcoef(torch.stack([x[:, 12], torch.cosine_similarity(*data.x[pairs])]))[0, 1]
        > 0.95
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [3, 40])
def test_it_recommends_every_allowed_stranger_and_nobody_else(seed, k):
    data, matrix = random_arcs(seed)
    data.x, among = torch.randn(30, 2) if seed else None, torch.arange(30) % 3 > 0
    score, found = gm.pretrain(data, steps=2).recommend(torch.arange(30), k, among=among)
    is_stranger = (matrix == 0).fill_diagonal_(False) & among
    for row, is_own in zip(found, is_stranger, strict=True):
        listed = row[row >= 0]
        assert len(listed) == len(listed.unique()) == min(k, is_own.sum()) and is_own[listed].all()
    assert (score[:, :-1] >= score[:, 1:]).all() and torch.equal(score.isinf(), found < 0)


def recall(result, hidden, k, **options):
    return float(
        (result.recommend(hidden[0], k, **options)[1] == hidden[1, :, None]).any(1).float().mean()
    )


def test_it_learns_that_links_answer_arcs_where_walks_alone_would_not():
    once = torch.randint(300, (2, 1500))
    data = Data(edge_index=torch.cat([once, once[:, 100:].flip(0)], 1), num_nodes=300)
    assert recall(gm.pretrain(data, steps=2), once[:, :100].flip(0), 3) > 0.9


def test_it_learns_that_two_sided_graphs_have_no_triangles_and_follows_types(tmp_path):
    users = torch.arange(200).repeat(8)
    items = users % 10 * 12 + torch.randint(12, users.shape)
    edges = torch.stack([users, items]).unique(dim=1)
    hidden, known = edges[:, torch.randperm(edges.size(1))].tensor_split([100], 1)
    data, buys = HeteroData(), ("user", "buys", "item")
    data["user"].num_nodes, data["item"].num_nodes, data[buys].edge_index = 200, 120, known
    result = gm.pretrain(data, steps=2)
    assert recall(result, hidden, 8, edge_type=buys) > 0.9
    assert (result.recommend(torch.arange(200), 130)[1][:, :100] >= 200).all()
    assert set(result.recommend(0, 5, among=[60, 70], edge_type=buys)[1].tolist()) == {60, 70, -1}
    offset = torch.tensor([[0], [200]])
    assert recall(gm.pretrain(data.to_homogeneous(), steps=2), hidden + offset, 8) > 0.9

    result.save(tmp_path / "saved")
    for copy in (gm.load(tmp_path / "saved"), pickle.loads(pickle.dumps(result))):
        torch.testing.assert_close(copy.recommend([3, 250]), result.recommend([3, 250]))


def test_a_node_without_edges_gets_those_with_its_attributes():
    data = planted(size=150, inside=0.04, across=0.002)
    data.x = torch.randn(4, 50)[data.y] + torch.randn(600, 50)
    data.edge_index = data.edge_index[:, (data.edge_index >= 10).all(0)]
    found = gm.pretrain(data, steps=2).recommend(torch.arange(10), 10)[1]
    assert (data.y[found] == data.y[:10, None]).float().mean() > 0.9


def test_a_walk_past_a_hub_beyond_its_budget_still_finds_the_close_nodes():
    edges = [(0, leaf) for leaf in range(1, 25_000)] + [(1, 2), (2, 3), (25_000, 25_001)]
    result = gm.pretrain(graph(edges), dim=2, steps=1)
    x = result.pair_features([[1, 1], [3, 24_000]])
    assert x[0, 8] > x[1, 8] > 0
    assert (result.recommend([0, 9], 5)[1] >= 0).tolist() == [[True] * 2 + [False] * 3, [True] * 5]


def test_shapes_and_bad_input():
    result = gm.pretrain(nx.cycle_graph(9), steps=1)
    assert set(result.recommend(0, 2)[1].tolist()) == {2, 7}
    for ask in (result.recommend, result.nearest):
        assert ask([[0, 1, 2]], 4)[0].shape == (1, 3, 4) and ask([], 4)[1].shape == (0, 4)
        with pytest.raises(IndexError, match="node 9"):
            ask(9)
        with pytest.raises(ValueError, match="'k'"):
            ask(0, 0)
    with pytest.raises(ValueError, match="'edge_type'"):
        result.recommend(0, edge_type=("a", "to", "b"))


def test_only_the_relation_that_is_asked_for_is_left_out(tmp_path):
    data, buys = HeteroData({"u": {"num_nodes": 2}, "i": {"num_nodes": 4}}), ("u", "buys", "i")
    data["u", "views", "i"].edge_index = torch.tensor([[0, 0, 0, 1], [0, 1, 2, 3]])
    data[buys].edge_index = torch.tensor([[0, 1], [2, 2]])
    gm.pretrain(data).save(tmp_path / "e")
    result = gm.load(tmp_path / "e")
    assert sorted(result.recommend(0, 4, edge_type=buys)[1].tolist()) == [-1, 0, 1, 3]
    assert result.recommend(0, 2, edge_type=("u", "views", "i"))[1].tolist() == [3, -1]
    with pytest.raises(ValueError, match="must be one of"):
        result.recommend(0, edge_type=("u", "typo", "i"))
