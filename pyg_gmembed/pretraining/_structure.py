"""Blocks of features from the edges alone. docs/pretraining.md says what each one sees."""

from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.linalg import leading_axes, product, scale_axes_, unit_rows_
from pyg_gmembed.embedding import node_features
from pyg_gmembed.pretraining._network import Network

_RANK = 128
_ROUNDS = 2  # of subspace iteration
_NEGATIVE_POWER = 0.75  # as in word2vec's negative sampling
_FAR_HOPS = 12
_MIXTURE_HOPS = 8


def mixture_features(state: EmbeddingState, network: Network) -> Tensor:
    """The points' coordinates plus their neighbourhood means, partly whitened."""

    def with_means(x: Tensor) -> Tensor:
        mean = x
        for _ in range(_MIXTURE_HOPS):
            mean = network.positive.mean(mean)
            x += mean
        return x

    return node_features(state, with_means)


def lazy_walk(edges: csr_array) -> csr_array:
    """The steps of a random walk that may also stay, as if along an edge of typical weight."""
    strength = edges.sum(1)
    stay = np.where(strength > 0, strength / np.diff(edges.indptr).clip(1), 1).astype(np.float32)
    return (diags_array(1 / (strength + stay)) @ (edges + diags_array(stay))).tocsr()


def spectral_blocks(network: Network, generator: torch.Generator) -> list[Tensor]:
    """A factorisation of the edges, and its means over one hop, two and twelve.

    The last is not rescaled. It fades as fast as walks mix, so it counts where communities are.
    They are in half precision, as they set the peak memory.
    """
    x = _factorised(network.positive.matrix, generator)
    walk = lazy_walk(network.positive.matrix)
    blocks = []
    for hop in range(_FAR_HOPS):
        further = product(walk, x)
        if hop <= 2:
            blocks.append(unit_rows_(x).half())
        x = further
    return [*blocks, x.sub_(x.mean(0)).half()]


def _factorised(edges: csr_array, generator: torch.Generator) -> Tensor:
    """The truncated SVD with which ProNE starts (Zhang et al. 2019)."""
    matrix = edges.copy()
    matrix.data /= edges.sum(1).repeat(np.diff(edges.indptr))
    negative = matrix.sum(0) ** _NEGATIVE_POWER
    matrix.data = np.log(matrix.data * (negative.sum() / negative[matrix.indices]))
    times, transposed = partial(product, matrix), partial(product, matrix.T.tocsr())
    x = times(leading_axes(times, transposed, (matrix.shape[0], _RANK), _ROUNDS, generator))
    scale_axes_(x, 0.5)
    return unit_rows_(torch.nn.functional.normalize(x, eps=1e-20, out=x))


def roles(network: Network) -> Tensor:
    """Each node's degrees and clustering, and their means over one and two hops."""
    degree = network.positive.degree.float()
    ends, common = network.triangles
    corners = torch.bincount(ends.flatten(), common.repeat(2), len(degree)).float()
    columns = [degree.log1p(), degree.log1p().square(), 1 / (1 + degree)]
    columns.append(corners / (degree * (degree - 1)).clamp(min=1))
    arcs = network.arcs.matrix
    counted = [network.positive.matrix] if (arcs.data != 1).any() else []
    if network.directed:
        counted += [arcs > 0, (arcs > 0).T, (arcs > 0).multiply(arcs.T > 0)]
    if network.has_signs:
        counted += [arcs < 0, (arcs < 0).T]
    columns += [torch.from_numpy(matrix.sum(1)).float().log1p() for matrix in counted]

    own = torch.stack(columns, 1)
    one_hop = network.positive.mean(own)
    x = torch.cat([own, one_hop, network.positive.mean(one_hop)], 1)
    spread = x.std(0, correction=0)
    return unit_rows_((x - x.mean(0)) / spread.where(spread > 1e-4, torch.inf))
