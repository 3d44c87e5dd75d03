import itertools
import math
from fractions import Fraction
from functools import partial

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import mixtures, pot_mw2_squared
from hypothesis import given, strategies as st

from pyg_gmembed import GaussianMixture, mw2, mw2_matrix
from pyg_gmembed.mixture import interpolate, transport_plan

KINDS = [{}, {"dim": 3}, {"dim": 3, "full": True}]


def leaves(*mixtures):
    fields = [(p.weight, p.mean, p.std if p.scale is None else p.scale) for p in mixtures]
    return [t.clone().requires_grad_() for field in fields for t in field]


def rebuilt(weight, mean, spread):
    full = spread.dim() > mean.dim()
    return (
        GaussianMixture(weight, mean, scale=spread)
        if full
        else GaussianMixture(weight, mean, spread)
    )


def paired(*tensors, **options):
    return mw2(rebuilt(*tensors[:3]), rebuilt(*tensors[3:]), **options)


@pytest.mark.parametrize("k", [*range(1, 33), 40])
def test_equals_pot(k):
    for other in {k, 1 + 7 * k % 32}:
        p, q = mixtures(k, (5,), k), mixtures(100 + k, (5,), other)
        expected = [pot_mw2_squared(a, b) for a, b in zip(p, q, strict=True)]
        assert mw2(p, q, squared=True).tolist() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("dim", [2, 3, 5])
@pytest.mark.parametrize("kinds", [(False, False), (True, True), (True, False)])
def test_multivariate_equals_pot(dim, kinds):
    p, q = mixtures(0, (6,), 5, dim, kinds[0]), mixtures(1, (6,), 4, dim, kinds[1])
    expected = [pot_mw2_squared(a, b) for a, b in zip(p, q, strict=True)]
    assert mw2(p, q, squared=True).tolist() == pytest.approx(expected, rel=1e-8)


component = st.tuples(
    st.integers(0, 4), st.sampled_from([0, 1, 2, 3, 50, 51, 4000, 4001]), st.integers(0, 2)
)
whole_mixture = st.lists(component, min_size=1, max_size=6).filter(
    lambda parts: any(p[0] for p in parts)
)


@given(whole_mixture, whole_mixture, st.sampled_from([2, 4, 6, 8]), st.booleans())
def test_even_orders_equal_whole_number_arithmetic(first, second, order, alike):
    """Ties, zero weights and costs over many decades, against networkx's exact network simplex."""
    if alike:
        second = [(w, mean + 1, std) for w, mean, std in reversed(first)]
    totals, network = [sum(part[0] for part in side) for side in (first, second)], nx.DiGraph()
    for (i, a), (j, b) in itertools.product(enumerate(first), enumerate(second, 10)):
        network.add_node(i, demand=-a[0] * totals[1])
        network.add_node(j, demand=b[0] * totals[0])
        network.add_edge(i, j, weight=((a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2) ** (order // 2))
    exact = Fraction(nx.network_simplex(network)[0], totals[0] * totals[1])
    p, q = (GaussianMixture(*torch.tensor(side).double().T) for side in (first, second))
    assert float(mw2(p, q, order=order)) == pytest.approx(float(exact) ** (1 / order), rel=1e-9)


@pytest.mark.parametrize("order", [1, 1.5, 3, 7, 8])
def test_uniform_weights_equal_the_best_permutation(order):
    p, q = (mixtures(seed, (20,), 5) for seed in range(2))
    p.weight.fill_(0.2), q.weight.fill_(0.2)
    cost = (
        torch.hypot(p.mean[..., None] - q.mean[:, None], p.std[..., None] - q.std[:, None]) ** order
    )
    options = [
        cost[:, range(5), list(match)].mean(-1) for match in itertools.permutations(range(5))
    ]
    torch.testing.assert_close(
        mw2(p, q, order=order), torch.stack(options).amin(0) ** (1 / order), rtol=1e-10, atol=0
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{}, {"squared": True}, {"order": 1}, {"order": 3.5}, {"order": 8}]
)
def test_gradcheck(kind, options):
    inputs = leaves(mixtures(0, (2, 1), 3, **kind), mixtures(1, (2,), 4, **kind))
    assert torch.autograd.gradcheck(partial(paired, **options), inputs, fast_mode=True)


@pytest.mark.parametrize("sizes", [(5, 5), (35, 34)])
@pytest.mark.parametrize("order", [2, 3])
def test_gradcheck_unrolled_and_through_pot(sizes, order):
    inputs = leaves(mixtures(2, (2,), sizes[0]), mixtures(3, (2,), sizes[1]))
    assert torch.autograd.gradcheck(partial(paired, order=order), inputs, fast_mode=True)


@pytest.mark.parametrize("components", [2, 33])
def test_many_dimensions_equal_pot(components):
    p, q = (mixtures(seed, (), components, 20, full=True) for seed in (0, 1))
    assert float(mw2(p, q, squared=True)) == pytest.approx(pot_mw2_squared(p, q), 1e-6)
    assert mw2(p, p) == 0


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_gradients_and_bad_numbers_in_many_dimensions(bad):
    p, q = mixtures(0, (2, 1), 2, 20, full=True), mixtures(1, (3,), 3, 20, full=True)
    assert torch.autograd.gradcheck(paired, leaves(p, q), fast_mode=True)
    p.scale[0, 0, 0, 0, 0] = bad
    assert mw2(p, q).isnan().tolist() == [[True] * 3, [False] * 3]


def test_closed_forms():
    moved = [GaussianMixture(w, [0.0, 1.0], [1.0, 1.0]) for w in ([0.6, 0.4], [0.4, 0.6])]
    assert float(mw2(*moved, squared=True)) == pytest.approx(0.2)
    assert mw2(*(GaussianMixture([1.0], [m], [1.0]) for m in (10000.0, 10001.0))) == 1

    std = torch.zeros(1, requires_grad=True)
    value = mw2(
        GaussianMixture([1.0], [0.0], std), GaussianMixture([1.0], [0.0], [1.0]), squared=True
    )
    value.backward()
    assert (value.item(), std.grad.item()) == (1, -2)


def test_identity_against_four_times_it():
    scale, origin = torch.eye(3)[None].requires_grad_(), torch.zeros(1, 3)
    wide = GaussianMixture([1.0], origin, scale=2 * torch.eye(3)[None])
    value = mw2(GaussianMixture([1.0], origin, scale=scale), wide, squared=True)
    value.backward()
    assert value.item() == pytest.approx(3)
    torch.testing.assert_close(scale.grad[0], -2 * torch.eye(3))


@pytest.mark.parametrize("dim", [3, 20])
@pytest.mark.parametrize("rank", [0, 1, 2])
def test_singular_covariances_equal_the_nuclear_norm_formula(rank, dim):
    a, b = (
        torch.randn(30, 1, dim, r).double() @ torch.randn(30, 1, r, dim).double() for r in (rank, 2)
    )
    expected = (
        a.square().sum((1, 2, 3))
        + b.square().sum((1, 2, 3))
        - 2 * torch.linalg.svdvals(b.mT @ a).sum((1, 2))
    )
    p, q = (
        GaussianMixture(torch.ones(30, 1), torch.zeros(30, 1, dim), scale=s.requires_grad_())
        for s in (a, b)
    )
    value = mw2(p, q, squared=True)
    value.sum().backward()
    torch.testing.assert_close(value, expected, rtol=1e-9, atol=1e-9)
    assert a.grad.isfinite().all() and b.grad.isfinite().all()


@pytest.mark.parametrize("order", [2, 8])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("k", [5, 9])
def test_a_mixture_is_at_zero_from_itself_in_any_order(order, dtype, k):
    logit, mean, std = torch.randn(3, 300, k, dtype=dtype)
    logit[:100, 0] = -math.inf
    mean[50:150, 1], std[50:150, 1] = mean[50:150, 2], std[50:150, 2]
    inputs = [t.requires_grad_() for t in (logit, mean, std)]
    p, q = (
        GaussianMixture(logit[:, o].softmax(-1), mean[:, o], std[:, o])
        for o in (slice(None), torch.randperm(k))
    )
    value = mw2(p, q, order=order)
    assert (value == 0).all()
    assert all(g.isfinite().all() for g in torch.autograd.grad(value.sum(), inputs))


def test_a_tiny_weight_far_away_counts():
    p, q = (
        GaussianMixture([1.0, 1e-8], [0.0, 1e4], [0.0, 0.0]),
        GaussianMixture([1.0], [0.0], [0.0]),
    )
    assert float(mw2(p, q)) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("k", [5, 40])
@pytest.mark.parametrize(
    ("field", "bad"),
    [*itertools.product(["weight", "mean", "std"], [math.nan, math.inf]), ("weight", -0.1)],
)
def test_a_bad_number_gives_nan_and_spares_the_other_pairs(k, field, bad):
    p, q = mixtures(0, (6,), k), mixtures(1, (6,), k)
    expected = mw2(p, q)
    getattr(p, field)[2, 1], expected[2] = bad, math.nan
    torch.testing.assert_close(mw2(p, q), expected, equal_nan=True, rtol=0, atol=0)


def test_threads_change_neither_values_nor_gradients():
    results = []
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        inputs = leaves(mixtures(0, (150,), 5, dtype=torch.float32))
        value = mw2_matrix(rebuilt(*inputs), rebuilt(*inputs))
        results.append([value, *torch.autograd.grad(value.sum(), inputs)])
    for other in results[1:]:
        assert all(map(torch.equal, results[0], other))


def test_matrix_broadcasting_and_empty_batches():
    p, q = mixtures(0, (2, 3), 4), mixtures(1, (5,), 2)
    matrix = mw2_matrix(p, q)
    assert matrix.shape == (2, 3, 5)
    assert float(matrix[1, 2, 3]) ** 2 == pytest.approx(pot_mw2_squared(p[1, 2], q[3]))
    assert torch.equal(mw2(p, q[3]), matrix[..., 3])
    assert mw2(q[:0], q[:0]).shape == (0,)
    with pytest.raises(ValueError, match="mw2_matrix"):
        mw2(p, q)
    with pytest.raises(ValueError, match="between 1 and 8"):
        mw2(q, q, order=9)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_solved_in_float32(dtype):
    p, q = mixtures(0, (9,), 5, dtype=dtype), mixtures(1, (9,), 5, dtype=dtype)
    expected = [pot_mw2_squared(a, b) for a, b in zip(p, q, strict=True)]
    assert mw2(p, q, squared=True).tolist() == pytest.approx(expected, rel=1e-5)


def test_the_plan_has_the_right_margins_and_cost():
    p, q = mixtures(0, (8,), 5), mixtures(1, (8,), 3)
    plan = transport_plan(p, q)
    cost = (p.mean[..., None] - q.mean[:, None]) ** 2 + (p.std[..., None] - q.std[:, None]) ** 2
    torch.testing.assert_close([plan.sum(2), plan.sum(1)], [p.weight, q.weight])
    np.testing.assert_allclose((plan * cost).sum((1, 2)), list(map(pot_mw2_squared, p, q)))
    torch.testing.assert_close(transport_plan(p, p), torch.diag_embed(p.weight))


@pytest.mark.parametrize("kind", KINDS)
def test_a_geodesic_has_constant_speed(kind):
    p, q = mixtures(0, (4,), 5, **kind), mixtures(1, (4,), 3, **kind)
    t = torch.tensor([[0.0], [0.25], [0.9], [1.0]], dtype=torch.float64)
    between = interpolate(p, q, t)
    torch.testing.assert_close(
        [mw2(p, between), mw2(between, q)], [t * mw2(p, q), (1 - t) * mw2(p, q)]
    )
