"""Estimates that need no training."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pyg_gmembed._evaluation.report import Breakdown
from pyg_gmembed._evaluation.scored_pairs import has_held_out_pairs, scored_pairs
from pyg_gmembed._landmarks.choice import choose_landmarks
from pyg_gmembed._sampling import Ladder
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed._storage.graph_fields import compact_table
from pyg_gmembed.distances import Distances
from pyg_gmembed.metrics import MeanDistortion, WorstCaseDistortion

Batches = list[tuple[Tensor, Tensor]]
Scores = dict[str, Any]


def validation_and_test(
    contents: Contents, distances: Distances, held_out: bool
) -> tuple[Batches, Batches]:
    """The reserved pairs are halved: one half chooses settings, and the other is reported.

    A graph whose components are too small to have any uses all its pairs for both.
    """
    is_split = has_held_out_pairs(contents)
    halves: tuple[Batches, Batches] = ([], [])
    for ends, true in scored_pairs(contents, distances, is_split, None):
        for parity, half in enumerate(halves):
            kept = (torch.arange(len(true)) % 2 == parity) | (not is_split)
            half.append((ends[:, kept], true[kept]))
    test = halves[1] if held_out else list(scored_pairs(contents, distances, False, None))
    return halves[0], test


def score(contents: Contents, estimate: Callable[[Tensor], Tensor], batches: Batches) -> Scores:
    """The worst case is that of the estimates, so it is at α = 1 whatever a decoder's own is."""
    mean, worst_case = MeanDistortion(), WorstCaseDistortion()
    breakdown = Breakdown(len(contents.raw))
    for ends, true in batches:
        guess = estimate(ends)
        mean.update(guess, true)
        worst_case.update(guess, true)
        breakdown.update(ends, guess, true, contents.is_unseen(ends))
    return {
        "mean_distortion": float(mean.compute()),
        "worst_case_distortion": float(worst_case.compute()),
        "by_distance": breakdown.by_distance(),
    }


def best_constant(
    contents: Contents, distances: Distances, test: Batches, seed: int
) -> dict[str, Any]:
    """The median of training distances, weighted by 1/d, minimises the mean of abs(c / d − 1)."""
    start = time.perf_counter()
    holdout = contents.reserve if contents.reserve >= 0 else None
    (uniform,) = Ladder(distances, near=0, holdout=holdout, seed=seed).draw(0, 1 << 18)
    dist = uniform.pair_dist.sort().values
    mass = (1 / dist.double()).cumsum(0)
    constant = dist[torch.searchsorted(mass, mass[-1] / 2)]
    cost = {"seconds": time.perf_counter() - start, "bytes_per_node": 0}
    return score(contents, lambda ends: constant.expand(ends.size(1)), test) | cost


def landmark_bounds(
    contents: Contents,
    distances: Distances,
    validation: Batches,
    test: Batches,
    budget: int,
    measure: str,
) -> dict[str, Any]:
    """The best bound and strategy by ``measure``, from the landmarks that ``budget`` bytes hold."""
    count = max(1, budget // contents.require_table().element_size())
    trials = []
    for strategy in ["farthest"] if distances.edges() is None else ["farthest", "degree"]:
        start = time.perf_counter()
        table = compact_table(choose_landmarks(distances, count, strategy).table, distances)
        cost = {"seconds": time.perf_counter() - start, "bytes_per_node": table[0].nbytes}
        for side, name in enumerate(("lower", "upper")):

            def bound(ends: Tensor, side: int = side, table: Tensor = table) -> Tensor:
                return replace(contents, table=table).bounds(ends)[side]

            choice = f"{name} bound, {count} {strategy} landmarks"
            trials.append((score(contents, bound, validation)[measure], choice, bound, cost))
    _, choice, best, cost = min(trials, key=lambda trial: trial[:2])
    return score(contents, best, test) | cost | {"choice": choice}
