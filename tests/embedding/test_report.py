"""A report speaks for the whole graph."""

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import graph, grid, path, true_distances, without_arcs
from matplotlib.figure import Figure
from torch_geometric.data import Batch

import pyg_gmembed as gm
from pyg_gmembed import plot
from pyg_gmembed.benchmark import compare
from pyg_gmembed.cli import _reports
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.embedding import scored_pairs


def union(graphs):
    batch = Batch.from_data_list(graphs)
    return graph(batch.edge_index.T.tolist(), batch.num_nodes)


def quick_fit(data, **options):
    return gm.fit(data, steps=2, refine=False, **options)


def errors_of_all_pairs(embedding, data):
    true = true_distances(data)
    u, v = true.isfinite().triu(1).nonzero().T
    return (embedding.distance(u, v, clamp=False) / true[u, v] - 1).abs(), u


def test_many_small_components_are_scored_whole(monkeypatch):
    monkeypatch.setattr(scored_pairs, "MAX_SIDE", 500)
    monkeypatch.setattr(scored_pairs, "_BATCH", 5000)
    data = union([path(n) for n in [70, 1, *range(2, 50)]])
    embedding = quick_fit(data)
    report, (errors, _) = (
        embedding.evaluate(data, clamp=False),
        errors_of_all_pairs(embedding, data),
    )
    assert (report["pairs"], report["num_pairs"]) == ("all", len(errors))
    assert (report["components"], report["other_components"]) == (49, 0)
    assert report["mean_distortion"] == pytest.approx(float(errors.mean()), 1e-5)


def test_isolated_nodes_take_nothing_from_the_sample():
    alone = grid(24, 24)
    padded = graph(alone.edge_index.T.tolist(), 20_000)
    counts = [
        quick_fit(g).evaluate(g, ranking=False, clamp=False)["num_pairs"] for g in (alone, padded)
    ]
    assert counts[0] == counts[1] > 500


def test_components_without_held_out_pairs_get_a_figure_of_their_own():
    data = union([grid(20, 20), path(2), path(1), path(2), grid(18, 18)])
    embedding = quick_fit(data)
    report = embedding.evaluate(data, clamp=False)
    assert (report["pairs"], report["components"], report["other_components"]) == ("held out", 2, 2)
    expected = (embedding.distance([400, 403], [401, 404], clamp=False) - 1).abs().mean()
    assert report["other_components_distortion"] == pytest.approx(float(expected))
    assert "In the 2 components with no such pair" in _reports.evaluation(report)


def test_a_sample_weighs_components_by_their_pairs(monkeypatch):
    monkeypatch.setattr(scored_pairs, "MAX_SIDE", 300)
    monkeypatch.setattr(scored_pairs, "_SOURCES", (600, 600))
    data = union([grid(20, 20), *[path(40)] * 30])
    embedding = quick_fit(data)
    batches = scored_pairs.scored_pairs(
        embedding.state, GraphDistances(data), scored_pairs.Selection()
    )
    sources = torch.cat([ends[0] for ends, _ in batches])
    share = (errors_of_all_pairs(embedding, data)[1] < 400).double().mean()
    assert float((sources < 400).double().mean()) == pytest.approx(float(share), abs=0.05)
    report = embedding.evaluate(data, "all", ranking=False, clamp=False)
    assert (report["pairs"], report["components"] + report["other_components"]) == ("sampled", 31)


@pytest.mark.parametrize("lengths", [False, True])
def test_the_best_constant_is_that_of_a_scan(lengths):
    edges = list(nx.gnp_random_graph(80, 0.3, seed=0).edges)
    data = graph(edges, lengths=1 + torch.rand(len(edges)) / 10 if lengths else None)
    report = without_arcs(quick_fit(data, num_landmarks=2)).evaluate(data, clamp=False)
    true = true_distances(data)[*torch.triu_indices(80, 80, 1)]
    best = (true[:, None] / true - 1).abs().mean(1).min()
    assert report["constant_distortion"] == pytest.approx(float(best), 1e-3)
    assert report["best"] == "constant"
    assert "a constant does better" in _reports.evaluation(report)


def test_benchmarks_and_plots_use_all_pairs_where_none_is_held_out():
    sizes = (66, 60, 60, 60, 60, 60, 60)
    data, pairs = union([path(n) for n in sizes]), sum(n * (n - 1) // 2 for n in sizes)
    rows = compare([data], ["l1"], seeds=[0], steps=2, search=False).rows
    assert all(row["pairs"] == "all" and np.isfinite(row["mean_distortion"]) for row in rows)
    ax = plot.estimates(quick_fit(data), data, ax=Figure().add_subplot())
    assert ax.collections[0].get_array().sum() == pairs
