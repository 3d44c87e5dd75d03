import io
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import cycle, graph, grid, path, true_distances
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist
from scipy.stats import norm

from pyg_gmembed import Embedding, GaussianMixture, fit, plot, read_graph
from pyg_gmembed.cli import main
from pyg_gmembed.distances import GraphDistances


@pytest.fixture
def ax():
    return Figure().add_subplot()


def noise(data):
    """An embedding that takes no training."""
    num_nodes = getattr(data, "data", data).num_nodes
    return Embedding.from_points(torch.randn(num_nodes, 3), data)


def dots(ax):
    """The dots' centres, and their diameter."""
    drawn = ax.collections[-1]
    return np.asarray(drawn.get_offsets()), float(drawn.get_widths()[0])


def overlap(texts):
    boxes = [text.get_window_extent() for text in texts]
    return any(box.count_overlaps(boxes[:k]) for k, box in enumerate(boxes))


def test_densities_are_drawn_for_each_point_with_plain_labels(fitted, ax):
    assert plot.densities(fitted.points[:2], ["$x$", "b"], ax=ax) is ax
    assert len(ax.collections) == 2
    label = ax.get_yticklabels()[0]
    assert label.get_text() == "$x$" and not label.get_parse_math()
    with pytest.raises(ValueError, match="Only mixtures"):
        plot.densities(torch.zeros(2, 3))


def test_the_histogram_counts_every_held_out_pair(fitted, town, ax):
    counts = plot.estimates(fitted, town, ax=ax).collections[0].get_array()
    assert counts.sum() == fitted.evaluate(town, clamp=False)["num_pairs"]


def test_the_bars_are_the_reports_errors(fitted, town, ax):
    heights = [bar.get_height() for bar in plot.error_by_distance(fitted, town, ax=ax).patches]
    assert heights == [
        row["mean_distortion"] for row in fitted.evaluate(town, clamp=False)["by_distance"]
    ]


def test_node_errors_average_to_the_mean_error(fitted, town, ax):
    errors = plot.node_errors(fitted, town, ax=ax).collections[-1].get_array()
    assert len(errors) == 180
    assert errors.mean() == pytest.approx(
        fitted.evaluate(town, "all", clamp=False)["mean_distortion"], 1e-3
    )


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


def test_every_density_has_a_label_of_its_own():
    names = [f"node {k}" for k in range(70)]
    points = GaussianMixture(torch.ones(70, 1), torch.randn(70, 1), torch.ones(70, 1))
    ax = plot.densities(points, names)
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == names
    assert not overlap(ax.get_yticklabels())
    with pytest.raises(ValueError, match="69 labels for 70"):
        plot.densities(points, names[1:])


@pytest.mark.parametrize("narrow", [False, True])
def test_a_density_is_the_same_beside_any_other(narrow):
    points = GaussianMixture([[0.3, 0.7]] * 2, [[0, 6.0], [-90, 400]], [[1, 2.0], [0.01, 50]])
    alone, beside = (
        plot.densities(shown, narrow=narrow, ax=Figure().add_subplot()).collections[0]
        for shown in (points[:1], points)
    )
    outline = alone.get_paths()[0].vertices
    assert np.array_equal(outline, beside.get_paths()[0].vertices)
    assert np.array_equal(alone.get_facecolor(), beside.get_facecolor())

    x, height = outline[outline[:, 1] > 0].T
    first, second = np.log10([3.1, 4.1]) if narrow else (1, 2)
    density = 0.3 * norm.pdf(x, 0, first) + 0.7 * norm.pdf(x, 6, second)
    np.testing.assert_allclose(height / height.max(), density / density.max(), rtol=1e-4)


def test_the_distortion_curve_ends_at_the_worst_pair_or_says_that_none_does(ax):
    for name, end in (("_stretched", 1001.0), ("collapsed", 1.0)):
        line = Embedding.from_points(torch.tensor([[0.0], [1.0], [end]]), path(3))
        plot.distortion_curve(line, path(3), label=name, ax=ax)
    stretched, collapsed = ax.lines
    assert stretched.get_xydata()[-1] == pytest.approx([1000, 1], 1e-4)
    assert stretched.get_ydata()[-2] < 1 and ax.get_xlim()[1] > 1000
    assert collapsed.get_xydata()[-1] == pytest.approx([2, 2 / 3], 1e-4)
    assert (stretched.get_marker(), collapsed.get_marker()) == ("o", ">")
    assert [text.get_text() for text in ax.get_legend().texts] == ["_stretched", "collapsed"]


@pytest.mark.parametrize("end", [2.0, 2.002, 3.0, 40.0, 1e6])
def test_the_distortions_ticks_can_be_read(end):
    line = Embedding.from_points(torch.tensor([[0.0], [1.0], [end]]), path(3))
    ax = plot.distortion_curve(line, path(3), ax=Figure((3.5, 3)).add_subplot())
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    ticks = [t for t in ax.get_xticklabels(which="both") if low <= t.get_position()[0] <= high]
    assert len({tick.get_text() for tick in ticks}) == len(ticks) > 1 and not overlap(ticks)


def test_training_curves_are_labelled_and_given_points_have_none(fitted, ax):
    plot.training_curve(fitted, label="a", ax=ax)
    plot.training_curve(noise(path(3)), label="b", ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["a: encoder", "a: refinement"]
    assert ax.texts[0].get_text().startswith("b: No training curve") and ax.axison


def test_a_phylogeny_has_its_tips_named_at_their_depths(file, ax):
    tree = read_graph(file("((ape:1,bat:1):2,(cat:0,(dog:0,eel:0):0):1,fox:4);"))
    plot.node_errors(noise(tree), tree, ax=ax).figure.draw_without_rendering()
    place = {text.get_text(): text.xy for text in ax.texts}
    rows = "".join(name[0] for name in sorted(place, key=lambda name: place[name][1]))
    assert sorted(rows) == list("abcdef") and not overlap(ax.texts)
    for clade in ("ab", "de", "cde"):
        assert np.ptp([rows.index(tip) for tip in clade]) == len(clade) - 1
    assert place["ape"][0] / place["fox"][0] == pytest.approx(3 / 4)
    centres, diameter = dots(ax)
    assert len(centres) == 10 and pdist(centres).min() >= diameter


@pytest.mark.parametrize(
    "data",
    [
        graph(nx.random_labeled_tree(120, seed=0).edges),
        graph(nx.star_graph(600).edges),
        graph(nx.complete_bipartite_graph(3, 60).edges),
        graph([(0, 1), (1, 2), (2, 0), (2, 3), (4, 5)], 6, [0, 0, 0, 1, 1]),
    ],
    ids=["tree", "star", "twins", "lengths of 0"],
)
def test_no_node_hides_another(data, ax):
    centres, diameter = dots(plot.node_errors(noise(data), data, ax=ax))
    assert len(centres) == data.num_nodes
    assert pdist(centres).min() >= diameter > np.ptp(centres, axis=0).max() / 300


@pytest.mark.parametrize("num_spokes", [2, 15_000], ids=["fitted", "too large to fit"])
def test_components_keep_their_shapes_and_lie_apart(num_spokes, ax):
    shapes = torch.cat([grid(5, 8).edge_index, cycle(12).edge_index + 40], 1).T.tolist()
    star = [(52, 53 + k) for k in range(num_spokes)]
    data = graph(shapes + star, 54 + num_spokes)  # the last node has no edge
    embedding = noise(data)
    with torch.inference_mode():
        lines = plot.node_errors(embedding, data, ax=ax).collections[0].get_segments()
    edges = GraphDistances(data).edges()
    xy = np.empty((data.num_nodes - 1, 2))
    xy[edges[:, edges[0] < edges[1]].T] = lines
    true = true_distances(graph(shapes)).numpy()
    for part in (slice(40), slice(40, 52)):
        along_edges = true[part, part][np.triu_indices(len(xy[part]), 1)]
        assert np.corrcoef(pdist(xy[part]), along_edges)[0, 1] > 0.95
        others = np.delete(xy, part, 0)
        assert not ((others >= xy[part].min(0)) & (others <= xy[part].max(0))).all(1).any()


def test_given_places_are_kept_and_checked(ax):
    pos = np.array([[0, 0], [0, 0], [3.0, 1]])
    centres, _ = dots(plot.node_errors(noise(path(3)), path(3), pos, ax=ax))
    assert sorted(centres.tolist()) == pos.tolist()
    with pytest.raises(ValueError, match=r"shape \[3, 2\]"):
        plot.node_errors(noise(path(3)), path(3), pos.T, ax=ax)


def test_the_command_makes_room_for_the_names_of_a_large_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "star.edges").write_text("".join(f"hub tip{k}\n" for k in range(150)))
    noise(read_graph("star.edges")).save("star.gmembed")
    assert main(["plot", "star.gmembed", "star.edges", "--kind", "node-errors", "-o", "a.svg"]) == 0
    assert (tmp_path / "a.svg").read_text().count("<!-- tip") == 150


def face_colours(ax):
    return [to_hex(colour) for colour in ax.collections[-1].get_facecolor()]


@pytest.mark.parametrize(
    "data", [path(7), cycle(7), graph([(0, 1), (3, 4), (4, 5), (5, 3)], 7), graph([], 7)]
)
def test_nodes_are_drawn_apart_at_their_layout(data, ax):
    centres, diameter = dots(plot.nodes(data, ax=ax))
    assert np.array_equal(centres, plot.layout(data)) and pdist(centres).min() > diameter


def test_a_layout_keeps_a_grids_distances():
    true = true_distances(grid(8, 8))[np.triu_indices(64, 1)]
    assert np.corrcoef(pdist(plot.layout(grid(8, 8))), true)[0, 1] > 0.95


@pytest.mark.parametrize(
    ("color", "labels"),
    [
        (torch.tensor([7, 2, 7]), ["2", "7"]),
        (torch.tensor([[True], [False], [True]]), ["False", "True"]),
        (["b", "$a", "b"], ["$a", "b"]),
        (pd.Series(["y", "y", "x"], index=[30, 10, 20]), ["x", "y"]),
        ({20: "x", 10: "y", 30: "y"}, ["x", "y"]),
    ],
)
def test_classes_get_the_colours_of_their_legend(color, labels, ax):
    legend = plot.nodes(nx.path_graph([10, 20, 30]), color, ax=ax).get_legend()
    ax.figure.draw_without_rendering()
    low, high = (to_hex(mark.get_color()) for mark in legend.get_lines())
    assert [text.get_text() for text in legend.texts] == labels
    assert face_colours(ax) == [high, low, high] and low != high


def test_numbers_get_a_colour_bar_and_colours_stay_as_they_are():
    def drawn(color):
        return plot.nodes(nx.path_graph("abc"), color, ax=Figure().add_subplot())

    ax = drawn(torch.tensor([0.5, 2.0, torch.nan], requires_grad=True))
    assert ax.collections[-1].get_array().tolist() == [0.5, 2.0, None] and len(ax.figure.axes) == 2
    for color in (["red", "#00ff00", "blue"], torch.eye(3)):
        assert face_colours(drawn(color)) == ["#ff0000", "#00ff00", "#0000ff"]
    assert face_colours(drawn({"b": "x"}))[::2] == ["#cccccc"] * 2
    with pytest.raises(ValueError, match="there are 3 nodes"):
        drawn([1, 2])
