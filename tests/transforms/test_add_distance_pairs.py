import pytest
import torch
from helpers import cycle, graph, grid, path, true_distances
from torch_geometric.data import Batch
from torch_geometric.loader import NodeLoader

from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.loader import UniformNeighborSampler
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Normed
from pyg_gmembed.transforms import AddDistancePairs


def pairs_of(batch, k):
    """The distinct pairs of graph k, in its own numbering."""
    own = batch.pair_index[:, batch.batch[batch.pair_index[0]] == k] - batch.ptr[k]
    return {tuple(sorted(pair)) for pair in own.T.tolist()}


@pytest.mark.parametrize("num_pairs", [1, 50])
def test_each_graph_that_has_pairs_gets_the_same_number(num_pairs):
    graphs = [path(2), path(1), grid(9, 9), graph([(0, 1), (2, 3), (3, 4)], 6), cycle(5)]
    batch = AddDistancePairs(num_pairs, holdout=0, per_graph=True)(Batch.from_data_list(graphs))
    expected = torch.tensor([0, 2, 3, 4]).repeat_interleave(num_pairs)
    assert torch.equal(batch.batch[batch.pair_index], expected.expand(2, -1))
    assert torch.equal(batch.pair_dist.double(), true_distances(batch)[tuple(batch.pair_index)])
    assert ((batch.pair_dist > 0) & batch.pair_dist.isfinite()).all()


def test_pairs_at_distance_0_do_not_shorten_a_graphs_share():
    lengths = [[0, 0, 1], [1, 1, 1], [0, 0, 0]]
    batch = Batch.from_data_list([graph([(0, 1), (1, 2), (2, 3)], 4, own) for own in lengths])
    batch = AddDistancePairs(20, per_graph=True)(batch)
    assert batch.batch[batch.pair_index[0]].bincount(minlength=3).tolist() == [20, 20, 0]
    assert (batch.pair_dist > 0).all()


def test_each_graph_has_its_own_limit_on_searches():
    add_pairs = AddDistancePairs(100, num_sources=4, per_graph=True)
    batch = add_pairs(Batch.from_data_list([cycle(40), path(3), cycle(9)]))
    assert batch.batch[batch.pair_index[0].unique()].bincount().tolist() == [4, 3, 4]


@pytest.mark.parametrize("per_graph", [False, True])
def test_the_holdout_follows_the_graph(per_graph):
    ring = cycle(24)
    ring.n_id = torch.arange(24)
    alone = AddDistancePairs(12_000, GraphDistances(ring), holdout=5)(ring)
    expected = {tuple(sorted(pair)) for pair in alone.pair_index.T.tolist()}
    assert 260 < len(expected) < 24 * 23 // 2

    add_pairs = AddDistancePairs(24_000, holdout=5, per_graph=per_graph)
    batch = add_pairs(Batch.from_data_list([cycle(24), path(7), cycle(24)]))
    assert pairs_of(batch, 0) == pairs_of(batch, 2) == expected


@pytest.mark.parametrize("per_graph", [False, True])
def test_pairs_follow_their_graphs_out_of_a_batch_and_back(per_graph):
    graphs = [path(9), graph([], 1), grid(3, 4)]
    batch = AddDistancePairs(40, per_graph=per_graph)(Batch.from_data_list(graphs))
    parts = batch.to_data_list()
    for part in parts:
        assert torch.equal(true_distances(part)[tuple(part.pair_index)].float(), part.pair_dist)
    again = Batch.from_data_list(parts)
    assert all(torch.equal(again[key], batch[key]) for key in ("pair_index", "pair_row_index"))


def test_a_decoder_refuses_pairs_from_before_a_subgraph():
    data = AddDistancePairs(40)(path(9)).subgraph(torch.arange(9).flip(0))
    with pytest.raises(ValueError, match="apply it again"):
        DistanceDecoder(Normed(1))(torch.randn(9, 1), data)
    assert len(DistanceDecoder(Normed(1))(torch.randn(9, 1), AddDistancePairs(4)(data))) == 4


def test_a_sampled_batch_gets_near_pairs_with_their_true_distances():
    data = grid(30, 30, both_ways=True)
    data.edge_length = 1 + 9.0 * (data.edge_index.sum(0) % 3 == 0)  # some edges have detours
    loader = NodeLoader(data, UniformNeighborSampler(data, [3]), batch_size=8, shuffle=True)
    batch = AddDistancePairs(200, GraphDistances(data), near=0.25)(next(iter(loader)))
    ends = batch.n_id[batch.pair_index]
    assert torch.equal(true_distances(data)[tuple(ends)].float(), batch.pair_dist)
    is_edge = torch.isin((ends[0] - ends[1]).abs(), torch.tensor([1, 30]))
    assert len(is_edge) == 200 and 50 <= is_edge.sum() < 70
    with pytest.raises(ValueError, match="near=0"):
        DistanceDecoder(Normed(1))(torch.randn(8, 1), batch)
    assert AddDistancePairs(200, GraphDistances(data), near=0)(batch).pair_index.max() < 8
