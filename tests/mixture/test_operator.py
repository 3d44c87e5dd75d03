import pytest
import torch
from helpers import mixtures
from torch import func
from torch.autograd import forward_ad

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


def transformed_problem(dim, full):
    """A function of one tensor ``[4, 3, …]``, its argument, and its Jacobian by differences."""
    p, q = mixtures(0, (4,), 3, dim, full), mixtures(1, (4,), 2, dim, full)
    parts = (p.weight, p.mean, p.scale if full else p.std)

    def distances(x):
        pieces = x.split([part.numel() for part in parts])
        weight, mean, spread = (a.reshape(b.shape) for a, b in zip(pieces, parts, strict=True))
        return mw2(GaussianMixture(weight, mean, **{"scale" if full else "std": spread}), q)

    x = torch.cat([part.flatten() for part in parts])
    steps = 1e-6 * torch.eye(len(x), dtype=x.dtype)
    jacobian = torch.stack([distances(x + h) - distances(x - h) for h in steps], 1) / 2e-6
    return distances, x, jacobian


@pytest.mark.parametrize(("dim", "full"), [(None, False), (2, True)])
def test_torch_func_gives_the_derivative(dim, full):
    f, x, jacobian = transformed_problem(dim, full)
    tangent = torch.randn_like(x)
    with forward_ad.dual_level():
        dual = forward_ad.unpack_dual(f(forward_ad.make_dual(x, tangent)))
    for found, expected in [
        (func.jacrev(f)(x), jacobian),
        (func.jacfwd(f)(x), jacobian),
        (func.grad(lambda x: f(x).sum())(x), jacobian.sum(0)),
        (func.jvp(f, (x,), (tangent,)), (f(x), jacobian @ tangent)),
        (tuple(dual), (f(x), jacobian @ tangent)),
    ]:
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-6)


def test_vmap_equals_a_loop_with_gradients_inside_or_outside():
    f, x, _ = transformed_problem(None, False)
    batch = (x + torch.rand(3, len(x)) / 10).requires_grad_()
    looped, mapped = torch.stack([f(row) for row in batch]), func.vmap(f)(batch)
    torch.testing.assert_close(mapped, looped)
    (expected,) = torch.autograd.grad(looped.sum(), batch)
    torch.testing.assert_close(torch.autograd.grad(mapped.sum(), batch)[0], expected)
    torch.testing.assert_close(func.vmap(func.grad(lambda x: f(x).sum()))(batch), expected)


@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("inner", [func.jacrev, func.jacfwd])
def test_a_second_derivative_is_refused(outer, inner):
    f, x, _ = transformed_problem(None, False)
    with pytest.raises(RuntimeError, match="only once"):
        outer(inner(f))(x)


@pytest.mark.parametrize(("dim", "full"), [(None, False), (3, False), (3, True)])
def test_neither_autocast_nor_the_default_type_changes_a_distance(dim, full):
    p, q = (mixtures(seed, (6,), 3, dim, full, torch.float32) for seed in (0, 1))
    expected = mw2(p, q)
    with torch.autocast("cpu"):
        assert torch.equal(mw2(p, q), expected)
    torch.set_default_dtype(torch.float64)
    try:
        torch.testing.assert_close(mw2(p, q), expected, rtol=0, atol=0)
    finally:
        torch.set_default_dtype(torch.float32)
