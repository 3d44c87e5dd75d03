"""Another model's points, and reports and searches on a part of the graph."""

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import all_pairs, graph, grid, mixtures, path, true_distances

import pyg_gmembed as gm
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed

from_points = gm.Embedding.from_points


def mean_error(embedding, true, u, v):
    return float((embedding.distance(u, v, clamp=False) / true[u, v] - 1).abs().mean())


@pytest.mark.parametrize(
    ("z", "space"),
    [
        (mixtures(0, (20,), 3, dtype=torch.float32), Mixture(3, order=4)),
        (mixtures(1, (20,), 2, dim=2), Mixture(2, 2)),
        (mixtures(2, (20,), 2, dim=2, full=True), Mixture(2, 2, covariance="full")),
        (torch.linspace(-9, 9, 60, dtype=torch.float64).view(3, 20).T, Hyperbolic(3)),
    ],
)
def test_points_keep_their_decoders_estimates_through_a_file(z, space, tmp_path):
    decoder, ends = DistanceDecoder(space, 0.8).calibrate(torch.full((1, 1), 3.0)), all_pairs(20)
    expected = decoder(z, ends.sort(0).values).detach().masked_fill(ends[0] == ends[1], 0)
    embedding = from_points(z, path(20), decoder)
    decoder.log_scale.data += 1  # later training changes nothing
    embedding.save(tmp_path / "e")
    for own in (embedding, gm.load(tmp_path / "e")):
        assert torch.equal(own.distance(*ends, clamp=False), expected)
        assert own.nearest(0, 1, clamp=False)[1] == expected[1:20].argmin() + 1
        assert own.bounds(3, 9) == (6, 6)


def test_the_fitted_scale_is_the_best_one():
    data, z = grid(4, 5), torch.randn(20, 3)
    report = from_points(z, data).evaluate(data, clamp=False)
    ratio = torch.pdist(z) / true_distances(data)[tuple(torch.triu_indices(20, 20, 1))]
    best = (ratio / ratio[:, None] - 1).abs().mean(1).min()
    assert report["mean_distortion"] == pytest.approx(float(best), 1e-3)
    assert (report["pairs"], report["space"]) == ("all", "Normed(dim=3, p=2.0)")


def test_a_holdout_gives_the_report_of_fit(fitted, town):
    twin = from_points(fitted.points, town, fitted.decoder, holdout=0)
    report = twin.evaluate(town, clamp=False)
    assert (
        report["pairs"] == "held out" and report["map"] == fitted.evaluate(town, clamp=False)["map"]
    )


def test_what_needs_an_encoder_says_so():
    embedding = from_points(torch.randn(5, 2), path(5))
    for use in (
        lambda: embedding.encoder,
        lambda: embedding.encode(embedding.landmark_dist),
        lambda: embedding.extend(path(6)),
        lambda: gm.fit(path(6), init=embedding),
    ):
        with pytest.raises(ValueError, match="this embedding has none"):
            use()


@pytest.mark.parametrize(
    ("z", "decoder", "message"),
    [
        (torch.zeros(4, 2), None, r"5 nodes.*\[4, 2\]"),
        (torch.zeros(5), None, r"shape \[5\]"),
        (np.zeros((5, 2)), None, "not ndarray"),
        (torch.tensor([[0.0], [1], [torch.nan], [3], [4]]), None, "node 2 is not finite"),
        (gm.GaussianMixture(*-torch.ones(3, 5, 2)), None, "negative weight"),
        (torch.zeros(5, 6), DistanceDecoder(Mixture(2)), "project"),
        (torch.zeros(5, 6), Mixture(2), "must be a DistanceDecoder"),
    ],
)
def test_bad_points_are_named(z, decoder, message):
    with pytest.raises((TypeError, ValueError), match=message):
        from_points(z, path(5), decoder)


@pytest.mark.parametrize(("lengths", "count"), [(None, 5), ([1, 1, 1, 1, 0, 1, 1], 3)])
def test_the_report_counts_distinct_nodes_on_one_point(lengths, count):
    data = graph([(k, k + 1) for k in range(7)], 9, lengths)
    z = torch.tensor([0.3, 1, 0.3000001, 0.3, 4, 4, 6, 7, 7]).view(-1, 1) * torch.ones(3)
    embedding = from_points(z, data)
    assert embedding.evaluate(data, clamp=False)["coincident_nodes"] == count
    assert embedding.evaluate(data, among=[0, 1, 2, 4], clamp=False)["coincident_nodes"] == 2


def test_nearest_among_some_nodes_is_a_scan_of_them(fitted):
    some, everyone = torch.arange(3, 180, 7), torch.arange(180)
    scan = fitted.distance(everyone[:, None], some, clamp=False)
    scan[everyone[:, None] == some] = torch.inf
    estimate, found = fitted.nearest(everyone, 4, among=some, clamp=False)
    assert torch.equal(found, some[scan.argsort(stable=True)[:, :4]])
    torch.testing.assert_close(estimate, scan.sort().values[:, :4])


def test_nearest_pads_where_a_component_has_none_of_them():
    embedding = from_points(torch.arange(5.0).view(5, 1), graph([(0, 1), (1, 2), (3, 4)]))
    found = embedding.nearest([0, 2, 4], 2, among=[1, 2], clamp=False)[1]
    assert found.tolist() == [[1, 2], [1, -1], [-1, -1]]


def test_a_report_among_the_tips_is_on_their_pairs_alone():
    data = graph(nx.balanced_tree(2, 4).edges)
    embedding, tips = from_points(mixtures(0, (31,), 3), data), torch.arange(15, 31)
    report = embedding.evaluate(data, among=tips, clamp=False)
    expected = mean_error(embedding, true_distances(data), *torch.combinations(tips).T)
    assert report["mean_distortion"] == pytest.approx(expected, 1e-5)
    assert (report["num_pairs"], report["edge_distortion"], report["map"]) == (120, None, None)
    assert embedding.evaluate(data, among=tips, nodes=[15, 0], clamp=False)["num_pairs"] == 15


def test_a_report_on_given_pairs_counts_each_as_often_as_it_is_listed(fitted, town):
    trips = torch.tensor([[0, 0, 5, 9, 40], [1, 1, 170, 9, 2]])
    report = fitted.evaluate(town, trips, clamp=False)
    expected = mean_error(fitted, true_distances(town.data), *trips[:, [0, 1, 2, 4]])
    assert (report["pairs"], report["num_pairs"]) == ("given", 4)
    # An error is a float32 ratio less 1, so it is exact only to the rounding of 1.
    assert report["mean_distortion"] == pytest.approx(expected, rel=1e-5, abs=2**-23)
    assert fitted.evaluate(town, trips, among=range(10), clamp=False)["num_pairs"] == 2
    with pytest.raises(ValueError, match=r"\[2, P\].*Transpose"):
        fitted.evaluate(town, trips.T, clamp=False)
    with pytest.raises(ValueError, match="no pairs"):
        fitted.evaluate(town, trips[:, :0], clamp=False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_decoder_may_have_any_precision(dtype):
    line = from_points(torch.arange(9.0).view(9, 1), path(9), DistanceDecoder(Normed(1)).to(dtype))
    assert line.distance(0, 4) == line.distance([0], [4]) == 4
    assert float(line.distance(0, 4, clamp=False)) == pytest.approx(4, rel=0.02)
    assert line.nearest(0, 2)[1].tolist() == [1, 2]
