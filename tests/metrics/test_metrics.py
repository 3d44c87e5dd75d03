import math

import pytest
import torch

from pyg_gmembed.metrics import (
    DistortionCurve,
    MaxRelativeError,
    MeanDistortion,
    NeighborMAP,
    WorstCaseDistortion,
)


def share_within(ratio, distortion):
    return max(((ratio >= low) & (ratio <= low * distortion)).double().mean() for low in ratio)


@pytest.mark.parametrize(
    ("metric", "naive", "slack"),
    [
        (MeanDistortion(), lambda r: (r - 1).abs().mean(), 1e-6),
        (MaxRelativeError(), lambda r: (r - 1).abs().max(), 1e-6),
        (WorstCaseDistortion(0.5), lambda r: (r.max() / r.min()).sqrt(), 1e-6),
        (DistortionCurve([1.5]), lambda r: share_within(r, 1.5), 0.01),
    ],
)
def test_streaming_equals_the_naive_formula(metric, naive, slack):
    target, ratio = torch.rand(500) + 1, (0.3 * torch.randn(500)).exp()
    metric.update(torch.tensor([99.0]), torch.tensor([1.0]))
    metric.reset()
    assert metric.compute().isnan().all()
    metric.update(torch.ones(2), torch.tensor([0, math.inf]))
    for part in torch.arange(500).split(70):
        metric.update((ratio * target)[part], target[part])
    assert float(metric.compute()) == pytest.approx(float(naive(ratio)), abs=slack)


@pytest.mark.parametrize("kind", [MeanDistortion, MaxRelativeError, WorstCaseDistortion])
def test_a_nan_is_not_hidden(kind):
    metric = kind()
    metric.update(torch.tensor([math.nan, 1.0]), torch.ones(2))
    metric.update(torch.ones(2), torch.ones(2))
    assert metric.compute().isnan()


def test_map_equals_the_definition_with_ties():
    estimate = torch.randint(6, (30, 30)).float().fill_diagonal_(math.inf)
    neighbour, scores = (torch.rand(30, 30) < 0.08).fill_diagonal_(False), []
    for row, marked in zip(estimate, neighbour, strict=True):
        if marked.any():
            scores.append(
                sum(float(marked[row <= radius].double().mean()) for radius in row[marked])
                / int(marked.sum())
            )
    metric = NeighborMAP()
    for part in torch.arange(30).split(7):
        metric.update(estimate[part], neighbour[part])
    assert float(metric.compute()) == pytest.approx(sum(scores) / len(scores))


@pytest.mark.parametrize("scale", [1, 1e7, 1e-30, math.exp(0.0005)])
def test_perfect_estimates_have_distortion_1_at_any_scale(scale):
    curve, target = DistortionCurve([1, 2]), torch.rand(100) + 1
    curve.update(target * scale, target)
    assert curve.compute().tolist() == [1, 1]
    curve.update(target * scale * 1.5, target)
    curve.update(torch.zeros(200), torch.ones(200))
    assert curve.compute().tolist() == [0.25, 0.5]
