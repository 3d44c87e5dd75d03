"""The distinct names and arcs of a long list of edges.

With these, a file is read over twice as fast as with Arrow's dictionaries and NumPy's sort.
A string's *key* is two words: its bytes and length if it has at most 15, or else two hashes.
Arcs are sorted, as scattering them into rows misses the cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyg_gmembed._kernels.hashing import scramble
from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel, prefetch, step
from pyg_gmembed._kernels.threads import run_parts, share

_ONE, _EIGHT = np.uint64(1), np.uint64(8)
_AHEAD = 24  # keys, whose slots are on their way into the cache
_BATCH, _ROWS_PER_THREAD = 1 << 15, 1 << 16

_BUCKET, _MAX_BUCKETS = 1 << 14, 1024  # arcs are first dealt out by their tails' high bits


@step
def _slot(first: np.uint64, second: np.uint64) -> np.uint64:
    return scramble(first + second * np.uint64(0x9E3779B97F4A7C15))


@step
def _word(words: Array, start: int, size: int) -> np.uint64:
    """Up to 8 bytes."""
    mask = (_ONE << _EIGHT * np.uint64(max(min(size, 7), 0))) - _ONE
    return words[start] if size >= 8 else words[start] & mask


@lean_kernel
def _fill_keys(words: Array, offsets: Array, keys: Array) -> None:
    for k in range(len(keys)):
        start = offsets[k]
        size = offsets[k + 1] - start
        first, second = _word(words, start, size), _word(words, start + 8, size - 8)
        for done in range(16, size + 1, 8):
            word = _word(words, start + done, size - done)
            first, second = scramble(first) + second, scramble(second ^ word) + first
        if size > 15:
            first, second = scramble(first + np.uint64(size)), scramble(second) >> _EIGHT
        keys[k, 0], keys[k, 1] = first, second | np.uint64(min(size, 16)) << np.uint64(56)


@lean_kernel
def _number(keys: Array, table: Array, count: int, out: Array) -> int:
    """``table`` ``[2ⁿ, 3]`` has room, and in each used slot a key and its number, from 1."""
    mask = np.uint64(len(table) - 1)
    for k in range(len(keys)):
        ahead = min(k + _AHEAD, len(keys) - 1)
        prefetch(table, 3 * np.int64(_slot(keys[ahead, 0], keys[ahead, 1]) & mask))
        first, second = keys[k, 0], keys[k, 1]
        slot = _slot(first, second) & mask
        while ((table[slot, 0] != first) | (table[slot, 1] != second)) & (table[slot, 2] != 0):
            slot = (slot + _ONE) & mask
        if table[slot, 2] == 0:
            count += 1
            table[slot, 0], table[slot, 1], table[slot, 2] = first, second, count
        out[k] = table[slot, 2] - _ONE
    return count


def _string_keys(data: Array, offsets: Array, rows: int) -> Array:
    """``[2 · rows, 2]``, row by row, for two columns whose bytes lie one after the other."""
    padded = np.concatenate([data, np.zeros(16, np.uint8)])
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))  # one starts at every byte
    keys = np.empty((rows, 2, 2), np.uint64)
    for side in range(2):
        _fill_keys(words, offsets[side * rows :], keys[:, side])
    return keys.reshape(-1, 2)


class Numbering:
    """Gives each distinct key the next number."""

    def __init__(self) -> None:
        self.count = 0
        self._table = np.zeros((0, 3), np.uint64)
        self._keys = [np.empty((0, 2), np.uint64)]

    def numbers(self, keys: Array) -> tuple[Array, Array]:
        """Each key's number, and the places of those that are new."""
        if 3 * (self.count + len(keys)) > 2 * len(self._table):
            self._table = np.zeros((4 << (self.count + len(keys)).bit_length(), 3), np.uint64)
            _number(self.keys(), self._table, 0, np.empty(self.count, np.int32))
        out, known = np.empty(len(keys), np.int32), self.count
        self.count = _number(keys, self._table, known, out)
        new = np.flatnonzero(out >= known)
        new = new[np.diff(np.maximum.accumulate(out[new]), prepend=-1) > 0]
        self._keys.append(keys[new])
        return out, new

    def keys(self) -> Array:
        return np.concatenate(self._keys)


def distinct_texts(sides: Sequence[Any], threads: int) -> tuple[Any, Array]:
    """The texts of two Arrow columns in the order in which they come, and ``[2, E]`` numbers."""
    import pyarrow as pa

    table = pa.table(list(sides), ["tail", "head"])
    codes = np.empty((2, len(table)), np.int32)
    parts = max(1, min(threads, len(table) // _ROWS_PER_THREAD))
    spans = [slice(*share(len(table), part, parts)) for part in range(parts)]
    numberings, names = [Numbering() for _ in spans], {}

    def work(part: int) -> None:
        names[part] = _number_rows(table[spans[part]], numberings[part], codes[:, spans[part]])

    run_parts(work, parts)
    for part in range(1, parts):
        numbers, new = numberings[0].numbers(numberings[part].keys())
        for side in codes[:, spans[part]]:
            numbers.take(side, out=side, mode="clip")
        names[part] = names[part].take(new)
    return pa.concat_arrays([names[part] for part in range(parts)]), codes


def _number_rows(table: Any, numbering: Numbering, codes: Array) -> Any:
    import pyarrow as pa

    names, done = [], 0
    for batch in filter(len, table.to_batches(_BATCH)):
        size = len(batch)
        both = pa.concat_arrays([cells.cast(pa.large_string()) for cells in batch.columns])
        _, offsets, data = both.buffers()
        keys = _string_keys(np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64), size)
        found, new = numbering.numbers(keys)
        codes[:, done : done + size] = found.reshape(size, 2).T
        names.append(both.take(new // 2 + new % 2 * size))
        done += size
    return pa.concat_arrays(names)


@kernel
def _pack(tails: Array, heads: Array, shift: int, spot: Array, keys: Array) -> None:
    """Put each arc at its bucket's ``spot``, which advances. With no ``keys``, only count.

    An arc is its tail, its head, and a bit that is set if it only mirrors a listed one.
    """
    for e in range(len(tails)):
        u, v = np.int64(tails[e]), np.int64(heads[e])
        for mirrored in range(2 * (u != v)):
            if len(keys):
                keys[spot[u >> shift]] = u << 32 | v << 1 | mirrored
            spot[u >> shift] += 1
            u, v = v, u


@kernel
def _drop_repeats(keys: Array) -> int:
    size = 0
    last = -1
    for key in keys:
        if key >> 1 != last:
            keys[size] = key
            last = key >> 1
            size = size + 1
    return size


@kernel
def _unpack(index: Array, is_listed: Array, span: tuple[int, int]) -> None:
    """Split the keys in the first row into tails and heads."""
    for k in range(span[0], span[1]):
        is_listed[k] = index[0, k] & 1 == 0
        index[1, k] = (index[0, k] & 0xFFFFFFFF) >> 1
        index[0, k] >>= 32


def distinct_arcs(tails: Array, heads: Array, num_nodes: int, threads: int) -> tuple[Array, Array]:
    """Sorted ``[2, E]`` arcs both ways, without loops or repeats, and which are listed so."""
    buckets = min(len(tails) // _BUCKET + 1, _MAX_BUCKETS)
    shift = (num_nodes // buckets).bit_length()
    sizes = np.zeros(buckets, np.int64)
    _pack(tails, heads, shift, sizes, np.empty(0, np.int64))
    ends = sizes.cumsum()
    keys = np.empty(2 * ends[-1], np.int64)  # with room to become the result
    _pack(tails, heads, shift, ends - sizes, keys)
    run_parts(lambda k: keys[ends[k] - sizes[k] : ends[k]].sort(), buckets, threads)
    size = _drop_repeats(keys[: ends[-1]])
    keys.resize((2, size), refcheck=False)
    is_listed = np.empty(size, bool)
    parts = min(buckets, threads)
    run_parts(lambda k: _unpack(keys, is_listed, share(size, k, parts)), parts)
    return keys, is_listed
