"""What `fit` works out once about its graph, whichever space it then trains."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from pyg_gmembed._support.checks import as_seed
from pyg_gmembed._support.feedback import require_memory, warn
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances.bounds import NUM_LANDMARKS, LandmarkTable, default_count
from pyg_gmembed.distances.ladder import DEFAULT_NEAR, Ladder
from pyg_gmembed.distances.landmarks import sample_rows, suited_strategy, typical_distance
from pyg_gmembed.distances.levels import BLOCK_ENTRIES, Pairs, holdout_for
from pyg_gmembed.embedding.state import EmbeddingState
from pyg_gmembed.embedding.warm_start import LARGE, mean_change, warm_start
from pyg_gmembed.nn import DistortionLoss
from pyg_gmembed.spaces import Space
from pyg_gmembed.training._config import FitConfig
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._objective import Loss, step_kind

# A warm start:
LEAST_EFFORT = 0.15
_LARGE_CHANGE = 0.1  # from here on, it trains for as long as a cold one
_SOURCES_AT_FULL_EFFORT = 3000

# So few, if chosen for their bounds, give many nodes one row, which the encoder cannot tell apart.
FEW_LANDMARKS = 8

# For each uniform pair. On a large graph the encoder serves those, and refinement these.
_NEAR_PAIRS = (0.5, 1.5)

_BYTES_PER_LANDMARK = 2048  # of the encoder's first layer, with its gradient and moments

_WIDE_SPAN = 1e5  # the longest distance over the shortest
_POOR_ERROR = 0.3
_WIDEST_JUMP = 1e6  # from one length to the next: float32 has seven digits
_OVERFLOWING_SPAN = 1e15  # its square nearly leaves float32's range
_HUGE = 1e9  # after a jump, such a length stands for no connection even if most edges have it


@dataclass(frozen=True, eq=False)
class Problem:
    """A graph with the options of `fit`, and all that its stages share."""

    config: FitConfig
    distances: Distances
    landmarks: LandmarkTable
    allowed: Tensor | None  # the mask of nodes to train on
    pairs: Tensor | None  # [2, P]: those that matter most
    holdout: int | None  # the seed of the pairs that training never sees

    # Only in a warm start:
    old_points: Tensor | None = None  # [N, num_floats]
    change: float = 1.0  # the mean relative change in landmark distances

    @classmethod
    def of(
        cls,
        distances: Distances,
        config: FitConfig,
        group: ProcessGroup,
        plain_landmarks: bool = False,
        few_landmarks: int = FEW_LANDMARKS,
    ) -> Self:
        """Choose the landmarks and measure them. Only old checkpoints need the last two."""
        if distances.num_nodes == 0:
            raise ValueError("The graph has no nodes.")
        nodes = config.train_nodes
        allowed = None if nodes is None else distances.lookup.mask(nodes, "train_nodes")
        pairs = None if config.pairs is None else distances.lookup.pairs(config.pairs, "pairs")
        default_width = NUM_LANDMARKS if plain_landmarks else default_count(distances)
        width = config.landmark_count or default_width
        _check_memory(distances, width, config)
        seed = as_seed(config.seed)
        holds_out = not config.is_worst_case  # a pair that training never saw would be the worst

        if config.init is not None:
            start = warm_start(config.init.state, distances, allowed, not plain_landmarks)
            _check_lengths(distances, start.state.landmarks)
            holdout = start.state.history.holdout if holds_out else None
            warm = start.state.raw, mean_change(config.init.state, start)
            return cls(config, distances, start.state.landmarks, allowed, pairs, holdout, *warm)

        holdout = holdout_for(distances, seed) if holds_out else None
        choice = config.landmarks
        is_plain = plain_landmarks or width <= few_landmarks * (1 + distances.directed)
        if is_plain and isinstance(choice, str) and choice == "auto":
            choice = suited_strategy(distances)
        shared = group.sharing_searches(distances)
        landmarks = LandmarkTable.choose(shared, width, choice, seed, allowed, holdout)
        landmarks = landmarks if plain_landmarks else landmarks.rescaled()
        _check_lengths(distances, landmarks)
        return cls(config, distances, landmarks, allowed, pairs, holdout)

    @cached_property
    def spaces(self) -> list[Space]:
        """The spaces to choose among."""
        return self.config.spaces(self.distances.directed)

    @cached_property
    def encoder_input(self) -> Tensor:
        """``[N, L]``: the landmark distances, divided by their component's scale."""
        return self.landmarks.encoder_input()

    @property
    def seen_input(self) -> Tensor:
        """The rows of `encoder_input` that belong to the nodes to train on."""
        return self.encoder_input if self.allowed is None else self.encoder_input[self.allowed]

    @cached_property
    def unit(self) -> float:
        """The decoder's unit of length."""
        init = self.config.init
        return typical_distance(self.seen_input) if init is None else float(init.decoder.unit)

    @cached_property
    def loss(self) -> Loss:
        loss, alpha = self.config.loss, self.config.alpha
        if not isinstance(loss, str):
            return loss
        if loss == "relative" or isinstance(alpha, str):
            return DistortionLoss(loss)
        return DistortionLoss(loss, alpha=alpha, diameter=float(self.seen_input.max()) or 1.0)

    @property
    def effort(self) -> float:
        """The share of a cold start's training that this one needs."""
        return min(max(self.change / _LARGE_CHANGE, LEAST_EFFORT), 1.0)

    @cached_property
    def ladder(self) -> Ladder:
        near = self.config.near
        if near is None:
            near = DEFAULT_NEAR if step_kind(self.loss) == "relative" else 0.0
        fewer_sources = round(self.effort * _SOURCES_AT_FULL_EFFORT)
        return Ladder(
            self.distances,
            near,
            near_pairs=_NEAR_PAIRS[self.distances.num_nodes > LARGE],
            nodes=self.allowed,
            pairs=self.pairs,
            holdout=self.holdout,
            num_sources=None if self.effort == 1 else fewer_sources,
            scale=self.landmarks.node_scale,
            seed=self.config.seed,
        )


def _check_memory(distances: Distances, width: int, config: FitConfig) -> None:
    """Refuse a job that cannot fit in memory, before any search."""
    job = f"An encoder for {width:,} landmarks"
    require_memory(width * _BYTES_PER_LANDMARK, job, "Use fewer.")
    num_nodes = distances.num_nodes
    floats = max(space.num_floats for space in config.spaces(distances.directed))
    needed = num_nodes * (100 + 13 * width + 12 * floats)
    needed += 6 * min(BLOCK_ENTRIES, num_nodes**2)
    cure = "Use fewer landmarks or floats."
    if config.refine:
        needed += num_nodes * (8 * floats + 100) + min(BLOCK_ENTRIES * 4, num_nodes * 2000)
        cure = "Use fewer landmarks or floats, or refine=False."
    require_memory(needed, f"Fitting {num_nodes:,} nodes", cure)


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
    if (edges := distances.edges()) is not None:
        return edges[:, distances.edge_lengths() == 0]
    # They have equal landmark distances, so only those with an equal digest need to be measured.
    digest = torch.zeros(len(table), dtype=torch.float64)
    for number, column in enumerate(table.T):
        digest += column.double() * math.log(number + 2)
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


def _check_lengths(distances: Distances, landmarks: LandmarkTable) -> None:
    """Refuse lengths that float32 cannot hold side by side, such as 1e30 for a closed road."""
    lengths = _lengths_on_paths(distances, landmarks)
    if len(lengths) < 2:
        return
    shorter, longer, median = lengths[:-1], lengths[1:], lengths[(len(lengths) - 1) // 2]
    is_extreme = longer > _OVERFLOWING_SPAN * shorter.clip(max=median)
    # Where every node is a landmark, the bounds give exact answers without the points.
    if (landmarks.nodes >= 0).sum() < distances.num_nodes * (1 + distances.directed):
        is_extreme |= longer > _WIDEST_JUMP * shorter
    is_extreme &= (longer > median) | (longer >= _HUGE)  # a few tiny lengths do no harm
    if is_extreme.any():
        raise ValueError(
            f"Shortest paths take lengths of {shorter[is_extreme][0]:.3g} and of "
            f"{longer[is_extreme][0]:.3g}, and the lengths span more than float32 points can "
            "hold. Remove the edges that stand for no connection, such as closed roads, or shorten "
            "them. In a matrix, give infinity for no path."
        )


def _lengths_on_paths(distances: Distances, landmarks: LandmarkTable) -> np.ndarray:
    """The positive lengths in order, as training sees them, but those too long for any path."""
    if landmarks.counts_hops:
        return np.empty(0)
    table, edges = landmarks.encoder_input(), distances.edges()
    lengths = sample_rows(table).flatten() if edges is None else distances.edge_lengths()
    if edges is not None and landmarks.node_scale is not None:
        lengths = lengths / landmarks.node_scale[edges[0]]
    return np.sort(lengths[(lengths > 0) & (lengths <= 2 * float(table.max()))].numpy())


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
