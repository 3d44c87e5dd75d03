"""The compiled step and the one in torch share no formula: the latter has only autograd."""

import math

import pytest
import torch

from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed, Product, Sphere
from pyg_gmembed.training import FreePoints, Objective, Pairs, separate
from pyg_gmembed.training._steps import (
    StepSettings,
    batched_step,
    compiled_gradient,
    compiled_step,
    has_compiled_gradient,
    is_compiled,
)

SPACES = [
    *(Normed(dim, p) for dim, p in [(3, 1), (15, 2), (20, 3.5), (14, math.inf), (1, 2)]),
    Hyperbolic(2),
    Hyperbolic(17),
    Mixture(1),
    Mixture(5),
    Mixture(4, order=1),
    Mixture(3, dim=3, order=1.5),
    Mixture(7, order=1, weights="uniform"),
    Mixture(5, order=8, weights="uniform"),
    Mixture(7, order=math.inf),
    Mixture(7, directed=True),
    Mixture(4, dim=2, directed=True),
    *(Normed(14, p, directed=True) for p in (1, 2, math.inf)),
    Sphere(16),
    Product([Hyperbolic(5), Sphere(4), Normed(8)]),
]


def objective_for(space, alpha=0.7, loss=None):
    decoder = DistanceDecoder(space, alpha).calibrate(torch.tensor([[30.0]]))
    separate(decoder, torch.tensor([[30.0]]))
    for parameter in decoder.parameters():
        parameter.detach().copy_(torch.linspace(0.2, -0.3, parameter.numel()).squeeze())
    return Objective(decoder, loss)


def table_for(space, num_nodes):
    return FreePoints(0.5 * torch.randn(num_nodes, space.num_floats))._padded()


def estimates(table, objective, ends):
    space = objective.decoder.space
    return objective.decoder(space.project(table[:, : space.num_floats].double()), ends).detach()


@pytest.mark.parametrize("space", SPACES, ids=repr)
@pytest.mark.parametrize("rate", [0.02, 100.0], ids=["descent", "capped"])
@pytest.mark.parametrize("moves_sources", [True, False])
def test_both_steps_agree_on_disjoint_pairs(space, rate, moves_sources):
    objective, start = objective_for(space), table_for(space, 100)
    assert is_compiled(objective)
    ends = torch.randperm(100).view(2, 50)
    before = estimates(start, objective, ends)
    pairs = Pairs(ends, before * (0.6 + torch.rand(50)), 0.5, moves_sources)
    moves = []
    for step in (compiled_step, batched_step):
        table = start.clone()
        _, estimate = step(table, objective, pairs, StepSettings(rate, steepness=1.5, mobility=0.4))
        torch.testing.assert_close(estimate, before, rtol=1e-3, atol=1e-3)
        moves.append(table - start)
    size = moves[1].norm(dim=1)
    assert (size[ends[1]] > 0).all() and ((size[ends[0]] > 0) == moves_sources).all()
    assert ((moves[0] - moves[1]).norm(dim=1) <= 0.01 * size + 1e-4).all()


@pytest.mark.parametrize("step", [compiled_step, batched_step])
def test_a_step_changes_an_estimate_by_the_rate_or_else_closes_its_gap(step):
    objective = Objective(DistanceDecoder(Normed(2), 1.0))
    table = FreePoints(torch.tensor([[0.0, 0], [3, 4], [0, 0], [0, 2.1]]))._padded()
    pairs = Pairs(torch.tensor([[0, 2], [1, 3]]), torch.tensor([10.0, 2.0]))
    step(table, objective, pairs, StepSettings(rate=1.0, steepness=1.0, mobility=1.0))
    assert estimates(table, objective, pairs.pair_index).tolist() == pytest.approx([5.2, 2.0])


@pytest.mark.parametrize("step", [compiled_step, batched_step])
def test_pairs_that_share_a_node_do_not_overshoot_together(step):
    objective = Objective(DistanceDecoder(Normed(1), 1.0))
    table = FreePoints(torch.tensor([[0.0], [1.0]]))._padded()
    pairs = Pairs(torch.tensor([[0, 1]] * 12).T.contiguous(), torch.full((12,), 3.0))
    step(table, objective, pairs, StepSettings(100.0, 1.0, 1.0))
    assert table[:, 0].tolist() == pytest.approx([-1, 2])


@pytest.mark.parametrize("space", SPACES, ids=repr)
@pytest.mark.parametrize("step", [compiled_step, batched_step])
def test_points_that_coincide_stay_finite(space, step):
    table = table_for(space, 4)
    table[1], table[2:] = table[0], 0
    pairs = Pairs(torch.tensor([[0, 2], [1, 3]]), torch.ones(2))
    _, estimate = step(table, objective_for(space), pairs, StepSettings(1.0, 1.0, 1.0))
    assert table.isfinite().all() and (estimate == 0).all()


def test_another_loss_scales_each_step_by_its_derivative():
    def squared(estimate, true):
        return 1e6 * (estimate - true).square().mean()

    objective = Objective(DistanceDecoder(Normed(1), 1.0), squared)
    start = FreePoints(torch.tensor([[0.0], [0.0], [2.0], [4.0]]))._padded()
    table, pairs = start.clone(), Pairs(torch.tensor([[0, 1], [2, 3]]), torch.ones(2))
    assert not is_compiled(objective)
    batched_step(table, objective, pairs, StepSettings(0.01, 1.0, 1.0))
    assert (table - start)[:, 0].tolist() == pytest.approx([0.005, 0.015, -0.005, -0.015], 1e-3)


def test_threads_lose_no_move_and_repeat_exactly():
    space = Normed(4)
    objective, start = objective_for(space, 1.0), table_for(space, 2000)
    ends = torch.randint(2000, (2, 200_000))
    pairs = Pairs(ends, 100 + 100 * torch.rand(200_000))
    moves = []
    for threads in (1, 2, 2, 4):
        torch.set_num_threads(threads)
        table = start.clone()
        stepped, estimate = compiled_step(table, objective, pairs, StepSettings(1e-4, 1.0, 1.0))
        moves.append(table - start)
        before = estimates(start, objective, stepped.pair_index)
        torch.testing.assert_close(estimate, before, rtol=0, atol=0.5)
        assert torch.equal(stepped.pair_dist.sort().values, pairs.pair_dist.sort().values)
    assert torch.equal(moves[1], moves[2])
    for other in moves[1:]:  # so small a rate makes the order of steps matter little
        assert (other - moves[0]).norm() < 0.002 * moves[0].norm()


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_the_compiled_gradient_is_autograds_where_it_is_offered(space):
    objective = objective_for(space)
    assert has_compiled_gradient(objective) == isinstance(space, Normed | Mixture)
    if has_compiled_gradient(objective):
        raw = (0.5 * torch.randn(100, space.num_floats)).requires_grad_()
        ends = torch.randperm(100).view(2, 50)
        estimate = objective.decoder(objective.decoder.space.project(raw), ends)
        true = estimate.detach() * torch.tensor([0.7, 1.5]).repeat(25)
        (expected,) = torch.autograd.grad((estimate / true - 1).abs().sum(), raw)
        gradient, before = compiled_gradient(raw.detach(), objective, Pairs(ends, true))
        torch.testing.assert_close(before, estimate.detach(), rtol=1e-3, atol=1e-3)
        kept = (gradient.norm(dim=1) / expected.norm(dim=1))[:, None]  # by the cap, for close pairs
        assert kept.max() < 1.01 and kept[ends[:, true > 10]].min() > 0.99
        assert (gradient - kept * expected).norm() < 0.01 * gradient.norm()
