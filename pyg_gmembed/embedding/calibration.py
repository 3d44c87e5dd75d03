"""From points to an embedding: their scale, and the rule that joins them with the landmarks."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import hashing
from pyg_gmembed._support.checks import as_seed
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances.bounds import AnswerRule, LandmarkTable, Sample, best_rule, default_count
from pyg_gmembed.distances.ladder import Ladder
from pyg_gmembed.distances.levels import Pairs, is_reserved, picked
from pyg_gmembed.embedding.state import EmbeddingState, GraphRecord, History, arrays_of, exact_of
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Mixture, Normed, Points, Space

_SEARCH_TIME = 10**9  # in the unit of `Distances.row_cost`
_SOURCES = (64, 1024)
_DRAWN = 1 << 21  # pairs, of which one in 128 validates
_LEAST_VALIDATED = 700  # nodes: fewer have under 2,000 validation pairs, which mislead by chance
_RANKS = [0, 1, 2, 3]  # of a source's nearest nodes, which make its near pairs
_RANKS_WITH_ARCS = [1, 3, 7, 15, 31]  # a search settles most of the very nearest
_SAMPLE = 1 << 15  # pairs

_SCALE_SOURCES = 256
_SCALE_PAIRS = 1 << 16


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
    ranks = _RANKS if state.exact is None else _RANKS_WITH_ARCS
    dist, nearest = (found[:, ranks] for found in distances.nearest(sources, ranks[-1] + 1))
    near_ends = torch.stack([sources.repeat_interleave(len(ranks)), nearest.flatten()])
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


def state_of_points(
    z: Points,
    distances: Distances,
    decoder: DistanceDecoder | None,
    holdout: int | None,
    unit: Tensor | None,
) -> EmbeddingState:
    """Copy the points and their decoder, and find landmarks for the bounds."""
    arrays = _checked_arrays(z, distances.num_nodes)
    if not isinstance(decoder, DistanceDecoder | None):
        raise TypeError(f"'decoder' must be a DistanceDecoder, not a {type(decoder).__name__}.")
    own = DistanceDecoder(_space_of(z), 1.0) if decoder is None else copy.deepcopy(decoder)
    own.keep_unit().adopt_unit(unit)
    if isinstance(own.space, Mixture) and not isinstance(z, GaussianMixture):
        raise TypeError(
            "The decoder takes mixtures: pass decoder.space.project(z) for raw numbers."
        )

    holdout = None if holdout is None else as_seed(holdout)
    landmarks = LandmarkTable.choose(distances, default_count(distances), holdout=holdout)
    raw = torch.cat([array.flatten(1) for array in arrays.values()], 1)
    state = EmbeddingState(
        raw=raw if raw.dtype == torch.float64 else raw.float(),
        decoder=own.cpu().eval(),
        landmarks=landmarks,
        graph=GraphRecord.of(distances, landmarks),
        history=History(holdout, torch.zeros(len(raw), dtype=torch.bool), torch.empty(0)),
        point_shapes={name: list(array.shape[1:]) for name, array in arrays.items()},
        exact=exact_of(distances),
    )
    if decoder is None:
        ladder = Ladder(distances, near=0, holdout=holdout, num_sources=_SCALE_SOURCES)
        (pairs,) = ladder.draw(0, _SCALE_PAIRS)
        own.unit.fill_(_best_factor(state.estimate(pairs.pair_index), pairs.pair_dist))
    return replace(state, rule=calibrated_rule(state, distances))


def _best_factor(estimate: Tensor, true: Tensor) -> float:
    """The c that minimises the mean of abs(c · estimate / d − 1), which is a weighted median."""
    ratio = (estimate / true).double().sort().values
    weight = ratio.cumsum(0)
    if not 0 < weight[-1] < math.inf:
        return 1.0
    return 1 / float(ratio[torch.searchsorted(weight, weight[-1] / 2)])


def _checked_arrays(z: Points, num_nodes: int) -> dict[str, Tensor]:
    if not isinstance(z, Tensor | GaussianMixture):
        raise TypeError(
            f"The points must be a tensor or a GaussianMixture, not {type(z).__name__}."
        )
    axes = 1 if isinstance(z, GaussianMixture) else 2
    if len(z.shape) != axes or len(z) != num_nodes:
        raise ValueError(
            f"The graph has {num_nodes} nodes, but the points have shape {list(z.shape)}. "
            "Give one mixture or one vector for each node of the whole graph."
        )
    arrays = arrays_of(z.detach().to("cpu"))
    for array in arrays.values():
        if len(faulty := (~array.isfinite()).flatten(1).any(1).nonzero()):
            raise ValueError(f"The point of node {int(faulty[0])} is not finite.")
    if "weight" in arrays and ((arrays["weight"] < 0).any() or not arrays["weight"].any(1).all()):
        raise ValueError("A mixture has a negative weight, or none above 0.")
    return arrays


def _space_of(z: Points) -> Space:
    if not isinstance(z, GaussianMixture):
        return Normed(z.size(1))
    return Mixture(z.num_components, z.dim, covariance="diagonal" if z.scale is None else "full")
