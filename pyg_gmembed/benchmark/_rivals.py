"""Scoring an estimate on one graph's pairs, and the estimates that need no training."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pyg_gmembed._evaluation.report import kind_of_pairs
from pyg_gmembed._evaluation.scored_pairs import Selection, is_unseen, scored_pairs
from pyg_gmembed._evaluation.summaries import Breakdown
from pyg_gmembed._landmarks.table import LandmarkTable
from pyg_gmembed._sampling import Ladder
from pyg_gmembed._scores.ratios import MeanDistortion, WorstCaseDistortion
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed.distances import Distances

Estimate = Callable[[Tensor], Tensor]  # of [2, P] pairs


class Judge:
    """One half of a fit's held-out pairs chooses settings, and the other is reported.

    A graph whose components are too small to have any uses all its pairs for both.
    """

    def __init__(self, state: EmbeddingState, distances: Distances, held_out: bool) -> None:
        self.state = state
        self.distances = distances
        can_hold_out = kind_of_pairs(state, Selection(True)) == "held out"
        test = Selection(held_out and can_hold_out)
        self._kind = kind_of_pairs(state, test)
        self._test = list(scored_pairs(state, distances, test))
        self._validation = list(
            scored_pairs(state, distances, Selection(can_hold_out, validates=True))
        )

    def score(self, estimate: Estimate, validates: bool = False) -> dict[str, Any]:
        """The worst case is that of the estimates, so at α = 1 whatever a decoder's own is."""
        mean, worst_case = MeanDistortion(), WorstCaseDistortion()
        breakdown = Breakdown(self.distances.num_nodes)
        for ends, true in self._validation if validates else self._test:
            guess = estimate(ends)
            mean.update(guess, true)
            worst_case.update(guess, true)
            breakdown.update(ends, guess, true, is_unseen(self.state, self.distances, ends))
        return {
            "pairs": self._kind,
            "mean_distortion": float(mean.compute()),
            "worst_case_distortion": float(worst_case.compute()),
            "by_distance": breakdown.by_distance(),
        }


def best_constant(judge: Judge, seed: int) -> dict[str, Any]:
    """The median of training distances, weighted by 1/d, minimises the mean of abs(c / d − 1)."""
    start = time.perf_counter()
    ladder = Ladder(judge.distances, near=0, holdout=judge.state.history.holdout, seed=seed)
    (uniform,) = ladder.draw(0, 1 << 18)
    dist = uniform.pair_dist.sort().values
    mass = (1 / dist.double()).cumsum(0)
    constant = dist[torch.searchsorted(mass, mass[-1] / 2)]
    cost = {"seconds": time.perf_counter() - start, "bytes_per_node": 0}
    return judge.score(lambda ends: constant.expand(ends.size(1))) | cost


def landmark_bounds(judge: Judge, budget: int, measure: str) -> dict[str, Any]:
    """The best bound and strategy by ``measure``, from the landmarks that ``budget`` bytes hold."""
    state, distances = judge.state, judge.distances
    count = max(1, budget // state.landmarks.require_dist().element_size())
    trials = []
    for strategy in ["farthest", "auto", *["degree"] * (distances.edges() is not None)]:
        start = time.perf_counter()
        table = LandmarkTable.choose(distances, count, strategy, holdout=state.history.holdout)
        size = table.require_dist()[0].nbytes
        cost = {"seconds": time.perf_counter() - start, "bytes_per_node": size}
        for side, name in enumerate(("lower", "upper")):

            def bound(ends: Tensor, side: int = side, table: LandmarkTable = table) -> Tensor:
                return replace(state, landmarks=table).bounds(ends)[side]

            choice = f"{name} bound, {count} {strategy} landmarks"
            trials.append((judge.score(bound, validates=True)[measure], choice, bound, cost))
    _, choice, best, cost = min(trials, key=lambda trial: trial[:2])
    return judge.score(best) | cost | {"choice": choice}
