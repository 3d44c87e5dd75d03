"""How far distances break the triangle inequality, on which the landmark bounds rest."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pyg_gmembed._graphs.groups import Groups
from pyg_gmembed._kernels.landmarks import excess_over_bounds
from pyg_gmembed._landmarks.columns import NO_PATH, from_and_to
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


def zone_slack(distances: Distances, table: Tensor) -> Tensor | None:
    """``[N]``: by how much lower bounds must be widened for each end, if there are zones.

    A lower bound extends the pair's path to a landmark, through one of its ends. A path must go
    around a zone, and this is the most that the detour costs any landmark.
    """
    edges = distances.edges()
    if distances.is_zone is None or edges is None:
        return None
    lengths, is_zone = distances.edge_lengths(), torch.from_numpy(distances.is_zone)
    slack = torch.zeros(distances.num_nodes, dtype=torch.float64)
    for side, (zones, others) in enumerate((edges, edges.flip(0))):
        arcs = is_zone[zones].nonzero().view(-1)
        near, far = (
            from_and_to(table[ends[arcs]].double(), distances.directed)[side]
            for ends in (zones, others)
        )
        detour = (far * (1 + _ROUNDING) - near).masked_fill(near > NO_PATH / 2, 0)
        slack.scatter_reduce_(0, zones[arcs], detour.amax(1) - lengths[arcs], "amax")
    return slack.float()


def _excess(distances: Distances, table: Tensor, sources: Tensor, targets: Tensor) -> float:
    """The farthest that a distance within one component lies outside its bounds."""
    rows = from_and_to(table[targets].double(), distances.directed)
    columns = tuple(side.T.contiguous().numpy() for side in rows)
    excess = 0.0
    for part in sources.split(max(1, _BLOCK // len(targets))):
        true = distances.between(part, targets).detach().double().contiguous().numpy()
        rows = from_and_to(table[part].double(), distances.directed)
        own = tuple(side.contiguous().numpy() for side in rows)
        excess = max(excess, excess_over_bounds(true, own, columns))
    return excess
