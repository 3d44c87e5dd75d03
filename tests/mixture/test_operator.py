import pytest
import torch
from helpers import mixtures

from pyg_gmembed import GaussianMixture, mw2
from pyg_gmembed.mixture._operator import transport
from pyg_gmembed.spaces import Mixture


def test_opcheck():
    tables = [
        torch.rand(shape, requires_grad=True) for shape in [(4, 3), (4, 3, 2), (5, 2), (5, 2, 2)]
    ]
    report = torch.library.opcheck(
        transport, (*tables, torch.randint(4, (2, 7)), 0, 2.0, True, 1e-7, True)
    )
    assert set(report.values()) == {"SUCCESS"}


def test_compiles_into_one_graph():
    q = mixtures(1, (6,), 5, dtype=torch.float32)

    def loss(raw):
        return mw2(GaussianMixture(raw[0].softmax(-1), raw[1], raw[2].abs()), q).sum()

    raw = torch.randn(3, 6, 5, requires_grad=True)
    values = loss(raw), torch.compile(loss, fullgraph=True, backend="aot_eager")(raw)
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*(torch.autograd.grad(value, raw) for value in values))


def test_autocast():
    space, layer, x = Mixture(5), torch.nn.Linear(4, 15), torch.randn(10, 4)
    pairs = torch.arange(10).view(2, 5)
    with torch.autocast("cpu"):
        value = space.distance(space.project(layer(x)), pairs)
    value.sum().backward()
    torch.testing.assert_close(
        value, space.distance(space.project(layer(x)), pairs), rtol=0.05, atol=0
    )
    assert layer.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_is_refused(index):
    with pytest.raises(IndexError, match=f"point {index}"):
        Mixture(5).distance(mixtures(0, (3,), 5), torch.tensor([[0], [index]]))
