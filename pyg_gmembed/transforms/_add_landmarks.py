"""Transforms that attach each node's distances to landmarks, or coordinates made from them."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed._kernels.graph import colour_components, hash_rows, to_csr
from pyg_gmembed._support.checks import Groups, as_count, as_nodes
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.distances.landmarks import (
    check_strategy,
    choose_landmarks,
    classical_scaling,
    landmark_rows,
)
from pyg_gmembed.io.convert import from_data, from_pyg
from pyg_gmembed.io.graph import LENGTH_ATTR, InputGraph, one_way_arcs
from pyg_gmembed.transforms.attach import (
    attach,
    batch_of,
    check_attr_name,
    device_of,
    full_repr,
    require_whole,
)

_POWER = 1.5  # of distances: between what suits flat graphs and what suits trees


@functional_transform("add_landmark_distances")
class AddLandmarkDistances(BaseTransform):
    """Add the shortest-path distances from L landmarks to every node, as ``[N, L]``.

    Each connected component picks its own landmarks, and −1 pads one with fewer than L nodes. A
    `Batch` gives what its graphs would one by one. In a `HeteroData`, paths take edges of every
    type, and each node type gets its own rows. A sampled batch is an error.

    A directed graph gets L / 2 landmarks with two columns each: the distances from it, and those
    to it. −1 marks no path there.

    Args:
        num_landmarks: L. It may be left out if ``landmarks`` are given.
        strategy: ``"farthest"`` spreads landmarks out, ``"degree"`` takes the hubs, and
            ``"random"`` any.
        attr_name: Where the distances go. None appends them to ``x``.
        landmarks: Given nodes, the same in every graph. Each has one column, with the distances
            from it, and −1 for no path. Those of a
            `HeteroData` are numbered type by type, as in ``to_homogeneous``.
        length_attr: The edges' lengths, as in `GraphDistances`.
        directed: Whether paths follow the edges' direction, as in `GraphDistances`.
        dtype: A smaller type saves memory. One that cannot hold the distances is an error.
        seed: Fixes the random strategy. With None, each call draws anew from torch's generator.
        ties: ``"structure"`` breaks them by colour refinement, so that renumbering a graph changes
            the result only by one of its symmetries. That holds for nearly all graphs of up to some
            thousand edges. ``"index"`` takes the first node.

    >>> path = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=4)
    >>> AddLandmarkDistances(2)(path).landmark_dist.sort().values.tolist()
    [[0.0, 2.0], [1.0, 1.0], [0.0, 2.0], [-1.0, 0.0]]
    """

    def __init__(
        self,
        num_landmarks: int | None = None,
        strategy: str = "farthest",
        attr_name: str | None = "landmark_dist",
        *,
        landmarks: Sequence[int] | Tensor | None = None,
        length_attr: str | None = LENGTH_ATTR,
        directed: bool | None = None,
        dtype: torch.dtype = torch.float32,
        seed: int | None = 0,
        ties: str = "structure",
    ) -> None:
        self.landmarks = None
        if landmarks is not None:
            self.landmarks = as_nodes(landmarks, 2**62, "landmarks").reshape(-1).tolist()
            if num_landmarks not in (None, len(self.landmarks)):
                raise ValueError(
                    f"'num_landmarks' is {num_landmarks}, but {len(self.landmarks)} are given."
                )
            num_landmarks = len(self.landmarks)
        if num_landmarks is None:
            raise ValueError("Give 'num_landmarks' or 'landmarks'.")
        check_strategy(strategy)
        check_attr_name(attr_name)
        if ties not in ("structure", "index"):
            raise ValueError(f"'ties' must be 'structure' or 'index', not {ties!r}.")
        self.ties = ties
        self.num_landmarks = as_count(num_landmarks, "num_landmarks")
        self.strategy = strategy
        self.attr_name = attr_name
        self.length_attr = length_attr
        self.directed = directed
        self.dtype = dtype
        self.seed = None if seed is None else operator.index(seed)

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        require_whole(data, self)
        graph = from_pyg(data, self.length_attr)
        if self.landmarks is None:
            seed = self.seed
            if seed is None:
                seed = int(torch.randint(2**62, ())) if self.strategy == "random" else 0
            table = by_direction(graph, self.directed, partial(self._table, data, graph, seed))
        else:
            distances = GraphDistances(graph, directed=self.directed)
            batch = batch_of(data) if isinstance(data, Batch) else torch.zeros(graph.num_nodes)
            table = _given_in_each(distances, self.landmarks, batch.long().cpu())
        table = _cast(table.contiguous(), self.dtype, whole=graph.lengths is None)
        return attach(data, table.to(device_of(data)), self.attr_name)

    def _table(
        self, data: Data | HeteroData, graph: InputGraph, seed: int, distances: GraphDistances
    ) -> Tensor:
        order = structural_order(data, graph, distances) if self.ties == "structure" else None
        choice = self.num_landmarks, self.strategy, seed
        return choose_landmarks(distances, *choice, order=order).table

    def __repr__(self) -> str:
        return full_repr(self, sorted(vars(self).items()))


def _given_in_each(distances: GraphDistances, landmarks: list[int], batch: Tensor) -> Tensor:
    """The table for landmarks that are numbered within each graph of a batch."""
    table = torch.empty(len(batch), len(landmarks), dtype=torch.float32)
    for nodes in batch.argsort(stable=True).split(batch.bincount(minlength=1).tolist()):
        sources = nodes[as_nodes(landmarks, len(nodes), "landmarks")]
        table[nodes] = landmark_rows(distances, sources, nodes).T
    return table


def _cast(table: Tensor, dtype: torch.dtype, whole: bool) -> Tensor:
    if dtype == table.dtype:
        return table
    cast = table.to(dtype)
    may_round = dtype.is_floating_point and not whole
    lost = ~cast.isfinite() if may_round else cast.float() != table
    if lost.any():
        raise ValueError(f"{dtype} cannot hold the distance {table[lost][0]:g}: use a wider dtype.")
    return cast


def structural_order(data: Any, graph: InputGraph, distances: GraphDistances) -> Groups:
    """Each component's nodes, in an order that renumbering changes only by a symmetry.

    ``x``, ``edge_attr``, lengths and direction count only among nodes that edges cannot tell apart.
    """
    component = distances.components().numpy()
    groups = Groups.of(component)
    counts = [graph.num_nodes] if graph.node_types is None else graph.node_types.values()
    parts = enumerate(zip(graph.attributes, counts, strict=True))
    by_type = [_hashes(x, count) + np.uint64(k) for k, (x, count) in parts]
    given = np.concatenate([np.empty(0, np.uint64), *by_type])

    offsets, heads, labels = _labelled_rows(data, graph, distances.directed)
    plain, full = colour_components((offsets, heads, labels.view(np.uint64)), *groups, given)
    return Groups(np.lexsort((full, plain, component)), groups.starts)


def _labelled_rows(data: Any, graph: InputGraph, directed: bool) -> tuple[np.ndarray, ...]:
    """Every edge both ways, with a hash of anything that it carries as its length."""
    tails, heads, count = graph.tails, graph.heads, graph.num_nodes
    edge_attr = data.get("edge_attr") if graph.node_types is None else None
    if edge_attr is None and graph.lengths is None and not directed:
        return to_csr(tails, heads, np.empty(0), count, True)
    hashes = _hashes(edge_attr, len(tails)) ^ _hashes(graph.lengths, len(tails))
    labels = (hashes >> np.uint64(13)).astype(np.float64)
    if not directed:
        return to_csr(tails, heads, labels, count, True)
    is_one_way = ~np.isin(heads * count + tails, tails * count + heads)
    labels = np.concatenate([labels + 0.25 * is_one_way, labels[is_one_way] + 0.5])
    tails, heads = np.append(tails, heads[is_one_way]), np.append(heads, tails[is_one_way])
    return to_csr(tails, heads, labels, count, False)


def _hashes(values: Any, count: int) -> np.ndarray:
    """A hash for each row of numbers. Anything else tells no rows apart."""
    if isinstance(values, Tensor) and (values.dim() != 2 or values.dense_dim()):
        values = values.to_dense()
    if isinstance(values, Tensor) and values.layout != torch.strided:
        values = (
            values.double()
            @ torch.arange(1.0, 1 + values.size(1), device=values.device).double().sin()
        )
        values = values.round(decimals=6)
    if isinstance(values, Tensor):
        values = values.detach().float().cpu().numpy()
    if (
        not isinstance(values, np.ndarray)
        or values.shape[:1] != (count,)
        or values.dtype.kind not in "biuf"
        or not count
    ):
        return np.zeros(count, np.uint64)
    return hash_rows(np.ascontiguousarray(values, np.float32).reshape(count, -1).view(np.uint32))


def by_direction(
    graph: InputGraph, directed: bool | None, rows_of: Callable[[GraphDistances], Tensor]
) -> Tensor:
    """Each node's row. A batch's undirected graphs get the rows that they would get alone."""
    distances = GraphDistances(graph, directed=directed)
    rows = rows_of(distances)
    if distances.directed and graph.node_types is None and graph.part is not None:
        two_way = ~one_way_arcs(graph, directed)
        if two_way.any():
            is_undirected = torch.zeros(graph.num_nodes, 1, dtype=torch.bool)
            is_undirected[graph.edge_index[:, two_way]] = True
            rows = rows_of(GraphDistances(graph, directed=False)).where(is_undirected, rows)
    return rows


@functional_transform("add_landmark_coordinates")
class AddLandmarkCoordinates(BaseTransform):
    """Add ``[N, num_axes]`` coordinates for a model of many graphs, and ``distance_unit`` ``[N]``.

    A column of landmark distances means nothing from one graph to the next, and grows with the
    graph. These coordinates come from classical scaling on each component's landmarks, longest axis
    first. They are measured in the graph's own unit, its mean distance to a landmark, and
    `pyg_gmembed.nn.DistanceDecoder` turns estimates back with that. Renumbering a graph changes
    them only by one of its symmetries, as in `AddLandmarkDistances`. In a directed graph, the axes
    come by turns from the distances from the landmarks, and from those to them.

    Args:
        num_axes: The number of coordinates. Those that a small component lacks are 0.
        num_landmarks: How many each component gets. They are spread out.
        attr_name: Where the coordinates go. None appends them to ``x``.
        length_attr: The edges' lengths, as in `GraphDistances`.
        directed: Whether paths follow the edges' direction, as in `GraphDistances`.

    >>> path = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3)
    >>> path = AddLandmarkCoordinates(num_axes=1)(path)
    >>> (path.landmark_pos * path.distance_unit[:, None]).abs().round().tolist()
    [[1.0], [0.0], [1.0]]
    """

    def __init__(
        self,
        num_axes: int = 16,
        num_landmarks: int = 32,
        attr_name: str | None = "landmark_pos",
        *,
        length_attr: str | None = "edge_length",
        directed: bool | None = None,
    ) -> None:
        check_attr_name(attr_name)
        if as_count(num_axes, "num_axes") >= as_count(num_landmarks, "num_landmarks"):
            raise ValueError(
                "'num_axes' must be a whole number above 0 and below 'num_landmarks', "
                f"{num_landmarks}, not {num_axes!r}."
            )
        self.num_axes = operator.index(num_axes)
        self.num_landmarks = operator.index(num_landmarks)
        self.attr_name = attr_name
        self.length_attr = length_attr
        self.directed = directed

    def forward(self, data: Data) -> Data:
        require_whole(data, self)
        graph = from_data(data, self.length_attr)
        rows = by_direction(graph, self.directed, partial(self._rows, data, graph))
        rows = rows.float().to(device_of(data))
        attach(data, rows[:, 1:].contiguous(), self.attr_name)
        return attach(data, rows[:, 0].contiguous(), "distance_unit")

    def _rows(self, data: Data, graph: InputGraph, distances: GraphDistances) -> Tensor:
        """Each node's unit, and then its coordinates."""
        order = structural_order(data, graph, distances)
        found = choose_landmarks(distances, self.num_landmarks, "farthest", order=order)
        table = found.table.numpy()

        unit = np.ones(len(table))
        for start, stop in pairwise(data.ptr.tolist() if isinstance(data, Batch) else [0, None]):
            rows = table[start:stop]
            if (rows > 0).any():
                unit[start:stop] = rows[rows > 0].mean(dtype=np.float64)

        sides = 1 + distances.directed
        coordinates = np.zeros((len(table), self.num_axes))
        for nodes in np.split(order.members, order.starts[1:]):
            for side in range(sides):
                rows = table[nodes, side::sides][:, : len(nodes)]  # further columns are padding
                rows = np.where(rows < 0, rows.max(initial=0), rows) / unit[nodes, None]
                num_axes = len(range(side, self.num_axes, sides))
                if rows.any() and num_axes:
                    coordinates[nodes, side::sides] = _scaled_coordinates(rows, num_axes)
        return torch.from_numpy(np.column_stack([unit, coordinates]))

    def __repr__(self) -> str:
        return full_repr(self, vars(self).items())


def _scaled_coordinates(table: np.ndarray, num_axes: int) -> np.ndarray:
    """Nodes lie as far from the landmarks as in the table, on average.

    The axes hold less of a large graph than of a small one, and this makes up for it.
    """
    coordinates = classical_scaling(torch.from_numpy(table)[None], num_axes, _POWER)[0][0].numpy()
    landmarks = coordinates[table.argmin(0)]
    return coordinates * table.sum() / (cdist(coordinates, landmarks).sum() or 1)
