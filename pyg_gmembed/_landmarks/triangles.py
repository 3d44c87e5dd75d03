"""How far distances break the triangle inequality, on which the landmark bounds rest."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pyg_gmembed._graphs.groups import Groups
from pyg_gmembed._kernels.landmarks import excess_over_bounds
from pyg_gmembed._support.feedback import warn

if TYPE_CHECKING:
    from pyg_gmembed.distances import Distances

_MAX_PAIRS = 1 << 26  # that a subclass of `Distances` is asked for
_BLOCK = 1 << 20
_ROUNDING = 1e-5  # as a share of the longest distance


def triangle_slack(distances: Distances, table: Tensor) -> float:
    """By how much the bounds from a landmark ``table`` must be widened to hold for every pair.

    It is infinite if there are too many pairs to check, and a sample of them breaks the bounds.
    """
    from pyg_gmembed.distances import GraphDistances, MatrixDistances, SphereDistances

    if type(distances) in (GraphDistances, SphereDistances):
        return 0.0
    groups = Groups.of(distances.components().numpy())
    stride = 1
    if not isinstance(distances, MatrixDistances):
        stride = math.ceil(int(groups.sizes @ groups.sizes) / _MAX_PAIRS)
    components = torch.from_numpy(groups.members).split(groups.sizes.tolist())
    slack = max(_excess(distances, table, nodes[::stride], nodes) for nodes in components)
    if slack <= _ROUNDING * float(table.max()):
        return slack
    outcome = "are widened by as much" if stride == 1 else "are given as 0 and infinity"
    warn(
        f"The distances break the triangle inequality, by up to {slack:.3g} on the triangles that "
        f"were checked. So the bounds {outcome}."
    )
    return slack if stride == 1 else math.inf


def _excess(distances: Distances, table: Tensor, sources: Tensor, targets: Tensor) -> float:
    """The farthest that a distance within one component lies outside its bounds."""
    rows = table[targets]
    known = (rows >= 0).all(0)
    columns = rows[:, known].double().T.contiguous().numpy()
    excess = 0.0
    for part in sources.split(max(1, _BLOCK // len(targets))):
        true = distances.between(part, targets).detach().double().contiguous().numpy()
        own = table[part][:, known].double().contiguous().numpy()
        excess = max(excess, excess_over_bounds(true, own, columns))
    return excess
