"""Distances that training cannot learn: 0, and those too far apart in size for float32."""

import math

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.feedback import warn
from pyg_gmembed.distances import Distances
from pyg_gmembed.training import Pairs

_WIDE_SPAN = 1e5  # the longest distance over the shortest
_POOR_ERROR = 0.3


def representatives(distances: Distances, table: Tensor, trained: Tensor) -> Tensor:
    """For each node, the one whose point it takes: nodes at distance 0 share a trained one."""
    count = distances.num_nodes
    if not table.is_floating_point():  # hops
        return torch.arange(count)
    ends = _pairs_at_zero(distances, table).numpy()
    if distances.is_zone is not None:  # its neighbours at distance 0 may lie far apart
        ends = ends[:, ~distances.is_zone[ends].any(0)]
    tails, heads = ends
    links = coo_array((np.ones(len(tails), bool), (tails, heads)), (count, count))
    label = connected_components(links, distances.directed, "strong")[1]
    trained_first = np.argsort(~trained.numpy(), kind="stable")
    _, first = np.unique(label[trained_first], return_index=True)
    return torch.from_numpy(trained_first[first][label])


def _pairs_at_zero(distances: Distances, table: Tensor) -> Tensor:
    """``[2, P]``: enough pairs at distance 0 to link all such nodes."""
    # They have equal landmark distances, so only those with an equal digest need to be measured.
    digest = torch.zeros(len(table), dtype=torch.float64)
    for number, column in enumerate(table.T):
        digest += column.double() * math.log(number + 2)
    edges = distances.edges()
    if edges is not None:
        alike = edges[:, digest[edges[0]].isclose(digest[edges[1]], rtol=1e-6, atol=0)]
        return alike[:, distances.paired(alike) == 0]

    found = [torch.empty(2, 0, dtype=torch.long)]
    nodes = digest.argsort()
    while len(nodes):  # measure from the first node of each digest, and go on with those apart
        sizes = digest[nodes].unique_consecutive(return_counts=True)[1]
        firsts = nodes[sizes.cumsum(0) - sizes].repeat_interleave(sizes)
        alike = torch.stack([firsts, nodes])[:, firsts != nodes]
        is_zero = distances.paired(alike) + distances.reversed().paired(alike) == 0
        found += [alike[:, is_zero], alike[:, is_zero].flip(0)]
        nodes = alike[1, ~is_zero]
    return torch.cat(found, 1)


def warn_of_lost_scales(state: EmbeddingState, sample: list[Pairs]) -> None:
    """Warn if distances span many orders of magnitude, and the far or the near pairs are poor."""
    batches = [pairs for pairs in sample if len(pairs.pair_dist)]
    shortest = min((float(pairs.pair_dist.min()) for pairs in batches), default=math.inf)
    span = float(state.landmarks.encoder_input().max()) / shortest
    if span < _WIDE_SPAN:
        return
    with torch.no_grad():
        ratios = [state.decoder(state.points, b.pair_index) / b.pair_dist for b in batches]
    error = max(float((ratio - 1).abs().mean()) for ratio in ratios)
    if not error < _POOR_ERROR:
        warn(
            f"Distances span {math.log10(span):.0f} orders of magnitude, and the points miss the "
            f"shorter ones by {error:.0%} on average. Only the bounds limit those answers. Remove "
            "or shorten the longest edges."
        )
