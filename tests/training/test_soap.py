import pytest
import torch

from pyg_gmembed.training._encoded import BETAS, EPSILON, Soap


def descend(kind, start, loss, steps, rate):
    weight = start.clone().requires_grad_()
    groups = [{"params": [weight], "lr": rate}]
    optimizer = Soap(groups) if kind == "soap" else torch.optim.Adam(groups, 1, BETAS, EPSILON)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
        optimizer.zero_grad()
        loss(weight).backward()
        optimizer.step()
    return weight.detach()


@pytest.mark.parametrize("shape", [(), (7,), (2, 3, 4), (600, 600)])
def test_without_axes_it_is_adam(shape):
    start = 1 + torch.rand(shape)
    ends = [descend(kind, start, lambda w: w.pow(4).sum(), 30, 0.01) for kind in ("soap", "adam")]
    torch.testing.assert_close(*ends, atol=1e-4, rtol=0)


@pytest.mark.parametrize("outputs", [4, 600])
def test_collinear_inputs_do_not_slow_it(outputs):
    x = torch.randn(200, 1) + 0.02 * torch.randn(200, 12)
    answer = torch.randn(outputs, 12)

    def loss(weight):
        return (x @ (weight - answer).T).square().mean()

    soap, adam = (descend(kind, 0 * answer, loss, 300, 0.1) for kind in ("soap", "adam"))
    assert loss(soap) < loss(adam) / 100
    assert (soap - answer).abs().mean() < 0.05


def test_weights_that_no_input_reaches_stay_put():
    x, start = torch.randn(50, 3).repeat(1, 2), torch.randn(4, 6)
    moved = descend("soap", start, lambda w: (x @ w.T - 1).square().mean(), 100, 0.05) - start
    assert (moved[:, :3] - moved[:, 3:]).norm() < 0.05 * moved.norm()
