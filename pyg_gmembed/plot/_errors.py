"""Charts of an embedding's errors, and of its training."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._evaluation.scored_pairs import Selection, has_held_out_pairs, scored_pairs
from pyg_gmembed._scores.ratios import DistortionCurve
from pyg_gmembed._support.export import escaped
from pyg_gmembed.distances import Distances, GraphLike
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.plot._axes import add_colorbar, add_legend, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_MAX_PAIRS = 500_000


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
    curve = DistortionCurve(worst ** torch.linspace(0, 1, 400, dtype=torch.float64).square())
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
