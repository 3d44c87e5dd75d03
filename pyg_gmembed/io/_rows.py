"""Rows of delimited text, in chunks, and the names and numbers in their columns."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyg_gmembed._kernels import text as kernels
from pyg_gmembed.io._source import Source

_CHUNK_FIELDS = 1 << 16
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+"


def is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


class Row(NamedTuple):
    line: int
    offset: int
    fields: list[str]


class Chunk(NamedTuple):
    spans: np.ndarray  # [R, C, 2]
    lines: np.ndarray
    widths: np.ndarray
    offsets: np.ndarray


class Rows:
    """One pass over some text. ``delimiter`` is a character, or a space for any white space."""

    def __init__(self, data: bytes, delimiter: str, comments: str = "") -> None:
        self.text = np.frombuffer(data, np.uint8).copy()  # quotes are undone in place
        self._delimiter = kernels.WHITESPACE if delimiter == " " else ord(delimiter)
        self._comments = np.isin(np.arange(256), list(comments.encode()))

    def chunks(self, columns: int, offset: int = 0, line: int = 1) -> Iterator[Chunk]:
        size = max(1, _CHUNK_FIELDS // columns)
        while offset < len(self.text):
            spans, info = np.empty((size, columns, 2), np.int64), np.empty((size, 3), np.int64)
            count, offset, line = kernels.split_rows(
                self.text, offset, line, self._delimiter, self._comments, spans, info
            )
            if count:
                yield Chunk(spans[:count], *info[:count].T)

    def strings(self, spans: np.ndarray) -> list[str]:
        joined = kernels.join(self.text, np.ascontiguousarray(spans))
        return joined.tobytes().decode().split("\0")[:-1]

    def listed(self, columns: int, limit: int | None = None) -> list[Row]:
        """The first rows as strings, cut to ``columns``. One with a broken quote has no fields."""
        rows: list[Row] = []
        for chunk in self.chunks(columns):
            for spans, line, width, offset in zip(*chunk, strict=True):
                rows.append(Row(int(line), int(offset), self.strings(spans[: max(width, 0)])))
                if len(rows) == limit:
                    return rows
        return rows


class Names:
    """Numbers names in the order in which they come."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._count, self._direct = rows, 0, np.zeros(0, np.int32)
        self._table, self._known = np.zeros((1, 2), np.uint64), np.empty((0, 2), np.int64)

    def number(self, spans: np.ndarray) -> np.ndarray:
        if (needed := self._count + len(spans)) > len(self._known):
            known, self._count = self._known[: self._count], 0
            size = 1 << (2 * needed).bit_length()
            self._table = np.zeros((size, 2), np.uint64)
            self._direct = np.zeros(len(self._rows.text) // 4, np.int32)
            self._known = np.empty((size * 2 // 3, 2), np.int64)
            self.number(known)
        out, spans = np.empty(len(spans), np.int32), np.ascontiguousarray(spans)
        self._count = kernels.number_names(
            self._rows.text, spans, self._direct, self._table, self._known, self._count, out
        )
        return out

    def finish(self) -> tuple[list[str], np.ndarray]:
        """The names, and the index that each number gets: by value, if all are whole numbers."""
        spans = self._known[: self._count]
        values = kernels.plain_numbers(self._rows.text, spans)
        whole = bool((values == values.round()).all())
        order = values.argsort(kind="stable") if whole else np.arange(len(spans))
        index = np.empty(len(order), np.int32)
        index[order] = np.arange(len(order))
        return self._rows.strings(spans[order]), index


class Numbers:
    """Parses a column chunk by chunk, and decides at the end what its commas and dots mean."""

    def __init__(self, rows: Rows, source: Source, decimal: str | None, delimiter: str) -> None:
        self._rows, self._source, self._decimal, self._delimiter = rows, source, decimal, delimiter
        self._values = [np.empty(0)]
        self._lines = [np.empty(0, np.uint32)]
        self._marks: dict[str, tuple[int, str]] = {}  # the first field with each mark
        self._settled: set[str] = set()  # marks seen where they cannot group thousands

    def add(self, spans: np.ndarray, lines: np.ndarray) -> None:
        values = kernels.plain_numbers(self._rows.text, np.ascontiguousarray(spans))
        if self._decimal == "," or (self._delimiter == ";" and "." not in self._settled):
            values[:] = np.nan
        elif "." not in self._marks and (fractions := np.flatnonzero(values % 1 > 0)).size:
            self._marks["."] = int(lines[fractions[0]]), str(values[fractions[0]])
        rest = np.flatnonzero(np.isnan(values))
        fields = self._rows.strings(spans[rest])
        try:
            if self._decimal == "," or self._delimiter == ";" or "_" in "".join(fields):
                raise ValueError
            values[rest] = np.array(fields, dtype=np.float64)
        except ValueError:
            values[rest] = [
                self._parse(f, int(lines[k])) for f, k in zip(fields, rest, strict=True)
            ]
        self._values.append(values)
        self._lines.append(lines.astype(np.uint32))

    def add_blanks(self, lines: np.ndarray) -> None:
        self._values.append(np.full(len(lines), np.nan))
        self._lines.append(lines.astype(np.uint32))

    def _parse(self, field: str, line: int) -> float:
        field = field.replace("−", "-").strip()
        if field.lower() in ("inf", "infinity"):
            return np.inf
        if not is_number(field):
            return np.nan
        if self._decimal is None:
            for mark in ".,":
                if mark in field:
                    self._marks.setdefault(mark, (line, field))
                    if not re.fullmatch(_GROUPED.format(re.escape(mark)), field):
                        self._settled.add(mark)
        elif (group := "." if self._decimal == "," else ",") in field:
            if not re.fullmatch(_GROUPED.format(re.escape(group)), field.split(self._decimal)[0]):
                return np.nan
            field = field.replace(group, "")
        try:
            return float(field.replace(",", "."))
        except ValueError:
            return np.nan

    def finish(self, strict: bool) -> tuple[np.ndarray, np.ndarray]:
        """The values, NaN where a field is no number, and their lines."""
        unusual = "." if self._delimiter == ";" else ","
        mixed, line_and_field = len(self._marks) == 2, self._marks.get(unusual)
        if line_and_field and (mixed or unusual not in self._settled):
            line, field = line_and_field
            doubt = f"the {unusual!r} in {field} may mark decimals or thousands"
            cure = "say which marks decimals with --decimal . or --decimal ,"
            if strict and (mixed or unusual == ","):
                self._source.fail(f"{doubt}; {cure}", line)
            self._source.note(f"{doubt}, and is read as decimals; {cure}", line)
        return np.concatenate(self._values), np.concatenate(self._lines)
