"""``fit(graph, "auto")``: short trial fits choose among mixtures."""

import math
from functools import partial

import torch
from torch import Tensor
from tqdm import tqdm

from pyg_gmembed._kernels import hashing
from pyg_gmembed._sampling import Pairs, PairSource, picked
from pyg_gmembed._support.checks import as_seed
from pyg_gmembed.fitting._problem import Problem
from pyg_gmembed.fitting._recipes import plan_stages
from pyg_gmembed.fitting._stages import Model, build_training
from pyg_gmembed.fitting._thresholds import TRIAL_SHARE
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Space
from pyg_gmembed.training import ProcessGroup

_DRAWN = 1 << 20  # uniform pairs, of which one in 64 validates


def best_space(problem: Problem, group: ProcessGroup, bar: tqdm) -> Space:
    """The only one, or the one whose trial fit ends with the least error."""
    spaces = problem.spaces
    if len(spaces) == 1:
        return spaces[0]
    bar.set_description("choosing the space")
    return min(spaces, key=partial(_trial_error, problem, group))


def _trial_error(problem: Problem, group: ProcessGroup, space: Space) -> float:
    plans = [
        plan._replace(steps=math.ceil(TRIAL_SHARE * plan.steps), ranks=False)
        for plan in plan_stages(problem, space)
    ]
    # Where the fit keeps no pair out, it is judged on the pairs that it trains on. So are trials.
    seed = -1 if problem.holdout is None else as_seed(problem.holdout + 1)
    model = Model.initial(problem, space)
    training = build_training(problem, model, plans, group, partial(_Without, seed=seed))
    training.run()

    raw = training.stages[-1].points.raw()
    batches = problem.ladder.draw(0, _DRAWN, group.rank, group.size)
    if problem.config.is_worst_case:
        ratio = torch.cat([_ratios(model.decoder, raw, batch) for batch in batches])
        error = ratio.max() / ratio.min()
    else:
        # Near pairs are left out, as the few that training does not see say little of the rest.
        judged = batches[:1] if problem.pairs is None else [batches[0], batches[-1]]
        error = _mean_error(model.decoder, raw, judged, seed)
    group.average([error])
    return float(error.nan_to_num(math.inf))


def _mean_error(decoder: DistanceDecoder, raw: Tensor, batches: list[Pairs], seed: int) -> Tensor:
    """On the validation pairs, each weighed as in training."""
    total = torch.zeros(())
    weight = 0.0
    for batch in batches:
        if seed >= 0:
            batch = picked(batch, hashing.reserved(*batch.pair_index.numpy(), seed))
        total += batch.weight * (_ratios(decoder, raw, batch) - 1).abs().sum()
        weight += batch.weight * len(batch.pair_dist)
    return total / weight


@torch.no_grad()
def _ratios(decoder: DistanceDecoder, raw: Tensor, pairs: Pairs) -> Tensor:
    decoder = decoder.cpu()
    return decoder(decoder.space.project(raw), pairs.pair_index) / pairs.pair_dist


class _Without(PairSource):
    """A source's pairs, less the validation pairs that a hash with ``seed`` picks."""

    def __init__(self, source: PairSource, seed: int) -> None:
        self._source = source
        self._seed = seed

    def draw(self, step: int, size: int, rank: int = 0, world_size: int = 1) -> list[Pairs]:
        batches = self._source.draw(step, size, rank, world_size)
        return [
            picked(pairs, ~hashing.reserved(*pairs.pair_index.numpy(), self._seed))
            for pairs in batches
        ]
