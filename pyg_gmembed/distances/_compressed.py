"""A graph in the form that the search kernels take."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import search
from pyg_gmembed._kernels.graph import label_components, renumber, to_csr
from pyg_gmembed._kernels.threads import ROUND_TIME
from pyg_gmembed.io.graph import InputGraph, with_return_arcs

WORK_PER_THREAD = 300_000  # nanoseconds: less does not pay for a thread

_ARRAYS = ("offsets", "heads", "lengths", "order", "place", "start", "component")


class CompressedGraph:
    """Compressed sparse rows (CSR), in the order of a search, which keeps neighbours close.

    Node ``order[k]`` has row k. A search for node v ends in row ``place[v]``, and one from it
    starts in row ``start[v]``. They differ only for a zone, whose arcs leave from an extra row that
    no arc enters. Costs are in nanoseconds.
    """

    def __init__(self, graph: InputGraph, one_way: np.ndarray) -> None:
        count = graph.num_nodes
        self.has_lengths = graph.lengths is not None
        rows = _rows(graph, graph.tails, count, True)
        self.component, order, depth = label_components(*rows[:2])

        zones = np.empty(0, np.int64) if graph.is_zone is None else np.flatnonzero(graph.is_zone)
        self.num_rows = count + len(zones)
        origin = np.arange(count)
        origin[zones] = np.arange(count, self.num_rows)
        is_symmetric = not (one_way.any() or len(zones))
        if not is_symmetric:
            graph = with_return_arcs(graph, one_way)
            tails = np.where(graph.tails == graph.heads, graph.tails, origin[graph.tails])
            rows = _rows(graph, tails, self.num_rows, False)
        order = np.append(order, origin[zones].astype(np.uint32))
        place = np.empty_like(order)
        place[order] = np.arange(self.num_rows, dtype=np.uint32)
        self.offsets, self.heads, self.lengths = renumber(*rows, order, place)
        self.place, self.start = place[:count], place[origin]
        order[count:] = zones
        self.order = order

        is_exact_in_float32 = not self.has_lengths and self.num_rows <= 2**24
        self.dtype = np.float32 if is_exact_in_float32 else np.float64
        self.plain_cost = 1 + self.num_rows * (30 if self.has_lengths else 5) + 2 * len(self.heads)
        # Where the diameter is small, 64 searches share one pass.
        self.is_shallow = is_symmetric and not self.has_lengths and 2 * depth <= search.MAX_DEPTH
        shared_cost = 1 + (self.num_rows + len(self.heads) // 4) * (1 + depth // 12)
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
        return np.arange(self.num_rows).repeat(np.diff(self.offsets).astype(np.int64))

    @property
    def nodes_per_round(self) -> int:
        """How many nodes plain searches meet in `ROUND_TIME`."""
        search_time = 1 + 100 * self.num_rows + 4 * len(self.heads)
        return 1 + ROUND_TIME * self.num_rows // search_time

    def new_state(self) -> tuple[np.ndarray, ...]:
        """Scratch for one thread's searches."""
        return search.new_state(self.num_rows, len(self.heads), self.rows[2], self.dtype)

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


def _rows(graph: InputGraph, tails: np.ndarray, count: int, both_ways: bool) -> Any:
    lengths = np.empty(0) if graph.lengths is None else graph.lengths
    return to_csr(tails, graph.heads, lengths, count, both_ways)
