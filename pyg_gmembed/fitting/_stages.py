"""From a problem and the plans of its stages to a `Training`."""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import nn

from pyg_gmembed._support.checks import as_seed
from pyg_gmembed.fitting._problem import Problem
from pyg_gmembed.fitting._recipes import StagePlan
from pyg_gmembed.fitting._thresholds import START_NOISE
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, LandmarkEncoder
from pyg_gmembed.spaces import Space
from pyg_gmembed.training import (
    EncodedPoints,
    FreePoints,
    Objective,
    PairSource,
    ProcessGroup,
    Ranking,
    Stage,
    Training,
    separate,
)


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
    """The stages draw their pairs from the problem's ladder, ``filtered``."""
    encoder, decoder = model
    if problem.old_points is None:
        _lay_out(problem, model, plans[-1])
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


def _lay_out(problem: Problem, model: Model, last: StagePlan) -> None:
    """Fix the size of a new model's space: by a gap between components, or else by its scale."""
    encoder, decoder = model
    if last.kind == "refinement" and decoder.space.is_separable:
        separate(decoder, problem.seen_input, clear=last.is_worst_case)
        encoder.space = decoder.space
    else:
        nn.init.constant_(decoder.log_scale, math.log(problem.config.init_scale))
