"""Vectors for nodes and for pairs, which another model takes as input."""

import warnings

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from pyg_gmembed._kernels import hashing
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed._support.precision import float32_arithmetic
from pyg_gmembed.mixture import GaussianMixture, quantile_features
from pyg_gmembed.spaces import Mixture

_MAX_COLUMNS = 128
_MAX_QUANTILES = 32
_HOPS = 8
_WHITENING = 1 / 3  # each axis is divided by this power of its variance; ½ would equalise them
_LEAST_VARIANCE = 1e-4  # as a share of the largest
_FLOOR = 0.01  # keeps the logarithm of a distance finite at 0
_CHUNK = 1 << 16


@float32_arithmetic()
def node_features(contents: Contents) -> Tensor:
    """``[N, F]``, in centred columns, and in rows whose mean squared length is 1."""
    x = _read_out(contents)
    sizes = contents.component.bincount()
    sums = torch.zeros(len(sizes), x.size(1), dtype=torch.float64)
    for rows, owner in zip(x.split(_CHUNK), contents.component.split(_CHUNK), strict=True):
        sums.index_add_(0, owner, rows.double())
    centres = (sums / sizes[:, None]).to(x.dtype)
    x = (x - centres[contents.component]).float()

    if contents.neighborhoods is not None:
        mean = x
        for _ in range(_HOPS):
            mean = contents.neighborhoods.mean(mean)
            x += mean
    x = _whitened(x)
    _normalize(x)
    if len(sizes) > 1:
        x += _component_centres(sizes, x.size(1))[contents.component]
        _normalize(x)
    return x


def _read_out(contents: Contents) -> Tensor:
    """Raw numbers, unless they depend on an order of components that the distance ignores."""
    space = contents.decoder.space
    if isinstance(space, Mixture) and space.gap and contents.point_shapes is None:
        return contents.raw[:, :-1] if space.weights == "learned" else contents.raw  # one is unused
    if isinstance(points := contents.points, GaussianMixture):
        return quantile_features(points, min(max(_MAX_COLUMNS // points.dim, 2), _MAX_QUANTILES))
    return contents.raw


def _whitened(x: Tensor) -> Tensor:
    """Shrink the few axes that far pairs stretch, as a regularised model would see only those."""
    covariance = sum(rows.T @ rows for rows in map(Tensor.double, x.split(_CHUNK)))
    variance, axes = torch.linalg.eigh(covariance)
    if not variance[-1] > 0:
        return x[:, :_MAX_COLUMNS].contiguous()
    scaled = axes * (variance / variance[-1]).clamp(min=_LEAST_VARIANCE) ** -_WHITENING
    if x.size(1) <= _MAX_COLUMNS:
        return x @ (scaled @ axes.T).float()  # rotated back, as the axes' signs are arbitrary
    signs = axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return x @ (scaled * signs)[:, -_MAX_COLUMNS:].float()


def _normalize(x: Tensor) -> None:
    x -= x.mean(0)
    x /= float(x.norm(dim=1).square().mean().sqrt()) or 1.0


def _component_centres(sizes: Tensor, width: int) -> Tensor:
    """Components share no frame, so each gets a corner of a cube, which tells its nodes apart.

    The largest stays at the origin. So do isolated nodes, about which the graph says nothing.
    """
    bits = hashing.priorities(np.arange(len(sizes) * width), 0) >> 20 & 1
    corners = torch.from_numpy(2 * bits.astype(np.float32) - 1).view(-1, width) / width**0.5
    corners[sizes.argmax()] = 0
    corners[sizes == 1] = 0
    return corners


@float32_arithmetic()
def pair_features(contents: Contents, x: Tensor, ends: Tensor) -> Tensor:
    """The columns that `Embedding.pair_features` lists, for ``[2, P]`` checked pairs."""
    graph = contents.neighborhoods
    if graph is not None and (leaked := int(graph.has_edge(ends).sum())):
        warnings.warn(
            f"{leaked} of the {ends.size(1)} pairs are edges of the embedded graph, so their "
            "features give their labels away. Split the edges first, and embed only those that "
            "carry no label, as RandomLinkSplit(disjoint_train_ratio=0.3) leaves them.",
            stacklevel=4,
        )
    return torch.cat([_columns(contents, x, part) for part in ends.split(_CHUNK, 1)])


def _columns(contents: Contents, x: Tensor, ends: Tensor) -> Tensor:
    share = 1 / (1 + contents.decoder.unit / contents.estimate(ends))
    first, second = x[ends]
    component = contents.component[ends]
    is_split = component[0] != component[1]
    columns = [
        (share + _FLOOR).log(),
        ((first - second).norm(dim=1) + _FLOOR).log(),
        cosine_similarity(first, second),
        is_split,
        is_split * contents.component.bincount()[component].amin(0).log(),
    ]
    if (graph := contents.neighborhoods) is not None:
        degree = graph.degree[ends].log1p()
        adamic_adar = graph.common(ends, 1 / graph.degree.clamp(min=2).log())
        columns += [degree.amin(0), degree.amax(0), adamic_adar.log1p()]
    return torch.stack([column.float() for column in columns], 1)
