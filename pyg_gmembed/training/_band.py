"""Free points under the worst-case loss.

Only the pairs whose estimates lie outside a band around the truth move, and only towards its edge.
The band widens or narrows so that ever fewer pairs lie outside it. The worst pairs are rare, and a
round would seldom draw them again, so they are remembered.
"""

import math

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import hashing
from pyg_gmembed._sampling import Pairs, joined, picked
from pyg_gmembed._support.state import State
from pyg_gmembed.training import _steps
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._objective import Objective, fault
from pyg_gmembed.training._points import Learner, Moment

_FIRST_WIDTH = 0.2
_FIRST_OUTSIDE, _LAST_OUTSIDE = 0.4, 3e-3  # shares of the pairs
_AGILITY = 9.0  # the most by which the width's logarithm can change over a stage
_REMEMBERED_PER_NODE = 8
_REPLAYS = 3
_UNLIMITED = 1e9  # a rate at which only the caps count


class BandLearner(Learner):
    """A stage's rate is the share of the way to the band's edge that a pair goes."""

    def __init__(self, table: Tensor, objective: Objective, group: ProcessGroup) -> None:
        self._table = table
        self._objective = objective
        self._group = group
        self._move = _steps.compiled_step if _steps.is_compiled(objective) else _steps.batched_step
        self._width = _FIRST_WIDTH  # the largest abs(log(estimate / d)) within the band
        self._worst = Pairs(torch.empty(2, 0, dtype=torch.long), torch.empty(0))

    def step(self, batches: list[Pairs], moment: Moment) -> float:
        num_nodes = len(self._table)
        room = _REMEMBERED_PER_NODE * num_nodes
        pace = _steps.Pace(_UNLIMITED, 1.0, 1.0, math.exp(self._width), relaxation=moment.rate)

        suspects = [self._worst]
        shares_outside = []
        largest_miss = 0.0
        for batch in batches:
            pairs, miss = self._stepped(_steps.checked(batch, num_nodes), pace)
            outside = np.flatnonzero(miss > self._width)
            suspects.append(picked(pairs, outside[:: len(outside) // room + 1]))
            shares_outside.append(len(outside) / max(len(miss), 1))
            largest_miss = max(largest_miss, float(miss.max(initial=0)))

        remembered = _distinct(joined(suspects), num_nodes, self._objective.decoder.space.directed)
        for _ in range(_REPLAYS):
            remembered, miss = self._stepped(remembered, pace)
        worst_first = torch.from_numpy(miss).topk(min(len(miss), room), sorted=False).indices
        self._worst = picked(remembered, worst_first)

        loss = torch.tensor(2 * largest_miss)
        share = torch.tensor(shares_outside).mean()
        self._group.average([loss, share, self._table])
        wanted = _FIRST_OUTSIDE * (_LAST_OUTSIDE / _FIRST_OUTSIDE) ** moment.progress
        change = _AGILITY / moment.steps
        self._width *= math.exp(change if share > wanted else -change)
        return float(loss)

    def state(self) -> State:
        state = {"width": torch.tensor(self._width, dtype=torch.float64)}
        for rank, pairs in enumerate(self._group.gather(self._worst)):
            state[f"worst.{rank}.pair_index"] = pairs.pair_index
            state[f"worst.{rank}.pair_dist"] = pairs.pair_dist
        return state

    def restore(self, state: State) -> None:
        self._width = float(state["width"])
        own = f"worst.{self._group.rank}"
        self._worst = Pairs(state[f"{own}.pair_index"], state[f"{own}.pair_dist"])

    def _stepped(self, pairs: Pairs, pace: _steps.Pace) -> tuple[Pairs, np.ndarray]:
        """The pairs in some order, and each one's abs(log(estimate / d)) before its step."""
        pairs, estimate = self._move(self._table, self._objective, pairs._replace(weight=1.0), pace)
        if not math.isfinite(estimate.sum()):
            raise fault(self._objective, estimate, math.nan)
        ratio = (estimate / pairs.pair_dist).clamp(min=1e-30)
        return pairs, ratio.log().abs().numpy()


def _distinct(pairs: Pairs, num_nodes: int, directed: bool) -> Pairs:
    """Each pair once, in an order that keeps a node's pairs apart."""
    first, second = pairs.pair_index if directed else pairs.pair_index.aminmax(dim=0)
    keys = hashing.priorities((first * num_nodes + second).numpy(), 0)
    return picked(pairs, np.unique(keys, return_index=True)[1])
