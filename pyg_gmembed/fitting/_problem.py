"""What `fit` works out once about its graph, whichever space it then trains."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from torch import Tensor

from pyg_gmembed._landmarks.choice import suited_strategy
from pyg_gmembed._landmarks.sample import typical_distance
from pyg_gmembed._landmarks.table import NUM_LANDMARKS, LandmarkTable, default_count
from pyg_gmembed._sampling import BLOCK_ENTRIES, DEFAULT_NEAR, Ladder
from pyg_gmembed._sampling.holdout import holdout_for
from pyg_gmembed._support.checks import as_seed
from pyg_gmembed._support.memory import require_memory
from pyg_gmembed._warm_start.carry import mean_change, warm_start
from pyg_gmembed.distances import Distances
from pyg_gmembed.fitting import _thresholds as limits
from pyg_gmembed.fitting._config import FitConfig
from pyg_gmembed.nn import DistortionLoss
from pyg_gmembed.spaces import Space
from pyg_gmembed.training import Loss, ProcessGroup, step_kind

_BYTES_PER_LANDMARK = 2048  # of the encoder's first layer, with its gradient and moments


@dataclass(frozen=True, eq=False)
class Problem:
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
        tailors_landmarks: bool = True,
    ) -> Self:
        """Tailored landmarks are chosen for their bounds, and give unlike components a scale."""
        if distances.num_nodes == 0:
            raise ValueError("The graph has no nodes.")
        nodes = config.train_nodes
        allowed = None if nodes is None else distances.node_mask(nodes, "train_nodes")
        pairs = None if config.pairs is None else distances.node_pairs(config.pairs, "pairs")
        default_width = default_count(distances) if tailors_landmarks else NUM_LANDMARKS
        width = config.landmark_count or default_width
        _check_memory(distances, width, config)
        seed = as_seed(config.seed)
        holds_out = not config.is_worst_case  # a pair that training never saw would be the worst

        if config.init is not None:
            start = warm_start(config.init.state, distances, allowed, tailors_landmarks)
            holdout = start.state.history.holdout if holds_out else None
            warm = start.state.raw, mean_change(config.init.state, start)
            return cls(config, distances, start.state.landmarks, allowed, pairs, holdout, *warm)

        holdout = holdout_for(distances, seed) if holds_out else None
        choice = config.landmarks
        if not tailors_landmarks and isinstance(choice, str) and choice == "auto":
            choice = suited_strategy(distances)
        shared = group.sharing_searches(distances)
        landmarks = LandmarkTable.choose(shared, width, choice, seed, allowed, holdout)
        landmarks = landmarks.rescaled() if tailors_landmarks else landmarks
        return cls(config, distances, landmarks, allowed, pairs, holdout)

    @cached_property
    def spaces(self) -> list[Space]:
        """Those to choose among."""
        return self.config.spaces(self.distances.directed)

    @cached_property
    def encoder_input(self) -> Tensor:
        """``[N, L]``: the landmark distances, divided by their component's scale."""
        return self.landmarks.encoder_input()

    @property
    def seen_input(self) -> Tensor:
        """Those of the nodes to train on."""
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
        """The share of a cold start's training that it needs."""
        return min(max(self.change / limits.LARGE_CHANGE, limits.LEAST_EFFORT), 1.0)

    @cached_property
    def ladder(self) -> Ladder:
        near = self.config.near
        if near is None:
            near = DEFAULT_NEAR if step_kind(self.loss) == "relative" else 0.0
        fewer_sources = round(self.effort * limits.SOURCES_AT_FULL_EFFORT)
        return Ladder(
            self.distances,
            near,
            nodes=self.allowed,
            pairs=self.pairs,
            holdout=self.holdout,
            num_sources=None if self.effort == 1 else fewer_sources,
            scale=self.landmarks.node_scale,
            seed=self.config.seed,
        )


def _check_memory(distances: Distances, width: int, config: FitConfig) -> None:
    """A job that cannot fit is refused before any search."""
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
