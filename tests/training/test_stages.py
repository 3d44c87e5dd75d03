import math

import pytest
import torch
from helpers import cycle, graph, grid, path, true_distances

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances, MatrixDistances
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed
from pyg_gmembed.training import (
    FreePoints,
    Ladder,
    Objective,
    Pairs,
    PairSource,
    Ranking,
    Stage,
    Training,
    _steps,
    separate,
)


class Given(PairSource):
    def __init__(self, pair_index, pair_dist):
        self.pairs = Pairs(torch.tensor(pair_index), torch.tensor(pair_dist))

    def draw(self, step, size, rank=0, world_size=1):
        return [self.pairs]


def train_on(pairs, start):
    points, objective = FreePoints(start), Objective(DistanceDecoder(Normed(2), 1.0))
    Training([Stage(points, objective, pairs, 60, 1, rate=1.0)]).run()
    return points.raw()


def test_pairs_of_ones_own_move_only_their_nodes():
    start = torch.randn(5, 2)
    raw = train_on(Given([[0, 1], [1, 2]], [2.0, 0.5]), start)
    assert (raw[:2] - raw[1:3]).norm(dim=1).tolist() == pytest.approx([2, 0.5], rel=1e-3)
    assert torch.equal(raw[3:], start[3:]) and not torch.equal(raw, start)


@pytest.mark.parametrize(
    ("pairs", "floats", "kind", "message"),
    [
        (Given([[0], [5]], [1.0]), 2, IndexError, "node 5"),
        (Given([[0], [-1]], [1.0]), 2, IndexError, "node -1"),
        (Given([[0], [1]], [1.0, 2.0]), 2, ValueError, "shapes"),
        (Given([[0], [1]], [0.0]), 2, ValueError, "positive and finite"),
        (Given([[0], [1]], [math.nan]), 2, ValueError, "positive and finite"),
        (Given([[0], [1]], [1.0]), 3, ValueError, "3 floats"),
    ],
)
def test_bad_pairs_and_points_never_reach_the_kernel(pairs, floats, kind, message):
    with pytest.raises(kind, match=message):
        train_on(pairs, torch.randn(5, floats))


def test_a_ranking_needs_edges_and_as_many_points_as_nodes():
    with pytest.raises(ValueError, match="no edges"):
        Ranking(Ladder(MatrixDistances(true_distances(path(4)))))
    objective = Objective(
        DistanceDecoder(Normed(2)), ranking=Ranking(Ladder(GraphDistances(path(3))))
    )
    stage = Stage(FreePoints(torch.randn(9, 2)), objective, Given([[0], [8]], [1.0]), 1, 1, 0.1)
    with pytest.raises(ValueError, match="9 points, but the ranking has 3 nodes"):
        Training([stage]).run()


@pytest.mark.parametrize("space", [Mixture(3), Normed(6, math.inf), Hyperbolic(4)], ids=repr)
def test_a_whole_fit_is_as_good_in_torch_as_compiled(space, monkeypatch):
    data = grid(7, 9)
    compiled = gm.fit(data, space, steps=200).evaluate(data, ranking=False, clamp=False)
    monkeypatch.setattr(_steps, "is_compiled", lambda objective: False)
    monkeypatch.delattr(_steps, "compiled_step")
    batched = gm.fit(data, space, steps=200).evaluate(data, ranking=False, clamp=False)
    assert batched["mean_distortion"] < 1.2 * compiled["mean_distortion"] + 0.003


def test_alpha_is_learned_between_rounds_unless_the_decoder_is_held():
    """A line's distances, raised to the power 1/2, embed in it only with α = 2."""
    ladder = Ladder(MatrixDistances(true_distances(path(30)).sqrt()))
    for trains, expected in [(True, 2.0), (False, 1.0)]:
        decoder = DistanceDecoder(Normed(1)).calibrate(torch.tensor([[3.0]]))
        objective = Objective(decoder, trains_decoder=trains)
        points = FreePoints(torch.arange(30.0).view(-1, 1) / 10)
        Training([Stage(points, objective, ladder, 600, 500, 0.1, 1e-3)]).run()
        assert decoder.alpha.item() == pytest.approx(expected, rel=0.03)


def test_separated_mixtures_are_the_sum_that_the_manual_gives():
    decoder, table = DistanceDecoder(Mixture(4)), torch.ones(3, 1)
    separate(decoder, table)
    raw = 0.1 * torch.randn(2, 12, dtype=torch.float64)
    gap = raw[0] - raw[1]
    square = gm.mw2(*decoder.space.project(raw)).square()
    expected = gap[:8].square().sum() / 4 + 0.17 * gap[8:11].abs().sum()
    assert float(square) == pytest.approx(float(expected), rel=0.05)
    wild = decoder.space.project(1e4 * torch.randn(50, 12))
    assert (wild.weight >= 0).all() and torch.allclose(wild.weight.sum(1), torch.ones(50))


@pytest.mark.parametrize("space", [Mixture(2, 2, covariance="full"), Mixture(3, order=4)], ids=repr)
def test_mixtures_whose_plan_would_not_be_known_keep_their_layout(space):
    assert gm.fit(cycle(6), space, steps=5).space.gap == 0
    assert gm.fit(cycle(6), refine=False, steps=5).space.gap == 0


@pytest.mark.parametrize("length", [400, 4000])
@pytest.mark.parametrize(
    "space", [Mixture(5), Mixture(7, order=1, weights="uniform"), Normed(8)], ids=repr
)
def test_one_far_outlier_spoils_neither_its_own_distances_nor_the_rest(space, length):
    data = graph(path(40).edge_index.T.tolist(), lengths=[1] * 38 + [length])
    embedding = gm.fit(data, space)
    assert float(embedding.distance(0, 39, clamp=False)) == pytest.approx(38 + length, rel=0.05)
    assert embedding.evaluate(data, ranking=False, clamp=False)["mean_distortion"] < 0.005
