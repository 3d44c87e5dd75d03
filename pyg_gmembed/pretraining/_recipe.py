"""How much each block of features counts, judged without labels, and how they are joined."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, eye_array
from torch import Tensor

from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.linalg import (
    CHUNK,
    cross_product,
    normalize_,
    principal_axes,
    product,
    scale_axes_,
    unit_rows_,
)
from pyg_gmembed.pretraining._attributes import Attributes
from pyg_gmembed.pretraining._columns import FEW_COLUMNS
from pyg_gmembed.pretraining._network import Network
from pyg_gmembed.pretraining._similar import smoothed_among_similar
from pyg_gmembed.pretraining._structure import mixture_features, roles, spectral_blocks

# The blocks' weights. They were chosen on the tuning nodes of benchmarks/labelled.py.
_SPECTRAL = (0.35, 0.7, 0.7, 4.0)
_MIXTURES, _ROLES = 0.4, 0.5  # the first doubles where communities are clear
_UNDIFFUSED, _SIMILAR = 0.7, 0.8
_LEAST_STRUCTURE = 0.3
_CLEAR_COMMUNITIES = 1.2  # the length of a row of the last spectral block, with its weight

_UNDIFFUSED_COLUMNS = 48
_ENOUGH_CORRELATED, _ENOUGH_RELATED = 8, 16  # axes, for a block to count in full
_UNPROVEN_SHARE = 0.05  # of a few attributes that nothing tells from noise
_MARGIN = 1.2  # over the likeness of neighbours that chance gives
_HOPS, _RESTART = 10, 0.1  # of personalised PageRank


class AttributeBlocks(NamedTuple):
    """Rows have a length of about 1. A share from 0 to 1 says how much stands out from chance."""

    undiffused: Tensor
    undiffused_share: float  # by the axes along which columns vary together
    diffused: Tensor
    diffused_share: float  # by the axes along which neighbours are alike


def attribute_blocks(
    attributes: Attributes, network: Network, generator: torch.Generator
) -> AttributeBlocks:
    x = attributes.x
    related = _num_related(x, network.positive.matrix, generator) if x.size(1) else 0
    is_noise = attributes.width > _UNDIFFUSED_COLUMNS and not (related or attributes.num_correlated)
    if is_noise or x.size(1) == 0:
        return AttributeBlocks(x[:, :0], 0.0, x[:, :0], 0.0)
    undiffused = x[:, x.norm(dim=0).topk(min(_UNDIFFUSED_COLUMNS, x.size(1))).indices]
    undiffused_share = min(attributes.num_correlated / _ENOUGH_CORRELATED, 1.0)

    diffused = x[:, :0]
    if related:
        walk = _symmetric(network.positive.matrix + eye_array(len(x), dtype=np.float32))
        diffused = x
        for _ in range(_HOPS):
            diffused = product(walk, diffused).lerp_(x, _RESTART)
        diffused = joined([diffused], min(4 * related, x.size(1), 128))
    diffused_share = min(related / _ENOUGH_RELATED, 1.0)
    return AttributeBlocks(_scaled(undiffused), undiffused_share, _scaled(diffused), diffused_share)


def _scaled(x: Tensor) -> Tensor:
    """Unit rows would lose the size of a few measurements."""
    return unit_rows_(x) if x.size(1) > FEW_COLUMNS else normalize_(x)


def _symmetric(matrix: csr_array) -> csr_array:
    scale = diags_array(matrix.sum(1).clip(1e-20) ** -0.5)
    return (scale @ matrix @ scale).tocsr()


def _num_related(x: Tensor, edges: csr_array, generator: torch.Generator) -> int:
    """Along how many axes neighbours are more alike than they are after shuffling the nodes."""
    walk, x = _symmetric(edges), scale_axes_(x.clone(), 0)
    shuffled = x[torch.randperm(len(x), generator=generator)]
    found, by_chance = (
        torch.linalg.eigvalsh(cross_product(rows, product(walk, rows))) for rows in (x, shuffled)
    )
    deviation = float(2 * walk.power(2).sum()) ** 0.5 / len(x)  # of one axis's, by chance
    return int((found > _MARGIN * by_chance.abs().max().clamp(min=3 * deviation)).sum())


def all_features(
    state: EmbeddingState,
    network: Network,
    given: AttributeBlocks,
    width: int,
    generator: torch.Generator,
) -> Tensor:
    """``[N, width]``, in centred columns and rows whose mean squared length is 1."""
    x, communities = _structure(state, network, width, generator)
    if given.undiffused.size(1) == 0:
        return x

    # Attributes that follow the edges stand in for them. Others lead where communities are faint.
    lead = given.undiffused_share * (1 - communities**2) * (1 - given.diffused_share)
    undiffused_share = max(given.undiffused_share, _UNPROVEN_SHARE)
    blocks = [
        x.mul_(1 - (1 - _LEAST_STRUCTURE) * (given.diffused_share + lead)),
        given.diffused * given.diffused_share**0.5,
        given.undiffused * (_UNDIFFUSED * undiffused_share**0.5 + lead),
    ]
    x = joined(blocks, width)
    if given.diffused_share < 1:
        return x
    similar = smoothed_among_similar(unit_rows_(x), generator)
    return joined([x, unit_rows_(similar).mul_(_SIMILAR)], width)


def _structure(
    state: EmbeddingState, network: Network, width: int, generator: torch.Generator
) -> tuple[Tensor, float]:
    """Features from the edges alone, and how clear their communities are, from 0 to 1."""
    mixtures = unit_rows_(mixture_features(state, network)).half()
    weighted = zip(spectral_blocks(network, generator), _SPECTRAL, strict=True)
    blocks = [block.mul_(weight) for block, weight in weighted]
    far = float(blocks[-1].norm(dim=1).float().square().mean().sqrt())
    communities = min(far / _CLEAR_COMMUNITIES, 1.0)
    blocks.append(mixtures.mul_(_MIXTURES * (1 + communities)))
    blocks.append(roles(network).mul_(_ROLES))
    return joined(blocks, width), communities


def joined(blocks: list[Tensor], width: int) -> Tensor:
    """The principal components of centred blocks side by side, with zeros where they run out."""
    count = len(blocks[0])

    def rows(part: slice) -> Tensor:
        return torch.cat([block[part] for block in blocks], 1)

    axes = principal_axes(rows(slice(None, None, count // (8 * CHUNK) + 1)))[1][:, :width]
    x = torch.zeros(count, width)
    for start in range(0, count, CHUNK):
        part = slice(start, start + CHUNK)
        x[part, : axes.size(1)] = rows(part) @ axes
    return normalize_(x)
