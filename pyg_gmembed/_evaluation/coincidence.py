"""Nodes that lie on one point, though the graph sets them apart."""

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._storage.contents import Contents
from pyg_gmembed.distances import Distances, GraphDistances

_ROUNDING = 1e-5  # as a share of the points' extent
_COLLAPSE = 0.01  # an estimate below this share of the truth counts as 0


def count_coincident(contents: Contents, distances: Distances, among: Tensor | None) -> int:
    """How many nodes share their point, up to rounding, with one at a positive distance."""
    # Along a generic line, equal points follow one another.
    direction = torch.arange(2, contents.raw.size(1) + 2, dtype=torch.float64).log()
    place = torch.cat([rows.double() @ direction for rows in contents.raw.split(1 << 16)])
    order = torch.from_numpy(np.lexsort((place.numpy(), contents.component.numpy())))
    if among is not None:
        order = order[among[order]]
    ends = torch.stack([order[:-1], order[1:]])
    is_close = place[order].diff().abs() <= _ROUNDING * (place.max() - place.min())
    ends = ends[:, is_close & (contents.component[order].diff() == 0)]
    first, second = contents.raw[ends]
    ends = ends[:, (first - second).abs().amax(1) <= _ROUNDING * contents.raw.std()]

    counts_hops = isinstance(distances, GraphDistances) and not distances.has_lengths
    least = 1 if counts_hops else distances.paired(ends)
    return len(ends[:, contents.estimate(ends) < _COLLAPSE * least].unique())
