"""Points that belong each to one node, and the layout of a mixture that suits them."""

import math
from typing import Self

import torch
from torch import Tensor

from pyg_gmembed._kernels.step import new_table
from pyg_gmembed._support.checks import as_seed
from pyg_gmembed._support.state import State
from pyg_gmembed.distances.landmarks import sample_rows
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Mixture
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._objective import Objective, step_kind
from pyg_gmembed.training._refinement import SAMPLE, MeanLearner, WorstCaseLearner
from pyg_gmembed.training._stages import Learner, TrainedPoints
from pyg_gmembed.training._steps import estimates_of

_GAP_PER_DIAMETER = 6.0
_LEAST_GAP = 12.0
_WIDEST_GAP = 30.0  # with learned weights, whose float32 rounding costs gap² times as much
_CLEARANCE = 3.0  # from 4 deviations between components to 12
_NEAR_EXCESS = 2.0  # how much larger the weights' share may be for close nodes than for far ones


class FreePoints(TrainedPoints):
    """Each node has its own numbers. A step of a stage is a *round*, with a move for every pair.

    Args:
        start: ``[N, num_floats]`` raw numbers, which are copied. Or other points, such as
            `EncodedPoints`, whose numbers are taken when a stage first needs them.

    >>> FreePoints(torch.zeros(10, 3)).raw().shape
    torch.Size([10, 3])
    """

    def __init__(self, start: Tensor | TrainedPoints) -> None:
        self._start = start
        self._table: Tensor | None = None  # with rows padded for the compiled step
        if isinstance(start, Tensor):
            self._restore({"raw": start})

    @classmethod
    def from_landmarks(
        cls, landmark_dist: Tensor, decoder: DistanceDecoder, noise: float = 0.05, seed: int = 0
    ) -> Self:
        """Start each coordinate as the distance to one landmark, as in Fréchet's embedding.

        It suits spaces whose distances grow in proportion to the raw numbers, such as norms.

        Args:
            landmark_dist: ``[N, L]``. Its columns are repeated if there are too few.
            decoder: A calibrated decoder. The points are scaled until its median estimate between
                random nodes is its unit.
            noise: The deviation of added noise, as a share of the decoder's unit.
            seed: Fixes the noise.
        """
        columns = torch.arange(decoder.space.num_floats) % landmark_dist.size(1)
        raw = landmark_dist[:, columns].float()
        if decoder.space.directed:  # no path is far, and the distance to a landmark falls
            raw = raw.where(raw >= 0, raw.amax(0)) * (1 - 2 * (columns % 2))
        else:
            raw = raw.clamp(min=0)
        raw /= float(decoder.unit)
        raw -= raw.mean(0)
        generator = torch.Generator().manual_seed(as_seed(seed))
        raw += noise * torch.randn(raw.shape, generator=generator)
        sample = torch.randint(len(raw), (2, SAMPLE), generator=generator)
        sample = sample[:, sample[0] != sample[1]]
        with torch.no_grad():
            estimate = estimates_of(decoder, raw[sample.flatten()].to(decoder.unit.device))
            estimate = estimate[estimate > 0] if estimate.any() else decoder.unit
            return cls(raw / float((estimate.median() / decoder.unit) ** decoder.alpha))

    def raw(self) -> Tensor:
        """``[N, num_floats]`` on the CPU: a copy of the numbers."""
        return self._padded()[:, : self._num_floats].to("cpu", copy=True).contiguous()

    def _padded(self) -> Tensor:
        if self._table is None:
            assert isinstance(self._start, TrainedPoints)
            self._restore({"raw": self._start.raw()})
        assert self._table is not None
        return self._table

    def _learner(self, objective: Objective, group: ProcessGroup) -> Learner:
        self._table = self._padded().to(objective.decoder.unit.device)
        space = objective.decoder.space
        if self._num_floats != space.num_floats:
            raise ValueError(
                f"The points have {self._num_floats} floats, but {space} takes {space.num_floats}."
            )
        if objective.ranking is not None and len(objective.ranking._reach) != len(self._table):
            raise ValueError(
                f"There are {len(self._table)} points, but the ranking has "
                f"{len(objective.ranking._reach)} nodes."
            )
        learner = WorstCaseLearner if step_kind(objective.loss) == "worst" else MeanLearner
        return learner(self._table, objective, group)

    def _state(self) -> State:
        return {} if self._table is None else {"raw": self.raw()}

    def _restore(self, state: State) -> None:
        if "raw" not in state:
            return
        raw = state["raw"].detach()
        if raw.dim() != 2:
            raise ValueError(f"Raw numbers have shape [N, num_floats], not {list(raw.shape)}.")
        self._num_floats = raw.size(1)
        self._table = torch.from_numpy(new_table(*raw.shape))
        self._table[:, : self._num_floats] = raw


def separate(decoder: DistanceDecoder, landmark_dist: Tensor, *, clear: bool = False) -> None:
    """Give a decoder a new `Mixture`, in which mass moves only between neighbouring components.

    The plan is then known without solving for it, so free points get compiled steps. Raw numbers
    change their meaning, so call it before training.

    Learned weights then add an ℓ1 distance to MW2², which is just what a path needs at α = ½, and
    overstates short distances at α = 1. So a learned α starts between the two, and the lower, the
    more scales the graph spans. Hold it there while an encoder is trained.

    It leaves alone other spaces, full covariances, and learned weights above order 2.

    Args:
        decoder: A calibrated decoder. Its ``space`` is replaced, and the old one is left as it is.
        landmark_dist: ``[N, L]``, from which the shortest and longest distances are judged.
        clear: Whether to keep components clear of each other, so that the true W2 is nearly MW2.
            That needs order 2 and equal weights: otherwise a little mass slips from tail to tail.

    >>> decoder, table = DistanceDecoder(Mixture(3)), torch.arange(100.0).view(-1, 1)
    >>> separate(decoder.calibrate(table), table)
    >>> decoder.space.project(torch.zeros(9)).mean, round(decoder.alpha.item(), 2)
    (tensor([-12.,   0.,  12.]), 0.59)
    """
    space = decoder.space
    unit = float(decoder.unit)
    if not isinstance(space, Mixture) or not space.is_separable:
        return
    rows = sample_rows(landmark_dist)
    gap = max(_GAP_PER_DIAMETER * float(rows.max()) / unit, _LEAST_GAP)
    if space.weights == "uniform":
        decoder.space = space.with_gap(gap, _CLEARANCE if clear and space.order == 2 else 1.0)
        return
    decoder.space = space.with_gap(min(gap, _WIDEST_GAP))
    if not decoder.log_alpha.requires_grad:
        return

    shortest = rows.where(rows > 0, math.inf).amin(0)
    span = unit / float(shortest[shortest.isfinite()].median().nan_to_num(unit))
    alpha = (1 + math.log(_NEAR_EXCESS) / math.log(max(span, _NEAR_EXCESS))) / space.order
    with torch.no_grad():
        decoder.log_alpha.fill_(math.log(min(alpha, 1.0)))
