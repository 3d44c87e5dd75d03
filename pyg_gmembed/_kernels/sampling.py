"""Drawing pairs from distances that are already known, and mining hard negatives among them."""

import numpy as np

from pyg_gmembed._kernels.hashing import below, is_reserved
from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel, step

_RUN, _RUNS_AT_ONCE = 16, 64


@step
def _is_edge(offsets: Array, heads: Array, u: int, v: int) -> bool:
    """A binary search in compressed rows, each of which is sorted."""
    low, high = np.int64(offsets[u]), np.int64(offsets[u + 1])
    while low < high:
        middle = (low + high) // 2
        if heads[middle] < v:
            low = middle + 1
        else:
            high = middle
    return low < offsets[u + 1] and heads[low] == v


@kernel
def hide_forbidden(
    block: tuple[Array, ...], usable: Array, holdout: int, offsets: Array, heads: Array
) -> int:
    """Zero the entries of a block that training may not use, and count the others."""
    sources, targets, row, dist = block
    count = 0
    for s in range(len(sources)):
        own = targets[row[s]]
        known = dist[s]
        for t in range(len(own)):
            is_held_out = is_reserved(sources[s], own[t], holdout)
            if is_held_out:
                is_held_out = not _is_edge(offsets, heads, sources[s], own[t])
            known[t] = known[t] if (known[t] < np.inf) & ~is_held_out else 0
        if usable is not None:
            for t in range(len(own)):
                known[t] = known[t] if usable[own[t]] else 0
        for t in range(len(own)):
            count += known[t] > 0
    return count


@kernel
def draw_scattered(
    sources: Array, targets: Array, row: Array, block: Array, seed: int, ends: Array, dist: Array
) -> int:
    """Draw ``len(dist)`` entries of a block, keep those that are not hidden, and count them.

    Each look-up misses the cache, so it serves a run of entries. Many runs take turns, which keeps
    a source's pairs apart.
    """
    height, width = block.shape
    first, second = ends[0], ends[1]
    entries, target_ids = block.ravel(), targets.ravel()
    run = max(1, min(_RUN, width, len(dist) // (4 * _RUNS_AT_ONCE)))
    source = np.empty(_RUNS_AT_ONCE, np.int64)
    entry_row, target_row, column = np.empty((3, _RUNS_AT_ONCE), np.uint64)
    count = np.uint64(0)
    for turn, start in enumerate(range(0, len(dist), _RUNS_AT_ONCE)):
        if turn % run == 0:
            for k in range(_RUNS_AT_ONCE):
                s = below(seed + 2 * (start + k), height)
                source[k] = sources[s]
                entry_row[k] = s * width
                target_row[k] = row[s] * width
                column[k] = below(seed + 2 * (start + k) + 1, width)
        kept = count
        for k in range(min(_RUNS_AT_ONCE, len(dist) - start)):
            t = column[k]
            first[kept] = source[k]
            second[kept] = target_ids[target_row[k] + t]
            dist[kept] = entries[entry_row[k] + t]
            kept += np.uint64(1)
            t += np.uint64(1)
            column[k] = t if t < np.uint64(width) else np.uint64(0)

        # A second pass, so that no load above waits for the one before it.
        for k in range(count, kept):
            first[count] = first[k]
            second[count] = second[k]
            dist[count] = dist[k]
            count += np.uint64(dist[k] > 0)
    return np.int64(count)


@kernel
def draw_gathered(
    sources: Array,
    targets: Array,
    row: Array,
    block: Array,
    rows: Array,
    columns: Array,
    seed: int,
    count: int,
    ends: Array,
    dist: Array,
) -> int:
    """Draw entries within some ``rows`` and ``columns`` of a block, so that they share few nodes.

    The first ``count`` pairs are drawn already.
    """
    for k in range(len(dist) - count):
        s = rows[below(seed + 2 * k, len(rows))]
        t = columns[below(seed + 2 * k + 1, len(columns))]
        ends[0, count] = sources[s]
        ends[1, count] = targets[row[s], t]
        dist[count] = block[s, t]
        count += dist[count] > 0
    return count


@kernel
def keep_closest(
    seen: tuple[Array, Array, Array], directed: bool, reach: Array, within: float, slots: Array
) -> None:
    """Offer a node's ``slots`` its pairs that are not in ``reach``, but seem ``within`` times it.

    A pair always falls in the same slot, which keeps the one with the lowest estimate. A slot holds
    that estimate's bits, and then the other node's.
    """
    ends, true, estimate = seen
    bits = estimate.view(np.int32)
    mask = slots.shape[1] - 1
    for k in range(len(true)):
        for side in range(1 if directed else 2):
            u = ends[side, k]
            v = ends[1 - side, k]
            if (estimate[k] < within * reach[u]) & (true[k] > reach[u]):
                slot = (u + v) & mask
                slots[u, slot] = min(slots[u, slot], np.int64(bits[k]) << 32 | v)


def compact(values: Array) -> tuple[Array, Array]:
    """The distinct values in the order in which they come, and each entry's place among them."""
    table = np.full(2 << len(values).bit_length(), -1, np.int32)
    distinct, place = np.empty_like(values), np.empty_like(values)
    count = _fill_compact(values, table, distinct, place)
    return distinct[:count].copy(), place


@lean_kernel
def _fill_compact(values: Array, table: Array, distinct: Array, place: Array) -> int:
    """``table`` is an empty hash table, whose size is a power of 2."""
    count = 0
    for k in range(len(values)):
        slot = below(values[k], len(table))
        while table[slot] >= 0 and distinct[table[slot]] != values[k]:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = count
            distinct[count] = values[k]
            count += 1
        place[k] = table[slot]
    return count
