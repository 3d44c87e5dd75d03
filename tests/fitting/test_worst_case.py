"""Training for the worst case, and the paper's own distortion."""

import math

import networkx as nx
import pytest
import torch
from helpers import cycle, graph, mixtures, path, true_distances

import pyg_gmembed as gm
from pyg_gmembed.mixture import w2
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss
from pyg_gmembed.spaces import Mixture, Normed


def worst_case(embedding, data):
    u, v = torch.triu_indices(data.num_nodes, data.num_nodes, 1)
    ratio = embedding.distance(u, v, clamp=False) / true_distances(data)[u, v]
    return float(ratio.max() / ratio.min())


class Plane(Normed):
    def distance(self, z, pair_index):
        """A distance of its own has no compiled step."""
        return (z[pair_index[0]] - z[pair_index[1]]).norm(dim=-1)


@pytest.mark.parametrize("space", [Normed(4), Plane(4), Mixture(2, weights="uniform")], ids=repr)
def test_an_even_cycle_reaches_its_known_euclidean_distortion(space):
    least = 5 * math.sin(math.pi / 10)  # the regular polygon's, by Linial and Magen (2000)
    embedding = gm.fit(cycle(10), space, objective="worst", steps=150)
    assert least * 0.9999 <= worst_case(embedding, cycle(10)) <= least * 1.03


def test_it_sees_every_pair_at_alpha_1_and_beats_training_for_the_mean():
    tree = graph(nx.balanced_tree(2, 7).edges)
    options = {"space": "mixture2", "steps": 100}
    worst = gm.fit(tree, objective="worst", **options)
    report = worst.evaluate(tree, ranking=False, clamp=False)
    assert (report["pairs"], report["alpha"]) == ("all", 1)
    assert report["worst_case_distortion"] == pytest.approx(worst_case(worst, tree), rel=1e-5)
    assert report["worst_case_distortion"] <= report["paper_distortion"] < 2
    assert worst_case(gm.fit(tree, alpha=1.0, **options), tree) > 3


@pytest.mark.parametrize("options", [{"refine": False}, {"train_nodes": range(8)}, {"steps": 1}])
def test_it_goes_with_the_other_arguments(options):
    options = {"objective": "worst", "steps": 60} | options
    first = gm.fit(path(10), "euclidean", **options)
    again = gm.fit(path(11), init=first, objective="worst", steps=60)
    assert len(first.losses) == options["steps"] and worst_case(again, path(11)) < 1.2


def test_the_loss_is_twice_the_largest_log_ratio_and_skips_pairs_without_one():
    estimate = torch.tensor([3.0, 0.5, 0.0, 7.0, 7.0], requires_grad=True)
    true = torch.tensor([2.0, 2.0, 1.0, 0.0, math.inf])
    assert DistortionLoss("worst", smoothing=0)(estimate, true).item() == pytest.approx(
        math.log(16)
    )
    smooth = DistortionLoss("worst")(estimate, true)
    assert 0 <= smooth.item() - math.log(16) + 1e-6 <= 0.1 * math.log(2)
    smooth.backward()
    assert estimate.grad[0] > 0 > estimate.grad[1] and not estimate.grad[2:].any()


def given(z, alpha):
    space = Mixture(z.num_components)
    return gm.Embedding.from_points(z, cycle(len(z)), DistanceDecoder(space, alpha))


@pytest.mark.parametrize(("seed", "components", "alpha"), [(0, 1, 1.0), (1, 3, 0.6), (2, 5, 1.0)])
@pytest.mark.parametrize("std", [0.0, 1.0])
def test_the_papers_distortion_bounds_that_of_every_pair_within_1_percent(
    seed, components, alpha, std
):
    z = mixtures(seed, (14,), components, dtype=torch.float32)
    z = gm.GaussianMixture(z.weight, z.mean, z.std * std)
    u, v = torch.triu_indices(14, 14, 1)
    target = true_distances(cycle(14))[u, v] ** alpha
    exact = (gm.mw2(z[u], z[v]) / target).max() / (w2(z[u], z[v]) / target).min()
    found = given(z, alpha).evaluate(cycle(14), "all", clamp=False)["paper_distortion"]
    assert 0.9999 <= found / exact <= 1.0101


def test_the_papers_distortion_is_only_for_all_pairs_of_univariate_mixtures_at_order_2(
    fitted, town
):
    assert fitted.evaluate(town, ranking=False, clamp=False)["paper_distortion"] is None
    for space in (Mixture(2, order=1), Mixture(2, dim=2), Normed(2)):
        assert (
            gm.fit(path(4), space, steps=2).evaluate(path(4), clamp=False)["paper_distortion"]
            is None
        )
