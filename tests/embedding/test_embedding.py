import math

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import all_pairs, graph, grid, path, random_graph, true_distances

import pyg_gmembed as gm
from pyg_gmembed._kernels.hashing import for_validation, reserved
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.embedding import warm_start
from pyg_gmembed.io import Graph
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed
from pyg_gmembed.training import Ladder, _recipes


@pytest.mark.parametrize("lengths", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_bounds_hold_against_float64_and_answers_keep_to_them(seed, lengths):
    data = random_graph(seed, 90, 110, lengths)
    embedding, (u, v) = gm.fit(data, num_landmarks=5, steps=2), all_pairs(90)
    (lower, upper), true = embedding.bounds(u, v), true_distances(data)[u, v]
    assert ((lower.double() <= true) & (true <= upper.double())).all()
    from_landmark = torch.isin(u, embedding.landmarks) & true.isfinite()
    torch.testing.assert_close(
        upper[from_landmark].double(), true[from_landmark], rtol=1e-5, atol=0
    )
    answer = embedding.distance(u, v)
    assert torch.equal(answer, answer.clamp(lower, upper))


@pytest.mark.parametrize(
    "space",
    [
        Mixture(5),
        Mixture(3, order=1),
        Mixture(4, order=8, weights="uniform"),
        Mixture(2, dim=2, covariance="full"),
        Normed(4, math.inf),
        Normed(4, 1),
        Hyperbolic(3),
    ],
)
def test_nearest_equals_a_full_scan_and_stays_in_its_component(space):
    embedding, nodes = gm.fit(random_graph(0, 150, 140), space, steps=30), torch.arange(150)
    table = embedding.distance(nodes[:, None], nodes, clamp=False).fill_diagonal_(math.inf)
    estimate, index = embedding.nearest(nodes, k=6, clamp=False)
    torch.testing.assert_close(estimate, table.sort().values[:, :6])
    assert torch.equal(index < 0, estimate.isinf()) and (index < 0).any()


def test_names_give_indices_or_suggestions(fitted):
    assert fitted.index(["n7", "n0"]).tolist() == [7, 0]
    with pytest.raises(KeyError, match="Did you mean 'n17'"):
        fitted.index("N17")
    with pytest.raises(TypeError, match="must hold node indices"):
        fitted.distance([None], "n0", clamp=False)
    with pytest.raises(IndexError, match="node -1"):
        fitted.distance(-1, 0, clamp=False)


def test_the_report_equals_the_naive_formulas(fitted, town):
    nodes, true = torch.arange(180), true_distances(town.data)
    table = fitted.distance(nodes[:, None], nodes, clamp=False).double()
    u, v = torch.triu_indices(180, 180, 1)
    ratio, report = (table / true)[u, v], fitted.evaluate(town, "all", clamp=False)
    lower, upper = fitted.bounds(u, v)
    precisions = []
    for row, hops in zip(table.clone().fill_diagonal_(math.inf), true, strict=True):
        balls = row <= row[hops == 1][:, None]
        precisions.append(((balls & (hops == 1)).sum(1) / balls.sum(1)).mean())
    expected = {
        "num_pairs": len(u),
        "mean_distortion": (ratio - 1).abs().mean(),
        "max_relative_error": (ratio - 1).abs().max(),
        "worst_case_distortion": (ratio.max() / ratio.min()) ** report["alpha"],
        "edge_distortion": (table[true == 1] - 1).abs().mean(),
        "lower_bound_distortion": (lower / true[u, v] - 1).abs().mean(),
        "upper_bound_distortion": (upper / true[u, v] - 1).abs().mean(),
        "map": np.mean(precisions),
        "point_bytes_per_node": 60,
        "bytes_per_node": 60 + 4 + 8 + 8 * 333 // 180,  # points, component, table and edges
    }
    assert {k: report[k] for k in expected} == pytest.approx(
        {k: float(value) for k, value in expected.items()}, rel=1e-4
    )
    assert report["best"] == "lower_bound"  # a grid's corners give its distances exactly
    assert fitted.evaluate(town, "all", ranking=False)["mean_distortion"] == 0
    assert report["by_distance"][0]["pairs"] == town.data.num_edges


def test_the_report_says_which_pairs_and_edges_training_saw(town):
    embedding = gm.fit(town, num_landmarks=8, train_nodes=range(175), steps=20)
    u, v = ends = torch.triu_indices(180, 180, 1)
    true = true_distances(town.data)[u, v]
    unseen = (torch.from_numpy(reserved(*ends.numpy(), 0)) & (true > 1)) | (v >= 175)
    report = embedding.evaluate(town, "all", ranking=False, clamp=False)
    for row in report["by_distance"]:
        assert row["unseen_pairs"] == (unseen & (true >= row["from"]) & (true < row["below"])).sum()
    errors = (embedding.distance(u, v, clamp=False) - 1).abs()[unseen & (true == 1)]
    assert report["unseen_edges"] == len(errors)
    assert report["unseen_edge_distortion"] == pytest.approx(float(errors.mean()), rel=1e-4)
    held_out = embedding.evaluate(town, ranking=False, clamp=False)["by_distance"]
    assert all(row["unseen_pairs"] == row["pairs"] for row in held_out if row["from"] > 1)


def test_held_out_pairs_are_half_of_the_reserved_ones_without_landmarks(fitted, town):
    u, v = ends = torch.triu_indices(180, 180, 1)
    kept = torch.from_numpy(reserved(*ends.numpy(), 0)) & ~torch.isin(ends, fitted.landmarks).any(0)
    kept &= ~torch.from_numpy(for_validation(*ends.numpy(), 0))
    errors = (fitted.distance(u, v, clamp=False) / true_distances(town.data)[u, v] - 1).abs()
    report = fitted.evaluate(town, clamp=False)
    assert (report["pairs"], report["num_pairs"]) == ("held out", kept.sum())
    assert report["mean_distortion"] == pytest.approx(float(errors[kept].mean()), rel=1e-4)
    low, high = report["confidence_interval"]
    assert low < report["mean_distortion"] < high < 2 * low


def test_a_large_graph_is_scored_from_sources_that_training_never_searched():
    searched = []

    class Watched(GraphDistances):
        def between(self, sources, targets=None):
            searched.append(sources)
            return super().between(sources, targets)

    distances = GraphDistances(grid(92, 92))
    embedding = gm.fit(distances, "l1", floats=2, num_landmarks=8, steps=2)
    embedding.evaluate(Watched(grid(92, 92)), ranking=False)
    scored = torch.cat(searched)
    trained = Ladder(distances, near=0, holdout=0).draw(0, 10**6)[0].pair_index[0].unique()
    assert len(scored) > 100 and len(trained) == 2048
    assert not torch.isin(scored, torch.cat([trained, embedding.landmarks[0]])).any()


def test_another_graph_is_noticed_but_another_order_is_not_one(fitted, town):
    edges = town.data.edge_index.T.tolist()
    for other, fault in [
        (path(5), "5 nodes"),
        (Graph(graph([*edges, (0, 179)]), town.names), "edges, lengths or direction"),
        (Graph(town.data, [f"m{k}" for k in range(180)]), "other names"),
    ]:
        with pytest.raises(ValueError, match=fault):
            fitted.evaluate(other, clamp=False)
    shuffled = nx.Graph([(f"n{v}", f"n{u}") for u, v in reversed(edges)])
    assert fitted.evaluate(shuffled, clamp=False) == fitted.evaluate(town, clamp=False)


def test_a_new_leaf_changes_no_old_row(fitted, town):
    edges = [*town.data.edge_index.T.tolist(), (37, 180)]
    grown = fitted.extend(Graph(graph(edges), [*town.names, "leaf"]))
    assert grown.num_moved == 0
    assert torch.equal(grown.landmark_dist[:180], fitted.landmark_dist)
    assert torch.equal(grown.landmark_dist[grown.index("leaf")], fitted.landmark_dist[37] + 1)
    assert torch.equal(grown.points.mean[:180], fitted.points.mean)
    assert float(grown.distance(180, 179, clamp=False)) == pytest.approx(17, rel=0.2)


def test_a_shortcut_is_reported_and_the_bounds_hold_again(fitted, town):
    data = graph([*town.data.edge_index.T.tolist(), (0, 100), (180, 181)])
    true, (u, v) = true_distances(data), all_pairs(182)
    moved = (true[:180, fitted.landmarks[0]] != fitted.landmark_dist).any(1).sum()
    with pytest.warns(UserWarning, match=f"{moved} of 180"):
        grown = fitted.extend(Graph(data, [*town.names, "x", "y"]))
    lower, upper = grown.bounds(u, v)
    assert grown.num_moved == moved
    assert torch.equal(grown.points.mean[:180], fitted.points.mean)
    assert ((lower <= true[u, v]) & (true[u, v] <= upper)).all()
    with pytest.raises(ValueError, match="lacks 1 of the 180 old nodes, such as 'n0'"):
        fitted.extend(Graph(town.data, ["renamed", *town.names[1:]]))


def test_new_nodes_land_in_the_refined_frame(town):
    unseen = torch.arange(180) % 10 == 3
    embedding = gm.fit(town, num_landmarks=8, train_nodes=~unseen, steps=400)
    pairs = torch.cartesian_prod(unseen.nonzero()[:, 0], (~unseen).nonzero()[:, 0]).T
    unmoved = torch.cat([embedding.encoder(embedding.landmark_dist), embedding.points])
    estimates = (
        embedding.distance(*pairs, clamp=False),
        embedding.decoder(unmoved, pairs + torch.tensor([[0], [180]])),
    )
    placed, left_behind = (
        (e / true_distances(town.data)[*pairs] - 1).abs().mean() for e in estimates
    )
    assert placed < 0.07 and placed < 0.9 * left_behind
    again = embedding.encode(embedding.landmark_dist)
    assert gm.mw2(again, embedding.points).max() < 0.01


def test_a_tree_of_rows_finds_what_a_scan_does(fitted, monkeypatch):
    table = fitted.landmark_dist + torch.rand(180, 8)
    scanned = warm_start._most_alike(table[:20] + 0.1, table)
    monkeypatch.setattr(warm_start, "_LONGEST_SCAN", 0)
    monkeypatch.setattr(warm_start, "_AXES", 4)
    for found, expected in zip(
        warm_start._most_alike(table[:20] + 0.1, table), scanned, strict=True
    ):
        torch.testing.assert_close(found, expected)


def test_a_large_graph_takes_new_nodes_without_its_table(town, tmp_path, monkeypatch):
    for module in (_recipes, warm_start):
        monkeypatch.setattr(module, "LARGE", 100)
    embedding = gm.fit(town, num_landmarks=8, steps=400)
    embedding.save(tmp_path / "e", bounds=False)
    loaded = gm.load(tmp_path / "e")
    both = torch.cat([loaded.encode(embedding.landmark_dist), loaded.points])
    u, v = torch.triu_indices(180, 180, 1)
    estimate = loaded.decoder(both, torch.stack([u, v + 180]))
    assert embedding.state.history.refined.all()
    assert (estimate / true_distances(town.data)[u, v] - 1).abs().mean() < 0.05


@pytest.mark.parametrize("threads", [1, 2])
def test_a_rows_point_does_not_depend_on_its_batch(fitted, threads):
    torch.set_num_threads(threads)
    rows = fitted.landmark_dist[::7] + torch.rand(26, 8)
    together = fitted.encode(rows)
    for part in ([3], [25, 3, 3, 11, 0], range(1, 26)):
        assert gm.mw2(fitted.encode(rows[list(part)]), together[list(part)]).max() < 1e-5


@pytest.mark.parametrize("space", [Mixture(2, 2), Mixture(5), Mixture(2, 2, covariance="full")])
@pytest.mark.parametrize("spread", [1e-7, 1e-6, 1e-5])
def test_nearest_among_points_that_differ_by_rounding(space, spread):
    nodes = torch.arange(100)
    raw = torch.randn(space.num_floats) + spread * torch.randn(100, space.num_floats)
    embedding = gm.Embedding.from_points(space.project(raw), path(100), DistanceDecoder(space))
    table = embedding.distance(nodes[:, None], nodes, clamp=False).fill_diagonal_(math.inf)
    found = embedding.nearest(nodes, k=3, clamp=False)[0]
    torch.testing.assert_close(found, table.sort().values[:, :3], rtol=1e-5, atol=0)


def test_a_k_beyond_memory_is_refused(fitted):
    with pytest.raises(MemoryError, match="Lower 'k'"):
        fitted.nearest(0, k=10**12, clamp=False)


def test_leaves_on_many_components_are_placed_together(monkeypatch):
    edges = [(10 * c + k, 10 * c + k + 1) for c in range(30) for k in range(9)]
    embedding, calls, estimates = gm.fit(graph(edges), steps=400), [], warm_start._estimates
    monkeypatch.setattr(warm_start, "_estimates", lambda *a: calls.append(1) or estimates(*a))
    grown = embedding.extend(graph([*edges, *((10 * c + 9, 300 + c) for c in range(30))]))
    assert len(calls) < 30
    found = grown.distance(torch.arange(300, 330), torch.arange(0, 300, 10), clamp=False)
    assert (found / 10 - 1).abs().mean() < 0.1
