"""Order ∞, against every matching and against Hall's condition."""

import math
from functools import partial
from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from helpers import mixtures

from pyg_gmembed import GaussianMixture, mw2, mw2_matrix

bottleneck = partial(mw2, order=math.inf)


def costs(p, q):
    k, n = p.num_components, q.num_components
    means = torch.cdist(p.mean.view(k, -1), q.mean.view(n, -1))
    return (means + torch.cdist(p.std.view(k, -1), q.std.view(n, -1))).numpy()


def by_halls_condition(p, q):
    """The least threshold at which every set of rows reaches at least its own weight."""
    cost, supply, demand = costs(p, q), p.weight.numpy(), q.weight.numpy()
    rows = range(len(supply))
    sets = [list(some) for size in rows for some in combinations(rows, size + 1)]
    for limit in np.sort(cost, None):
        if all(supply[s].sum() <= demand[(cost[s] <= limit).any(0)].sum() + 1e-12 for s in sets):
            return limit


def equal_weights(p):
    return GaussianMixture(torch.ones_like(p.weight), p.mean, p.std)


@pytest.mark.parametrize(("k", "dim"), [(1, None), (3, None), (6, None), (5, 3)])
def test_equal_weights_give_the_best_matching(k, dim):
    p, q = (equal_weights(mixtures(seed, (60,), k, dim)) for seed in (0, 1))
    matchings = np.array(list(permutations(range(k))))
    expected = [costs(a, b)[range(k), matchings].max(1).min() for a, b in zip(p, q, strict=True)]
    assert bottleneck(p, q).tolist() == pytest.approx(expected, 1e-12)
    assert bottleneck(p.to(torch.float32), q.to(torch.float32)).tolist() == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize(("m", "n"), [(1, 4), (3, 6), (5, 5), (6, 2)])
@pytest.mark.parametrize("coarse", [False, True], ids=["any weights", "ties and zeros"])
def test_any_weights_meet_halls_condition(m, n, coarse):
    p, q = mixtures(2, (50,), m), mixtures(3, (50,), n)
    if coarse:
        for mixture in (p, q):
            counts = (mixture.weight * 6).floor()
            mixture.weight = counts / counts.sum(1, keepdim=True)
            mixture.mean = mixture.mean.round()
    expected = [by_halls_condition(a, b) for a, b in zip(p, q, strict=True)]
    assert bottleneck(p, q).tolist() == pytest.approx(expected, 1e-12)
    p.weight, q.weight = p.weight.float(), q.weight.float()  # rounding must not force a move
    assert bottleneck(q, p).tolist() == pytest.approx(expected, 1e-12)


def test_a_far_component_counts_however_light_but_not_without_weight():
    point = GaussianMixture([1.0], [0.0], [1.0])
    p = GaussianMixture([[1, 1e-30], [1, 0]], [[0.5, 9.0]] * 2, torch.ones(2, 2))
    assert bottleneck(p, point).tolist() == bottleneck(point, p).tolist() == [9, 0.5]


def test_the_gradient_in_both_modes():
    p, q = mixtures(4, (5,), 4), mixtures(5, (3,), 3)

    def distances(weight, mean, std):
        return mw2_matrix(GaussianMixture(weight, mean, std), q, order=math.inf)

    inputs = [t.clone().requires_grad_() for t in (p.weight, p.mean, p.std)]
    assert torch.autograd.gradcheck(distances, inputs, check_forward_ad=True)
    (expected,) = torch.autograd.grad(distances(*inputs).sum(), inputs[1])
    found = torch.func.grad(lambda mean: distances(p.weight, mean, p.std).sum())(p.mean)
    torch.testing.assert_close(found, expected)

    same = GaussianMixture(*inputs)
    zero = bottleneck(same, p)
    assert not zero.any() and not torch.autograd.grad(zero.sum(), inputs[1])[0].any()


def test_what_is_no_mixture_gives_nan_and_full_covariances_are_refused():
    weight = torch.tensor([[1, 1], [1, -1], [0, 0], [1, 1.0]])
    mean = torch.tensor([[0, 0], [0, 0], [0, 0], [0, math.inf]])
    p = GaussianMixture(weight, mean, torch.ones(4, 2))
    assert bottleneck(p, p[0]).isnan().tolist() == [False, True, True, True]
    with pytest.raises(ValueError, match="no full covariances"):
        bottleneck(*mixtures(0, (2,), 2, dim=2, full=True))
