from itertools import islice

import pytest
import torch
from helpers import cycle, graph, grid, true_distances
from torch_geometric.data import Batch

from pyg_gmembed._kernels.hashing import reserved
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.loader import DistancePairLoader
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkDistances


@pytest.mark.parametrize(
    "data",
    [
        cycle(5),
        graph([(0, 1), (1, 2), (3, 4), (4, 5)]),
        graph([(0, 1), (1, 2)], lengths=[0, 2]),
        grid(9, 9),
    ],
    ids=["five-cycle", "two paths", "zero length", "grid"],
)
def test_batches_have_exact_rows_and_positive_finite_distances(data):
    data, true = AddLandmarkDistances(5)(data), true_distances(data).float()
    batches = list(DistancePairLoader(data, 64, num_batches=3, near=0.3))
    assert [len(batch.pair_dist) for batch in batches] == [64] * 3
    for batch in batches:
        assert torch.equal(batch.landmark_dist, data.landmark_dist[batch.n_id])
        assert torch.equal(batch.pair_dist, true[tuple(batch.n_id[batch.pair_index])])
        assert ((batch.pair_dist > 0) & batch.pair_dist.isfinite()).all()
        assert "edge_index" not in batch and "edge_length" not in batch


def test_threads_and_forked_workers_change_nothing_and_epochs_differ():
    runs = []
    for threads, workers in ((2, 0), (1, 0), (2, 2)):
        torch.set_num_threads(threads)
        loader = DistancePairLoader(
            grid(30, 30), 100, num_batches=2, near=0.2, seed=4, num_workers=workers
        )
        runs.append(
            [str(batch.n_id[batch.pair_index].tolist()) for _ in range(2) for batch in loader]
        )
    assert runs[0] == runs[1] == runs[2] and len(set(runs[0])) == 4


def test_a_graph_without_pairs_is_refused():
    with pytest.raises(ValueError, match="No two nodes"):
        DistancePairLoader(graph([], 4))
    with pytest.raises(ValueError, match="Every distance is 0"):
        DistancePairLoader(graph([(0, 1)], lengths=[0]))


def test_one_positive_edge_among_many_of_length_0_is_found():
    star = graph([(0, k) for k in range(1, 1001)], lengths=[1] + [0] * 999)
    for batch in DistancePairLoader(star, 64, num_batches=3, seed=0):
        assert batch.pair_dist.tolist() == [1] * 64


def test_each_graph_of_a_batch_keeps_its_own_reserved_pairs():
    batch = Batch.from_data_list([cycle(7), grid(9, 9)])
    ends = AddDistancePairs(20_000, holdout=0)(batch).pair_index
    ends = ends[:, ends[0] >= 7] - 7
    met = ends[:, reserved(*ends.numpy(), 0)]
    assert ends.size(1) > 10_000 and true_distances(grid(9, 9))[tuple(met)].unique().tolist() == [1]


@pytest.mark.parametrize("directed", [False, True])
def test_a_large_graph_takes_uniform_pairs_from_its_index(directed):
    side, allowed = 95, torch.arange(95**2 + 900) % 10 > 0
    lattice = grid(side, side, both_ways=True).edge_index.T.tolist()
    chain = [(k, k + 1) for k in range(side**2, side**2 + 899)]
    data = graph(lattice + chain)
    exact = GraphDistances(data, directed=directed)
    loader = DistancePairLoader(data, 2000, near=0.02, nodes=allowed, distances=exact, holdout=3)
    assert exact.has_index
    batches = list(islice(loader, 60))
    u, v = torch.cat([batch.n_id[batch.pair_index] for batch in batches], 1)
    dist, on_chain = torch.cat([batch.pair_dist for batch in batches]), u >= side**2
    on_grid = (u // side - v // side).abs() + (u % side - v % side).abs()
    assert torch.equal(dist.long(), on_grid.where(~on_chain, v - u if directed else (v - u).abs()))
    assert len(dist) == 60 * 2000 and allowed[u].all() and allowed[v].all()
    assert (dist[reserved(u.numpy(), v.numpy(), 3)] == 1).all()
    assert len(u[dist > 30].unique()) > 3000 and max(batch.num_nodes for batch in batches) < 300
    assert 0.06 < on_chain.float().mean() * (1 + directed) < 0.12 and (dist == 1).sum() > 800
