"""An embedding of points that another model has made."""

import copy
import math

import torch
from torch import Tensor

from pyg_gmembed._landmarks.choice import choose_landmarks, suited_strategy
from pyg_gmembed._landmarks.triangles import triangle_slack
from pyg_gmembed._sampling import Ladder
from pyg_gmembed._storage.contents import Contents, arrays_of
from pyg_gmembed._storage.graph_fields import compact_table, graph_fields
from pyg_gmembed.distances import Distances
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Mixture, Normed, Points, Space

_NUM_LANDMARKS = 64
_SCALE_SOURCES = 256
_SCALE_PAIRS = 1 << 16


def given_contents(
    z: Points,
    distances: Distances,
    decoder: DistanceDecoder | None,
    holdout: int | None,
    length_attr: str | None,
    unit: Tensor | None,
) -> Contents:
    """Copy the points and their decoder, and find landmarks for the bounds."""
    arrays = _checked_arrays(z, distances.num_nodes)
    if not isinstance(decoder, DistanceDecoder | None):
        raise TypeError(f"'decoder' must be a DistanceDecoder, not a {type(decoder).__name__}.")
    own = DistanceDecoder(_space_of(z), 1.0) if decoder is None else copy.deepcopy(decoder)
    own._adopt_unit(unit)
    if isinstance(own.space, Mixture) and not isinstance(z, GaussianMixture):
        raise TypeError(
            "The decoder takes mixtures: pass decoder.space.project(z) for raw numbers."
        )

    landmarks, table = choose_landmarks(distances, _NUM_LANDMARKS, suited_strategy(distances))
    table = compact_table(table, distances)
    raw = torch.cat([array.flatten(1) for array in arrays.values()], 1)
    contents = Contents(
        raw=raw if raw.dtype == torch.float64 else raw.float(),
        point_shapes={name: list(array.shape[1:]) for name, array in arrays.items()},
        encoder=None,
        decoder=own.cpu().eval(),
        refined=torch.zeros(distances.num_nodes, dtype=torch.bool),
        slack=triangle_slack(distances, table),
        reserve=-1 if holdout is None else holdout % 2**63,
        losses=torch.empty(0),
        encoder_steps=0,
        **graph_fields(distances, landmarks, table, length_attr),
    )
    if decoder is None:
        ladder = Ladder(distances, near=0, holdout=holdout, num_sources=_SCALE_SOURCES)
        (pairs,) = ladder.draw(0, _SCALE_PAIRS)
        own.unit.fill_(best_factor(contents.estimate(pairs.pair_index), pairs.pair_dist))
    return contents


def best_factor(estimate: Tensor, true: Tensor) -> float:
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
