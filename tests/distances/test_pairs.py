import numpy as np
import pytest
import torch
from helpers import grid, random_graph, true_distances

from pyg_gmembed._kernels.hashing import reserved
from pyg_gmembed.distances import GraphDistances, MatrixDistances, _pairs
from pyg_gmembed.distances._pairs import PairSampler


@pytest.fixture(params=["one block", "many rounds"])
def rounds(request, monkeypatch):
    if request.param == "many rounds":
        monkeypatch.setattr(_pairs, "BLOCK_ENTRIES", 4000)
        monkeypatch.setattr(_pairs, "MAX_SIDE", 70)


@pytest.mark.parametrize("kind", ["hops", "lengths", "matrix"])
@pytest.mark.parametrize("draw", ["gathered", "scattered"])
def test_pairs_are_exact_allowed_and_not_reserved(rounds, kind, draw):
    data = random_graph(0, 200, 220, lengths=kind != "hops")
    true, allowed = true_distances(data), torch.rand(200) < 0.8
    sampler = PairSampler(
        MatrixDistances(true) if kind == "matrix" else GraphDistances(data), 0, allowed, reserve=5
    )
    for step in range(5):
        ends, dist = getattr(sampler, draw)(step, 3000, 0.3)
        assert len(dist) == 3000 and allowed[ends].all() and (dist > 0).all()
        torch.testing.assert_close(dist, true[ends[0], ends[1]].float())
        assert not reserved(*ends.numpy(), 5).any() and reserved(*ends.numpy(), 6).any()


def test_far_pairs_are_uniform_and_near_ones_are_near(rounds):
    data = grid(14, 14)
    true, sampler = true_distances(data), PairSampler(GraphDistances(data), 0)
    far = torch.cat([sampler.scattered(step, 2000, 0).dist for step in range(30)])
    assert float(far.mean()) == pytest.approx(float(true[true > 0].mean()), rel=0.03)
    assert sampler.scattered(0, 2000, 1).dist.median() <= 2


def test_a_cut_short_search_gives_no_wrong_distance():
    for lengths in (False, True):
        data, sources = random_graph(0, 200, 900, lengths), np.arange(200)
        targets, dist = GraphDistances(data)._near(
            sources, 16, 200 * 4 * 30, np.random.default_rng(0)
        )
        found = np.isfinite(dist)
        assert 0.05 < found.mean() < 0.95
        assert (dist == true_distances(data).numpy()[sources[:, None], targets])[found].all()


def test_ranks_share_the_searches():
    distances = GraphDistances(grid(8, 8))
    sources = [
        set(PairSampler(distances, 0, rank=r, world=2).scattered(0, 3000, 0).ends[0].tolist())
        for r in range(2)
    ]
    assert not sources[0] & sources[1] and len(sources[0] | sources[1]) == 64


def test_the_reserving_hash_is_symmetric_even_and_fixed():
    u, v = np.random.default_rng(0).integers(10**6, size=(2, 200_000))
    assert (reserved(u, v, 3) == reserved(v, u, 3)).all()
    assert reserved(u, v, 3).mean() == pytest.approx(1 / 64, rel=0.05)
    first = reserved(np.zeros(300, int), np.arange(300), 0)  # saved files rely on these
    assert np.flatnonzero(first).tolist() == [90, 93, 229, 231, 240, 254]
