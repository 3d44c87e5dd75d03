"""From a finished training to the state of an embedding."""

from dataclasses import replace
from typing import NamedTuple, Self

import torch

from pyg_gmembed._evaluation.calibration import calibrated_rule
from pyg_gmembed._storage.state import EmbeddingState, GraphRecord, History
from pyg_gmembed._warm_start.placing import place
from pyg_gmembed.fitting._extremes import representatives, warn_of_lost_scales
from pyg_gmembed.fitting._problem import Problem
from pyg_gmembed.fitting._recipes import imitation_steps
from pyg_gmembed.fitting._stages import Model
from pyg_gmembed.training import EncodedPoints, FreePoints, Pairs, ProcessGroup, Training

_SAMPLE = 4096  # pairs


class Outcome(NamedTuple):
    """What is kept of a training, so that its searched distances can be freed."""

    points: EncodedPoints | FreePoints
    losses: torch.Tensor
    rounds: int  # of refinement
    sample: list[Pairs]

    @classmethod
    def of(cls, training: Training, group: ProcessGroup) -> Self:
        last = training.stages[-1]
        refining = [stage for stage in training.stages if isinstance(stage.points, FreePoints)]
        assert isinstance(last.points, EncodedPoints | FreePoints)
        sample = last.pairs.draw(0, _SAMPLE, group.rank, group.size)
        return cls(last.points, training.losses, sum(stage.steps for stage in refining), sample)


def finished_state(
    problem: Problem, model: Model, outcome: Outcome, group: ProcessGroup
) -> EmbeddingState:
    """Bring the encoder to the points, and place the nodes that were left out."""
    encoder, decoder = model
    distances, encoder_input = problem.distances, problem.encoder_input
    raw, losses, rounds = outcome.points.raw(), outcome.losses, outcome.rounds
    trained = torch.ones(len(raw), dtype=torch.bool) if problem.allowed is None else problem.allowed
    steps = imitation_steps(problem, rounds)
    EncodedPoints(encoder, encoder_input).imitate(
        raw, trained.nonzero().view(-1), steps, problem.config.seed
    )
    encoder.load_state_dict(group.broadcast(encoder.cpu().state_dict()))

    state = EmbeddingState(
        raw=raw,
        decoder=decoder.cpu().eval(),
        landmarks=problem.landmarks,
        graph=GraphRecord.of(distances, problem.landmarks),
        history=History(problem.holdout, trained & (rounds > 0), losses, len(losses) - rounds),
        encoder=encoder.eval(),
    )
    if rounds:
        raw[~trained] = place(state, encoder_input[~trained], state.component[~trained])
        chosen = representatives(distances, encoder_input, trained)
        is_other = chosen != torch.arange(len(raw))
        raw[is_other] = raw[chosen[is_other]]
        state = replace(state)  # without the points that placing has projected
    warn_of_lost_scales(state, outcome.sample)
    return state


def with_rule(state: EmbeddingState, problem: Problem, group: ProcessGroup) -> EmbeddingState:
    if problem.config.is_worst_case:  # clamping alone makes no pair worse
        return state
    shared = group.sharing_searches(problem.distances)
    return replace(state, rule=calibrated_rule(state, shared, problem.allowed, problem.pairs))
