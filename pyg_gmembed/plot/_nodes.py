"""Drawings of a graph, with its nodes coloured by the user or by their errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial import cKDTree

from pyg_gmembed._support.checks import Numbers
from pyg_gmembed._support.files import escaped
from pyg_gmembed.distances import Distances, GraphLike, as_distances
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.io.graph import LENGTH_ATTR
from pyg_gmembed.plot import _charts
from pyg_gmembed.plot._layout import Tree, separated, side_by_side

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection

_MAX_EDGES = 100_000
_MAX_NAMED_TIPS = 500
_MAX_CLASSES = 20
_MIN_FONT_SIZE = 2
_DOTS_ACROSS = (25, 300)  # bound the size of a dot, so that it neither looms nor vanishes


def layout(graph: GraphLike) -> np.ndarray:
    """The ``[N, 2]`` places at which `nodes` draws a graph's nodes, in the order of their indices.

    A tree is round. Other graphs keep their distances as well as the plane allows, with their
    components side by side. Up to 15,000 nodes, those that would hide each other are moved apart.

    Args:
        graph: Any graph that `pyg_gmembed.fit` takes. Its direction is ignored.

    >>> import networkx as nx
    >>> layout(nx.star_graph(5)).shape
    (6, 2)
    """
    distances = as_distances(graph, LENGTH_ATTR, directed=False)
    tree = Tree.of(distances)
    return separated(tree.round_layout() if tree else side_by_side(distances))


def nodes(
    graph: GraphLike, color: Any = "C0", pos: Numbers | None = None, *, ax: Axes | None = None
) -> Axes:
    """A drawing of the graph, with colours of your own.

    Args:
        graph: Any graph that `pyg_gmembed.fit` takes.
        color: A value for each node, by index, or by id in a dict or a pandas Series. Text and up
            to 20 whole numbers are classes, and get a legend. Other numbers get a colour bar.
            Matplotlib's colours, one or ``[N, 3]``, stay as they are. A missing value is grey.
        pos: ``[N, 2]`` places for the nodes. By default, those of `layout`.
        ax: Where to draw.

    >>> import networkx as nx
    >>> club = nx.karate_club_graph()
    >>> legend = nodes(club, nx.get_node_attributes(club, "club")).get_legend()
    >>> [text.get_text() for text in legend.get_texts()]
    ['Mr. Hi', 'Officer']
    """
    import pandas
    from matplotlib import colormaps, colors, lines

    distances = as_distances(graph, LENGTH_ATTR, directed=False)
    values = _by_index(color, distances)
    xy = layout(distances) if pos is None else _checked_places(pos, distances.num_nodes)
    ax, shown = _charts.axes(ax), np.isfinite(xy).all(1)
    dots = _draw(ax, xy[shown], _edge_lines(distances, xy))
    if values.ndim == 2 or all(isinstance(v, str) and _is_colour(v) for v in values):
        dots.set_facecolor(colors.to_rgba_array(values)[shown].tolist())
        return ax
    code, classes = pandas.factorize(values, sort=True)
    is_numeric = all(isinstance(v, int | float | np.number) for v in classes)
    if is_numeric and (len(classes) > _MAX_CLASSES or any(v % 1 for v in classes)):
        numbers = np.append(classes.astype(float), np.nan)[code]
        dots.set(array=numbers[shown], cmap=colormaps["viridis"].with_extremes(bad="0.8"))
        _charts.add_colorbar(ax, dots)
        return ax
    palette = colormaps["tab10" if len(classes) <= 10 else "tab20"]
    rgba = palette(np.arange(len(classes)) % palette.N)
    dots.set_facecolor(np.vstack([rgba, colors.to_rgba("0.8")])[code[shown]].tolist())
    if len(classes) <= _MAX_CLASSES:
        marks = [lines.Line2D([], [], color=own, marker="o", linestyle="") for own in rgba]
        labels = [escaped(str(name)) for name in classes]
        for text in ax.legend(marks, labels, loc="center left", bbox_to_anchor=(1, 0.5)).texts:
            text.set_parse_math(False)
    return ax


def _is_colour(text: str) -> bool:
    """Matplotlib would also take classes such as "b" or "1" for colours."""
    from matplotlib.colors import is_color_like

    return len(text) > 1 and not text[0].isdigit() and is_color_like(text)


def _by_index(color: Any, distances: Distances) -> np.ndarray:
    """A value or a row for each node, with None for those that ids leave out."""
    import pandas

    count = distances.num_nodes
    has_ids = isinstance(color, pandas.Series) and not isinstance(color.index, pandas.RangeIndex)
    if has_ids or isinstance(color, Mapping):
        ids = color.index.to_series() if has_ids else list(color)
        values = np.full(count, None)
        values[distances.lookup.indices(ids, "color").numpy()] = [v for _, v in color.items()]
        return values
    color = color.detach().cpu() if hasattr(color, "detach") else color
    values = np.asarray([color] * count if isinstance(color, str) else color)
    if values.shape not in [(count,), (count, 1), (count, 3), (count, 4)]:
        raise ValueError(f"'color' has shape {list(values.shape)}, but there are {count} nodes.")
    return values.ravel() if values.size == count else values


def _checked_places(pos: Numbers, count: int) -> np.ndarray:
    xy = np.asarray(pos).astype(float)
    if xy.shape != (count, 2):
        raise ValueError(f"'pos' must have shape [{count}, 2], not {list(xy.shape)}.")
    return xy


def node_errors(
    embedding: Embedding, graph: GraphLike, pos: Numbers | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each node's mean relative error, on a drawing of the graph.

    A tree grows from its first node, with a named row for each tip. It is round and has no names
    beyond 500 tips, or where the given axes are too short for them. Other graphs get their
    `layout`.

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
    distances = embedding.distances_of(graph)
    error = _mean_errors(embedding, distances)
    distances = distances.undirected()
    tree = Tree.of(distances) if pos is None else None
    num_rows = _num_names(tree)
    ax = _charts.axes(ax, num_rows)
    if tree and num_rows and _charts.font_size(ax, num_rows) >= _MIN_FONT_SIZE:
        xy, lines = _named_tree(ax, tree, embedding.names)
    else:
        xy = layout(distances) if pos is None else _checked_places(pos, len(error))
        lines = _edge_lines(distances, xy)
    shown = np.flatnonzero(np.isfinite(error) & np.isfinite(xy).all(1))
    shown = shown[error[shown].argsort()]  # the worst lie on top
    dots = _draw(ax, xy[shown], lines)
    dots.set(array=error[shown], cmap="plasma", clim=(None, np.quantile(error[shown], 0.99)))
    _charts.add_colorbar(ax, dots, label="mean relative error", extend="max")
    ax.set_title("Error by node")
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


def _draw(ax: Axes, xy: np.ndarray, lines: np.ndarray) -> Collection:
    """Draw edges and dots. Those are sized in the drawing's units, to stay apart in any figure."""
    from matplotlib.collections import EllipseCollection, LineCollection

    if len(xy) == 0:
        raise ValueError("'pos' has no finite place for any node that could be drawn.")
    width = 0.5 if len(lines) < 2000 else 0.2  # so that edges do not drown the dots
    ax.add_collection(LineCollection(list(lines), colors="0.6", linewidths=width, zorder=1))
    largest, least = (np.ptp(xy, axis=0).max() or 1.0) / np.array(_DOTS_ACROSS)
    places = np.unique(xy, axis=0)
    gaps = cKDTree(places).query(places, [2])[0]
    diameter = np.clip(0.95 * gaps.min(), least / 4, largest)
    if np.median(gaps) > 2 * diameter:  # a few close nodes must not make all dots tiny
        diameter = max(diameter, least)

    dots = EllipseCollection(
        [diameter], [diameter], [0], units="xy", offsets=xy, offset_transform=ax.transData
    )
    dots.set(linewidth=0, zorder=2)
    ax.add_collection(dots, autolim=False)
    ax.update_datalim([xy.min(0) - diameter, xy.max(0) + diameter])
    ax.margins(0.01)
    ax.set(adjustable="datalim", aspect="equal")
    ax.set_axis_off()
    return dots
