"""From an estimate and two rows of landmark distances to the best answer."""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array, lean_kernel, step

# A share and an amount that widen the bounds, the least bound, and whether the table is directed.
Limits = tuple[float, float, float, bool]
Rule = tuple[float, float, float, bool]  # the fields of `AnswerRule`

_INFINITY = np.float32(np.inf).view(np.int32)


@step
def _symmetric(first: Array, second: Array, share: float) -> tuple[Any, Any]:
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
    return lower, upper


@step
def _directed(first: Array, second: Array, share: float) -> tuple[Any, Any]:
    """Directed bounds, from rows whose columns alternate between from and to a landmark."""
    lower, upper = np.int32(0), _INFINITY
    for j in range(len(first)):
        a, b = np.float32(first[j]), np.float32(second[j])
        below = np.float32((a - b if j & 1 else b - a) - (a + b) * share).view(np.int32)
        lower = max(lower, below if (a >= 0) & (b >= 0) else np.int32(0))
    for j in range(len(first) // 2):
        a, b = np.float32(first[2 * j + 1]), np.float32(second[2 * j])
        above = np.float32(a + b + (a + b) * share).view(np.int32)
        upper = min(upper, above if (a >= 0) & (b >= 0) else _INFINITY)
    return lower, upper


@step
def _bounds(first: Array, second: Array, limits: Limits) -> tuple[Any, Any]:
    """The lower and the upper bound that the triangle inequality gives."""
    share, amount, least = np.float32(limits[0]), np.float32(limits[1]), np.float32(limits[2])
    if limits[3]:
        lower, upper = _directed(first, second, share)
    else:
        lower, upper = _symmetric(first, second, share)
    widened = np.int32(lower).view(np.float32) - amount
    return max(widened, least), np.int32(upper).view(np.float32) + amount


@step
def _answer(guess: float, lower: float, upper: float, rule: Rule) -> float:
    upper_factor, lower_factor, near_limit, rounds = rule
    is_near = max(guess, lower) < near_limit
    if upper <= upper_factor * guess and upper < np.inf and not is_near:
        guess = upper
    elif lower_factor * lower >= guess:
        guess = lower
    return min(max(np.rint(guess) if rounds else guess, lower), upper)


@lean_kernel
def fill_bounds(table: Array, ends: tuple[Array, Array], limits: Limits, out: Array) -> None:
    for k in range(len(ends[0])):
        out[0][k], out[1][k] = _bounds(table[ends[0][k]], table[ends[1][k]], limits)


@lean_kernel
def fill_answers(estimate: Array, bounds: tuple[Array, Array], rule: Rule, out: Array) -> None:
    for k in range(len(out)):
        out[k] = _answer(estimate[k], bounds[0][k], bounds[1][k], rule)


@lean_kernel
def answer_pair(estimate: float, table: Array, u: int, v: int, limits: Limits, rule: Rule) -> float:
    """One pair's answer from its estimate and the landmark table, in one call from Python."""
    lower, upper = _bounds(table[u], table[v], limits)
    return _answer(estimate, lower, upper, rule)


@lean_kernel
def fill_rises(start: Array, columns: Array, has_path: Array, out: Array) -> None:
    """The most that a coordinate rises from ``start`` ``[F]`` to each of ``columns`` ``[F, N]``."""
    for k in range(len(out)):
        out[k] = 0 if has_path[k] else np.inf
    for f in range(len(start)):
        for k in range(len(out)):
            rise = columns[f, k] - start[f]
            out[k] = rise if rise > out[k] else out[k]
