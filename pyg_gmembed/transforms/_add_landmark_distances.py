"""Each node's distances to a few landmarks, chosen without regard to the nodes' numbers."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._graphs.attach import attach, batch_of, check_attr_name, device_of
from pyg_gmembed._graphs.direction import one_way_arcs
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.groups import Groups
from pyg_gmembed._graphs.hetero import from_pyg
from pyg_gmembed._kernels.colours import colour_components, hash_rows
from pyg_gmembed._kernels.graph import to_csr
from pyg_gmembed._landmarks.choice import check_strategy, choose_landmarks, landmark_rows
from pyg_gmembed._support.checks import as_count
from pyg_gmembed._support.indices import as_nodes
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.transforms._whole_graphs import require_whole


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
        settings = ", ".join(f"{name}={value!r}" for name, value in sorted(vars(self).items()))
        return f"{type(self).__name__}({settings})"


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
