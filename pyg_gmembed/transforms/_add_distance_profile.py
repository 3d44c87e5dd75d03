"""What lies at each distance from a node."""

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed._kernels.graph import to_csr
from pyg_gmembed._kernels.neighborhoods import count_shells, count_shells_together
from pyg_gmembed._kernels.threads import ROUND_TIME, run_rounds
from pyg_gmembed._support.checks import as_count
from pyg_gmembed.io.convert import as_graph
from pyg_gmembed.transforms.attach import attach, check_attr_name, device_of, require_whole

_MAX_TIME, _MAX_TIME_PER_NODE = 3 * 10**11, 2 * 10**4  # nanoseconds: the larger limit counts
_ARC_TIME, _SHARED_ARC_TIME = 2, 40  # for one source, and in all passes for 64
_TRIALS = 32  # searches from which the time is estimated
_TIME_PER_THREAD = 2 * 10**6


@functional_transform("add_distance_profile")
class AddDistanceProfile(BaseTransform):
    """Add ``[N, 3 · num_hops]`` counts of what lies at each distance from a node, as log(1 + x).

    The nodes at h hops are a *shell*. For each h from 1 on, the counts are the shell's nodes, the
    edges among them, and the edges into it from the shell before, less its nodes. The last two
    close odd and even cycles. Nothing is trained, and nothing depends on the nodes' numbers.

    Lengths, direction, self-loops and repeated edges are ignored. A `Batch` gives what its graphs
    would one by one, only faster. In a `HeteroData`, paths take edges of every type.

    All counts are exact. On a graph with hubs, a few hops reach most nodes, so the time grows with
    nodes × edges. If it would exceed about 5 minutes on one thread and 20 µs a node, as from some
    200,000 nodes on, the error names a ``num_hops`` that fits.

    Args:
        num_hops: The number of shells.
        attr_name: Where the counts go. None appends them to ``x``.

    >>> square = Data(edge_index=torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]]), num_nodes=4)
    >>> AddDistanceProfile(2)(square).distance_profile[0].expm1().round()
    tensor([2., 0., 0., 1., 0., 1.])
    """

    def __init__(self, num_hops: int = 8, attr_name: str | None = "distance_profile") -> None:
        check_attr_name(attr_name)
        self.num_hops = as_count(num_hops, "num_hops")
        self.attr_name = attr_name

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        require_whole(data, self)
        graph = as_graph(data, None)
        count = graph.num_nodes
        offsets, heads, _ = to_csr(graph.tails, graph.heads, np.empty(0), count, True)
        cost, is_shared = self._checked_cost(offsets, heads)
        nodes = np.arange(count)
        counts = np.empty((count, self.num_hops, 3), np.float32)

        def advance(part: int, rest: slice) -> int:
            own = nodes[rest][: 64 if is_shared else 1 + ROUND_TIME // cost]
            if is_shared:
                count_shells_together(offsets, heads, own, counts[rest])
            else:
                count_shells(offsets, heads, own, counts[rest], np.zeros(self.num_hops))
            return len(own)

        useful = count * cost // _TIME_PER_THREAD
        run_rounds(advance, count, max(1, min(torch.get_num_threads(), useful)))
        profile = torch.from_numpy(counts).flatten(1).log1p_()
        return attach(data, profile.to(device_of(data)), self.attr_name)

    def _checked_cost(self, offsets: np.ndarray, heads: np.ndarray) -> tuple[int, bool]:
        """About how many nanoseconds one node takes, and whether that is with 64 at once."""
        count = len(offsets) - 1
        if count * len(heads) * _ARC_TIME <= _TIME_PER_THREAD:
            return 50 + _ARC_TIME * len(heads), False
        sources = np.random.default_rng(0).integers(count, size=_TRIALS)
        work = np.zeros(self.num_hops)
        count_shells(offsets, heads, sources, np.empty((_TRIALS, len(work), 3), np.float32), work)
        arcs = work.cumsum() / _TRIALS
        shared = _SHARED_ARC_TIME * (len(heads) + count * self.num_hops // 8) // 64
        costs = 50 + np.minimum(_ARC_TIME * arcs, shared)
        fitting = int((costs <= max(_MAX_TIME / count, _MAX_TIME_PER_NODE)).sum())
        if fitting < self.num_hops:
            cure = (
                f"Use num_hops={fitting}" if fitting else "Not even one hop fits, so use pretrain"
            )
            raise ValueError(
                f"Within {self.num_hops} hops, each of the {count:,} nodes reaches about "
                f"{arcs[-1] / 2:,.0f} edges, which would take too long to count. {cure}."
            )
        return int(costs[-1]), bool(shared < _ARC_TIME * arcs[-1])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_hops={self.num_hops}, attr_name={self.attr_name!r})"
