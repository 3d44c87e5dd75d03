"""Delimited text. The csv module gives rows with their lines, and pyarrow whole columns."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import torch

from pyg_gmembed._graphs.table import MAX_COLUMNS, Cells
from pyg_gmembed.io._source import Source


class Row(NamedTuple):
    line: int
    fields: list[str]  # without white space around them, and up to the last filled one
    mark: str = ""  # the first character, such as a quote or a #
    size: int = 0  # the number of fields, with the blank ones at its end

    def field(self, column: int) -> str:
        return self.fields[column] if column < len(self.fields) else ""


@dataclass
class Delimited:
    """The rows from line ``start`` on. A space as ``delimiter`` stands for any white space."""

    source: Source
    delimiter: str
    comments: str  # the characters that start a comment line
    start: int = 1
    width: int = 0  # the usual number of fields
    widths: range = range(1, 2**31)  # the allowed numbers
    doubtful: str = ""  # the characters that may start a comment line, or a name

    def rows(self) -> Iterator[Row]:
        """Every row that is not blank, or surely a comment."""
        csv.field_size_limit(2**31 - 1)  # a road's geometry may be longer than the default
        begun: list[tuple[int, str]] = []  # the line and the mark of the row that is being read

        def lines() -> Iterator[str]:
            text = io.TextIOWrapper(io.BytesIO(self.source.data), "utf-8")
            for number, line in islice(enumerate(text, 1), self.start - 1, None):
                if not begun:
                    mark = line.lstrip(" " if self.delimiter == "\t" else " \t")[0]
                    if mark in self.comments:
                        continue
                    if mark in self.doubtful:
                        line = line.replace('"', "")  # a stray quote must not open a field
                    begun.append((number, mark))
                if self.delimiter == " ":  # a # after the two ends starts a comment
                    line = re.sub(r'((?<!\S)"[^"]*")|\t', lambda found: found[1] or " ", line)
                    line = re.sub(r'^( *(?:(?:(?:"[^"]*")++|[^ "]++) ++){2,}?)#.*', r"\1", line)
                yield (
                    re.sub(r'("[^"]*")(?: +(?=[,;|\t\n]))?', r"\1", line) if '" ' in line else line
                )

        reader = csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            for padded in reader:
                number, mark = begun.pop()
                fields = list(map(str.strip, padded))
                while fields and not fields[-1]:
                    fields.pop()
                if fields:
                    yield Row(number, fields, mark, len(padded))
        except csv.Error:
            self.source.fail("a quote does not close at the end of its field", begun[0][0])

    def is_comment(self, row: Row, width: int) -> bool:
        """Whether a row starts with # or %, and cannot be an edge between names such as #tag."""
        if row.mark not in self.doubtful:
            return False
        return row.fields[0][1:2] in ("", " ", "#", "%") or len(row.fields) != width

    def line_of(self, index: int) -> int:
        """The line of a cell in `columns`. It is looked up only for a message."""
        return next(islice(self._checked_rows(), index, None)).line

    def columns(self, picks: Sequence[int]) -> list[Cells]:
        """As text, which is blank where a row ends early."""
        import pyarrow as pa

        if regular := self._regular_columns():
            blank = pa.chunked_array(
                [pa.repeat("", len(regular[0]) * (max(picks) >= len(regular)))]
            )
            return [regular[k] if k < len(regular) else blank for k in picks]
        rows = self._checked_rows()
        chunks = []
        while batch := list(islice(rows, 4096)):
            chunks.append([pa.array([row.field(k) for row in batch]) for k in picks])
        columns = ([chunk[k] for chunk in chunks] for k in range(len(picks)))
        return [pa.chunked_array(column, pa.string()) for column in columns]

    def _checked_rows(self) -> Iterator[Row]:
        for row in self.rows():
            if row.mark in self.doubtful:
                if self.is_comment(row, self.width):
                    continue
                fault = f"{row.fields[0]!r} may start a comment or be a name"
                cure = f"say which with --comments '{row.mark}' or --comments ''"
                self.source.fail(f"{fault}; {cure}", row.line)
            if len(row.fields) == 1 < self.widths[0]:
                self.source.fail("an edge needs two names, and one is missing", row.line)
            if len(row.fields) not in self.widths:
                fault = f"there are {len(row.fields)} fields, but the first row has {self.width}"
                cure = "quote names that hold the delimiter, or name the right one with --delimiter"
                self.source.fail(f"{fault}; {cure}", row.line)
            yield row

    def _regular_columns(self) -> list[Cells]:
        """All columns at once, or none if a row needs `_checked_rows` to skip or refuse it."""
        import pyarrow as pa
        import pyarrow.compute as pc
        from pyarrow import csv as arrow_csv

        data = self.source.data
        offset = sum(map(len, islice(io.BytesIO(data), self.start - 1)))

        def holds(characters: str) -> bool:
            return any(data.find(character.encode(), offset) >= 0 for character in characters)

        is_spaced = self.delimiter == " "
        marks = self.comments + self.doubtful
        has_quotes = holds('"')
        body: Any = memoryview(data)[offset:]
        if marks and holds(marks) and not has_quotes:
            body = re.sub(rb"\n[%s] .*" % re.escape(marks).encode(), b"", body)
        if is_spaced and (holds("\t") or re.search(r"(?m)  |^ | $", self.source.head)):
            if has_quotes:
                return []
            body = _single_spaced(bytes(body))
        marks += "#" * is_spaced
        if has_quotes or holds(marks):  # pyarrow would take comments and broken quotes for fields
            gap = re.escape(self.delimiter) + "\n"
            field = f'"([^"]|"")*"|[ \t]*([^{gap}" \t{re.escape(marks)}][^{gap}"]*)?'
            text = pa.scalar(body, pa.large_binary())
            if not pc.match_substring_regex(text, f"^(({field})[{gap}])*$").as_py():
                return []
        use_threads = torch.get_num_threads() > 1
        reading = arrow_csv.ReadOptions(use_threads=use_threads, autogenerate_column_names=True)
        parsing = arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=has_quotes)
        limit = max(MAX_COLUMNS, self.width)
        types = {f"f{k}": pa.string() for k in range(limit)}
        as_text = arrow_csv.ConvertOptions(column_types=types, check_utf8=False)
        try:
            columns = arrow_csv.read_csv(pa.py_buffer(body), reading, parsing, as_text).columns
        except pa.ArrowInvalid:  # the rows differ in width
            return []
        columns = columns[:limit]
        if has_quotes or holds(" \t".replace(self.delimiter, "")) or not data.isascii():
            columns = [pc.utf8_trim_whitespace(column) for column in columns]
        sizes = [pc.min_max(pc.binary_length(column)).as_py() for column in columns]
        width = max((k + 1 for k, size in enumerate(sizes) if size["max"]), default=0)
        needed = range(width) if is_spaced else [self.widths[0] - 1]
        is_filled = all(k < width and sizes[k]["min"] for k in needed)
        return columns if width and width in self.widths and is_filled else []


def _single_spaced(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
