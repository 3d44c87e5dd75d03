"""Edit distances between the graphs of a dataset."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed import io
from pyg_gmembed._kernels.edit import Adjacency, edit_distances
from pyg_gmembed._kernels.threads import run_parts
from pyg_gmembed._support.checks import as_seed
from pyg_gmembed._support.devices import on_cpu
from pyg_gmembed.distances._distances import Distances

if TYPE_CHECKING:
    from pyg_gmembed.io.graph_set import Graphs, GraphSet

_CELL_TIME = 1500  # nanoseconds that a pair takes for each cell of its n × n table
_PART_TIME = 10**7
_MAX_SIZE = 4096


class EditDistances(Distances):
    """The fewest edits that turn one graph of a dataset into another. Its "nodes" are the graphs.

    An edit inserts, deletes or relabels one node or one edge, and costs 1. A label is a row of
    whole numbers, such as a class, a one-hot vector or several categories.

    Where both graphs have at most 10 nodes, the distance is exact. For larger ones it is an upper
    bound: the best matching of nodes that a greedy start and simulated annealing find. That takes
    about a millisecond at 25 nodes, and grows with their square. It is the same in either order,
    in any dataset and on any number of threads.

    Args:
        dataset: A PyG dataset, a list of ``Data`` or a ``Batch``.
        node_attr: The attribute with the nodes' labels, if they have it. None leaves them out.
        edge_attr: The same for the edges.
        directed: By default, if any edge lacks an equal one in return. Then each way is an edge.
        effort: A factor on the length of the annealing.
        seed: Fixes the search.

    >>> from torch_geometric.data import Data
    >>> edges = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    >>> propane = Data(x=torch.tensor([6, 6, 6]), edge_index=edges)
    >>> methanol = Data(x=torch.tensor([6, 8]), edge_index=edges[:, :2])
    >>> EditDistances([propane, methanol]).between([0]).tolist()
    [[0.0, 3.0]]
    """

    @on_cpu()
    def __init__(
        self,
        dataset: Graphs,
        *,
        node_attr: str | None = "x",
        edge_attr: str | None = "edge_attr",
        directed: bool | None = None,
        effort: float = 1.0,
        seed: int = 0,
    ) -> None:
        if not 0 < effort < np.inf:
            raise ValueError(f"'effort' must be a positive number, not {effort!r}.")
        is_read = isinstance(dataset, io.GraphSet)
        self.graphs = (
            dataset if is_read else io.read_graphs(dataset, node_attr, edge_attr, directed)
        )
        """@private"""

        self.num_nodes = len(self.graphs)
        self.effort = float(effort)
        self.seed = as_seed(seed)
        if (size := int(self.graphs.sizes.max())) > _MAX_SIZE:
            raise ValueError(f"A graph has {size:,} nodes, and the search takes {_MAX_SIZE:,}.")
        self._adjacency = _adjacency(self.graphs)
        self._mean_cells = float(self.graphs.sizes.square().double().mean() + 1)

    def between(self, sources: Tensor, targets: Tensor | None = None) -> Tensor:
        rows = self.lookup.indices(sources, "sources").view(-1)
        columns = torch.arange(self.num_nodes) if targets is None else targets
        columns = self.lookup.indices(columns, "targets").view(-1)
        return self.paired(torch.cartesian_prod(rows, columns).T).view(len(rows), len(columns))

    def paired(self, pair_index: Tensor) -> Tensor:
        first, second = self.lookup.pairs(pair_index, "pair_index").sort(0).values.numpy()
        keys, place = np.unique(first * self.num_nodes + second, return_inverse=True)
        pairs = np.stack(np.divmod(keys, self.num_nodes), 1)
        out = np.empty(len(pairs))
        settings = self.graphs.directed, self.effort, self.seed
        size = 1 + int(_PART_TIME / self.pair_cost())

        def work(part: int) -> None:
            own = slice(part * size, (part + 1) * size)
            edit_distances(self._adjacency, self.graphs.ptr.numpy(), pairs[own], settings, out[own])

        run_parts(work, -(-len(pairs) // size), torch.get_num_threads())
        return torch.from_numpy(out[place])

    def components(self) -> Tensor:
        return torch.zeros(self.num_nodes, dtype=torch.long)

    def pair_cost(self) -> float:
        return _CELL_TIME * self.effort * self._mean_cells

    def row_cost(self) -> int:
        return int(self.num_nodes * self.pair_cost())


def _labels(rows: Tensor, name: str | None, argument: str) -> np.ndarray:
    if (labels := io.labels_of(rows)) is None:
        raise ValueError(
            f"'{name}' holds continuous values, but an edit distance compares labels. Leave it out "
            f"with {argument}=None, or name an attribute of whole numbers there."
        )
    return labels.numpy()


def _adjacency(graphs: GraphSet) -> Adjacency:
    label = _labels(graphs.x, graphs.node_attr, "node_attr")
    edge_label = _labels(graphs.edge_x, graphs.edge_attr, "edge_attr")
    tail, head = graphs.edge_index.numpy()
    is_loop = tail == head
    loop = np.zeros_like(label)
    loop[tail[is_loop]] = edge_label[is_loop]

    tail, head, edge_label = tail[~is_loop], head[~is_loop], edge_label[~is_loop]
    keys, place = np.unique([tail << 32 | head, head << 32 | tail], return_inverse=True)
    forth, back = np.zeros((2, len(keys)), np.int64)
    forth[place.reshape(2, -1)[0]] = edge_label
    back[place.reshape(2, -1)[1]] = edge_label * graphs.directed
    offsets = np.searchsorted(keys >> 32, np.arange(len(label) + 1))
    return Adjacency(label, loop, offsets, keys & 0xFFFFFFFF, forth, back)
