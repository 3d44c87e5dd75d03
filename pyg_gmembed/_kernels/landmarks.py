"""Landmarks and their distances for many components in one call."""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, step
from pyg_gmembed._kernels.search import forget, search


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
