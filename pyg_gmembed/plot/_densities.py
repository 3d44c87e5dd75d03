"""The densities of mixtures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pyg_gmembed._support.export import escaped
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.plot._axes import axes, font_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PEAK = 0.9  # of a row's height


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
