import pytest
import torch
from helpers import pot_mw2_squared

from pyg_gmembed.nn import DistanceBias
from pyg_gmembed.spaces import Mixture


def test_each_entry_follows_pots_distance_and_padding_is_masked():
    space = Mixture(3)
    module = DistanceBias(space, num_heads=2)
    with torch.no_grad():
        module.output.weight.zero_()
    z = space.project(torch.randn(5, 9, dtype=torch.float64))
    bias = module(z, torch.tensor([0, 0, 2, 2, 2]))
    assert bias.shape == (3, 2, 3, 3)
    for graph, nodes in {0: [0, 1], 2: [2, 3, 4]}.items():
        squares = torch.tensor([[pot_mw2_squared(z[u], z[v]) for v in nodes] for u in nodes])
        expected = torch.tensor([-4.0, -2.0])[:, None, None] * squares.abs().sqrt().log1p()
        own = bias[graph, :, : len(nodes), : len(nodes)]
        torch.testing.assert_close(own, expected, atol=1e-5, rtol=1e-5)
    attention = bias.softmax(-1)
    assert attention.isfinite().all() and not attention[0, :, :2, 2].any()


@pytest.mark.parametrize("autocast", [False, True])
def test_gradients_reach_the_points_even_where_two_coincide(autocast):
    space = Mixture(3)
    module, raw = DistanceBias(space, 2), torch.randn(3, 9)[[0, 0, 1, 2]].requires_grad_()
    with torch.autocast("cpu", enabled=autocast):
        bias = module(space.project(raw), torch.tensor([0, 0, 0, 1]))
    bias.softmax(-1).square().sum().backward()
    assert raw.grad.isfinite().all() and raw.grad[:3].any(1).all() and not raw.grad[3].any()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in module.parameters())


def test_one_graph_needs_no_batch_and_a_bad_batch_is_refused():
    module = DistanceBias(Mixture(2), 3)
    z = module.space.project(torch.randn(3, 6))
    assert torch.equal(module(z), module(z, torch.zeros(3, dtype=torch.long)))
    assert module(z, torch.arange(3)).shape == (3, 3, 1, 1)
    for batch in ([1, 0, 0], [0, 0]):
        with pytest.raises(ValueError, match="ascending"):
            module(z, torch.tensor(batch))
