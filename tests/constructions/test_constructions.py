import pytest
import torch
from helpers import mixtures

from pyg_gmembed import mw2, mw2_matrix
from pyg_gmembed.constructions import (
    EuclideanEncoder,
    IsometricLift,
    Memorizer,
    product_network,
    square_network,
)


def exact_cdist(a, b):
    return (a[:, None] - b).norm(dim=-1)


@pytest.mark.parametrize("dim", [1, 2, 7])
def test_the_lift_is_an_isometry_up_to_the_rim(dim):
    x = 4 * torch.nn.functional.normalize(torch.randn(200, dim).double(), dim=1)
    x[:100] *= torch.rand(100, 1)
    z = IsometricLift(dim, radius=4)(x)
    assert (mw2_matrix(z, z) - exact_cdist(x, x)).abs().max() < 1e-9


@pytest.mark.parametrize("kind", [{}, {"dim": 2}, {"dim": 2, "full": True}])
def test_the_memorizer_is_exact_on_200_points(kind):
    inputs, targets = (
        torch.randint(9, (300, 12)).unique(dim=0)[:200].double(),
        mixtures(0, (200,), 5, **kind),
    )
    targets.weight[0] = torch.tensor([0, 0, 0.5, 0.5, 0])
    network = Memorizer(inputs, targets)
    found, size = network(inputs), network.complexity()
    torch.testing.assert_close(found.to_pot(), targets.to_pot(), atol=1e-9, rtol=0)
    assert mw2(found, targets).max() < 1e-9
    assert {type(layer) for layer in network.network} == {torch.nn.Linear, torch.nn.ReLU}
    assert (size["width"], size["depth"], size["paper_width"]) == (400, 4, 200 * 199 + 12)
    assert size["parameters"] < size["paper_parameters"]
    with pytest.raises(ValueError, match="equal"):
        Memorizer(inputs[[0, 1, 0]], targets[:3])


@pytest.mark.parametrize("stages", range(8))
def test_the_squaring_error_is_yarotskys(stages):
    x = torch.linspace(-1, 1, 2**10 + 1, dtype=torch.float64)[:, None]
    assert (square_network(stages)(x) - x**2).abs().max().item() == pytest.approx(
        4.0 ** (-stages - 1), rel=1e-9
    )
    xy = 6 * torch.rand(1000, 2).double() - 3
    assert (product_network(stages, 3)(xy)[:, 0] - xy.prod(1)).abs().max() <= 9 * 4.0 ** (
        -stages - 1
    )


def test_the_joined_encoder_places_unseen_points():
    landmarks, x = torch.rand(6, 3).double(), torch.rand(100, 3).double()
    z = EuclideanEncoder(exact_cdist(landmarks, landmarks), dim=3, radius=3**0.5)(
        exact_cdist(x, landmarks)
    )
    assert (mw2_matrix(z, z) - exact_cdist(x, x)).abs().max() < 1e-5
    with pytest.raises(ValueError, match="span"):
        EuclideanEncoder(exact_cdist(landmarks[:, :2], landmarks[:, :2]), dim=3, radius=2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("count", [4, 20])
def test_collinear_landmarks_are_refused_in_any_precision(dtype, count):
    for _ in range(10):
        landmarks = torch.rand(count, 1, dtype=dtype) * torch.randn(2, dtype=dtype)
        with pytest.raises(ValueError, match="do not span 2"):
            EuclideanEncoder(torch.cdist(landmarks, landmarks), dim=2, radius=9)
    landmarks = torch.rand(count, 2, dtype=dtype) * torch.tensor([1, 0.05], dtype=dtype)
    EuclideanEncoder(torch.cdist(landmarks, landmarks), dim=2, radius=9)
