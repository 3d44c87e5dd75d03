import math

import pytest
import torch
from helpers import all_pairs

from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed, Product, Sphere, check_space

SPACES = [
    *(Mixture(5, order=order) for order in (1, 1.5, 2, 8)),
    Mixture(1),
    Mixture(5, order=8, weights="uniform"),
    Mixture(2, dim=3),
    Mixture(2, dim=3, covariance="full"),
    *(Normed(4, p) for p in (1, 2, 3, math.inf)),
    Hyperbolic(2),
    Hyperbolic(15),
    Mixture(4, order=math.inf),
    Mixture(2, dim=3, order=math.inf),
    Sphere(1),
    Mixture(4, directed=True),
    Mixture(2, dim=3, directed=True),
    *(Normed(4, p, directed=True) for p in (1, 2, 3, math.inf)),
    Product([Hyperbolic(2), Normed(2, directed=True)]),
    Sphere(14),
    Product([Hyperbolic(2), Sphere(3), Normed(2, p=1)]),
]


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_our_spaces_keep_the_contract(space):
    check_space(space)
    z = space.project(6 * torch.randn(40, space.num_floats))  # far enough for components to cross
    if (bound := space.lower_bound(z)) is not None:
        below = (bound - bound[:, None]).amax(-1) if space.directed else torch.cdist(bound, bound)
        assert (below.flatten() <= space.distance(z, all_pairs(40)) + 1e-2).all()


@pytest.mark.parametrize(
    ("method", "broken", "fault"),
    [
        ("distance", lambda self, z, i: (z[i[0]] - z[i[1]]).square().sum(-1), "triangle"),
        ("distance", lambda self, z, i: (z[i[0]] - z[i[1]]).relu().sum(-1), "symmetric"),
        (
            "distance",
            lambda self, z, i: (z[i[0]] - z[i[1]]).square().sum(-1).sqrt(),
            "gradient is not finite",
        ),
        (
            "distance",
            lambda self, z, i: (z[i[0]] - z[i[1]].detach()).norm(dim=-1),
            "finite differences",
        ),
        ("project", lambda self, raw: raw / raw.std(), "other points"),
        ("lower_bound", lambda self, z: 2 * z, "exceeds"),
        ("config", lambda self: {}, "rebuild"),
    ],
)
def test_check_space_names_each_fault(method, broken, fault):
    with pytest.raises(ValueError, match=fault):
        check_space(type("Broken", (Normed,), {method: broken})(3))


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_normed_equals_torch(p):
    z = torch.randn(9, 4)
    torch.testing.assert_close(
        Normed(4, p).distance(z, all_pairs(9)), torch.cdist(z, z, p).flatten()
    )


def test_hyperbolic_equals_geoopt():
    geoopt = pytest.importorskip("geoopt")
    z, pairs = torch.randn(20, 5).double(), all_pairs(20)
    ball = geoopt.PoincareBall(torch.tensor(1.0).double())
    inside = ball.expmap0(z / 2)
    expected = ball.dist(inside[pairs[0]], inside[pairs[1]])
    torch.testing.assert_close(Hyperbolic(5).distance(z, pairs), expected, rtol=1e-6, atol=1e-6)


def test_the_sphere_and_a_product_equal_geoopt():
    geoopt = pytest.importorskip("geoopt")
    space, (i, j) = Product([Hyperbolic(3), Sphere(2), Normed(2)]), torch.triu_indices(20, 20, 1)
    weights = [0.5, 3.0, 1.5]
    space.log_weight.data = torch.tensor(weights).double().log()
    z = space.project(2 * torch.randn(20, 8).double()).detach()
    ball, sphere = geoopt.PoincareBall(torch.tensor(1.0).double()), geoopt.Sphere()
    on_sphere = z[:, 3:6]
    expected = sphere.dist(on_sphere[i], on_sphere[j])
    torch.testing.assert_close(Sphere(2).distance(on_sphere, torch.stack([i, j])), expected)

    manifolds = [ball, sphere, geoopt.Euclidean(ndim=1)]
    scaled = [geoopt.Scaled(m, w) for m, w in zip(manifolds, weights, strict=True)]
    product = geoopt.ProductManifold(*zip(scaled, (3, 3, 2), strict=True))
    points = torch.cat([ball.expmap0(z[:, :3] / 2), z[:, 3:]], 1)
    found = space.distance(z, torch.stack([i, j]))
    torch.testing.assert_close(found, product.dist(points[i], points[j]), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mixture(order=math.inf, weights="learned"), "no gradient"),
        (lambda: Mixture(2, 2, order=math.inf, covariance="full"), "no full covariances"),
        (lambda: Product([Normed(2)]), "at least two"),
        (lambda: Product([Normed(2), Mixture(2)]), "A factor must be"),
    ],
)
def test_a_space_without_meaning_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_hyperbolic_points_far_from_the_origin():
    z = torch.tensor([[120.0, 160.0], [-120.0, -160.0], [0.0, 0.0]]).double()
    distance = Hyperbolic(2).distance(z, torch.tensor([[0, 0, 0], [0, 1, 2]]))
    assert distance.tolist() == pytest.approx([0, 400, 200])


def test_the_plane_is_fisher_rao():
    space, z, (i, j) = Hyperbolic(2), torch.randn(8, 2).double(), all_pairs(8)
    gaussians = space.to_gaussians(z)
    mean, std = gaussians.mean[:, 0], gaussians.std[:, 0]
    cosh = 1 + ((mean[i] - mean[j]) ** 2 / 2 + (std[i] - std[j]) ** 2) / (2 * std[i] * std[j])
    torch.testing.assert_close(cosh.acosh(), space.distance(z, all_pairs(8)))


@pytest.mark.parametrize(("p", "unit"), [(50, 0.01), (100, 1), (3, 1e-20), (3, 1e20)])
def test_high_powers_neither_vanish_nor_overflow(p, unit):
    z = (torch.tensor([[0.0, 0.0], [3.0, 4.0]]) * unit).requires_grad_()
    found = Normed(2, p).distance(z, torch.tensor([[0, 0], [1, 0]]))
    expected = unit * (3**p + 4**p) ** (1 / p)
    assert found.tolist() == pytest.approx([expected, 0], rel=1e-5, abs=0)
    (gradient,) = torch.autograd.grad(found.sum(), z)
    assert float(gradient[1, 1]) == pytest.approx((4 * unit / expected) ** (p - 1), 1e-4)


@pytest.mark.parametrize("space", [Mixture(2), Normed(2), Hyperbolic(2)], ids=repr)
@pytest.mark.parametrize("size", [3, 100])
def test_a_bad_pair_gets_one_error_at_any_size(space, size):
    z, decoder = (
        space.project(torch.randn(size, space.num_floats)),
        DistanceDecoder(space).calibrate(torch.ones(1)),
    )
    for index in (-1, size):
        with pytest.raises(IndexError, match=f"names point {index}, but there are {size}"):
            decoder(z, torch.tensor([[0], [index]]))
    with pytest.raises(TypeError, match="whole numbers"):
        decoder(z, torch.tensor([[0], [1.7]]))
