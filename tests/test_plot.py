import io
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from helpers import path
from matplotlib.figure import Figure

from pyg_gmembed import fit, plot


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


@pytest.mark.parametrize("n", [2, 3, 10, 40])
def test_a_path_is_drawn_as_a_line_in_a_whole_panel(n, ax):
    plot.node_errors(fit(path(n), steps=1), path(n), ax=ax)
    ax.figure.draw_without_rendering()
    pixels = ax.transData.transform(ax.collections[-1].get_offsets())
    assert np.diff(np.sort(pixels[:, 0])).min() > 5 and np.ptp(pixels[:, 1]) < 1
    assert ax.bbox.height > 100 and all(ax.bbox.contains(*pixel) for pixel in pixels)


def test_control_characters_leave_an_svg_valid(fitted, ax):
    plot.densities(fitted.points[:2], ["a\x01", "b\x1b[0m"], ax=ax).figure.savefig(
        picture := io.BytesIO(), format="svg"
    )
    ElementTree.fromstring(picture.getvalue())
    assert ax.get_yticklabels()[0].get_text() == "a\\x01"
