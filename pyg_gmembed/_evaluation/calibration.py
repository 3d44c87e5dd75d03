"""Choosing the rule by which an embedding combines its points and its landmark table."""

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import hashing
from pyg_gmembed._landmarks.rule import AnswerRule, Sample, best_rule
from pyg_gmembed._sampling import Ladder, Pairs, picked
from pyg_gmembed._sampling.holdout import is_reserved
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed.distances import Distances

_SEARCH_TIME = 10**9  # in the unit of `Distances.row_cost`
_SOURCES = (64, 1024)
_DRAWN = 1 << 21  # pairs, of which one in 128 validates
_LEAST_VALIDATED = 700  # nodes: fewer have under 2,000 validation pairs, which mislead by chance
_NEAREST = 4
_SAMPLE = 1 << 15  # pairs


def calibrated_rule(
    state: EmbeddingState,
    distances: Distances,
    allowed: Tensor | None = None,
    favoured: Tensor | None = None,
) -> AnswerRule:
    """The rule that serves validation pairs, ordinary pairs and any ``favoured`` ones best.

    Validation pairs are new to training and the report. Ordinary pairs are what users ask about:
    in a small graph training saw most of them, and there the points deserve more trust.
    """
    if not state.landmarks.require_dist().max() > 0:
        return AnswerRule()
    holdout = state.history.holdout
    num_sources = int(np.clip(_SEARCH_TIME // distances.row_cost(), *_SOURCES))
    ladder = Ladder(distances, near=0, nodes=allowed, num_sources=num_sources, seed=1)
    (drawn,) = ladder.draw(0, min(_DRAWN, 8 * distances.num_nodes**2))
    first, second = drawn.pair_index.numpy()
    is_held_out = is_reserved(first, second, holdout)
    batches = [picked(drawn, np.flatnonzero(~is_held_out)[:_SAMPLE])]
    if holdout is not None and distances.num_nodes >= _LEAST_VALIDATED:
        batches.append(picked(drawn, is_held_out & hashing.for_validation(first, second, holdout)))
    if favoured is not None:
        ends = favoured[:, :: favoured.size(1) // num_sources + 1]
        batches.append(_usable(ends, distances.paired(ends), holdout))

    sources = drawn.pair_index[0].unique()
    dist, nearest = distances.nearest(sources, _NEAREST)
    near_ends = torch.stack([sources.repeat_interleave(_NEAREST), nearest.flatten()])
    near = _usable(near_ends, dist.flatten(), holdout)
    samples = [_sample(state, pairs) for pairs in batches if len(pairs.pair_dist)]
    if not samples:
        return AnswerRule()
    near_sample = _sample(state, near) if len(near.pair_dist) else samples[0]
    return best_rule(samples, near_sample, state.landmarks.counts_hops)


def _usable(ends: Tensor, true: Tensor, holdout: int | None) -> Pairs:
    first, second = ends.numpy()
    is_known = ((true.float() > 0) & true.isfinite()).numpy()
    return picked(Pairs(ends, true.float()), is_known & ~is_reserved(first, second, holdout))


def _sample(state: EmbeddingState, pairs: Pairs) -> Sample:
    numbers = state.estimate(pairs.pair_index), *state.bounds(pairs.pair_index), pairs.pair_dist
    return Sample(*(values.numpy() for values in numbers))
