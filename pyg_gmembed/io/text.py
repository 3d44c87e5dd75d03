"""A file's text, whatever archive and encoding it came in, and its delimited rows.

The csv module gives rows with their lines, and pyarrow whole columns.
"""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

import torch

from pyg_gmembed.io.table import MAX_COLUMNS, Cells, Options, Origin, arrow_csv, pa, pc

MAX_BYTES = 8 << 30
MAX_EXPANSION = 500
DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)

_FREE_BYTES = 32 << 20  # a file may expand this far, whatever its own size
_MAX_LAYERS = 3
_HEAD_BYTES = 1 << 18
_STREAMS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"\xfd7zXZ\0": lzma, rb"BZh\d1AY": bz2}
_CONTAINERS = {"xl/workbook.xml": "xlsx", "format.npy": "npz"}  # zip files, by a member


class Source(Origin):
    unit, flags = "line", ""

    def __init__(self, path: str | PathLike[str], options: Options) -> None:
        super().__init__(options)
        self.name = self._inner_name = str(path)
        self.container: str | None = None
        self._stored_size = Path(path).stat().st_size
        if self._stored_size > MAX_BYTES:
            self.fail(f"the file is larger than {MAX_BYTES >> 30} GiB")
        try:
            self.raw = self._unpack(Path(path).read_bytes())
        except DAMAGE as error:
            if getattr(error, "filename", None):
                raise
            self.fail(f"the archive is cut off, damaged or locked ({error})")
        self.suffix = Path(re.sub(r"(\.gz|\.xz|\.bz2)+$", "", self._inner_name.lower())).suffix

    @cached_property
    def data(self) -> bytes:
        """The text in UTF-8, in which every line ends in a newline."""
        from bs4 import UnicodeDammit

        try:
            if encoding := self.options.encoding:
                text = self.raw.decode(encoding).removeprefix("\ufeff")
            else:
                text = (
                    UnicodeDammit(self.raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup
                    or ""
                )
        except (UnicodeError, LookupError) as error:
            self.fail(f"the text cannot be decoded ({error}); name the right --encoding")
        data = self.raw if text.isascii() and len(text) == len(self.raw) else text.encode()
        del text
        if b"\0" in data:
            self.fail("this is not a text file; unpack a tar archive, or name the --encoding")
        if b"\r" in data:
            data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data or data.isspace():
            self.fail("the file is empty")
        return data if data.endswith(b"\n") else data.removesuffix(b"\x1a") + b"\n"

    @property
    def head(self) -> str:
        """The first lines, whole."""
        end = self.data.find(b"\n", min(_HEAD_BYTES, len(self.data) - 1))
        return self.data[: end + 1].decode()

    def check_size(self, size: int, consumed: int = MAX_BYTES) -> None:
        """Refuse content that the first ``consumed`` bytes of the file expand to too much."""
        allowed = max(_FREE_BYTES, MAX_EXPANSION * min(consumed, self._stored_size))
        if size > min(MAX_BYTES, allowed):
            limits = f"{MAX_EXPANSION} times, or past {MAX_BYTES >> 30} GiB"
            self.fail(f"the file expands more than {limits}; save it without compression")

    def numbered_names(self, count: int, first: int, line: int | None = None) -> list[str]:
        """Refuses a claimed size that the file is too short to be serious about."""
        limit = min(2**31 - 1, max(10**7, 4 * len(self.raw)))
        if count > limit:
            self.fail(
                f"it claims {count:,} nodes; the limit for a file this size is {limit:,}", line
            )
        return list(map(str, range(first, first + count)))

    def _unpack(self, data: bytes) -> bytes:
        for _ in range(_MAX_LAYERS + 1):
            packed = io.BytesIO(data)
            codec = next((_STREAMS[magic] for magic in _STREAMS if re.match(magic, data)), None)
            if codec is None and not data.startswith(b"PK\x03\x04"):
                return data
            if (stream := codec.open(packed) if codec else self._only_member(packed)) is None:
                return data
            unpacked = io.BytesIO()
            while unpacked.write(stream.read(1 << 22)):
                self.check_size(unpacked.tell(), packed.tell())
            data = unpacked.getvalue()
        self.fail(f"archives are nested more than {_MAX_LAYERS} deep")

    def _only_member(self, packed: io.BytesIO) -> IO[bytes] | None:
        """None for a format that is a zip file itself. No member gives more than it claims."""
        archive = zipfile.ZipFile(packed)
        names = archive.namelist()
        self.container = next((_CONTAINERS[name] for name in names if name in _CONTAINERS), None)
        if self.container:
            self.check_size(sum(member.file_size for member in archive.infolist()))
            return None
        if {"[Content_Types].xml", "mimetype"} & set(names):
            self.fail("this is a document, or a spreadsheet other than xlsx; save it as CSV")
        if all(name.endswith(".npy") for name in names):
            self.fail("these NumPy arrays are not a matrix from scipy.sparse.save_npz")
        aside = re.compile(r"(^|/)(__MACOSX/|\.|readme|licen[cs]e|meta\.)|/$", re.IGNORECASE)
        names = [name for name in names if not aside.search(name)]
        if len(names) != 1:
            some = ", ".join(names[:5])
            self.fail(f"the archive holds {len(names)} data files ({some}); unpack the one to read")
        self._inner_name = names[0]
        return archive.open(names[0])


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
