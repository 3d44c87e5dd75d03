"""Many small graphs with their nodes' and edges' attributes, as a few flat tensors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import networkx as nx
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch_geometric.data import Batch, Data, HeteroData

from pyg_gmembed._support.feedback import warn
from pyg_gmembed.io.graph import check_directed

Graphs: TypeAlias = Any
"""A PyG dataset, a list of ``Data``, a ``Batch`` or one ``Data``."""


@dataclass(frozen=True)
class GraphSet:
    """Graphs side by side, as in a ``Batch``. An attribute that is left out has no columns."""

    ptr: Tensor  # [B + 1]: where each graph's nodes start
    x: Tensor  # [N, F]
    edge_index: Tensor  # [2, E]: sorted and distinct, with an undirected edge both ways
    edge_x: Tensor  # [E, G]
    node_attr: str | None
    edge_attr: str | None
    directed: bool

    def __len__(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def sizes(self) -> Tensor:
        return self.ptr.diff()

    @cached_property
    def _edge_ptr(self) -> Tensor:
        return torch.searchsorted(self.edge_index[0].contiguous(), self.ptr)

    def __getitem__(self, index: Tensor) -> Self:
        """The graphs ``index``, in that order."""
        ptr, nodes = _spans(self.ptr, index)
        edge_ptr, edges = _spans(self._edge_ptr, index)
        shift = (ptr[:-1] - self.ptr[index]).repeat_interleave(edge_ptr.diff())
        edge_index = self.edge_index[:, edges] + shift
        return replace(
            self, ptr=ptr, x=self.x[nodes], edge_index=edge_index, edge_x=self.edge_x[edges]
        )

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            ptr=torch.cat([self.ptr, other.ptr[1:] + len(self.x)]),
            x=torch.cat([self.x, other.x]),
            edge_index=torch.cat([self.edge_index, other.edge_index + len(self.x)], 1),
            edge_x=torch.cat([self.edge_x, other.edge_x]),
        )

    def check(self) -> None:
        """Refuse the parts of a file that do not fit together, as kernels check no index."""
        graph = torch.repeat_interleave(self.sizes)[self.edge_index]
        is_sorted = (self.edge_index[0].diff() >= 0).all() and (self.edge_index >= 0).all()
        has_rows = (self.ptr[0], self.ptr[-1], len(self.edge_x)) == (0, len(self.x), graph.size(1))
        if not (is_sorted and has_rows and torch.equal(*graph)):
            raise IndexError("the edges do not fit the graphs")

    def read_alike(self, graphs: Graphs) -> "GraphSet":
        """Read later graphs with the attributes and the direction of these."""
        new = read_graphs(graphs, self.node_attr, self.edge_attr, self.directed)
        return replace(
            new,
            x=_with_width(new.x, self.x.size(1), self.node_attr),
            edge_x=_with_width(new.edge_x, self.edge_x.size(1), self.edge_attr),
        )


def _spans(ptr: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """Where the spans ``index`` of ``ptr`` start when they are joined, and their members."""
    sizes = ptr[index + 1] - ptr[index]
    starts = pad(sizes.cumsum(0), (1, 0))
    shift = (ptr[index] - starts[:-1]).repeat_interleave(sizes)
    return starts, torch.arange(len(shift)) + shift


def _with_width(values: Tensor, width: int, name: str | None) -> Tensor:
    if len(values) and values.size(1) != width:
        raise ValueError(
            f"'{name}' has {values.size(1)} columns here, but {width} in the dataset. "
            "All graphs must encode it alike."
        )
    return values.reshape(len(values), width)


def as_data_list(graphs: Graphs) -> list[Data]:
    """The single graphs, also of batches within a list or a loader."""
    is_many = isinstance(graphs, Iterable) or hasattr(graphs, "__getitem__")
    is_one = isinstance(graphs, Data | HeteroData | nx.Graph | str) or not is_many
    listed: list[Data] = []
    for graph in [graphs] if is_one else graphs:
        if not isinstance(graph, Data):
            raise TypeError(
                f"Expected PyG Data objects, not a {type(graph).__name__}. Convert a graph with "
                "torch_geometric.utils.from_networkx, or with its to_homogeneous()."
            )
        listed += graph.to_data_list() if isinstance(graph, Batch) else [graph]
    return listed


def read_graphs(
    graphs: Graphs, node_attr: str | None, edge_attr: str | None, directed: bool | None
) -> GraphSet:
    """By default the set is directed if any edge lacks an equal one in return."""
    check_directed(directed)
    listed = as_data_list(graphs)
    if not listed:
        raise ValueError("There are no graphs.")
    sizes = [graph.num_nodes or 0 for graph in listed]
    ptr = torch.tensor([0, *sizes]).cumsum(0)
    edge_lists = [_edges(graph, size) for graph, size in zip(listed, sizes, strict=True)]
    counts = [edges.size(1) for edges in edge_lists]
    edges = torch.cat(edge_lists, 1) + ptr[:-1].repeat_interleave(torch.tensor(counts))
    x = _rows(listed, node_attr, sizes, "x")
    edge_x = _rows(listed, edge_attr, counts, "edge_attr")

    keys = (edges * torch.tensor([[1 << 32], [1]])).sum(0)
    back = (edges * torch.tensor([[1], [1 << 32]])).sum(0)
    own, clash = _distinct(keys, edge_x)
    both, clash_in_return = _distinct(torch.cat([keys, back]), edge_x.repeat(2, 1))
    if directed is None:
        directed = len(both) > len(own) or len(clash_in_return) > 0
        if directed and not torch.isin(keys, back[keys != back]).any():
            warn(
                "No edge is listed both ways, so the graphs count as directed. Pass directed=False "
                "if they are not, or directed=True if they are."
            )
    if not directed:
        edges, edge_x = torch.cat([edges, edges.flip(0)], 1), edge_x.repeat(2, 1)
        own, clash = both, clash_in_return
    if len(clash):
        graph = int(torch.searchsorted(ptr, edges[0, clash[0]], right=True)) - 1
        raise ValueError(
            f"Graph {graph} has the edge {(edges[:, clash[0]] - ptr[graph]).tolist()} twice, with "
            f"different '{edge_attr}'. Merge them, or leave that out with edge_attr=None."
        )
    return GraphSet(ptr, x, edges[:, own], edge_x[own], node_attr, edge_attr, bool(directed))


def _edges(graph: Data, size: int) -> Tensor:
    if graph.edge_index is None and graph.num_edges + ("adj_t" in graph) + ("adj" in graph):
        raise ValueError("A graph has no 'edge_index'. Keep it beside a sparse matrix.")
    if graph.edge_index is None or graph.edge_index.numel() == 0:
        return torch.empty(2, 0, dtype=torch.long)
    edges = graph.edge_index.cpu().long()
    if edges.dim() != 2 or len(edges) != 2 or ((edges < 0) | (edges >= size)).any():
        raise ValueError(f"A graph's 'edge_index' is not [2, E] indices of its {size} nodes.")
    return edges


def _rows(graphs: list[Data], name: str | None, counts: list[int], default: str) -> Tensor:
    """One attribute of all graphs, with a row for each node or edge."""
    values = {k: graphs[k].get(name) for k, count in enumerate(counts) if count}
    if all(value is None for value in values.values()):
        if values and name not in (None, default):
            raise ValueError(f"The graphs have no attribute '{name}'.")
        return torch.empty(sum(counts), 0)
    rows: list[Tensor] = []
    for k, value in values.items():
        if not isinstance(value, Tensor) or value.shape[:1] != (counts[k],):
            raise ValueError(f"In graph {k}, '{name}' must be a tensor of {counts[k]} rows.")
        own = value.detach().cpu().to_dense().reshape(counts[k], -1)
        rows.append(_with_width(own, (rows or [own])[0].size(1), name))
    joined = torch.cat(rows)
    if not joined.isfinite().all():
        raise ValueError(f"'{name}' holds NaN or infinity.")
    return joined


def _distinct(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The places of the distinct keys, in their order, and of repeats with another value."""
    keys, order = keys.sort()
    is_new = keys.diff(prepend=keys.new_tensor([-1])) > 0
    repeats = (~is_new).nonzero().view(-1)
    differs = (values[order[repeats]] != values[order[repeats - 1]]).any(1)
    return order[is_new], order[repeats[differs]]


def labels_of(rows: Tensor) -> Tensor | None:
    """A hash, never 0, of each row of whole numbers. None where they are continuous."""
    if rows.is_floating_point() and not torch.equal(rows, rows.round()):
        return None
    label = torch.ones(len(rows), dtype=torch.long)
    for column in rows.T:  # saved models rely on these values
        label = (label + column.long()) * 0x2545F4914F6CDD1D
        label ^= label >> 29
    return label | 1
