"""The best answer from an estimate and its bounds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyg_gmembed._kernels.answers import fill_answers

_FACTORS = [1.0, *(1 + np.geomspace(0.005, 2, 24)).tolist(), math.inf]
_NUM_LIMITS = 16
_TOLERANCE = 0.005
_NO_ERROR = 1e-6  # less is float32's rounding


class AnswerRule(NamedTuple):
    """With an estimate e and bounds l ≤ d ≤ h, the answer is the first of these that applies.

    1. h, if h ≤ ``upper_factor`` · e, unless e and l are both below ``near_limit``.
    2. l, if ``lower_factor`` · l ≥ e.
    3. e, rounded if the rule ``rounds``, and clamped to the bounds.

    So the default rule only clamps.
    """

    upper_factor: float = 1.0
    lower_factor: float = 1.0
    near_limit: float = 0.0  # spares near pairs, whose upper bound is nearly always a detour
    rounds: bool = False

    def apply(self, estimate: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        answer = np.empty_like(estimate)
        fill_answers(estimate, (lower, upper), tuple(self), answer)
        return answer


class Sample(NamedTuple):
    """``[P]`` numbers for some pairs."""

    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    true: np.ndarray

    def error(self, rule: AnswerRule) -> float:
        answer = rule.apply(self.estimate, self.lower, self.upper)
        return float(np.abs(answer / self.true - 1).mean()) + _NO_ERROR


_PLAIN = [AnswerRule(), AnswerRule(math.inf), AnswerRule(0.0, math.inf)]  # clamped, or one bound


def best_rule(samples: Sequence[Sample], near: Sample, counts_hops: bool) -> AnswerRule:
    """The rule that does best beside the plain ones, on the sample where it does worst."""
    to_beat = [min(map(sample.error, _PLAIN)) for sample in samples]

    def regrets(rule: AnswerRule) -> list[float]:
        ratios = (
            sample.error(rule) / least for sample, least in zip(samples, to_beat, strict=True)
        )
        return sorted(ratios, reverse=True)

    rule = AnswerRule(rounds=counts_hops)
    for _ in range(2):  # the two factors hardly interact
        rule = min((rule._replace(upper_factor=factor) for factor in _FACTORS), key=regrets)
        rule = min((rule._replace(lower_factor=factor) for factor in _FACTORS), key=regrets)
    rule = min([_PLAIN[0], rule._replace(rounds=False), rule, *_PLAIN[1:]], key=regrets)
    # Near pairs hardly count in a mean, and are spared as far as that costs it nothing.
    shortest, longest = np.quantile(near.true, [0.05, 0.99])
    limits = np.geomspace(1.1 * shortest, 1.5 * longest, _NUM_LIMITS)
    rules = [rule, *(rule._replace(near_limit=limit) for limit in limits.tolist())]
    allowed = np.mean(regrets(rule)) + _TOLERANCE
    return min((rule for rule in rules if np.mean(regrets(rule)) <= allowed), key=near.error)
