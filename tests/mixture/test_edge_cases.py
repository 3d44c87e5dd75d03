import math

import pytest
import torch
from helpers import mixtures, pot_mw2_squared

from pyg_gmembed import GaussianMixture, mw2
from pyg_gmembed.mixture import quantile_features, w2


@pytest.mark.parametrize(
    "use",
    [
        lambda p: w2(p, p),
        lambda p: p.cdf(0.0),
        lambda p: p.icdf(0.5),
        GaussianMixture.moments,
        GaussianMixture.sample,
        quantile_features,
    ],
)
def test_a_negative_weight_is_an_error(use):
    with pytest.raises(ValueError, match="negative weight"):
        use(GaussianMixture([1.2, -0.2], [0.0, 1.0], [1.0, 1.0]))


def test_a_negative_weight_gives_nan_where_no_error_can_be_raised():
    def cdf(weight):
        return GaussianMixture(weight, torch.zeros(2), torch.ones(2)).cdf(0.0)

    found = torch.func.vmap(cdf)(torch.tensor([[1.2, -0.2], [0.5, 0.5]]))
    assert found[0].isnan() and found[1] == 0.5


@pytest.mark.parametrize("variances", [[1, 1, 1], [1, 1, 4], [2]])
def test_covariances_have_a_gradient_at_equal_eigenvalues(variances):
    dim = len(variances)
    q = mixtures(0, (), 2, dim, full=True)

    def distance(covariance):
        symmetric = (covariance + covariance.mT) / 2
        return mw2(GaussianMixture.from_pot(torch.zeros(1, dim), symmetric[None], [1.0]), q)

    covariance = torch.tensor(variances, dtype=torch.float64).diag()
    assert torch.autograd.gradcheck(distance, covariance.requires_grad_())


@pytest.mark.parametrize("components", [2, 33])
def test_many_dimensions_equal_pot(components):
    p, q = (mixtures(seed, (), components, 20, full=True) for seed in (0, 1))
    assert float(mw2(p, q, squared=True)) == pytest.approx(pot_mw2_squared(p, q), 1e-6)
    assert mw2(p, p) == 0


def test_gradients_and_nans_in_many_dimensions():
    p, q = mixtures(0, (2, 1), 2, 20, full=True), mixtures(1, (3,), 3, 20, full=True)

    def distance(*t):
        return mw2(GaussianMixture(*t[:2], scale=t[2]), GaussianMixture(*t[3:5], scale=t[5]))

    tensors = [t.requires_grad_() for m in (p, q) for t in (m.weight, m.mean, m.scale)]
    assert torch.autograd.gradcheck(distance, tensors, fast_mode=True)
    p.scale.detach()[0, 0, 0, 0, 0] = math.nan
    assert mw2(p, q).isnan().tolist() == [[True] * 3, [False] * 3]
