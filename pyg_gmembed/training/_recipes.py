"""The stages that `fit` runs: from a cold start, from a warm one, and for the worst case.

docs/training.md gives the reasons for the numbers.
"""

import copy
import math
from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import torch
from torch import nn

from pyg_gmembed._support.checks import as_seed
from pyg_gmembed.distances.ladder import PairSource
from pyg_gmembed.distances.landmarks import has_hubs, sample_rows
from pyg_gmembed.distances.levels import MAX_SIDE
from pyg_gmembed.embedding.warm_start import LARGE
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, LandmarkEncoder
from pyg_gmembed.spaces import Mixture, Space
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._encoded import EncodedPoints
from pyg_gmembed.training._free import FreePoints, separate
from pyg_gmembed.training._objective import Objective, Ranking, step_kind
from pyg_gmembed.training._problem import LEAST_EFFORT, Problem
from pyg_gmembed.training._stages import Stage, Training
from pyg_gmembed.training._steps import has_gpu_step

# The encoder. Its steps grow with the graph, between these limits.
ENCODER_RATE = 1.5e-2
ENCODER_BATCH = (256, 4096)
ENCODER_STEPS = (150, 1500)  # one for every 20 nodes
OUTLIER_ENCODER_STEPS = (600, 1500)
LARGE_ENCODER = (1000, 16_384)  # steps, and their pairs
HUBS_ENCODER = (400, 16_384)
PURE_ENCODER_STEPS = (1000, 3000)  # 48 √N
IMITATION_STEPS = (60, 250)  # one for every 50 nodes

# Refinement, by where the points start: the rounds, the rate and the final rate.
FROM_LANDMARKS = (400, 0.3, 2e-4)
FROM_ENCODER = (400, 3e-2, 3e-4)
FROM_LARGE_ENCODER = (200, 1e-2, 1e-4)
START_NOISE = 0.05  # added to landmark distances
MOST_RANKED = 20_000  # nodes of a graph with hubs

# Uniform pairs for each node, in all rounds together.
PAIRS = 4000
UNCOMPILED_PAIRS = 1500
UNIFORM_PAIRS = 24_000  # on a small graph, without near pairs
WEIGHTED_PAIRS = (10_000, 20_000)  # on a small graph, for mixtures with learned weights
WEIGHTED_PAIRS_IN_ALL = 20_000_000
HUBS_PAIRS = 2000  # there, the error of such mixtures soon levels off. That of norms does not.
LARGE_PAIRS_IN_ALL = 60_000_000
MOST_PAIRS_IN_ALL = 200_000_000
LEAST_BATCH = 256

# The longest landmark distance over the median one.
OUTLIER = 8  # a step shrinks as 1 / d, so such a node must start in about its place
EXTREME_OUTLIER = 30  # such a node could not even follow a change in α

# The worst case. A pair that is never drawn may be the worst, so each is drawn often.
LEADING_SHARE = 0.25  # of the usual rounds, which run on the mean loss first
WORST_CASE = (400, 1.9, 1.0)  # going past the interval's edge escapes poor arrangements
WORST_CASE_DRAWS = (30, 1000)  # for each pair
WORST_CASE_DRAWS_IN_ALL = 60_000_000
UNCOMPILED_WORST_CASE_DIVISOR = 20
WORST_CASE_NEAR = 0.5  # for a pure encoder, as the worst pairs are mostly near ones


class StagePlan(NamedTuple):
    """A `Stage` in plain values, which a checkpoint can keep."""

    kind: Literal["encoder", "refinement"]
    steps: int
    batch_size: int
    rate: float
    final_rate: float | None = None
    trains_decoder: bool = True
    is_worst_case: bool = False
    near: float = 0.0  # the share of near pairs in an encoder's batches
    ranks: bool = False  # whether refinement ranks neighbours first


def plan_stages(problem: Problem, space: Space) -> list[StagePlan]:
    """The stages of a fit in a given space."""
    recipe = cold if problem.old_points is None else warm
    stages = _in_steps(recipe(problem, space), problem.config.steps)
    return worst_case(problem, space, stages) if problem.config.is_worst_case else stages


def cold(problem: Problem, space: Space) -> list[StagePlan]:
    """Train the encoder, unless landmark distances are a good start already. Then refine."""
    config, count = problem.config, problem.distances.num_nodes
    rows = sample_rows(problem.encoder_input)
    outlying = float(problem.encoder_input.max() / rows[rows > 0].median())
    has_extreme_outlier = outlying > EXTREME_OUTLIER
    batch_size = _clip(count * (count - 1), *ENCODER_BATCH)
    encoder = StagePlan("encoder", 0, batch_size, ENCODER_RATE * config.lr_scale)
    if not config.refine:
        steps = _clip(int(48 * count**0.5), *PURE_ENCODER_STEPS)
        return [encoder._replace(steps=steps, near=config.near or 0.0)]

    if count > LARGE:  # each node meets too few pairs to find its place alone
        (steps, batch_size), schedule = LARGE_ENCODER, FROM_LARGE_ENCODER
    elif outlying > OUTLIER:
        steps, schedule = _clip(count // 20, *OUTLIER_ENCODER_STEPS), FROM_ENCODER
    elif config.encoder is not None or not space.is_like_a_norm:
        steps, schedule = _clip(count // 20, *ENCODER_STEPS), FROM_ENCODER
        if _is_small_world(problem) and _has_learned_weights(space):
            steps, batch_size = HUBS_ENCODER
    else:
        steps, schedule = 0, FROM_LANDMARKS
    # α learns in refinement. Beside an extreme outlier it cannot, so it learns with the encoder.
    encoder = encoder._replace(
        steps=steps,
        batch_size=batch_size,
        trains_decoder=has_extreme_outlier or not space.is_separable,
    )
    refinement = _refinement(problem, space, *schedule)._replace(
        trains_decoder=not has_extreme_outlier
    )
    return [encoder, refinement] if steps else [refinement]


def warm(problem: Problem, space: Space) -> list[StagePlan]:
    """Part of a cold start's last stage. The decoder is held, so points keep their meaning."""
    full = cold(problem, space)[-1]
    if full.final_rate is None:
        rate = problem.effort * full.rate
    else:
        rate = min(problem.change, FROM_ENCODER[1]) * problem.config.lr_scale
        rate = max(rate, full.final_rate)
    return [
        full._replace(steps=round(problem.effort * full.steps), rate=rate, trains_decoder=False)
    ]


def worst_case(problem: Problem, space: Space, usual: list[StagePlan]) -> list[StagePlan]:
    """A short fit for the mean finds the arrangement, and the last stage mends its worst pairs."""
    *first, last = usual
    if last.kind == "encoder":
        near = WORST_CASE_NEAR if problem.config.near is None else problem.config.near
        return [last._replace(is_worst_case=True, near=near)]

    rounds, rate, final_rate = WORST_CASE
    num_pairs = problem.distances.num_nodes**2 // 2
    least, most = (num_pairs * draws for draws in WORST_CASE_DRAWS)
    draws = min(_clip(WORST_CASE_DRAWS_IN_ALL, least, most), 2 * MOST_PAIRS_IN_ALL)
    if not _is_compiled(problem, space):
        draws //= UNCOMPILED_WORST_CASE_DIVISOR
    batch_size = max(LEAST_BATCH, draws // rounds)

    leading_rounds = math.ceil(LEADING_SHARE * last.steps)
    if problem.config.steps is not None:  # the two share the usual stage's rounds
        rounds = math.ceil(last.steps / (1 + LEADING_SHARE))
        leading_rounds = last.steps - rounds
    leading = last._replace(steps=leading_rounds, ranks=False)
    mending = StagePlan("refinement", rounds, batch_size, rate, final_rate, is_worst_case=True)
    return [stage for stage in (*first, leading, mending) if stage.steps]


def imitation_steps(problem: Problem, rounds: int) -> int:
    """How long the encoder learns to give the refined points, once training has ended."""
    if problem.effort == LEAST_EFFORT:
        return 0
    return min(_clip(problem.distances.num_nodes // 50, *IMITATION_STEPS), 3 * rounds)


def _refinement(
    problem: Problem, space: Space, rounds: int, rate: float, final_rate: float
) -> StagePlan:
    config, count = problem.config, problem.distances.num_nodes
    most = LARGE_PAIRS_IN_ALL if count > LARGE else MOST_PAIRS_IN_ALL
    batch_size = max(LEAST_BATCH, min(count * _pairs_per_node(problem, space), most) // rounds)
    # A hub's neighbours cannot all come first, and trying raises the mean error by a quarter.
    ranks = problem.ladder.near > 0 and count <= LARGE and not _is_small_world(problem)
    rates = rate * config.lr_scale, final_rate * config.lr_scale
    return StagePlan("refinement", rounds, batch_size, *rates, ranks=ranks)


def _pairs_per_node(problem: Problem, space: Space) -> int:
    count = problem.distances.num_nodes
    if not _is_compiled(problem, space):
        return UNCOMPILED_PAIRS
    if count <= MAX_SIDE and problem.ladder.near == 0:
        return UNIFORM_PAIRS
    if count <= MAX_SIDE and _has_learned_weights(space):
        return _clip(WEIGHTED_PAIRS_IN_ALL // count, *WEIGHTED_PAIRS)
    return HUBS_PAIRS if _is_small_world(problem) and _has_learned_weights(space) else PAIRS


def _has_learned_weights(space: Space) -> bool:
    return space.is_separable and not space.is_like_a_norm


def _is_small_world(problem: Problem) -> bool:
    """Whether it is large, has hubs, and ``near`` is not given."""
    is_large = problem.distances.num_nodes > MOST_RANKED
    return is_large and problem.config.near is None and has_hubs(problem.distances)


def _in_steps(stages: list[StagePlan], total: int | None) -> list[StagePlan]:
    """One or two stages, stretched to the ``total`` that the user asked for."""
    if total is None:
        return stages
    first = max(round(total * stages[0].steps / sum(stage.steps for stage in stages)), 1)
    counts = zip(stages, (first, total - first), strict=False)
    return [stage._replace(steps=steps) for stage, steps in counts if steps]


def _is_compiled(problem: Problem, space: Space) -> bool:
    device = problem.config.device
    if isinstance(space, Mixture) and space.is_separable:  # as it will be by then
        space = space.with_gap(1.0)
    has_kernel = space.is_separable or space.compiled_geometry() is not None
    if device.type != "cpu":
        has_kernel = has_gpu_step(space, device) and not problem.config.is_worst_case
    return has_kernel and step_kind(problem.loss) == "relative"


def _clip(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)


class Model(NamedTuple):
    """What training changes in place. It shares nothing with the user's objects."""

    encoder: LandmarkEncoder
    decoder: DistanceDecoder

    @classmethod
    def initial(cls, problem: Problem, space: Space) -> Self:
        config = problem.config
        if config.init is not None:
            return cls(*copy.deepcopy((config.init.encoder, config.init.decoder)))
        if config.encoder is not None:
            encoder = copy.deepcopy(config.encoder)
        else:
            generator = torch.Generator().manual_seed(as_seed(config.seed))
            encoder = LandmarkEncoder(
                problem.encoder_input.size(1), copy.deepcopy(space), generator=generator
            )
            for parameter in encoder.network[-1].parameters():
                parameter.detach().mul_(config.init_scale)
        encoder.to("cpu", torch.float32)
        decoder = DistanceDecoder(encoder.space, config.alpha)
        seen = problem.seen_input
        return cls(encoder.calibrate(seen, from_landmarks=False), decoder.calibrate(seen))


def build_training(
    problem: Problem,
    model: Model,
    plans: list[StagePlan],
    group: ProcessGroup,
    filtered: Callable[[PairSource], PairSource] = lambda pairs: pairs,
) -> Training:
    """Turn plans into stages, which draw from the problem's ladder through ``filtered``."""
    encoder, decoder = model
    if problem.old_points is None:  # a gap between components, or else the scale, sizes a new space
        if plans[-1].kind == "refinement" and decoder.space.is_separable:
            separate(decoder, problem.seen_input, clear=plans[-1].is_worst_case)
            encoder.space = decoder.space
        else:
            nn.init.constant_(decoder.log_scale, math.log(problem.config.init_scale))
    decoder.to(problem.config.device).train()
    encoded = EncodedPoints(encoder.to(problem.config.device).train(), problem.encoder_input)
    if plans[0].kind == "encoder":
        free = FreePoints(encoded)
    elif problem.old_points is not None:
        free = FreePoints(problem.old_points)
    else:
        noise = START_NOISE * problem.config.init_scale
        free = FreePoints.from_landmarks(problem.encoder_input, decoder, noise, problem.config.seed)

    def stage(plan: StagePlan) -> Stage:
        ladder = problem.ladder
        loss = DistortionLoss("worst") if plan.is_worst_case else problem.loss
        ranking = Ranking(ladder) if plan.ranks and ladder.has_edges else None
        objective = Objective(decoder, loss, ranking, plan.trains_decoder)
        schedule = plan.steps, plan.batch_size, plan.rate, plan.final_rate
        if plan.kind == "encoder":
            return Stage(encoded, objective, filtered(ladder.gathered(plan.near)), *schedule)
        return Stage(free, objective, filtered(ladder), *schedule)

    return Training([stage(plan) for plan in plans], distributed=group.size > 1)
