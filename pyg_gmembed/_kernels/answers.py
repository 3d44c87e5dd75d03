"""From an estimate and two rows of landmark distances to the best answer."""

import numpy as np

from pyg_gmembed._kernels.jit import Array, lean_kernel

_INFINITY = np.float32(np.inf).view(np.int32)


@lean_kernel
def fill_bounds(
    table: Array, ends: tuple[Array, Array], limits: tuple[float, float, float], out: Array
) -> None:
    """Fill ``out`` with what the triangle inequality gives: a lower bound, and an upper one.

    ``limits`` are a share and an amount by which both are widened, and the least lower bound.
    """
    share, amount, least = np.float32(limits[0]), np.float32(limits[1]), np.float32(limits[2])
    for k in range(len(ends[0])):
        first, second = table[ends[0][k]], table[ends[1][k]]
        # Floats above 0 sort as their bits do, and only a maximum of integers is vectorised.
        lower, upper = np.int32(0), _INFINITY
        for j in range(len(first)):
            a, b = np.float32(first[j]), np.float32(second[j])
            is_known = (a >= 0) & (b >= 0)
            margin = (a + b) * share
            below = np.float32(abs(a - b) - margin).view(np.int32)
            above = np.float32(a + b + margin).view(np.int32)
            lower = max(lower, below if is_known else np.int32(0))
            upper = min(upper, above if is_known else _INFINITY)
        out[0][k] = max(np.int32(lower).view(np.float32) - amount, least)
        out[1][k] = np.int32(upper).view(np.float32) + amount


@lean_kernel
def fill_answers(
    estimate: Array, bounds: tuple[Array, Array], rule: tuple[float, float, float, bool], out: Array
) -> None:
    """Fill ``out`` by the rule that `AnswerRule` states."""
    upper_factor, lower_factor, near_limit, rounds = rule
    for k in range(len(out)):
        guess, lower, upper = estimate[k], bounds[0][k], bounds[1][k]
        is_near = max(guess, lower) < near_limit
        if upper <= upper_factor * guess and upper < np.inf and not is_near:
            guess = upper
        elif lower_factor * lower >= guess:
            guess = lower
        out[k] = min(max(np.rint(guess) if rounds else guess, lower), upper)
