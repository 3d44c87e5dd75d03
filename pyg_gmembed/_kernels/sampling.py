"""Drawing a batch of pairs from distances that are already known."""

import numpy as np

from pyg_gmembed._kernels.hashing import is_reserved, scramble
from pyg_gmembed._kernels.jit import Array, kernel, step


@step
def _below(counter: int, limit: int) -> int:
    """A uniform draw from ``range(limit)``, which depends only on the counter."""
    return np.int64(((scramble(counter) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@kernel
def draw_near(
    first: Array,
    second: Array,
    known: Array,
    run: int,
    seed: int,
    index: Array,
    dist: Array,
    count: int,
) -> None:
    """Fill the first ``count`` pairs from a list, in runs of neighbouring entries."""
    for k in range(count):
        pick = (_below(seed + k // run, len(first)) + k % run) % len(first)
        index[0, k], index[1, k], dist[k] = first[pick], second[pick], known[pick]


@kernel
def draw_far(
    sources: Array,
    first: Array,
    size: Array,
    spot: Array,
    block: Array,
    members: Array,
    reserve: int,
    side: int,
    seed: int,
    index: Array,
    dist: Array,
    done: int,
) -> int:
    """Fill the pairs after ``done`` from a block, and return how many there then are.

    With ``side`` above 0 they lie in that many of its rows and columns. Pairs at distance 0 and
    reserved ones are drawn again, from the whole block, a bounded number of times.
    """
    height, width = block.shape
    for attempt in range(64):
        start = done
        wanted = len(dist) - start
        # The look-ups miss the cache, so they get a loop without branches, where they overlap.
        for k in range(start, len(dist)):
            a, b = seed + 2 * k, seed + 2 * k + 1
            if side and attempt < 4:
                a, b = -1 - _below(a, side), -1 - side - _below(b, side)
                a, b = a + (seed & -(1 << 40)), b + (seed & -(1 << 40))
            index[0, k], index[1, k] = _below(a, height), _below(b, width)
        for k in range(start, len(dist)):
            dist[k] = block[index[0, k], index[1, k]]
        for k in range(start, len(dist)):
            s = index[0, k]
            u, v = sources[s], members[first[s] + int(spot[index[1, k]] * size[s])]
            index[0, done], index[1, done], dist[done] = u, v, dist[k]
            done += 0 < dist[k] < np.inf and not is_reserved(u, v, reserve)
        seed += 2 * len(dist)
        if done - start == wanted:
            break
    return done


@kernel
def compact(values: Array) -> tuple[Array, Array]:
    """The distinct values in the order in which they come, and each entry's place among them."""
    size = 2
    while size < 2 * len(values):
        size *= 2
    table, count = np.full(size, -1, np.int32), 0
    distinct, place = np.empty_like(values), np.empty_like(values)
    for k in range(len(values)):
        slot = _below(values[k], size)
        while table[slot] >= 0 and distinct[table[slot]] != values[k]:
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot], distinct[count] = count, values[k]
            count += 1
        place[k] = table[slot]
    return distinct[:count].copy(), place


@kernel
def keep_closest(
    ends: Array, true: Array, estimate: Array, reach: Array, intruder: Array, closeness: Array
) -> None:
    """Offer each pair to both its nodes' slots, unless it is within that node's ``reach``.

    A pair always falls in the same slot, which keeps the one with the lowest estimate.
    """
    mask = intruder.shape[1] - 1
    for k in range(len(true)):
        slot = (ends[0, k] + ends[1, k]) & mask
        for side in range(2):
            u, v = ends[side, k], ends[1 - side, k]
            if estimate[k] < closeness[u, slot] and true[k] > reach[u]:
                intruder[u, slot], closeness[u, slot] = v, estimate[k]
