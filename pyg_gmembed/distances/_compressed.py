"""A graph in the form that the search kernels take."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._kernels import bit_search, search
from pyg_gmembed._kernels.graph import label_components, renumber, to_csr
from pyg_gmembed._kernels.threads import ROUND_TIME

WORK_PER_THREAD = 300_000  # nanoseconds: less does not pay for a thread

_ARRAYS = ("offsets", "heads", "lengths", "order", "place", "component")


class CompressedGraph:
    """Compressed sparse rows (CSR), in the order of a search, which keeps neighbours close.

    Node ``order[k]`` has row k, and node v has row ``place[v]``. Costs are in nanoseconds.
    """

    def __init__(self, graph: InputGraph, directed: bool) -> None:
        self.num_nodes = graph.num_nodes
        self.has_lengths = graph.lengths is not None
        lengths = np.empty(0) if graph.lengths is None else graph.lengths
        rows = to_csr(graph.tails, graph.heads, lengths, self.num_nodes, True)
        self.component, self.order, depth = label_components(*rows[:2])
        if directed:
            rows = to_csr(graph.tails, graph.heads, lengths, self.num_nodes, False)
        self.place = np.empty_like(self.order)
        self.place[self.order] = np.arange(self.num_nodes, dtype=np.uint32)
        self.offsets, self.heads, self.lengths = renumber(*rows, self.order, self.place)

        is_exact_in_float32 = not self.has_lengths and self.num_nodes <= 2**24
        self.dtype = np.float32 if is_exact_in_float32 else np.float64
        self.plain_cost = 1 + self.num_nodes * (30 if self.has_lengths else 5) + 2 * len(self.heads)
        # Where the diameter is small, 64 searches share one pass.
        self.is_shallow = not (self.has_lengths or directed) and 2 * depth <= bit_search.MAX_DEPTH
        shared_cost = 1 + (self.num_nodes + len(self.heads) // 4) * (1 + depth // 12)
        self.row_cost = shared_cost if self.is_shallow else self.plain_cost

    @property
    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        return self.offsets, self.heads, self.lengths if self.has_lengths else None

    @cached_property
    def rows_by_length(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, each with its shortest arc first."""
        order = np.lexsort((self.lengths, self.tails))
        return self.offsets, self.heads[order], self.lengths[order]

    @property
    def tails(self) -> np.ndarray:
        """Each arc's row."""
        return np.arange(self.num_nodes).repeat(np.diff(self.offsets).astype(np.int64))

    @property
    def nodes_per_round(self) -> int:
        """How many nodes plain searches meet in `ROUND_TIME`."""
        search_time = 1 + 100 * self.num_nodes + 4 * len(self.heads)
        return 1 + ROUND_TIME * self.num_nodes // search_time

    def new_state(self) -> tuple[np.ndarray, ...]:
        """Scratch for one thread's searches."""
        return search.new_state(self.num_nodes, len(self.heads), self.rows[2], self.dtype)

    def threads_for(self, searches: int) -> int:
        useful = searches * self.row_cost // WORK_PER_THREAD
        return max(1, min(torch.get_num_threads(), searches, useful))

    # The arrays travel as tensors, which torch hands to spawned workers in shared memory. That
    # moves a tensor's storage, so no array may be a view of a tensor that travels.

    @cached_property
    def _tensors(self) -> dict[str, tuple[Tensor, str]]:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return {
            name: (torch.from_numpy(array.view(f"i{array.itemsize}")), array.dtype.str)
            for name, array in arrays.items()
        }

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, tuple[Tensor, str]]]:
        skipped = (*_ARRAYS, "_tensors", "rows_by_length")
        return {k: value for k, value in vars(self).items() if k not in skipped}, self._tensors

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, tuple[Tensor, str]]]) -> None:
        settings, tensors = state
        arrays = {name: tensor.numpy().view(dtype) for name, (tensor, dtype) in tensors.items()}
        vars(self).update(settings, **arrays)
