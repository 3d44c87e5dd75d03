"""Bounds hold on distances that are no metric."""

import math

import pytest
import torch
from helpers import all_pairs

import pyg_gmembed as gm
from pyg_gmembed.distances import Distances, MatrixDistances, bounds


class Squares(Distances):
    num_nodes = 30

    def between(self, sources, targets=None):
        return (sources[:, None] - (torch.arange(30) if targets is None else targets)) ** 2.0


def holds(embedding, true):
    lower, upper = (side.double() for side in embedding.bounds(*all_pairs(len(true))))
    return bool(((lower <= true.flatten()) & (true.flatten() <= upper)).all())


def detour():
    return MatrixDistances([[0, 1, 10], [1, 0, 1], [10, 1, 0]])


@pytest.mark.filterwarnings("ignore:.*triangle")
@pytest.mark.parametrize("make", [detour, Squares])
def test_bounds_are_widened_until_they_hold_also_after_saving(make, tmp_path):
    distances = make()
    true = distances.between(torch.arange(distances.num_nodes)).double()
    first = gm.fit(distances, steps=2)
    with pytest.warns(UserWarning, match="triangle inequality.*widened"):
        first.extend(distances).save(tmp_path / "e")
    embedding = gm.load(tmp_path / "e")
    assert holds(embedding, true) and embedding.bounds(0, 2)[1].isfinite()


def test_fit_widens_the_bounds_of_rounded_distances_by_the_rounding_alone():
    line = torch.rand(60, dtype=torch.float64) * 40
    true = (line[:, None] - line).abs().round()
    with pytest.warns(UserWarning, match="triangle inequality, by up to 1 "):
        embedding = gm.fit(MatrixDistances(true), num_landmarks=8, steps=2)
    assert holds(embedding, true)


@pytest.mark.filterwarnings("error:.*triangle")
def test_a_metric_in_two_components_keeps_tight_bounds():
    points = torch.rand(2, 20, 2, dtype=torch.float64)
    true = torch.block_diag(*torch.cdist(points, points))
    true = true.where(true > 0, math.inf).fill_diagonal_(0)
    embedding = gm.fit(MatrixDistances(true), steps=2).extend(MatrixDistances(true))
    assert holds(embedding, true)
    assert [float(side) for side in embedding.bounds(0, 1)] == pytest.approx(
        [float(true[0, 1])] * 2, 1e-4
    )


@pytest.mark.filterwarnings("ignore:.*triangle")
def test_bounds_are_withheld_where_only_a_sample_was_checked(monkeypatch):
    monkeypatch.setattr(bounds, "_MAX_PAIRS", 100)
    first = gm.fit(Squares(), steps=2)
    with pytest.warns(UserWarning, match="0 and infinity"):
        embedding = first.extend(Squares())
    assert embedding.bounds(3, 9) == (0, math.inf)
    assert embedding.distance(3, 9) == embedding.distance(3, 9, clamp=False)
