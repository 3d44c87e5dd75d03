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
            for k in range(len(nodes)):
                row[k] = dist[nodes[k]] if dist[nodes[k]] < np.inf else -1
            if spread and j + 1 < len(out):
                gap[chosen[c, j] - first] = -1.0
                farthest = _farthest(dist, nodes, gap)
                chosen[c, j + 1] = first + farthest if farthest >= 0 else -1
            forget(state, count)


@kernel
def excess_over_bounds(true: Array, sources: Array, targets: Array) -> float:
    """The farthest that ``true`` ``[S, T]`` lies outside the bounds from any landmark.

    ``sources`` ``[S, L]`` and ``targets`` ``[L, T]`` are the distances to the landmarks.
    """
    excess = np.zeros(true.shape[1])  # one for each target, so that the loop is vectorised
    for s in range(len(true)):
        for j in range(len(targets)):
            a = sources[s, j]
            for t in range(len(excess)):
                b, d = targets[j, t], true[s, t]
                excess[t] = max(excess[t], abs(a - b) - d, d - (a + b))
    return excess.max()


@kernel
def narrow_gaps(column: Array, inverse: Array, gaps: Array, keeps: bool) -> float:
    """By how much a new landmark would narrow ``gaps`` ``[S, S]`` in all. If it ``keeps``, it does.

    A pair's gap is the relative error of its closest bound. ``column`` ``[S]`` has the distances to
    the landmark, and ``inverse`` ``[S, S]`` has 1 / d for the pairs above the diagonal.
    """
    one = np.float32(1)
    gain = np.zeros(len(column), np.float32)  # one for each target, so that the loop is vectorised
    for s in range(len(column)):
        a, others = column[s], column[s + 1 :]
        own_inverse, own_gaps, own_gain = inverse[s, s + 1 :], gaps[s, s + 1 :], gain[s + 1 :]
        for t in range(len(others)):
            below = one - abs(a - others[t]) * own_inverse[t]
            above = (a + others[t]) * own_inverse[t] - one
            narrowed = min(own_gaps[t], abs(min(below, above)))
            own_gain[t] += own_gaps[t] - narrowed
            if keeps:
                own_gaps[t] = narrowed
    total = 0.0
    for value in gain:
        total += value
    return total
