"""From a finished training to the state of an embedding."""

from dataclasses import replace

import torch

from pyg_gmembed._evaluation.calibration import calibrated_rule
from pyg_gmembed._storage.state import EmbeddingState, GraphRecord, History
from pyg_gmembed._support.team import Team
from pyg_gmembed._warm_start.placing import place
from pyg_gmembed.fitting._extremes import representatives, warn_of_lost_scales
from pyg_gmembed.fitting._problem import Problem
from pyg_gmembed.fitting._recipes import imitation_steps
from pyg_gmembed.fitting._stages import Model
from pyg_gmembed.training import EncodedPoints, FreePoints, Training


def finished_state(
    problem: Problem, model: Model, training: Training, team: Team
) -> EmbeddingState:
    """Bring the encoder to the points, place the nodes left out, and choose the answer rule."""
    encoder, decoder = model
    distances, encoder_input = problem.distances, problem.encoder_input
    raw = training.stages[-1].points.raw()
    rounds = sum(stage.steps for stage in training.stages if isinstance(stage.points, FreePoints))
    trained = torch.ones(len(raw), dtype=torch.bool) if problem.allowed is None else problem.allowed
    steps = imitation_steps(problem, rounds)
    EncodedPoints(encoder, encoder_input).imitate(
        raw, trained.nonzero().view(-1), steps, problem.config.seed
    )
    encoder.load_state_dict(team.broadcast(encoder.cpu().state_dict()))

    losses = training.losses
    state = EmbeddingState(
        raw=raw,
        decoder=decoder.cpu().eval(),
        landmarks=problem.landmarks,
        graph=GraphRecord.of(distances, problem.landmarks),
        history=History(problem.holdout, trained & (rounds > 0), losses, len(losses) - rounds),
        encoder=encoder.eval(),
    )
    if rounds:
        placed = place(state, encoder_input[~trained], state.component[~trained])
        raw = raw.index_put((~trained,), placed)
        state = replace(state, raw=raw[representatives(distances, encoder_input, trained)])
    warn_of_lost_scales(state, training.stages[-1].pairs, team)
    if problem.config.is_worst_case:  # clamping alone makes no pair worse
        return state
    return replace(state, rule=calibrated_rule(state, distances, problem.allowed, problem.pairs))
