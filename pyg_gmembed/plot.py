"""Pictures of an embedding. Each function draws on given or new axes, and returns them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._export import escaped
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances._drawing import layout
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.embedding._scored_pairs import has_held_out_pairs, scored_pairs
from pyg_gmembed.metrics import DistortionCurve
from pyg_gmembed.mixture import GaussianMixture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "densities",
    "distortion_curve",
    "error_by_distance",
    "estimates",
    "node_errors",
    "training_curve",
]

_MAX_PAIRS = 500_000
_MAX_LABELS = 12
_MAX_EDGES = 100_000


def densities(
    points: GaussianMixture,
    labels: Sequence[str] | None = None,
    *,
    narrow: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The densities of univariate mixtures, such as those along a path, one above another.

    Fitted components are wide, and may overlap. ``narrow`` takes one constant from every
    deviation, which changes no MW2 distance and shows the components.
    """
    from matplotlib import colormaps

    if not isinstance(points, GaussianMixture):
        raise ValueError("Only mixtures have densities, and these points are vectors.")
    weight, mean, std = points.detach().to("cpu").reshape(-1)._scalars("densities")
    least = 0.012 * float(mean.max() - mean.min() + std.max()) or 1.0
    std = std - std.min() + least if narrow else std.clamp(min=least / 4)
    drawn = GaussianMixture(weight, mean, std)
    low, high = drawn.icdf(0.005).min(), drawn.icdf(0.995).max()
    x = torch.linspace(float(low - least), float(high + least), 600)
    heights = drawn[:, None].log_prob(x).exp().numpy()
    heights *= max(1.5, len(heights) / 8) / np.median(heights.max(1))

    ax, count = _axes(ax), len(heights)
    for k in reversed(range(count)):
        colour = colormaps["viridis"](k / max(count - 1, 1))
        ax.fill_between(
            x, k, k + heights[k], facecolor=colour, edgecolor="white", linewidth=0.6, alpha=0.9
        )
    shown = range(0, count, -(-count // _MAX_LABELS))
    ax.set_yticks(
        shown, [escaped(str(k if labels is None else labels[k])) for k in shown], parse_math=False
    )
    ax.set(xlabel="value", title="Densities, narrowed" if narrow else "Densities")
    return ax


def estimates(embedding: Embedding, graph: Any, *, ax: Axes | None = None) -> Axes:
    """Estimated against true distance, for held-out pairs."""
    from matplotlib.colors import LogNorm

    _, true, estimate = _sample(embedding, embedding._distances(graph), held_out=True)
    ax = _axes(ax)
    top = 1.02 * float(max(true.max(), estimate.max()))
    is_hops = bool((true == true.round()).all()) and top < 200
    across = np.arange(-0.5, top + 1) if is_hops else np.linspace(0, top, 120)
    image = ax.hist2d(true, estimate, [across, np.linspace(0, top, 120)], norm=LogNorm())[3]
    ax.axline((0, 0), slope=1, color="crimson", linewidth=0.7)
    ax.figure.colorbar(image, ax=ax, label="pairs")
    ax.set(xlabel="true distance", ylabel="estimate", title="Estimates")
    return ax


def error_by_distance(embedding: Embedding, graph: Any, *, ax: Axes | None = None) -> Axes:
    """The mean relative error of held-out pairs, for each doubling of the true distance."""
    report = embedding.evaluate(graph, ranking=False)
    ax, rows = _axes(ax), report["by_distance"]
    starts, ends, errors = (
        np.array([row[key] for row in rows]) for key in ("from", "below", "mean_distortion")
    )
    ax.bar(starts, errors, 0.95 * ends - starts, align="edge")
    ax.axhline(report["mean_distortion"], color="crimson", linewidth=0.8, label="at any distance")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="true distance", ylabel="mean relative error", title="Error by distance")
    ax.legend(frameon=False)
    return ax


def node_errors(
    embedding: Embedding, graph: Any, pos: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Each node's mean relative error, on a drawing of the graph.

    ``pos`` ``[N, 2]`` places the nodes. By default they are laid out from their distances.
    """
    from matplotlib.collections import LineCollection

    ax, distances = _axes(ax), embedding._distances(graph)
    xy = layout(distances) if pos is None else np.asarray(pos)
    if xy.shape != (embedding.num_nodes, 2):
        raise ValueError(f"'pos' must have shape [{embedding.num_nodes}, 2], not {list(xy.shape)}.")
    ends, true, estimate = (t.numpy() for t in _sample(embedding, distances, held_out=False))
    count = np.bincount(ends.ravel(), minlength=len(xy))
    error = np.bincount(ends.ravel(), np.tile(abs(estimate / true - 1), 2), len(xy)) / count.clip(
        min=1
    )
    if (edges := distances.edges()) is not None:
        edges = edges[:, edges[0] < edges[1]]
        lines = xy[edges[:, :: edges.size(1) // _MAX_EDGES + 1].T]
        ax.add_collection(LineCollection(list(lines), colors="0.75", linewidths=0.4, zorder=1))
    order = np.flatnonzero(count)[error[count > 0].argsort()]
    size, top = np.clip(8000 / len(order), 1.5, 60), np.quantile(error[order], 0.99)
    dots = ax.scatter(
        xy[order, 0],
        xy[order, 1],
        size,
        error[order],
        cmap="plasma",
        vmax=top,
        linewidths=0,
        zorder=2,
    )
    ax.figure.colorbar(dots, ax=ax, label="mean relative error", extend="max")
    ax.set(adjustable="datalim", aspect="equal", title="Error by node")
    ax.set_axis_off()
    return ax


def distortion_curve(embedding: Embedding, graph: Any, *, ax: Axes | None = None) -> Axes:
    """The share of held-out pairs within each distortion D, as in the paper's Theorem 5."""
    _, true, estimate = _sample(embedding, embedding._distances(graph), held_out=True)
    ax = _axes(ax)
    curve = DistortionCurve(torch.logspace(0, 1, 200, base=2))
    curve.update(estimate, true)
    ax.plot(curve.distortions, curve.compute())
    ax.set(xlabel="distortion D", ylabel="share of pairs", ylim=(0, 1.01), title="Pairs within D")
    return ax


def training_curve(embedding: Embedding, *, ax: Axes | None = None) -> Axes:
    """The loss at each step of training."""
    ax, losses, switch = _axes(ax), embedding.losses, embedding._contents.encoder_steps
    steps = torch.arange(1, len(losses) + 1)
    for name, part in (("encoder", slice(switch)), ("refinement", slice(switch, None))):
        if len(losses[part]):
            ax.plot(steps[part], losses[part], linewidth=0.6, label=name)
    ax.set(xlabel="step", ylabel="loss", yscale="log", title="Training")
    ax.legend(frameon=False)
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _sample(
    embedding: Embedding, distances: Distances, held_out: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Pairs, their true distances and their estimates, in bounded number."""
    contents, generator = embedding._contents, torch.Generator().manual_seed(0)
    held_out = held_out and has_held_out_pairs(contents)
    batches = list(scored_pairs(contents, distances, held_out, None))
    ends, true = (torch.cat(part, -1) for part in zip(*batches, strict=True))
    kept = torch.rand(len(true), generator=generator) * len(true) < _MAX_PAIRS
    return ends[:, kept], true[kept], contents.estimate(ends[:, kept])
