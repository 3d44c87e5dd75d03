"""From a start and a recipe to the stages that `fit` runs."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pyg_gmembed._sampling import Ladder, PairSource
from pyg_gmembed._support.team import Team
from pyg_gmembed.embedding._recipe import Recipe, Settings
from pyg_gmembed.embedding._start import Start
from pyg_gmembed.nn import DistortionLoss
from pyg_gmembed.training import (
    EncodedPoints,
    FreePoints,
    Loss,
    Objective,
    Ranking,
    Stage,
    Training,
    clear_overlap,
    separate,
)

_BAND_RATES = 1.9, 1.0  # going past the band's edge escapes poor arrangements


@dataclass(frozen=True)
class Job:
    """What a fit shares with the trial fits that choose its space."""

    settings: Settings
    loss: Loss | None
    ladder: Ladder
    allowed: Tensor | None  # the mask of nodes to train on
    seed: int
    device: torch.device
    team: Team


def plan_training(
    job: Job, start: Start, recipe: Recipe, pairs: PairSource, encoder_pairs: PairSource
) -> Training:
    """Lay out the start's space and move it to the device. Training then changes it in place."""
    decoder = start.decoder
    if recipe.separates:  # the gap fixes the space's size
        separate(decoder, start.table if job.allowed is None else start.table[job.allowed])
        if recipe.band_rounds:
            clear_overlap(decoder.space)
    elif start.raw is None:
        nn.init.constant_(decoder.log_scale, math.log(job.settings.init_scale))
    decoder.to(job.device).train()
    encoded = EncodedPoints(start.encoder.to(job.device).train(), start.table)
    worst = DistortionLoss("worst")

    stages = []
    if recipe.encoder_steps:
        loss = worst if job.settings.is_worst_case and not recipe.rounds else job.loss
        objective = Objective(decoder, loss, trains_decoder=recipe.encoder_trains_decoder)
        schedule = recipe.encoder_steps, recipe.encoder_batch, recipe.encoder_rate
        stages.append(Stage(encoded, objective, encoder_pairs, *schedule))
    if not recipe.rounds:
        return Training(stages, job.team.size > 1)

    if recipe.encoder_steps:
        free = FreePoints(encoded)
    elif start.raw is not None:
        free = FreePoints(start.raw)
    else:
        free = FreePoints.from_landmarks(start.table, decoder, recipe.noise, job.seed)
    if mean_rounds := recipe.rounds - recipe.band_rounds:
        ranking = Ranking(job.ladder) if recipe.ranks and job.ladder.has_edges else None
        objective = Objective(decoder, job.loss, ranking, recipe.rounds_train_decoder)
        rounds = mean_rounds, recipe.round_size, recipe.rate, recipe.final_rate
        stages.append(Stage(free, objective, pairs, *rounds))
    if recipe.band_rounds:
        rounds = recipe.band_rounds, recipe.band_round_size, *_BAND_RATES
        stages.append(Stage(free, Objective(decoder, worst), pairs, *rounds))
    return Training(stages, job.team.size > 1)
