import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

from pyg_gmembed import plot


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_densities_are_drawn_for_each_point_with_plain_labels(fitted, ax):
    assert plot.densities(fitted.points[:2], ["$x$", "b"], ax=ax) is ax
    assert len(ax.collections) == 2
    label = ax.get_yticklabels()[0]
    assert label.get_text() == "$x$" and not label.get_parse_math()
    with pytest.raises(ValueError, match="Only mixtures"):
        plot.densities(torch.zeros(2, 3))


def test_the_histogram_counts_every_held_out_pair(fitted, town, ax):
    counts = plot.estimates(fitted, town, ax=ax).collections[0].get_array()
    assert counts.sum() == fitted.evaluate(town)["num_pairs"]


def test_the_bars_are_the_reports_errors(fitted, town, ax):
    heights = [bar.get_height() for bar in plot.error_by_distance(fitted, town, ax=ax).patches]
    assert heights == [row["mean_distortion"] for row in fitted.evaluate(town)["by_distance"]]


def test_node_errors_average_to_the_mean_error(fitted, town, ax):
    errors = plot.node_errors(fitted, town, ax=ax).collections[-1].get_array()
    assert len(errors) == 180
    assert errors.mean() == pytest.approx(fitted.evaluate(town, "all")["mean_distortion"], 1e-3)


def test_the_curves(fitted, town, ax):
    shares = plot.distortion_curve(fitted, town, ax=ax).lines[0].get_ydata()
    assert (np.diff(shares) >= 0).all() and shares[0] < 0.1 and shares[-1] > 0.95
    losses = [line.get_ydata() for line in plot.training_curve(fitted).lines]
    assert np.concatenate(losses).tolist() == fitted.losses.tolist()
