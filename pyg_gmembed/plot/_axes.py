"""Axes, and the text on them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.colorbar import Colorbar

_ROW_HEIGHT = 0.14  # inches for a line of text
_MAX_FIGURE_HEIGHT = 100  # inches
_MAX_COLORBAR_HEIGHT = 270  # points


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
