"""The blocks of features, how much each counts as judged without labels, and how they are joined.

docs/pretraining.md says what each block sees.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, eye_array
from torch import Tensor
from tqdm import tqdm

from pyg_gmembed._support import linalg
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.distances.bounds import LandmarkTable
from pyg_gmembed.distances.landmarks import suited_strategy
from pyg_gmembed.distances.levels import holdout_for
from pyg_gmembed.embedding.features import filled, node_features
from pyg_gmembed.embedding.state import EmbeddingState, GraphRecord, History
from pyg_gmembed.io.graph import InputGraph
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.pretraining._attributes import FEW_COLUMNS, Attributes
from pyg_gmembed.pretraining._network import Network, hub_averse
from pyg_gmembed.spaces import Space
from pyg_gmembed.training import FreePoints, Ladder, Objective, Stage, Training, separate

# The blocks' weights. They were chosen on the tuning nodes of benchmarks/labelled.py.
_SPECTRAL = (0.35, 0.7, 0.7, 4.0)
_MIXTURES, _ROLES = 0.4, 0.5  # the first doubles where communities are clear
_BROAD = 1.15  # times the cube of how clear they are
_UNDIFFUSED, _SIMILAR = 0.7, 0.8
_LEAST_STRUCTURE = 0.3
_CLEAR_COMMUNITIES = 1.2  # the length of a row of the last spectral block, with its weight

_UNDIFFUSED_COLUMNS = 48
_ENOUGH_CORRELATED, _ENOUGH_RELATED = 8, 16  # axes, for a block to count in full
_UNPROVEN_SHARE = 0.05  # of a few attributes that nothing tells from noise
_MARGIN = 1.2  # over the likeness of neighbours that chance gives
_HOPS, _RESTART = 10, 0.1  # of personalised PageRank

_RANK = 128
_ROUNDS = 2  # of subspace iteration
_NEGATIVE_POWER = 0.75  # as in word2vec's negative sampling
_FAR_HOPS = 12
_MIXTURE_HOPS = 8
_BROAD_HOPS, _BROAD_COLUMNS = 80, 64  # a long walk leaves little of the later columns

_NEIGHBORS = 3
_TREES = 2
_LEAF_SIZE = 4096
_SIMILAR_HOPS = 10
_SCANNED = 1 << 22  # pairs at once

_NUM_LANDMARKS = 4
_NUM_SOURCES = 16
_ALPHA = 1.2
_NEAR = 0.4
_NOISE = 0.1
_PAIRS_PER_NODE = 4  # of the top level, in each round
_RATE = 0.3
_FINAL_RATE = 0.003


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
            diffused = linalg.product(walk, diffused).lerp_(x, _RESTART)
        diffused = joined([diffused], min(4 * related, x.size(1), 128))
    diffused_share = min(related / _ENOUGH_RELATED, 1.0)
    return AttributeBlocks(_scaled(undiffused), undiffused_share, _scaled(diffused), diffused_share)


def _scaled(x: Tensor) -> Tensor:
    """Unit rows would lose the size of a few measurements."""
    return linalg.unit_rows_(x) if x.size(1) > FEW_COLUMNS else linalg.normalize_(x)


def _symmetric(matrix: csr_array) -> csr_array:
    scale = diags_array(matrix.sum(1).clip(1e-20) ** -0.5)
    return (scale @ matrix @ scale).tocsr()


def _num_related(x: Tensor, edges: csr_array, generator: torch.Generator) -> int:
    """Along how many axes neighbours are more alike than they are after shuffling the nodes."""
    walk, x = _symmetric(edges), linalg.scale_axes_(x.clone(), 0)
    shuffled = x[torch.randperm(len(x), generator=generator)]
    found, by_chance = (
        torch.linalg.eigvalsh(linalg.cross_product(rows, linalg.product(walk, rows)))
        for rows in (x, shuffled)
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
    similar = smoothed_among_similar(linalg.unit_rows_(x), generator)
    return joined([x, linalg.unit_rows_(similar).mul_(_SIMILAR)], width)


def _structure(
    state: EmbeddingState, network: Network, width: int, generator: torch.Generator
) -> tuple[Tensor, float]:
    """Features from the edges alone, and how clear their communities are, from 0 to 1."""
    mixtures = linalg.unit_rows_(mixture_features(state, network)).half()
    weighted = zip(spectral_blocks(network, generator), _SPECTRAL, strict=True)
    blocks = [block.mul_(weight) for block, weight in weighted]
    far = float(blocks[-1].norm(dim=1).float().square().mean().sqrt())
    communities = min(far / _CLEAR_COMMUNITIES, 1.0)
    blocks.append(mixtures.mul_(_MIXTURES * (1 + communities)))
    blocks.append(roles(network).mul_(_ROLES))
    x = joined(blocks, width)
    del blocks
    if (weight := _BROAD * communities**3) > 0.01:
        x = joined([x, broad_means(x, network).mul_(weight)], width)
    return x, communities


def broad_means(x: Tensor, network: Network) -> Tensor:
    """The leading columns' means at the end of a long lazy walk, which shuns hubs.

    Hubs join all communities, so a plain walk would forget its own long before it has covered it.
    """
    appeal = diags_array(1 / (1 + network.positive.degree.float().numpy()))
    walk = lazy_walk((network.positive.matrix @ appeal).tocsr(), stays_half=True)
    x = x[:, :_BROAD_COLUMNS].contiguous()
    for _ in range(_BROAD_HOPS):
        x = linalg.product(walk, x)
    return linalg.unit_rows_(x)


def joined(blocks: list[Tensor], width: int) -> Tensor:
    """The principal components of centred blocks side by side, with zeros where they run out."""
    count = len(blocks[0])

    def rows(part: slice) -> Tensor:
        return torch.cat([block[part] for block in blocks], 1)

    sample = slice(None, None, count // (8 * linalg.CHUNK) + 1)
    axes = linalg.principal_axes(rows(sample))[1][:, :width]
    x = torch.zeros(count, width)
    for start in range(0, count, linalg.CHUNK):
        part = slice(start, start + linalg.CHUNK)
        x[part, : axes.size(1)] = rows(part) @ axes
    return linalg.normalize_(x)


def mixture_features(state: EmbeddingState, network: Network) -> Tensor:
    """The points' coordinates plus their neighbourhood means, partly whitened."""

    def with_means(x: Tensor) -> Tensor:
        mean = x
        for _ in range(_MIXTURE_HOPS):
            mean = network.positive.mean(mean)
            x += mean
        return x

    return node_features(state, with_means)


def lazy_walk(edges: csr_array, stays_half: bool = False) -> csr_array:
    """A random walk's steps. It stays as if along an edge of typical weight, or half the time."""
    strength = edges.sum(1)
    stay = strength if stays_half else strength / np.diff(edges.indptr).clip(1)
    stay = np.where(strength > 0, stay, 1).astype(np.float32)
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
        further = linalg.product(walk, x)
        if hop <= 2:
            blocks.append(linalg.unit_rows_(x).half())
        x = further
    return [*blocks, x.sub_(x.mean(0)).half()]


def _factorised(edges: csr_array, generator: torch.Generator) -> Tensor:
    """The truncated SVD with which ProNE starts (Zhang et al. 2019)."""
    matrix = edges.copy()
    matrix.data /= edges.sum(1).repeat(np.diff(edges.indptr))
    negative = matrix.sum(0) ** _NEGATIVE_POWER
    matrix.data = np.log(matrix.data * (negative.sum() / negative[matrix.indices]))
    times, transposed = partial(linalg.product, matrix), partial(linalg.product, matrix.T.tocsr())
    x = times(linalg.leading_axes(times, transposed, (matrix.shape[0], _RANK), _ROUNDS, generator))
    linalg.scale_axes_(x, 0.5)
    return linalg.unit_rows_(torch.nn.functional.normalize(x, eps=1e-20, out=x))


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
    return linalg.unit_rows_((x - x.mean(0)) / spread.where(spread > 1e-4, torch.inf))


def nearest_rows(x: Tensor, nodes: Tensor, among: Tensor, k: int) -> Tensor:
    """``[len(nodes), k]``: those of ``among`` at the least Euclidean distance, by a scan."""
    rows = x if len(among) == len(x) else x[among]
    half_squares = rows.norm(dim=1).square() / 2
    parts = nodes.split(max(_SCANNED // max(len(rows), 1), 32))
    gaps = (torch.addmm(half_squares, x[part], rows.T, alpha=-1) for part in parts)
    return among[torch.cat([gap.topk(k, largest=False).indices for gap in gaps])]


def smoothed_among_similar(x: Tensor, generator: torch.Generator) -> Tensor:
    """Rows of unit length, after a walk on the graph that joins each to its nearest."""
    count = len(x)
    trees = [_nearest_in_leaf(x, generator) for _ in range(_TREES if count > _LEAF_SIZE else 1)]
    similarity, found = (torch.cat(parts, 1) for parts in zip(*trees, strict=True))
    found, order = found.sort()
    similarity = similarity.gather(1, order)
    similarity[:, 1:].masked_fill_(found.diff() == 0, -torch.inf)  # several trees found it
    best = found.gather(1, similarity.topk(min(_NEIGHBORS, count - 1)).indices)
    ends = np.arange(count).repeat(best.size(1)), best.flatten().numpy()
    graph = csr_array((np.ones(best.numel(), bool), ends), (count, count))
    walk = lazy_walk((graph + graph.T).astype(np.float32))
    for _ in range(_SIMILAR_HOPS):
        x = linalg.product(walk, x)
    return x


def _nearest_in_leaf(x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Cosines and indices of each node's nearest in its leaf of a random projection tree."""
    shape = len(x), min(_NEIGHBORS, len(x) - 1)
    similarity, found = torch.empty(shape), torch.empty(shape, dtype=torch.long)
    waiting = [torch.randperm(len(x), generator=generator)]
    while waiting:
        nodes = waiting.pop()
        rows = x[nodes]
        if len(nodes) > _LEAF_SIZE:
            first, second = rows[torch.randint(len(nodes), (2,), generator=generator)]
            direction = (rows @ (first - second)) @ rows  # one step towards the principal axis
            waiting += nodes[(rows @ direction).argsort()].tensor_split(2)
            continue
        best = (rows @ rows.T).fill_diagonal_(-torch.inf).topk(shape[1])
        similarity[nodes], found[nodes] = best.values, nodes[best.indices]
    return similarity, found


def trained_mixtures(
    graph: InputGraph, network: Network, space: Space, steps: int, seed: int, bar: tqdm
) -> EmbeddingState:
    """Points that keep the hub-averse distances."""
    distances, landmarks, record = _measured(graph, network)
    count = distances.num_nodes
    decoder = DistanceDecoder(space, _ALPHA).calibrate(landmarks.encoder_input()).float()
    separate(decoder, landmarks.encoder_input())

    holdout = holdout_for(distances, seed)
    largest = int(distances.components().bincount().max())
    num_sources = _NUM_SOURCES * count // largest  # small components cost less
    ladder = Ladder(distances, _NEAR, holdout=holdout, num_sources=num_sources, seed=seed)
    generator = torch.Generator().manual_seed(seed)
    points = FreePoints(_NOISE * torch.randn(count, space.num_floats, generator=generator))
    objective = Objective(decoder, trains_decoder=False)
    size = max(_PAIRS_PER_NODE * count, 256)
    training = Training([Stage(points, objective, ladder, steps, size, _RATE, _FINAL_RATE)])
    bar.reset(steps)
    bar.set_description("mixtures")
    for _ in range(steps):
        training.advance()
        bar.update()

    history = History(holdout, torch.ones(count, dtype=torch.bool), training.losses)
    return EmbeddingState(points.raw(), decoder.eval(), landmarks, record, history)


def with_new_points(
    old: EmbeddingState, old_index: Tensor, graph: InputGraph, network: Network
) -> EmbeddingState:
    """New nodes lie at the mean of their neighbours, and the bounds hold for the new graph."""
    _, landmarks, record = _measured(graph, network)
    history = old.history._replace(holdout=None, refined=old_index >= 0)
    raw = filled(old.raw, old_index, network.positive, old.raw.mean(0))
    return replace(old, raw=raw, landmarks=landmarks, graph=record, history=history, features=None)


def _measured(
    graph: InputGraph, network: Network
) -> tuple[GraphDistances, LandmarkTable, GraphRecord]:
    distances = hub_averse(graph, network)
    landmarks = LandmarkTable.choose(distances, _NUM_LANDMARKS, suited_strategy(distances))
    return distances, landmarks, GraphRecord.of(GraphDistances(graph, directed=False), landmarks)
