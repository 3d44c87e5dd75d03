"""The three recipes, each from a `Problem` to its stages: cold, warm and for the worst case."""

import math
from typing import Literal, NamedTuple

from pyg_gmembed._landmarks.choice import has_hubs
from pyg_gmembed._landmarks.sample import sample_rows
from pyg_gmembed._sampling import MAX_SIDE
from pyg_gmembed.fitting import _thresholds as limits
from pyg_gmembed.fitting._problem import Problem
from pyg_gmembed.spaces import Mixture, Space
from pyg_gmembed.training import has_gpu_step, step_kind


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
    recipe = cold if problem.old_points is None else warm
    stages = _in_steps(recipe(problem, space), problem.config.steps)
    return worst_case(problem, space, stages) if problem.config.is_worst_case else stages


def cold(problem: Problem, space: Space) -> list[StagePlan]:
    """Train the encoder, unless landmark distances are a good start already. Then refine."""
    config, count = problem.config, problem.distances.num_nodes
    rows = sample_rows(problem.encoder_input)
    outlying = float(problem.encoder_input.max() / rows[rows > 0].median())
    has_extreme_outlier = outlying > limits.EXTREME_OUTLIER
    batch_size = _clip(count * (count - 1), *limits.ENCODER_BATCH)
    encoder = StagePlan("encoder", 0, batch_size, limits.ENCODER_RATE * config.lr_scale)
    if not config.refine:
        steps = _clip(int(48 * count**0.5), *limits.PURE_ENCODER_STEPS)
        return [encoder._replace(steps=steps, near=config.near or 0.0)]

    if count > limits.LARGE:  # each node meets too few pairs to find its place alone
        steps, schedule = limits.LARGE_ENCODER_STEPS, limits.FROM_LARGE_ENCODER
    elif outlying > limits.OUTLIER:
        steps, schedule = _clip(count // 20, *limits.OUTLIER_ENCODER_STEPS), limits.FROM_ENCODER
    elif config.encoder is not None or not space.is_like_a_norm:
        steps, schedule = _clip(count // 20, *limits.ENCODER_STEPS), limits.FROM_ENCODER
    else:
        steps, schedule = 0, limits.FROM_LANDMARKS
    # α learns in refinement. Beside an extreme outlier it cannot, so it learns with the encoder.
    encoder = encoder._replace(
        steps=steps, trains_decoder=has_extreme_outlier or not space.is_separable
    )
    refinement = _refinement(problem, space, *schedule)._replace(
        trains_decoder=not has_extreme_outlier
    )
    return [encoder, refinement] if steps else [refinement]


def warm(problem: Problem, space: Space) -> list[StagePlan]:
    """A part of the last stage alone. The decoder is held, so that points keep their meaning."""
    full = cold(problem, space)[-1]
    if full.final_rate is None:
        rate = problem.effort * full.rate
    else:
        rate = min(problem.change, limits.FROM_ENCODER.rate) * problem.config.lr_scale
        rate = max(rate, full.final_rate)
    return [
        full._replace(steps=round(problem.effort * full.steps), rate=rate, trains_decoder=False)
    ]


def worst_case(problem: Problem, space: Space, usual: list[StagePlan]) -> list[StagePlan]:
    """A short fit for the mean finds the arrangement, and the last stage mends its worst pairs."""
    *first, last = usual
    if last.kind == "encoder":
        near = limits.WORST_CASE_NEAR if problem.config.near is None else problem.config.near
        return [last._replace(is_worst_case=True, near=near)]

    rounds, rate, final_rate = limits.BAND
    num_pairs = problem.distances.num_nodes**2 // 2
    least, most = (num_pairs * draws for draws in limits.BAND_DRAWS)
    draws = min(_clip(limits.BAND_DRAWS_IN_ALL, least, most), 2 * limits.MOST_PAIRS_IN_ALL)
    if not _is_compiled(problem, space):
        draws //= limits.UNCOMPILED_BAND_DIVISOR
    batch_size = max(limits.LEAST_BATCH, draws // rounds)

    leading_rounds = math.ceil(limits.LEADING_SHARE * last.steps)
    if problem.config.steps is not None:  # the two share the usual stage's rounds
        rounds = math.ceil(last.steps / (1 + limits.LEADING_SHARE))
        leading_rounds = last.steps - rounds
    leading = last._replace(steps=leading_rounds, ranks=False)
    band = StagePlan("refinement", rounds, batch_size, rate, final_rate, is_worst_case=True)
    return [stage for stage in (*first, leading, band) if stage.steps]


def imitation_steps(problem: Problem, rounds: int) -> int:
    """How long the encoder then learns to give the refined points."""
    if problem.effort == limits.LEAST_EFFORT:
        return 0
    return min(_clip(problem.distances.num_nodes // 50, *limits.IMITATION_STEPS), 3 * rounds)


def _refinement(
    problem: Problem, space: Space, rounds: int, rate: float, final_rate: float
) -> StagePlan:
    config, count = problem.config, problem.distances.num_nodes
    num_pairs = min(count * _pairs_per_node(problem, space), limits.MOST_PAIRS_IN_ALL)
    batch_size = max(limits.LEAST_BATCH, num_pairs // rounds)
    # A hub's neighbours cannot all come first, and trying raises the mean error by a quarter.
    is_hard = count > limits.MOST_RANKED and config.near is None and has_hubs(problem.distances)
    ranks = problem.ladder.near > 0 and count <= limits.LARGE and not is_hard
    rates = rate * config.lr_scale, final_rate * config.lr_scale
    return StagePlan("refinement", rounds, batch_size, *rates, ranks=ranks)


def _pairs_per_node(problem: Problem, space: Space) -> int:
    count = problem.distances.num_nodes
    if not _is_compiled(problem, space):
        return limits.UNCOMPILED_PAIRS
    if count <= MAX_SIDE and problem.ladder.near == 0:
        return limits.UNIFORM_PAIRS
    if count <= MAX_SIDE and space.is_separable and not space.is_like_a_norm:
        return _clip(limits.WEIGHTED_PAIRS_IN_ALL // count, *limits.WEIGHTED_PAIRS)
    return limits.PAIRS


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
