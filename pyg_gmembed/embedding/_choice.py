"""``fit(graph, "auto")``: short trial fits choose among mixtures."""

import copy
import math
from collections.abc import Iterable

import torch
from torch import Tensor

from pyg_gmembed._kernels import hashing
from pyg_gmembed._sampling import Pairs, PairSource, picked
from pyg_gmembed.embedding._plan import Job, plan_training
from pyg_gmembed.embedding._recipe import choose_recipe, shortened
from pyg_gmembed.embedding._start import Start
from pyg_gmembed.nn import DistanceDecoder

_DRAWN = 1 << 20  # uniform pairs, of which one in 64 validates


def best_start(job: Job, starts: Iterable[Start]) -> Start:
    """The one whose trial fit ends with the least error. It is still untrained."""
    return min(starts, key=lambda start: _trial_error(job, start))


def _trial_error(job: Job, start: Start) -> float:
    recipe = shortened(choose_recipe(start.table, start.decoder.space, job.settings))
    trial = copy.deepcopy(start, {id(start.table): start.table})

    # Where the fit keeps no pair out, it is judged on the pairs that it trains on. So are trials.
    seed = -1 if start.holdout is None else (start.holdout + 1) % 2**63
    pairs = _Without(job.ladder, seed)
    encoder_pairs = _Without(job.ladder.gathered(recipe.encoder_near), seed)
    training = plan_training(job, trial, recipe, pairs, encoder_pairs)
    training.run()

    raw = training.stages[-1].points.raw()
    batches = job.ladder.draw(0, _DRAWN, job.team.rank, job.team.size)
    if job.settings.is_worst_case:
        ratio = torch.cat([_ratios(trial.decoder, raw, batch) for batch in batches])
        error = ratio.max() / ratio.min()
    else:
        # Near pairs are left out, as the few that training does not see say little of the rest.
        judged = [batches[0], batches[-1]] if job.settings.has_pairs else batches[:1]
        error = _mean_error(trial.decoder, raw, judged, seed)
    job.team.average([error])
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
