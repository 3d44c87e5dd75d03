import math
import warnings
from types import SimpleNamespace

import networkx as nx
import numpy as np
import psutil
import pytest
import torch
from helpers import (
    Seen,
    all_pairs,
    cycle,
    graph,
    grid,
    mean_error,
    one_way_town,
    path,
    true_distances,
    with_telling_lengths,
)

import pyg_gmembed as gm
from pyg_gmembed._kernels.hashing import reserved
from pyg_gmembed.datasets import SphereGraph
from pyg_gmembed.distances import MatrixDistances, SphereDistances, levels
from pyg_gmembed.nn import DistortionLoss, LandmarkSetEncoder, ProbabilisticTransformer
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed


def error(embedding, data):
    u, v = all_pairs(data.num_nodes)
    true = true_distances(data)[u, v]
    return float(
        (embedding.distance(u, v, clamp=False) / true - 1)[(true > 0) & true.isfinite()]
        .abs()
        .mean()
    )


@pytest.mark.parametrize("space", [Mixture(5), Normed(15), Normed(2, math.inf), Hyperbolic(2)])
def test_a_path_is_embedded_almost_exactly(space):
    assert error(gm.fit(path(10), space, steps=500), path(10)) < 0.01


@pytest.mark.parametrize("unit", [1e-5, 1e6])
def test_two_nodes_in_any_unit(unit):
    embedding = gm.fit(graph([(0, 1)], lengths=[unit]), steps=200)
    assert float(embedding.distance(0, 1, clamp=False)) == pytest.approx(unit, rel=0.01)
    assert embedding.distance(1, 1, clamp=False) == 0


def test_components_are_infinitely_far_apart():
    data = graph([(0, 1), (1, 2), (3, 4), (4, 5)], num_nodes=7)
    embedding = gm.fit(data, steps=300)
    assert embedding.losses.isfinite().all()
    assert error(embedding, data) < 0.02
    assert embedding.distance([0, 2, 6], [3, 6, 5], clamp=False).isinf().all()
    report = embedding.evaluate(data, clamp=False)
    assert (report["pairs"], report["num_pairs"]) == ("all", 6)


def test_a_component_without_any_of_the_given_landmarks_chooses_its_own():
    paths = graph([(k, k + 1) for k in range(11) if k != 5])
    embedding = gm.fit(paths, landmarks=[0, 5], steps=300)
    assert embedding.landmarks[0].tolist() == [0, 5] and (embedding.landmarks[1] >= 6).all()
    assert error(embedding, paths) < 0.02
    assert [float(bound) for bound in embedding.bounds(6, 11)] == [5, 5]


@pytest.mark.parametrize("as_matrix", [False, True])
@pytest.mark.parametrize("train_nodes", [None, [0, 3, 7]])
def test_nodes_at_distance_0_get_one_point(as_matrix, train_nodes):
    data = graph(path(8).edge_index.T.tolist(), lengths=[1, 0, 0, 0, 0, 0, 1])
    given = MatrixDistances(true_distances(data)) if as_matrix else data
    embedding = gm.fit(given, train_nodes=train_nodes, steps=200)
    assert embedding.distance(1, torch.arange(1, 7), clamp=False).eq(0).all()
    assert error(embedding, data) < 0.02


def test_twins_are_not_taken_for_nodes_at_distance_0():
    star = graph([(0, 1), (0, 2), (0, 3), (1, 4), (2, 5)], lengths=[1, 1, 1, 0, 0])
    embedding = gm.fit(MatrixDistances(true_distances(star)), landmarks=[0], steps=200)
    assert (
        embedding.distance([1, 2], [4, 5], clamp=False).eq(0).all()
        and error(embedding, star) < 0.05
    )


@pytest.mark.parametrize(("longest", "warns"), [(1e3, False), (1e9, True), (1e12, True)])
def test_extreme_lengths_get_right_answers_and_a_warning_where_the_points_fail(longest, warns):
    edges = grid(6, 6).edge_index.T.tolist()
    data = graph([*edges, (5, 36)], lengths=[1] * len(edges) + [longest])
    with warnings.catch_warnings(record=True, action="always") as caught:
        embedding = gm.fit(data)
    assert any("orders of magnitude" in str(w.message) for w in caught) == warns
    assert (error(embedding, data) > 0.1) == warns
    nodes = torch.arange(37)
    assert mean_error(embedding.distance(nodes[:, None], nodes), true_distances(data)) < 1e-4


@pytest.mark.filterwarnings("ignore:Distances span")
@pytest.mark.parametrize("seed", range(3))
def test_lengths_over_18_orders_of_magnitude_give_symmetric_answers_and_keep_near_pairs(seed):
    data, nodes = grid(10, 10), torch.arange(100)
    data.edge_length = 10 ** torch.from_numpy(np.random.default_rng(seed).uniform(-9, 9, 180))
    embedding, true = gm.fit(data, steps=200), true_distances(data)
    for clamp in (False, True):
        table = embedding.distance(nodes[:, None], nodes, clamp=clamp)
        assert torch.equal(table, table.T)
    assert torch.equal(table > 0, true > 0)
    assert (table / true - 1).abs()[tuple(data.edge_index)].median() < 0.01


def with_closed_roads(data, length, is_closed):
    """Lengths of 1 to 100, but for the closed roads."""
    ordinary = torch.from_numpy(np.random.default_rng(0).uniform(1, 100, data.num_edges))
    data.edge_length = ordinary.masked_fill(is_closed, length)
    return data


@pytest.mark.parametrize("length", [1e9, 1e15, 1e30, 1e38])
@pytest.mark.parametrize("kind", ["undirected", "directed", "matrix"])
def test_closed_roads_that_paths_must_take_are_refused_by_their_length(kind, length):
    data = one_way_town(12) if kind == "directed" else grid(12, 12)
    is_closed = (torch.arange(data.num_edges) % 15 == 0) | (data.edge_index == 77).any(0)
    data = with_closed_roads(data, length, is_closed)
    given = MatrixDistances(true_distances(data)) if kind == "matrix" else data
    with pytest.raises(ValueError, match=rf"of {length:.0e}, .*Remove the edges".replace("+", ".")):
        gm.fit(given)


@pytest.mark.parametrize("length", [1e9, 1e30])
def test_closed_roads_that_paths_avoid_are_as_good_as_removed(length):
    is_closed = torch.arange(264) % 15 == 7
    data = with_closed_roads(grid(12, 12), length, is_closed)
    assert true_distances(data).max() < 1e4
    assert error(gm.fit(data, steps=200), data) < 0.05


@pytest.mark.parametrize(("count", "open_every"), [(10, 2), (100, 3)])
@pytest.mark.parametrize("directed", [False, True])
def test_closed_roads_in_a_small_graph_or_in_the_majority_are_named(count, open_every, directed):
    data = with_closed_roads(cycle(count), 1e30, torch.arange(count) % open_every > 0)
    with pytest.raises(ValueError, match=r"of 1e\+30, .*Remove the edges"):
        gm.fit(data, directed=directed, steps=100)


@pytest.mark.parametrize("factor", [1e-3, 1e-8, 1e5])
def test_components_in_unlike_units_are_embedded_equally_well(factor, tmp_path):
    edges = grid(12, 12).edge_index
    lengths = [1] * 264 + [factor] * 264
    data = graph(torch.cat([edges, edges + 144], 1).T.tolist(), lengths=lengths)
    gm.fit(data).save(tmp_path / "e")
    grown = graph([*data.edge_index.T.tolist(), (287, 288)], lengths=[*lengths, factor])
    embedding, true = gm.load(tmp_path / "e").extend(grown), true_distances(grown)
    for nodes in (torch.arange(144), torch.arange(144, 289)):
        estimate = embedding.distance(nodes[:, None], nodes, clamp=False)
        assert mean_error(estimate, true[nodes][:, nodes]) < 0.03
    assert float(embedding.distance(144, 288, clamp=False)) == pytest.approx(23 * factor, rel=0.1)
    again = embedding.encode(embedding.landmark_dist[144:288], component=1)
    assert gm.mw2(again, embedding.points[144:288]).max() < 0.01


@pytest.mark.parametrize("length", [1e-40, 1e-60])
def test_lengths_below_float32_get_advice(length):
    with pytest.raises(ValueError, match="too small for float32.*unit"):
        gm.fit(graph([(0, 1), (1, 2)], lengths=[length] * 2))


def test_a_tiny_edge_at_order_8_has_a_finite_gradient():
    data = graph([(0, 1), (1, 2), (2, 3)], lengths=[1, 1e-5, 1])
    embedding = gm.fit(data, Mixture(4, order=8))
    assert float(embedding.distance(0, 3, clamp=False)) == pytest.approx(2, rel=0.01)


def test_numpy_integers_serve_as_sizes_and_seeds(tmp_path):
    def fitted(whole):
        sizes = {"steps": whole(200), "num_landmarks": whole(3), "seed": whole(7)}
        embedding = gm.fit(path(9), Normed(whole(2)), checkpoint=tmp_path / "state", **sizes)
        embedding.save(tmp_path / "e")
        return embedding.points

    assert torch.equal(fitted(np.int32), fitted(int))


def test_refinement_parts_nodes_with_the_same_landmark_distances():
    star = graph([(0, k) for k in range(1, 7)])
    pure = gm.fit(star, landmarks=[0, 1], refine=False, steps=50)
    assert pure.distance(3, 4, clamp=False) == 0
    assert error(gm.fit(star, landmarks=[0, 1], steps=500), star) < 0.08


def test_refinement_does_not_tear_short_edges_apart():
    lengths = 10 ** torch.empty(299).uniform_(-3, 0)
    road = graph(path(300).edge_index.T.tolist(), lengths=lengths)
    embedding, ends = gm.fit(road, num_landmarks=4, steps=300), road.edge_index
    before = embedding.decoder(embedding.encoder(embedding.landmark_dist), ends)
    assert (embedding.distance(*ends, clamp=False) / before.maximum(lengths)).max() < 3


@pytest.mark.parametrize("space", [Mixture(5), Normed(8, math.inf)])
def test_the_ladder_mends_short_edges_and_spares_far_pairs(space):
    road = grid(6, 100)
    road.edge_length = 10 ** torch.empty(road.num_edges).uniform_(-2, 0)
    balanced, uniform = (
        gm.fit(road, space, num_landmarks=8, objective=objective).evaluate(road, "all", clamp=False)
        for objective in ("balanced", "uniform")
    )
    assert balanced["edge_distortion"] < 0.7 * uniform["edge_distortion"]
    assert uniform["mean_distortion"] < balanced["mean_distortion"] < 0.02


def test_learned_weights_lower_the_error_and_spare_the_edges():
    tree = nx.random_labeled_tree(300, seed=0)
    learned, equal = (
        gm.fit(tree, Mixture(3, weights=weights)).evaluate(tree, "all", ranking=False, clamp=False)
        for weights in ("learned", "uniform")
    )
    assert learned["mean_distortion"] < 0.8 * equal["mean_distortion"]
    assert learned["edge_distortion"] < 0.2 and learned["alpha"] < 0.8


def test_training_meets_every_edge_but_no_other_reserved_pair_and_no_excluded_node():
    data = with_telling_lengths(grid(14, 14))
    loss = Seen(data)
    embedding = gm.fit(data, train_nodes=range(180), loss=loss, near=0.3, steps=100, seed=5)
    ends = loss.pairs()
    assert ends.size(1) > 10_000 and ends.max() == 179 and embedding.landmarks.max() < 180
    edges = data.edge_index[:, data.edge_index.amax(0) < 180]
    expected = {tuple(edge) for edge in edges[:, reserved(*edges.numpy(), 5)].T.tolist()}
    assert (
        expected and {tuple(p) for p in ends[:, reserved(*ends.numpy(), 5)].T.tolist()} == expected
    )


def test_edges_that_the_hash_picks_are_as_good_as_the_others():
    tree = graph(nx.random_labeled_tree(2500, seed=0).edges)
    errors = (gm.fit(tree, steps=300).distance(*tree.edge_index, clamp=False) - 1).abs()
    is_picked = reserved(*tree.edge_index.numpy(), 0)
    assert is_picked.sum() > 15 and errors[is_picked].mean() < 1.5 * errors.mean()


def test_near_buys_better_neighbours():
    tree = nx.random_labeled_tree(200, seed=0)
    low, high = (
        gm.fit(tree, Mixture(2), near=near, steps=300).evaluate(tree, "all", clamp=False)
        for near in (0, 0.3)
    )
    assert high["map"] > low["map"] + 0.05
    assert high["mean_distortion"] > low["mean_distortion"]


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "squared", "alpha": 1.0, "space": Mixture(5, weights="uniform")},
        {"loss": "absolute", "alpha": 0.9},
        {"loss": DistortionLoss(smoothing=0.1)},
        {"encoder": ProbabilisticTransformer(4, 3, 16)},
        {"space": Mixture(2, dim=2, covariance="full")},
        {"space": Mixture(2, dim=3)},
        {"space": Mixture(5, order=8, weights="uniform")},
    ],
)
def test_other_settings_train_and_are_saved_whole(options, tmp_path):
    embedding = gm.fit(path(12), steps=250, **options)
    assert error(embedding, path(12)) < 0.08
    embedding.save(tmp_path / "e")
    again, (u, v) = gm.load(tmp_path / "e"), all_pairs(12)
    assert torch.equal(again.distance(u, v, clamp=False), embedding.distance(u, v, clamp=False))
    rows = embedding.landmark_dist + 1
    assert torch.equal(again.encode(rows).mean, embedding.encode(rows).mean)


def test_any_metric_space_is_embedded_and_takes_new_points():
    points = SphereGraph(230, num_neighbors=0)[0].pos
    sphere = SphereDistances(points[:200])
    embedding = gm.fit(sphere, num_landmarks=13, steps=300)
    new = embedding.encode(sphere.from_points(points[200:], embedding.landmarks[0]))
    pairs = torch.cartesian_prod(torch.arange(200, 230), torch.arange(200)).T
    estimate = embedding.decoder(torch.cat([embedding.points, new]), pairs)
    assert (estimate / sphere.from_points(points[200:]).flatten() - 1).abs().mean() < 0.07
    matrix = MatrixDistances([[0, 3, 4], [3, 0, 5], [4, 5, 0]], ["a", "b", "c"])
    triangle = gm.fit(matrix, steps=200)
    assert float(triangle.distance(*triangle.index(["b", "c"]), clamp=False)) == pytest.approx(
        5, rel=0.02
    )


def test_the_first_landmarks_are_hubs_or_lie_far_apart():
    hubs = nx.barabasi_albert_graph(500, 2, seed=0)
    first = gm.fit(hubs, steps=1).landmarks[0, :4].tolist()
    assert [hubs.degree[node] for node in first] == sorted(dict(hubs.degree).values())[:-5:-1]
    assert set(gm.fit(grid(20, 20), steps=1).landmarks[0, :2].tolist()) in ({0, 399}, {19, 380})


def test_a_large_graph_with_hubs_has_more_landmarks_and_is_ranked_only_on_request():
    hubs, mesh = graph(nx.barabasi_albert_graph(20_100, 1, seed=0).edges), grid(12, 12)
    for data, is_ranked, width in ((hubs, False, 128), (mesh, True, 64)):
        default, asked = (gm.fit(data, Normed(3), near=near, steps=3) for near in (None, 0.05))
        assert torch.equal(default.points, asked.points) == is_ranked
        assert default.landmarks.size(1) == width


def test_a_loss_that_is_not_finite_stops_with_its_cause():
    class Broken(Normed):
        def distance(self, z, pair_index):
            return super().distance(z, pair_index) * math.nan

    with pytest.raises(FloatingPointError, match="step 1: the space Broken"):
        gm.fit(path(5), Broken(2))
    with pytest.raises(FloatingPointError, match="the loss is not finite"):
        gm.fit(path(5), loss=lambda estimate, true: (estimate / (true - 1)).mean())


def test_a_job_that_cannot_fit_is_refused_and_never_done_worse(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=200_000))
    with pytest.raises(MemoryError, match=r"200,000 nodes needs about \d\.\d GB"):
        gm.fit(path(200_000))
    with pytest.raises(MemoryError, match="refine=False"):
        gm.fit(path(100), steps=5)
    assert len(gm.fit(path(100), steps=5, refine=False).losses) == 5


@pytest.mark.parametrize("loss", [DistortionLoss(), type("Own", (DistortionLoss,), {})()])
def test_the_default_loss_as_an_object_and_a_plain_subclass_keep_the_compiled_step(loss):
    class Labelled(Normed):
        label = "mine"

    expected = gm.fit(cycle(20), Normed(4), steps=20).points
    assert torch.equal(gm.fit(cycle(20), Labelled(4), loss=loss, steps=20).points, expected)


@pytest.mark.parametrize(
    ("given", "options", "kind", "message"),
    [
        ("power.edges", {}, TypeError, "read_graph"),
        (graph([], 3), {}, ValueError, "No two nodes"),
        (graph([], 0), {}, ValueError, "no nodes"),
        (graph([(0, 1)], lengths=[0]), {}, ValueError, "Every distance is 0"),
        (path(4), {"near": 2}, ValueError, "'near'"),
        (path(4), {"objective": "best"}, ValueError, "'balanced', 'uniform'"),
        (path(4), {"objective": "uniform", "near": 0.1}, ValueError, "no near pairs"),
        (path(4), {"steps": 0}, ValueError, "'steps'"),
        (path(4), {"refine": "yes"}, ValueError, "'refine'"),
        (path(4), {"space": 5}, TypeError, "Mixture"),
        (path(4), {"loss": "worst"}, ValueError, "'loss' must be a mean"),
        (path(4), {"loss": DistortionLoss("worst")}, ValueError, "'loss' must be a mean"),
        (path(4), {"loss": "squared"}, ValueError, "fixed exponent"),
        (path(4), {"landmarks": [9]}, IndexError, "node 9"),
        (path(4), {"landmarks": [1], "num_landmarks": 2}, ValueError, "disagree"),
        (path(4), {"length_attr": "km"}, ValueError, "km"),
        (path(4), {"distributed": "yes"}, ValueError, "'distributed'"),
        (path(4), {"encoder": LandmarkSetEncoder(Mixture(2))}, TypeError, "loop of your own"),
        (path(4), {"num_landmarks": 10**9}, MemoryError, "1,000,000,000 landmarks"),
        (path(4), {"init": "old.gmembed"}, TypeError, "as load gives"),
        (path(4), {"device": "abacus"}, ValueError, "abacus"),
        (path(3), {"space": "auto", "floats": 1}, ValueError, "at least 2 floats"),
        (path(3), {"space": "l2"}, ValueError, "no space 'l2'"),
        (path(3), {"space": Normed(9), "floats": 8}, ValueError, "takes 9 floats"),
        (path(3), {"floats": 2.5}, ValueError, "whole number"),
        (path(3), {"pairs": [[0, 1], [1, 2], [0, 2]]}, ValueError, "Transpose"),
        (path(3), {"pairs": [[1], [1]]}, ValueError, "none of 'pairs'"),
        (path(3), {"pairs": torch.empty(2, 0, dtype=torch.long)}, ValueError, "none of 'pairs'"),
        (path(3), {"pairs": [[0], [2]], "train_nodes": [0, 1]}, ValueError, "none of 'pairs'"),
        (path(3), {"objective": "worst", "loss": "squared"}, ValueError, "worst.*'loss'"),
        (path(3), {"objective": "worst", "pairs": [[0], [1]]}, ValueError, "worst.*'pairs'"),
    ],
)
def test_bad_arguments_name_their_cause(given, options, kind, message):
    with pytest.raises(kind, match=message):
        gm.fit(given, **options)


def test_refining_from_few_sources_serves_the_other_nodes_as_well(monkeypatch):
    monkeypatch.setattr(levels, "MAX_SIDE", 200)
    hubs = graph(nx.barabasi_albert_graph(1000, 6, seed=0).edges)
    embedding = gm.fit(hubs, Hyperbolic(4), num_landmarks=16, near=0, steps=300)
    error = embedding.evaluate(hubs, ranking=False, clamp=False)["mean_distortion"]
    assert error < 1.25 * embedding.losses[-20:].mean()
