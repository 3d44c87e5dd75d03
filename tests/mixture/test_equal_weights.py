"""Mixtures of equal weights, which are solved as assignments."""

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pyg_gmembed import GaussianMixture, mw2
from pyg_gmembed.mixture import transport_plan


def atoms(seed, count, dim=4):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(2, 3, count, 2 * dim, generator=generator, dtype=torch.float64) + 0.1


def even(atom, weight=1.0):
    return GaussianMixture(atom.new_full(atom.shape[:-1], weight), *atom.chunk(2, -1))


def by_scipy(first, second, order):
    costs = (cdist(x, y) ** order for x, y in zip(first, second, strict=True))
    return torch.tensor([cost[linear_sum_assignment(cost)].mean() ** (1 / order) for cost in costs])


@pytest.mark.parametrize("count", [8, 17, 32, 33, 128, 512])
@pytest.mark.parametrize("order", [1, 2, 2.5])
@pytest.mark.parametrize("ties", [False, True])
def test_equals_scipy(count, order, ties):
    a, b = (2 * atoms(count, count)).round() if ties else atoms(count, count)
    found = mw2(even(a), even(b, 0.3), order=order)
    torch.testing.assert_close(found, by_scipy(a, b, order), rtol=1e-11, atol=0)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("sizes", [(5, 9), (12, 1), (0, 7), (0, 0)])
def test_padding_on_both_sides_is_transported_like_any_component(order, sizes):
    a, b = atoms(0, 12)
    a[:, sizes[0] :] = b[:, sizes[1] :] = 0.5
    torch.testing.assert_close(mw2(even(a), even(b), order=order), by_scipy(a, b, order))


def test_a_tiny_distance_keeps_its_digits_beside_far_components():
    a, _ = atoms(0, 40)
    a[..., 0] += 1e6 * torch.arange(40)
    b = a.flip(1) + torch.eye(8)[1] * 2.0**-20
    torch.testing.assert_close(mw2(even(a), even(b)), by_scipy(a, b, 2), rtol=1e-9, atol=0)


@pytest.mark.parametrize("options", [{"order": 1}, {"order": 2}, {"order": 3}, {"squared": True}])
def test_gradients_in_the_components(options):
    a, b = (side[:1].requires_grad_() for side in atoms(1, 9, dim=2))
    assert torch.autograd.gradcheck(lambda x, y: mw2(even(x), even(y), **options), (a, b))
    (at_zero,) = torch.autograd.grad(mw2(even(a), even(a.flip(1)), **options).sum(), a)
    assert not at_zero.any()


@pytest.mark.parametrize("padded", [False, True])
def test_the_gradient_in_the_weights_is_a_subgradient(padded):
    """The cost is convex in weights of a fixed sum, and has a kink where they are equal."""
    a, b = atoms(2, 12)
    if padded:
        a[:, 5:] = b[:, 8:] = 0.5
    weights = torch.full((2, 3, 12), 2.0, dtype=torch.float64, requires_grad=True)

    def cost(weights):
        sides = zip(weights, (a, b), strict=True)
        return mw2(*(GaussianMixture(w, *atom.chunk(2, -1)) for w, atom in sides), order=1)

    (slope,) = torch.autograd.grad(cost(weights).sum(), weights)
    assert slope.any()
    for move in torch.tensor(np.random.default_rng(0).normal(0, 0.02, (50, 2, 3, 12))):
        move -= move.mean(-1, keepdim=True)
        assert (cost(weights + move) - cost(weights) >= (slope * move).sum((0, 2)) - 1e-12).all()


def test_the_plan_is_a_permutation_and_a_nan_stays_in_its_pair():
    a, _ = atoms(3, 70)
    plan = transport_plan(even(a), even(a.flip(1)))
    torch.testing.assert_close(plan, torch.eye(70).flip(0).double().expand(3, -1, -1) / 70)
    a[1, 5, 0] = torch.nan
    assert mw2(even(a), even(a.flip(1))).isnan().tolist() == [False, True, False]
