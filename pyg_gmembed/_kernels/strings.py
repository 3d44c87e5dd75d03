"""Numbering the distinct strings of a long list, several times faster than Arrow's dictionaries.

A string's *key* is two words: its bytes and length if it has at most 15, or else two hashes.
"""

import numpy as np

from pyg_gmembed._kernels.hashing import scramble
from pyg_gmembed._kernels.jit import Array, lean_kernel, step

_ONE, _EIGHT = np.uint64(1), np.uint64(8)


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
def _number(keys: Array, slots: Array, known: Array, count: int, out: Array) -> int:
    """``slots`` is a hash table of places in ``known``, which has ``count`` keys and room."""
    mask = np.uint64(len(slots) - 1)
    for k in range(len(keys)):  # these loads do not wait for one another
        out[k] = slots[scramble(keys[k, 0] ^ scramble(keys[k, 1])) & mask]
    for k in range(len(keys)):
        is_found = (known[out[k], 0] == keys[k, 0]) & (known[out[k], 1] == keys[k, 1])
        out[k] = out[k] if is_found else -1
    for k in range(len(keys)):
        if out[k] >= 0:
            continue
        first, second = keys[k, 0], keys[k, 1]
        slot = scramble(first ^ scramble(second)) & mask
        while slots[slot] >= 0 and (
            known[slots[slot], 0] != first or known[slots[slot], 1] != second
        ):
            slot = (slot + _ONE) & mask
        if slots[slot] < 0:
            slots[slot] = count
            known[count, 0], known[count, 1] = first, second
            count += 1
        out[k] = slots[slot]
    return count


def string_keys(data: Array, offsets: Array, keys: Array) -> None:
    """Fill ``keys`` ``[S, 2]`` for the strings between the ``offsets`` of some bytes."""
    padded = np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(16, np.uint8)])
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))  # one starts at every byte
    _fill_keys(words, (offsets - offsets[0]).astype(np.int64), keys)


class Numbering:
    """Gives each distinct key the next number."""

    def __init__(self) -> None:
        self.count = 0
        self._known = np.zeros((0, 2), np.uint64)

    def numbers(self, keys: Array) -> Array:
        if self.count + len(keys) > len(self._known):
            old, room = self._known[: self.count], 2 << (self.count + len(keys)).bit_length()
            self._known = np.zeros((room // 2, 2), np.uint64)
            self._slots = np.full(room, -1, np.int32)
            _number(old, self._slots, self._known, 0, np.empty(len(old), np.int32))
        out = np.empty(len(keys), np.int32)
        self.count = _number(keys, self._slots, self._known, self.count, out)
        return out
