"""Quantiles of univariate mixtures."""

import math

import numpy as np

from pyg_gmembed._kernels.jit import Array, lean_kernel, step
from pyg_gmembed._kernels.threads import run_parts, share

_REACH = 40.0  # in deviations: no float64 mass lies beyond


@step
def _quantile(weight: Array, mean: Array, std: Array, level: float) -> float:
    """Newton's method inside a shrinking bracket. The upper half is solved from its own tail."""
    low = math.inf
    high = -math.inf
    x = 0.0
    for k in range(len(weight)):
        low = min(low, mean[k] - _REACH * std[k])
        high = max(high, mean[k] + _REACH * std[k])
        x += weight[k] * mean[k] + 0.0 * std[k]
    if math.isnan(x + level):
        return math.nan
    if level == 0.0 or level == 1.0:
        return math.inf if level else -math.inf
    sign, tail = (1.0, level) if level <= 0.5 else (-1.0, 1.0 - level)
    last_move = high - low
    for _ in range(200):
        mass = density = 0.0
        for k in range(len(weight)):
            z = (x - mean[k]) / std[k]
            mass += weight[k] * 0.5 * math.erfc(-sign * z / math.sqrt(2.0))
            density += weight[k] * math.exp(-0.5 * z * z) / (std[k] * math.sqrt(2.0 * math.pi))
        excess = sign * (mass - tail)
        low, high = (x, high) if excess < 0 else (low, x)
        guess = x - excess / density
        if not (low <= guess <= high and abs(guess - x) <= 0.5 * last_move):
            guess = 0.5 * (low + high)
        elif abs(excess) <= 1e-15 * tail:
            return guess
        if guess == x:
            break
        x, last_move = guess, abs(guess - x)
    return x


@lean_kernel
def _quantiles(
    weight: Array, mean: Array, std: Array, level: Array, out: Array, start: int, stop: int
) -> None:
    for k in range(start, stop):
        out[k] = _quantile(weight[k], mean[k], std[k], level[k])


def quantiles(weight: Array, mean: Array, std: Array, level: Array, threads: int) -> Array:
    """The quantile at ``level[k]`` of mixture k, whose deviations are positive."""
    out = np.empty(len(level))
    parts = max(1, min(threads, len(level) // 1000))
    run_parts(
        lambda t: _quantiles(weight, mean, std, level, out, *share(len(out), t, parts)), parts
    )
    return out
