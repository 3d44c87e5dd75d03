"""Errors on a drawing of the graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial import cKDTree

from pyg_gmembed._support.checks import Numbers
from pyg_gmembed._support.files import escaped
from pyg_gmembed.distances import Distances, GraphLike
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.plot import _charts
from pyg_gmembed.plot._layout import Tree, layout, separated

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_EDGES = 100_000
_MAX_NAMED_TIPS = 500
_MIN_FONT_SIZE = 2
_DOTS_ACROSS = (25, 300)  # bound the size of a dot, so that it neither looms nor vanishes


def node_errors(
    embedding: Embedding, graph: GraphLike, pos: Numbers | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each node's mean relative error, on a drawing of the graph.

    A tree grows from its first node, with a named row for each tip. It is round and has no names
    beyond 500 tips, or where the given axes are too short for them. Other graphs are embedded in
    the plane. Up to 15,000 nodes, those that would hide each other are moved apart.

    Args:
        embedding: What to score.
        graph: The graph that was embedded.
        pos: ``[N, 2]`` places of your own for the nodes, which are never moved.
        ax: Where to draw. New axes are tall enough for a tree's names.

    >>> import networkx as nx
    >>> from pyg_gmembed import fit
    >>> tree = nx.Graph([("root", "ape"), ("root", "bat"), ("root", "cat")])
    >>> [text.get_text() for text in node_errors(fit(tree, steps=5), tree).texts]
    ['ape', 'bat', 'cat']
    """
    from matplotlib.collections import LineCollection

    distances = embedding.distances_of(graph)
    error = _mean_errors(embedding, distances)
    distances = distances.undirected()
    xy = None if pos is None else np.asarray(pos).astype(float)
    if xy is not None and xy.shape != (len(error), 2):
        raise ValueError(f"'pos' must have shape [{len(error)}, 2], not {list(xy.shape)}.")
    tree = Tree.of(distances) if pos is None else None
    num_rows = _num_names(tree)
    ax = _charts.axes(ax, num_rows)
    if tree and num_rows and _charts.font_size(ax, num_rows) >= _MIN_FONT_SIZE:
        xy, lines = _named_tree(ax, tree, embedding.names)
    else:
        if xy is None:
            xy = separated(tree.round_layout() if tree else layout(distances))
        lines = _edge_lines(distances, xy)
    width = 0.5 if len(lines) < 2000 else 0.2  # so that edges do not drown the dots
    ax.add_collection(LineCollection(list(lines), colors="0.6", linewidths=width, zorder=1))
    _add_dots(ax, xy, error)
    ax.set(adjustable="datalim", aspect="equal", title="Error by node")
    ax.set_axis_off()
    return ax


def drawing_height(distances: Distances) -> float:
    """The least inches of a figure in which `node_errors` writes names at their full size."""
    return _charts.figure_height(_num_names(Tree.of(distances.undirected())))


def _num_names(tree: Tree | None) -> int:
    return len(tree.tips) if tree and len(tree.tips) <= _MAX_NAMED_TIPS else 0


def _mean_errors(embedding: Embedding, distances: Distances) -> np.ndarray:
    """Each node's mean relative error, or NaN for one that is in no scored pair."""
    ends, true, estimate = (
        t.numpy() for t in _charts.sample_pairs(embedding, distances, held_out=False)
    )
    count = np.bincount(ends.ravel(), minlength=embedding.num_nodes)
    total = np.bincount(ends.ravel(), np.tile(abs(estimate / true - 1), 2), embedding.num_nodes)
    return total / np.where(count > 0, count, np.nan)


def _edge_lines(distances: Distances, xy: np.ndarray) -> np.ndarray:
    edges = distances.edges()
    if edges is None:
        return np.empty((0, 2, 2))
    edges = edges[:, edges[0] < edges[1]]
    return xy[edges[:, :: edges.size(1) // _MAX_EDGES + 1].T.numpy()]


def _named_tree(ax: Axes, tree: Tree, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Write the tips' names, and give the nodes' places and the branches' lines."""
    texts = [escaped(names[tip]) for tip in tree.tips]
    size = _charts.font_size(ax, len(texts))
    width, height = _charts.size_in_points(ax) * (0.85, 1)  # the colour bar takes the rest
    text_width = min(size * (1 + 0.6 * max(map(len, texts))), width / 2)
    xy = tree.rectangular_layout(width - text_width, height, gap=min(size, 7))

    style: dict[str, Any] = {"fontsize": size, "va": "center", "parse_math": False}
    for tip, text in zip(tree.tips, texts, strict=True):
        ax.annotate(text, xy[tip], (0.8, 0), textcoords="offset fontsize", **style)
    if (tree.parent == tree.root).sum() == 1:  # the root is a tip too
        text = escaped(names[tree.root])
        ax.annotate(
            text, xy[tree.root], (-0.8, 0), textcoords="offset fontsize", ha="right", **style
        )
    ax.update_datalim([(xy[:, 0].max() + text_width, 0)])

    child = xy[tree.parent >= 0]
    parent = xy[tree.parent[tree.parent >= 0]]
    corner = np.stack([parent[:, 0], child[:, 1]], 1)
    return xy, np.stack([parent, corner, child], 1)


def _add_dots(ax: Axes, xy: np.ndarray, error: np.ndarray) -> None:
    """Draw the nodes, sized in the drawing's own units so that they stay apart in any figure."""
    from matplotlib.collections import EllipseCollection

    shown = np.flatnonzero(np.isfinite(error) & np.isfinite(xy).all(1))
    if len(shown) == 0:
        raise ValueError("'pos' has no finite place for any node with an error.")
    shown = shown[error[shown].argsort()]
    xy, error = xy[shown], error[shown]
    largest, least = (np.ptp(xy, axis=0).max() or 1.0) / np.array(_DOTS_ACROSS)
    places = np.unique(xy, axis=0)
    gaps = cKDTree(places).query(places, [2])[0]
    diameter = np.clip(0.95 * gaps.min(), least / 4, largest)
    if np.median(gaps) > 2 * diameter:  # a few close nodes must not make all dots tiny
        diameter = max(diameter, least)

    dots = EllipseCollection(
        [diameter], [diameter], [0], units="xy", offsets=xy, offset_transform=ax.transData
    )
    dots.set(
        array=error, cmap="plasma", clim=(None, np.quantile(error, 0.99)), linewidth=0, zorder=2
    )
    ax.add_collection(dots, autolim=False)
    ax.update_datalim([xy.min(0) - diameter, xy.max(0) + diameter])
    ax.margins(0.01)
    _charts.add_colorbar(ax, dots, label="mean relative error", extend="max")
