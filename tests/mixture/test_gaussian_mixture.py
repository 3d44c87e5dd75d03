import numpy as np
import pytest
import torch
from helpers import mixtures, pot_mw2_squared
from scipy import stats

from pyg_gmembed import GaussianMixture, mw2
from pyg_gmembed.mixture import barycenter, kmeans, quantile_features, w2

KINDS = [{}, {"dim": 2}, {"dim": 2, "full": True}]


@pytest.mark.parametrize("kind", KINDS)
def test_indexes_and_joins_like_a_tensor(kind):
    p = mixtures(0, (3, 4), 2, **kind)
    label = p.weight[..., 0]
    for index in (1, (..., 2), (slice(1), None), label > 0.5, ([0, 2], [1, 1])):
        assert torch.equal(p[index].weight[..., 0], label[index])
        assert p[index].dim == p.dim
    for join, dim in ((torch.cat, 0), (torch.cat, -1), (torch.stack, -1)):
        assert torch.equal(join([p, p], dim=dim).weight[..., 0], join([label, label], dim=dim))
    with pytest.raises(IndexError):
        p[0, 0, 0]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [([(), (), ()], "weight"), ([(2,), (3,), (3,)], "mean"), ([(2,), (2, 3), (2,)], "std")],
)
def test_wrong_shapes_are_named(shapes, message):
    with pytest.raises(ValueError, match=f"^'{message}'"):
        GaussianMixture(*map(torch.ones, shapes))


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


def test_distribution_functions_equal_scipy():
    p, x = mixtures(0, (), 4), torch.linspace(-5, 5, 21).double()
    parts = stats.norm(p.mean, p.std)
    np.testing.assert_allclose(p.cdf(x), parts.cdf(x[:, None]) @ p.weight.numpy())
    np.testing.assert_allclose(p.log_prob(x).exp(), parts.pdf(x[:, None]) @ p.weight.numpy())
    torch.testing.assert_close(p.icdf(p.cdf(x)), x)
    assert p.icdf([0.0, 1.0]).tolist() == [-np.inf, np.inf]


def test_quantiles_of_point_masses():
    p = GaussianMixture([0.25, 0.75], [-3.0, 100.0], [0.0, 0.0])
    assert p.icdf([0.1, 0.24, 0.26, 0.99]).tolist() == pytest.approx([-3, -3, 100, 100])
    assert p.cdf([-4, -3, 99, 100]).tolist() == [0, 0.25, 0.25, 1]


def test_icdf_and_w2_pass_gradcheck():
    p, q = mixtures(0, (), 3), mixtures(1, (), 2)
    inputs = [t.requires_grad_() for t in (p.weight, p.mean, p.std)]
    assert torch.autograd.gradcheck(lambda *t: GaussianMixture(*t).icdf([0.1, 0.7]), inputs)
    assert torch.autograd.gradcheck(lambda *t: w2(GaussianMixture(*t), q), inputs)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_have_the_moments(kind):
    p = mixtures(0, (), 3, **kind)
    draws, (mean, covariance) = p.sample((40_000,), torch.Generator().manual_seed(0)), p.moments()
    torch.testing.assert_close(draws.mean(0), mean, atol=0.04, rtol=0)
    torch.testing.assert_close(draws.movedim(0, -1).cov(), covariance, atol=0.1, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_conversions_keep_the_distribution(kind):
    p = mixtures(0, (3,), 4, **kind)
    for twin in (
        GaussianMixture.from_distribution(p.to_distribution()),
        GaussianMixture.from_pot(*p.to_pot()),
    ):
        assert mw2(p, twin).max() < 1e-7
    torch.testing.assert_close(p.to_distribution().mean, p.moments()[0])


def test_w2_equals_pot_on_a_fine_grid_and_stays_below_mw2():
    import ot

    p, q, x = mixtures(0, (4,), 4), mixtures(1, (4,), 3), np.linspace(-16, 16, 40_001)
    mass = [m.log_prob(x[:, None]).softmax(0).numpy() for m in (p, q)]
    expected = [
        ot.wasserstein_1d(x, x, a, b, p=2) ** 0.5 for a, b in zip(mass[0].T, mass[1].T, strict=True)
    ]
    np.testing.assert_allclose(w2(p, q), expected, rtol=1e-5)
    assert (w2(p, q) < mw2(p, q)).all()
    p.std.zero_(), q.std.zero_()
    torch.testing.assert_close(w2(p, q), mw2(p, q))


def test_quantile_features_approach_w2_in_any_order_of_components():
    p, q = mixtures(0, (9,), 4), mixtures(1, (9,), 4)
    gap = (quantile_features(p, 2000) - quantile_features(q, 2000)).norm(dim=-1)
    torch.testing.assert_close(gap, w2(p, q), rtol=0.005, atol=0)
    flipped = GaussianMixture(p.weight.flip(-1), p.mean.flip(-1), p.std.flip(-1))
    torch.testing.assert_close(quantile_features(flipped), quantile_features(p))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_barycenters_reach_pots_objective(kind, seed):
    import ot

    p, share = mixtures(seed, (5,), 3, **kind), np.array([0.1, 0.2, 0.3, 0.2, 0.2])
    means, covariances, weights = p.to_pot()
    start = means[0].copy(), covariances[0].copy(), np.full(3, 1 / 3)
    found = ot.gmm.gmm_barycenter_fixed_point(
        list(means), list(covariances), list(weights), *start[:2], share, start[2], 30
    )
    theirs, ours = (
        GaussianMixture.from_pot(*found, start[2]),
        barycenter(p, torch.from_numpy(share)),
    )
    cost = [share @ [pot_mw2_squared(centre, point) for point in p] for centre in (ours, theirs)]
    assert cost[0] <= cost[1]


def test_kmeans_finds_planted_clusters():
    seeds, label = mixtures(0, (3,), 4), torch.arange(60) % 3
    p = seeds[label]
    p.mean += 0.02 * torch.randn(60, 4)
    centres, found = kmeans(p, 3)
    assert torch.equal(found, found[:3][label]) and len(found.unique()) == 3
    assert mw2(centres[found[:3]], seeds).max() < 0.03
