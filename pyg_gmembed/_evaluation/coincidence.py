"""Nodes that lie on one point, though the graph sets them apart."""

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed.distances import Distances

_ROUNDING = 1e-5  # as a share of the points' extent
_COLLAPSE = 0.01  # an estimate below this share of the truth counts as 0


def count_coincident(state: EmbeddingState, distances: Distances, among: Tensor | None) -> int:
    """How many nodes share their point, up to rounding, with one at a positive distance."""
    # Along a generic line, equal points follow one another.
    direction = torch.arange(2, state.raw.size(1) + 2, dtype=torch.float64).log()
    place = torch.cat([rows.double() @ direction for rows in state.raw.split(1 << 16)])
    order = torch.from_numpy(np.lexsort((place.numpy(), state.component.numpy())))
    if among is not None:
        order = order[among[order]]
    ends = torch.stack([order[:-1], order[1:]])
    is_close = place[order].diff().abs() <= _ROUNDING * (place.max() - place.min())
    ends = ends[:, is_close & (state.component[order].diff() == 0)]
    gaps = torch.cat([torch.sub(*state.raw[part]).abs().amax(1) for part in ends.split(1 << 16, 1)])
    ends = ends[:, gaps <= _ROUNDING * state.raw.std()]

    least = distances.paired(ends) if distances.has_lengths else 1
    return len(ends[:, state.estimate(ends) < _COLLAPSE * least].unique())
