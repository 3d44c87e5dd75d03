import numpy as np
import pytest
import torch
from helpers import graph, grid, path, random_graph, true_distances

from pyg_gmembed._kernels.hashing import reserved
from pyg_gmembed.distances import Distances, GraphDistances, MatrixDistances, levels
from pyg_gmembed.training import Ladder


@pytest.fixture(params=["stored", "streamed"])
def blocks(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(levels, "BLOCK_ENTRIES", 4000)
        monkeypatch.setattr(levels, "_BALL_ENTRIES", 400)
        monkeypatch.setattr(levels, "_TOP_SOURCES", (40, 40))
        monkeypatch.setattr(levels, "MAX_SIDE", 70)


@pytest.mark.parametrize("kind", ["hops", "lengths", "matrix"])
@pytest.mark.parametrize("gathered", [False, True])
def test_pairs_are_exact_allowed_and_reserved_only_if_edges(blocks, kind, gathered):
    data = random_graph(0, 200, 220, lengths=kind != "hops")
    true, allowed = true_distances(data), torch.rand(200) < 0.8
    distances = MatrixDistances(true) if kind == "matrix" else GraphDistances(data)
    edges = set() if kind == "matrix" else set(map(frozenset, data.edge_index.T.tolist()))
    ladder = Ladder(distances, 0.3, nodes=allowed, holdout=5)
    for step in range(5):
        batches = (ladder.gathered(0.3) if gathered else ladder).draw(step, 3000)
        assert [len(b.pair_dist) for b in batches] == [3000] if gathered else len(batches) == 2
        for ends, dist, *_ in batches:
            assert allowed[ends].all() and (dist > 0).all()
            torch.testing.assert_close(dist, true[ends[0], ends[1]].float())
            met = {frozenset(pair) for pair in ends[:, reserved(*ends.numpy(), 5)].T.tolist()}
            assert met <= edges and reserved(*ends.numpy(), 6).any()


def test_the_top_level_is_uniform_and_the_rest_have_every_scale(blocks):
    true, ladder = true_distances(path(600)), Ladder(GraphDistances(path(600)), near=0.2)
    rounds = [ladder.draw(step, 4000) for step in range(40)]
    far, near = (torch.cat([r[k].pair_dist for r in rounds]) for k in range(2))
    assert float(far.mean()) == pytest.approx(float(true[true > 0].mean()), rel=0.03)
    for low, high in [(1, 1), (2, 4), (5, 16), (17, 64)]:
        assert ((near >= low) & (near <= high)).float().mean() > 0.1
    assert len(torch.cat([r[1].pair_index[0] for r in rounds]).unique()) == 600
    masses = [pairs.weight * len(pairs.pair_dist) / 4000 for pairs in rounds[0]]
    assert masses == pytest.approx([0.8, 0.2], rel=0.03)


def test_a_draw_depends_on_its_step_and_not_on_threads_or_earlier_draws(blocks):
    distances = GraphDistances(grid(20, 20))
    torch.set_num_threads(1)
    used = Ladder(distances, seed=3)
    other = [used.draw(step, 50_000) for step in range(3)][-1]
    expected = used.draw(3, 50_000)
    torch.set_num_threads(2)
    for a, b, c in zip(Ladder(distances, seed=3).draw(3, 50_000), expected, other, strict=True):
        assert torch.equal(a.pair_index, b.pair_index)
        assert not torch.equal(a.pair_index[:, :100], c.pair_index[:, :100])


def test_only_a_graph_with_few_sources_holds_them_still(blocks):
    far, near = Ladder(GraphDistances(grid(10, 10))).draw(0, 1000)
    assert far.moves_sources == (levels.MAX_SIDE > 100) and near.moves_sources


@pytest.mark.parametrize("kind", ["hops", "lengths", "matrix"])
@pytest.mark.parametrize("k", [1, 8, 70])
@pytest.mark.parametrize("seed", range(3))
def test_nearest_equals_a_sorted_row(kind, k, seed):
    data = random_graph(seed, 60, 75, lengths=kind != "hops")
    true = true_distances(data)
    distances = MatrixDistances(true) if kind == "matrix" else GraphDistances(data)
    dist, index = distances.nearest(torch.arange(60), k)
    padded = torch.cat([true.fill_diagonal_(torch.inf), torch.full((60, k), torch.inf)], 1)
    torch.testing.assert_close(dist, padded.sort().values[:, :k])
    torch.testing.assert_close(dist, padded[torch.arange(60)[:, None], index])
    assert all(len(row[row >= 0].unique()) == (row >= 0).sum() for row in index)


def test_a_hubs_leaves_do_not_all_find_the_same_siblings():
    star = GraphDistances(graph([(0, leaf) for leaf in range(1, 500)]))
    assert len(star.nearest(torch.arange(1, 500), 8)[1].unique()) > 400


def test_a_subclass_can_find_near_pairs_without_whole_rows():
    class Ring(Distances):
        num_nodes, rows = 300, 0

        def between(self, sources, targets=None):
            self.rows += len(sources)
            gap = (sources[:, None] - (torch.arange(300) if targets is None else targets)).abs()
            return gap.minimum(300 - gap).float()

        def nearest(self, sources, k):
            shift = (torch.arange(k) // 2 + 1) * (-1) ** torch.arange(k)
            return shift.abs().expand(len(sources), k), (sources[:, None] + shift) % 300

    ring = Ring()
    _, near = Ladder(ring).draw(0, 1000)
    assert ring.rows == 301  # the top level's, and one to find the components
    assert torch.equal(near.pair_dist.double(), ring.paired(near.pair_index))
    assert near.pair_dist.min() == 1


def test_ranks_share_the_searches():
    ladder = Ladder(GraphDistances(grid(8, 8)))
    sources = [set(ladder.draw(0, 3000, rank, 2)[0].pair_index[0].tolist()) for rank in range(2)]
    assert not sources[0] & sources[1] and len(sources[0] | sources[1]) == 64


def test_the_reserving_hash_is_symmetric_even_and_fixed():
    u, v = np.random.default_rng(0).integers(10**6, size=(2, 200_000))
    assert (reserved(u, v, 3) == reserved(v, u, 3)).all()
    assert reserved(u, v, 3).mean() == pytest.approx(1 / 64, rel=0.05)
    first = reserved(np.zeros(300, int), np.arange(300), 0)  # saved files rely on these
    assert np.flatnonzero(first).tolist() == [90, 93, 229, 231, 240, 254]


def test_a_source_that_moves_meets_no_run_of_nodes_with_close_numbers():
    (top,) = Ladder(GraphDistances(path(1000)), near=0).draw(0, 20_000)
    sources, targets = top.pair_index[:, top.pair_index[0].argsort(stable=True)]
    assert top.moves_sources
    assert (targets.diff().abs() < 5)[sources.diff() == 0].float().mean() < 0.05
