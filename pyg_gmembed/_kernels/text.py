"""Splitting UTF-8 bytes into rows and fields, numbering names and parsing numbers.

A field is a span: the offsets of its first byte and of the one after its last. Text ends in a
newline. Table libraries either turn the name 007 into 7, or make an object of every field.
"""

import numpy as np

from pyg_gmembed._kernels.hashing import scramble
from pyg_gmembed._kernels.jit import Array, kernel, step

WHITESPACE = 0  # the delimiter that stands for any run of spaces and tabs
UNCLOSED = -1  # the width of a row with a quote that does not close properly

_TAB, _NEWLINE, _SPACE, _QUOTE, _HASH, _MINUS, _DOT, _ZERO, _OPEN = b'\t\n "#-.0{'
_POWERS = 10.0 ** np.arange(23)


@step
def _at(text: Array, position: int) -> int:
    return text[np.uint64(position)]


@step
def _is_padding(byte: int, delimiter: int) -> bool:
    return (byte == _SPACE) | ((byte == _TAB) & (delimiter != _TAB))


@step
def _unquote(text: Array, start: int) -> tuple[int, int, int]:
    """Undouble the quotes of a field in place: its end, where to go on, and its newlines."""
    read, write, newlines = start, start, 0
    while read < len(text) - 1:
        if text[read] == _QUOTE:
            if text[read + 1] != _QUOTE:
                return write, read + 1, newlines
            read += 1
        newlines += text[read] == _NEWLINE
        text[write] = text[read]
        read, write = read + 1, write + 1
    return UNCLOSED, read, newlines


@kernel
def split_rows(
    text: Array, at: int, line: int, delimiter: int, comments: Array, spans: Array, info: Array
) -> tuple[int, int, int]:
    """Split rows from offset ``at`` until ``spans`` ``[R, C, 2]`` is full, passing over blank ones.

    ``info[r]`` gets the row's line, its width up to its last filled field, and the offset at which
    it starts. ``comments[byte]`` marks the bytes that open a comment line. Returns the number of
    rows, and the offset and line to go on from.
    """
    rows, columns = 0, spans.shape[1]
    while rows < len(spans) and at < len(text):
        while _is_padding(_at(text, at), delimiter):
            at += 1
        info[rows, 0], info[rows, 2] = line, at
        column = width = 0
        more = not comments[_at(text, at)]
        while more:
            while _is_padding(_at(text, at), delimiter):
                at += 1
            start = stop = at
            byte = _at(text, at)
            if byte == _QUOTE:
                start += 1
                stop, at, newlines = _unquote(text, start)
                line += newlines
                after = at
                while _is_padding(_at(text, at), delimiter):
                    at += 1
                parted = at > after if delimiter == WHITESPACE else _at(text, at) == delimiter
                if stop == UNCLOSED or not (parted or _at(text, at) == _NEWLINE):
                    width = UNCLOSED
                    break
            elif delimiter != WHITESPACE:
                while _at(text, at) != delimiter and _at(text, at) != _NEWLINE:
                    at += 1
                stop = at
                while stop > start and _is_padding(_at(text, stop - 1), delimiter):
                    stop -= 1
            elif column >= 2 and byte == _HASH:
                break
            else:
                whole_rest = column == 2 and byte == _OPEN  # networkx's column of attributes
                while byte > _SPACE or (
                    byte != _NEWLINE and (whole_rest or not _is_padding(byte, 0))
                ):
                    at += 1
                    byte = _at(text, at)
                stop = at
            if column < columns:
                spans[rows, column, 0], spans[rows, column, 1] = start, stop
            column += 1
            width = column if stop > start else width
            more = _at(text, at) != _NEWLINE
            at += more and delimiter != WHITESPACE
        for absent in range(column, columns):
            spans[rows, absent, 0] = spans[rows, absent, 1] = at
        while _at(text, at) != _NEWLINE:
            at += 1
        info[rows, 1] = width
        at, line, rows = at + 1, line + 1, rows + (width != 0)
    return rows, at, line


@step
def _key(text: Array, start: int, stop: int) -> np.uint64:
    """A short name itself, or a long one's hash with the top bit set. Never 0."""
    key = np.uint64(stop - start)
    if stop - start <= 7:
        for at in range(start, stop):
            key = key << np.uint64(8) | np.uint64(_at(text, at))
        return key
    for at in range(start, stop):
        key = (key ^ np.uint64(_at(text, at))) * np.uint64(0x100000001B3)
    return key | np.uint64(1 << 63)


@step
def _whole_number(text: Array, start: int, stop: int, limit: int) -> int:
    """The value of a name that is a number below ``limit`` in its usual spelling, or −1."""
    if not 0 < stop - start < 10 or (stop - start > 1 and _at(text, start) == _ZERO):
        return -1
    value, is_plain = 0, True
    for at in range(start, stop):
        digit = np.int64(_at(text, at)) - _ZERO
        value, is_plain = 10 * value + digit, is_plain & (digit >= 0) & (digit <= 9)
    return value if is_plain and value < limit else -1


@step
def _same(text: Array, a: Array, b: Array) -> bool:
    if a[1] - a[0] != b[1] - b[0]:
        return False
    for k in range(a[1] - a[0]):  # noqa: SIM110
        if _at(text, a[0] + k) != _at(text, b[0] + k):
            return False
    return True


@kernel
def number_names(
    text: Array, spans: Array, direct: Array, table: Array, known: Array, count: int, out: Array
) -> int:
    """Give each of ``spans`` ``[R, 2]`` the number of its name, and return how many there now are.

    Small whole numbers look theirs up in ``direct``, which adds 1. For other names, ``table``
    ``[2^k, 2]`` is an open hash table of keys and numbers. ``known`` gets the names' spans. The
    last two must have room.
    """
    mask = np.uint64(len(table) - 1)
    values, keys = np.empty(len(spans), np.int64), np.empty(len(spans), np.uint64)
    for r in range(len(spans)):
        values[r] = _whole_number(text, spans[r, 0], spans[r, 1], len(direct))
        if values[r] < 0:
            keys[r] = _key(text, spans[r, 0], spans[r, 1])
    for r in range(len(spans)):  # touches the slots in a loop whose cache misses overlap
        out[r] = direct[values[r]] if values[r] >= 0 else table[scramble(keys[r]) & mask, 1]
    for r in range(len(spans)):
        if values[r] >= 0:
            if not direct[values[r]]:
                direct[values[r]] = count + 1
            out[r] = direct[values[r]] - 1
        else:
            slot = scramble(keys[r]) & mask
            while table[slot, 0] and not (
                table[slot, 0] == keys[r]
                and (keys[r] >> np.uint64(63) == 0 or _same(text, spans[r], known[table[slot, 1]]))
            ):
                slot = (slot + np.uint64(1)) & mask
            if not table[slot, 0]:
                table[slot, 0], table[slot, 1] = keys[r], count
            out[r] = table[slot, 1]
        if out[r] == count:
            known[count, 0], known[count, 1] = spans[r, 0], spans[r, 1]
            count += 1
    return count


@kernel
def join(text: Array, spans: Array) -> Array:
    """The fields, each followed by a zero byte."""
    out, size = np.zeros((spans[:, 1] - spans[:, 0]).sum() + len(spans), np.uint8), 0
    for r in range(len(spans)):
        for at in range(spans[r, 0], spans[r, 1]):
            out[size] = _at(text, at)
            size += 1
        size += 1
    return out


@kernel
def plain_numbers(text: Array, spans: Array) -> Array:
    """Decimals of at most 15 digits, which one division rounds exactly. Any other field is NaN."""
    out = np.full(len(spans), np.nan)
    for r in range(len(spans)):
        start, stop = spans[r, 0], spans[r, 1]
        negative = start < stop and _at(text, start) == _MINUS
        value = digits = dots = places = 0
        for at in range(start + negative, stop):
            digit = np.int64(_at(text, at)) - _ZERO
            if 0 <= digit <= 9:
                value, digits, places = 10 * value + digit, digits + 1, places + dots
            else:
                dots += 1 if _at(text, at) == _DOT else 2
        if 0 < digits <= 15 and dots <= 1:
            out[r] = (-value if negative else value) / _POWERS[places]
    return out
