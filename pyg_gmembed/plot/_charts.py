"""Charts of an embedding's densities, errors and training, and the axes that all plots share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._support.files import escaped
from pyg_gmembed.distances import Distances, GraphLike
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.embedding.scored_pairs import Selection, has_held_out_pairs, scored_pairs
from pyg_gmembed.metrics import DistortionCurveScore
from pyg_gmembed.mixture import GaussianMixture

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.cm import ScalarMappable
    from matplotlib.colorbar import Colorbar


_PEAK = 0.9  # of a row's height
_MAX_PAIRS = 500_000
_ROW_HEIGHT = 0.14  # inches for a line of text
_MAX_FIGURE_HEIGHT = 100  # inches
_MAX_COLORBAR_HEIGHT = 270  # points


def densities(
    points: GaussianMixture,
    labels: Sequence[str] | None = None,
    *,
    narrow: bool = True,
    colors: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The densities of univariate mixtures, such as those along a path, one above another.

    Each fills its own row, and its shape does not depend on the others.

    Args:
        points: N mixtures.
        labels: A text for each. By default, its position.
        narrow: Fitted components are wide, and may overlap. This shows them, by drawing a
            deviation σ as log10(σ + 2.1) where that is less, as the paper does.
        colors: A matplotlib colour for each. By default all have the same.
        ax: Where to draw.

    >>> points = GaussianMixture([[0.5, 0.5]] * 2, [[0.0, 5.0], [1.0, 3.0]], [[1.0, 2.0]] * 2)
    >>> [text.get_text() for text in densities(points, ["Bern", "Basel"]).get_yticklabels()]
    ['Bern', 'Basel']
    """
    if not isinstance(points, GaussianMixture):
        raise ValueError("Only mixtures have densities, and these points are vectors.")
    if points.dim != 1:
        raise ValueError(f"'densities' needs univariate mixtures, not {points.dim} dimensions.")
    points = points.detach().to("cpu").double().reshape(-1)
    weight = points.shares
    mean, std = points.atoms().unbind(-1)
    count = len(weight)
    if count == 0:
        raise ValueError("There are no mixtures to draw.")
    for name, given in (("labels", labels), ("colors", colors)):
        if given is not None and len(given) != count:
            raise ValueError(f"There are {len(given)} {name} for {count} mixtures.")
    if narrow:
        std = std.minimum((std + 2.1).log10())

    ax = axes(ax, 2 * count)
    for k in range(count):
        x, height = _outline(weight[k], mean[k], std[k])
        color = "C0" if colors is None else colors[k]
        ax.fill_between(x, k, k + _PEAK * height, color=color, linewidth=0.4)
    texts = [escaped(str(label)) for label in (range(count) if labels is None else labels)]
    ax.set_yticks(range(count), texts, parse_math=False, fontsize=font_size(ax, count))
    ax.set_axisbelow(True)
    ax.grid(axis="y", color="0.85", linewidth=0.4)
    ax.set(xlabel="value", ylim=(-0.3, count))
    ax.set_title("Densities, narrowed" if narrow else "Densities")
    return ax


def _outline(weight: Tensor, mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
    """One density with a peak of 1, on a grid that resolves each of its components."""
    span = float(mean.max() - mean.min() + std.max()) or 1.0
    std = std.clamp(min=0.003 * span)  # an atom would dwarf the other components
    x = (mean + std * torch.linspace(-4, 4, 65)[:, None]).unique()
    height = GaussianMixture(weight, mean, std).log_prob(x).exp()
    return x, height / height.max()


def estimates(embedding: Embedding, graph: GraphLike, *, ax: Axes | None = None) -> Axes:
    """A histogram of estimated against true distance.

    Args:
        embedding: What to score, on its held-out pairs. If it has none, all pairs count.
        graph: The graph that was embedded.
        ax: Where to draw.

    >>> import networkx as nx
    >>> line = Embedding.from_points(torch.tensor([[0.0], [1.0], [5.0]]), nx.path_graph(3))
    >>> estimates(line, nx.path_graph(3)).get_xlabel()
    'true distance'
    """
    from matplotlib.colors import LogNorm

    _, true, estimate = sample_pairs(embedding, embedding.distances_of(graph), held_out=True)
    ax = axes(ax)
    top = 1.02 * float(max(true.max(), estimate.max()))
    is_hops = bool((true == true.round()).all()) and top < 200
    across = np.arange(-0.5, top + 1) if is_hops else np.linspace(0, top, 120)
    bins = [across, np.linspace(0, top, 120)]
    counts, _, _, image = ax.hist2d(true, estimate, bins, norm=LogNorm(1))
    ax.axline((0, 0), slope=1, color="crimson", linewidth=0.7)
    bar = add_colorbar(ax, image, label="pairs")
    _set_plain_log_ticks(bar.ax.yaxis, counts.max(), integer=True)
    ax.set(xlabel="true distance", ylabel="estimate", title="The points' estimates")
    return ax


def error_by_distance(embedding: Embedding, graph: GraphLike, *, ax: Axes | None = None) -> Axes:
    """The points' mean relative error, for each doubling of the true distance.

    Args:
        embedding: What to score, on its held-out pairs. If it has none, all pairs count.
        graph: The graph that was embedded.
        ax: Where to draw.

    >>> import networkx as nx
    >>> line = Embedding.from_points(torch.tensor([[0.0], [1.0], [5.0]]), nx.path_graph(3))
    >>> len(error_by_distance(line, nx.path_graph(3)).patches)  # a bar each for 1 and 2
    2
    """
    report = embedding.evaluate(graph, ranking=False, clamp=False)
    rows = report["by_distance"]
    starts, ends, errors = (
        np.array([row[key] for row in rows]) for key in ("from", "below", "mean_distortion")
    )
    ax = axes(ax)
    ax.bar(starts, errors, 0.95 * ends - starts, align="edge")
    ax.axhline(report["mean_distortion"], color="crimson", linewidth=0.8, label="at any distance")
    if starts[0] >= 1 and ends[-1] <= 256:
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
    else:  # other powers of 2 make labels that run into each other
        ax.set_xscale("log")
    ax.set(
        xlabel="true distance", ylabel="mean relative error", title="The points' error by distance"
    )
    ax.margins(y=0.15)  # room for the legend
    add_legend(ax)
    return ax


def distortion_curve(
    embedding: Embedding, graph: GraphLike, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The share of held-out pairs within each distortion D, as in the paper's Theorem 5.

    It ends in a dot at the worst pair. Distinct nodes on one point are within no D, so they keep
    the curve below 1, and it then ends in an arrowhead.

    Args:
        embedding: What to score. If it has no held-out pairs, all pairs count.
        graph: The graph that was embedded.
        label: The curve's name in a legend, for several on the same axes.
        ax: Where to draw.

    >>> import networkx as nx
    >>> line = Embedding.from_points(torch.tensor([[0.0], [1.0], [5.0]]), nx.path_graph(3))
    >>> distortion_curve(line, nx.path_graph(3), label="line").lines[0].get_xydata()[-1].round(3)
    array([4., 1.])
    """
    distances = embedding.distances_of(graph)
    _, true, estimate = sample_pairs(embedding, distances, held_out=True, limit=torch.inf)
    ratio = (estimate.double() / true)[estimate > 0]
    worst = float(ratio.max() / ratio.min()) if len(ratio) else 1.0
    curve = DistortionCurveScore(worst ** torch.linspace(0, 1, 400, dtype=torch.float64).square())
    curve.update(estimate, true)

    ax = axes(ax)
    marker = "o" if len(ratio) == len(true) else ">"
    label = None if label is None else escaped(label)
    ax.plot(curve.distortions, curve.compute(), marker=marker, markevery=[-1], label=label)
    ax.set(xlabel="distortion D", xscale="log", ylabel="share of pairs", ylim=(0, 1.03))
    _set_plain_log_ticks(ax.xaxis, ax.get_xlim()[1])
    ax.set_title("Pairs within D")
    add_legend(ax)
    return ax


def training_curve(
    embedding: Embedding, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The loss at each step of training, or a note that there is none.

    Args:
        embedding: One from `Embedding.from_points` has no losses.
        label: The name of this run in the legend, for several on the same axes.
        ax: Where to draw.

    >>> import networkx as nx
    >>> from pyg_gmembed import fit
    >>> len(training_curve(fit(nx.path_graph(5), steps=20)).lines)  # the encoder, and refinement
    2
    """
    ax = axes(ax)
    ax.set_title("Training")
    losses = embedding.losses
    prefix = "" if label is None else f"{escaped(label)}: "
    if len(losses) == 0:
        note = f"{prefix}No training curve, as the\npoints were not trained by fit"
        ax.text(0.5, 0.5, note, ha="center", va="center", transform=ax.transAxes, parse_math=False)
        ax.axis("on" if ax.lines else "off")
        return ax
    steps = torch.arange(1, len(losses) + 1)
    switch = embedding.state.history.encoder_steps
    for name, part in (("encoder", slice(switch)), ("refinement", slice(switch, None))):
        if len(losses[part]):
            ax.plot(steps[part], losses[part], linewidth=0.6, label=prefix + name)
    ax.set(xlabel="step", ylabel="loss", yscale="log")
    ax.set_axis_on()
    add_legend(ax)
    return ax


def sample_pairs(
    embedding: Embedding, distances: Distances, held_out: bool, limit: float = _MAX_PAIRS
) -> tuple[Tensor, Tensor, Tensor]:
    """About ``limit`` of the report's pairs at most, their true distances and their estimates."""
    state = embedding.state
    generator = torch.Generator().manual_seed(0)
    held_out = held_out and has_held_out_pairs(state)
    batches = list(scored_pairs(state, distances, Selection(held_out)))
    if not any(len(true) for _, true in batches):
        raise ValueError("There are no pairs to score: none has a positive, finite distance.")
    ends, true = (torch.cat(part, -1) for part in zip(*batches, strict=True))
    kept = torch.rand(len(true), generator=generator) * len(true) < limit
    return ends[:, kept], true[kept], state.estimate(ends[:, kept])


def _set_plain_log_ticks(axis: Axis, top: float, integer: bool = False) -> None:
    """A few ticks without exponents, for a logarithmic axis that runs from 1 to ``top``."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    if top < 5:
        axis.set_major_locator(MaxNLocator(4, integer=integer))
    elif top < 200:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def axes(ax: Axes | None, num_rows: int = 0) -> Axes:
    """The given axes, or new ones that are tall enough for so many lines of text."""
    if ax is None:
        from matplotlib import pyplot

        width, height = pyplot.rcParams["figure.figsize"]
        height = max(height, figure_height(num_rows))
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def figure_height(num_rows: int) -> float:
    """The inches that a figure needs for so many lines of text."""
    return min(_ROW_HEIGHT * num_rows + 1, _MAX_FIGURE_HEIGHT)


def size_in_points(ax: Axes) -> np.ndarray:
    return np.asarray(ax.bbox.size) * 72 / ax.figure.dpi


def font_size(ax: Axes, num_rows: int) -> float:
    """A size at which so many lines of text fit beside the axes."""
    return float(np.clip(0.8 * size_in_points(ax)[1] / num_rows, 1, 9))


def add_colorbar(ax: Axes, colored: ScalarMappable, **options: Any) -> Colorbar:
    """A colour bar that keeps its size beside tall axes."""
    shrink = min(1, _MAX_COLORBAR_HEIGHT / size_in_points(ax)[1])
    return ax.figure.colorbar(colored, ax=ax, shrink=shrink, aspect=30, anchor=(0, 1), **options)


def add_legend(ax: Axes) -> None:
    """Name the labelled lines. A label is plain text, even with a dollar sign or an underscore."""
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    if lines:
        for text in ax.legend(handles=lines, frameon=False).get_texts():
            text.set_parse_math(False)
