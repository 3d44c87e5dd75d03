"""Landmarks and their distances for many components at once, and the bounds that follow."""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel, step
from pyg_gmembed._kernels.search import forget, search

# A share and an amount that widen the bounds, the least bound, and whether the table is directed.
Limits = tuple[float, float, float, bool]
Rule = tuple[float, float, float, bool]  # the fields of `AnswerRule`

_INFINITY = np.float32(np.inf).view(np.int32)


@step
def _farthest(dist: Array, nodes: Array, gap: Array) -> int:
    """Fold one landmark's distances into each node's gap to the landmarks, and find the widest."""
    widest, farthest = -1.0, -1
    for k in range(len(nodes)):
        gap[k] = min(gap[k], dist[nodes[k]])
        if gap[k] > widest:
            widest = gap[k]
            farthest = k
    return farthest


@kernel
def component_landmarks(
    offsets: Array,
    heads: Array,
    lengths: Any,
    members: Array,
    starts: Array,
    gaps: Array,
    components: Array,
    columns: tuple[int, int],
    spread: bool,
    state: Any,
    chosen: Array,
    out: Array,
) -> None:
    """Fill the range ``columns`` of landmarks in ``out`` ``[L, N]``, for the listed components.

    Component c is ``members[starts[c]:starts[c + 1]]``. ``out`` and ``gaps`` follow ``members``.
    ``chosen[c]`` holds its landmarks as positions in ``members``, padded with −1. With ``spread``
    they are chosen here: the first is the allowed node farthest from ``chosen[c, 0]``, and each
    later one is farthest from those before. ``gaps`` starts as infinity, or −1 where not allowed.
    """
    dist = state[0]
    for c in components:
        first = starts[c]
        last = starts[c + 1]
        nodes, gap = members[first:last], gaps[first:last]
        if spread and columns[0] == 0:
            count = search(offsets, heads, lengths, members[chosen[c, 0]], -1, state)
            chosen[c, 0] = first + _farthest(dist, nodes, gap.copy())
            forget(state, count)
        for j in range(columns[0], columns[1]):
            if chosen[c, j] < 0:
                continue
            count = search(offsets, heads, lengths, members[chosen[c, j]], -1, state)
            row = out[j, first:last]
            for k in range(len(row)):  # ``out`` has no columns if only the choice is wanted
                row[k] = dist[nodes[k]] if dist[nodes[k]] < np.inf else -1
            if spread and j + 1 < len(out):
                gap[chosen[c, j] - first] = -1.0
                farthest = _farthest(dist, nodes, gap)
                chosen[c, j + 1] = first + farthest if farthest >= 0 else -1
            forget(state, count)


@kernel
def excess_over_bounds(true: Array, sources: Any, targets: Any) -> float:
    """The farthest that ``true`` ``[S, T]`` lies outside the bounds from any landmark.

    ``sources`` ``[S, L]`` and ``targets`` ``[L, T]`` each are the distances from the landmarks, and
    those to them.
    """
    excess = np.zeros(true.shape[1])  # one for each target, so that the loop is vectorised
    for s in range(len(true)):
        for j in range(len(targets[0])):
            from_a, to_a = sources[0][s, j], sources[1][s, j]
            for t in range(len(excess)):
                from_b, to_b, d = targets[0][j, t], targets[1][j, t], true[s, t]
                outside = max(max(from_b - from_a, to_a - to_b) - d, d - (to_a + from_b))
                excess[t] = max(excess[t], outside if d < np.inf else 0.0)
    return excess.max()


@kernel
def narrow_gaps(landmark: Array, inverse: Array, gaps: Array, keeps: bool) -> float:
    """By how much a new landmark would narrow ``gaps`` ``[S, S]`` in all. If it ``keeps``, it does.

    A pair's gap is the relative error of its closest bound, and ``inverse`` has its 1 / d.
    ``landmark`` ``[2, S]`` has the distances from it and to it. With one row for both, only the
    pairs above the diagonal count.
    """
    one = np.float32(1)
    gain = np.zeros(len(gaps), np.float32)  # one for each target, so that the loop is vectorised
    for s in range(len(gaps)):
        start = s + 1 if len(landmark) == 1 else 0
        from_a, to_a = landmark[0, s], landmark[-1, s]
        from_b, to_b = landmark[0, start:], landmark[-1, start:]
        own_inverse, own_gaps, own_gain = inverse[s, start:], gaps[s, start:], gain[start:]
        for t in range(len(own_gaps)):
            below = one - max(from_b[t] - from_a, to_a - to_b[t]) * own_inverse[t]
            above = (to_a + from_b[t]) * own_inverse[t] - one
            narrowed = min(own_gaps[t], abs(min(below, above)))
            own_gain[t] += own_gaps[t] - narrowed
            if keeps:
                own_gaps[t] = narrowed
    total = 0.0
    for value in gain:
        total += value
    return total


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
def answer_pair(estimate: float, table: Array, u: int, v: int, limits: Limits, rule: Rule) -> Any:
    """One pair's answer from its estimate and the landmark table, and its bounds."""
    lower, upper = _bounds(table[u], table[v], limits)
    return _answer(estimate, lower, upper, rule), lower, upper


@lean_kernel
def fill_rises(start: Array, columns: Array, has_path: Array, out: Array) -> None:
    """The most that a coordinate rises from ``start`` ``[F]`` to each of ``columns`` ``[F, N]``."""
    for k in range(len(out)):
        out[k] = 0 if has_path[k] else np.inf
    for f in range(len(start)):
        for k in range(len(out)):
            rise = columns[f, k] - start[f]
            out[k] = rise if rise > out[k] else out[k]
