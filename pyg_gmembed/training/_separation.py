"""Setting a mixture's components apart, which makes its steps cheap and its weights useful."""

import math

import torch
from torch import Tensor

from pyg_gmembed._landmarks.sample import sample_rows
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Mixture

_GAP_PER_DIAMETER = 6.0
_LEAST_GAP = 12.0
_WIDEST_GAP = 30.0  # with learned weights, whose float32 rounding costs gap² times as much
_CLEARANCE = 3.0  # from 4 deviations between components to 12
_NEAR_EXCESS = (
    2.0  # how much larger the weights' share may be for the closest nodes than for far ones
)


def separate(decoder: DistanceDecoder, landmark_dist: Tensor, *, clear: bool = False) -> None:
    """Give a decoder a new `Mixture`, in which mass moves only between neighbouring components.

    The plan is then known without solving for it, so free points get compiled steps. Raw numbers
    change their meaning, so call it before training.

    Learned weights then add an ℓ1 distance to MW2², which is just what a path needs at α = ½, and
    overstates short distances at α = 1. So a learned α starts between the two, and the lower, the
    more scales the graph spans. Hold it there while an encoder is trained.

    It leaves alone other spaces, full covariances, and learned weights above order 2.

    Args:
        decoder: A calibrated decoder. Its ``space`` is replaced, and the old one is left as it is.
        landmark_dist: ``[N, L]``, from which the shortest and longest distances are judged.
        clear: Whether to keep components clear of each other, so that the true W2 is nearly MW2.
            That needs order 2 and equal weights: otherwise a little mass slips from tail to tail.

    >>> decoder, table = DistanceDecoder(Mixture(3)), torch.arange(100.0).view(-1, 1)
    >>> separate(decoder.calibrate(table), table)
    >>> decoder.space.project(torch.zeros(9)).mean, round(decoder.alpha.item(), 2)
    (tensor([-12.,   0.,  12.]), 0.59)
    """
    space = decoder.space
    unit = float(decoder.unit)
    if not isinstance(space, Mixture) or not space.is_separable:
        return
    rows = sample_rows(landmark_dist)
    gap = max(_GAP_PER_DIAMETER * float(rows.max()) / unit, _LEAST_GAP)
    if space.weights == "uniform":
        decoder.space = space.with_gap(gap, _CLEARANCE if clear and space.order == 2 else 1.0)
        return
    decoder.space = space.with_gap(min(gap, _WIDEST_GAP))
    if not decoder.log_alpha.requires_grad:
        return

    shortest = rows.where(rows > 0, math.inf).amin(0)
    span = unit / float(shortest[shortest.isfinite()].median().nan_to_num(unit))
    alpha = (1 + math.log(_NEAR_EXCESS) / math.log(max(span, _NEAR_EXCESS))) / space.order
    with torch.no_grad():
        decoder.log_alpha.fill_(math.log(min(alpha, 1.0)))
