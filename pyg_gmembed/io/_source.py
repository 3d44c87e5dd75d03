"""A file's text, whatever archive, encoding and line ends it came in."""

import bz2
import gzip
import io
import lzma
import re
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

MAX_BYTES = 8 << 30
MAX_EXPANSION = 500
_FREE_BYTES = 32 << 20  # an archive may expand this far, whatever its own size
_MAX_LAYERS = 3
_HEAD_BYTES = 1 << 18
_STREAMS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"\xfd7zXZ\0": lzma, rb"BZh\d1AY": bz2}
_DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
_BINARY = {
    "a MATLAB file": rb"MATLAB \d",
    "a NumPy array or a pickle": rb"\x93NUMPY|\x80[\x02-\x05]",
    "a Parquet or Arrow table": rb"PAR1\x15|ARROW1\0",
    "an HDF5 or SQLite file": rb"\x89HDF|SQLite format",
    "an R data file": rb"(RDX\d\n)?X\n\0",
    "an Excel workbook": rb"\xd0\xcf\x11\xe0",
}


class ReadError(ValueError):
    """A file cannot be read, or is ambiguous. The message says where, why and what settles it."""


class ReadWarning(UserWarning):
    """Something in a file was left out or assumed."""


@dataclass(frozen=True)
class Options:
    """The arguments of `read_graph`."""

    source: str | int | None = None
    target: str | int | None = None
    length: str | int | None = None
    hops: bool = False
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    comments: str | None = None
    directed: bool | None = None

    def __post_init__(self) -> None:
        mark = self.delimiter
        if mark is not None and (len(mark.encode()) != 1 or mark in '"\n\r\0'):
            raise ValueError(f"'delimiter' must be one ASCII character, not {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"'decimal' must be '.' or ',', not {self.decimal!r}.")
        if (self.source is None) != (self.target is None):
            raise ReadError("--source and --target go together.")
        if self.hops and self.length is not None:
            raise ValueError("'hops' ignores lengths, so it cannot go with 'length'.")


class Source:
    """UTF-8 text in which every line ends in a newline, and a way to report on it."""

    def __init__(
        self, path: str | PathLike[str], options: Options, encoding: str | None = None
    ) -> None:
        self.name = str(path)
        self.options = options
        self._inner_name = self.name
        if Path(path).stat().st_size > MAX_BYTES:
            self.fail(f"the file is larger than {MAX_BYTES >> 30} GiB")
        data = self._unpack(Path(path).read_bytes())
        self.suffix = Path(re.sub(r"(\.gz|\.xz|\.bz2)+$", "", self._inner_name.lower())).suffix
        for name, signature in _BINARY.items():
            if re.match(signature, data):
                self.fail(f"this is {name}, not a text file; save its edges as CSV")
        data = self._to_utf8(data, encoding)
        if b"\0" in data:
            self.fail("this is not a text file; if it is a tar archive, unpack it first")
        if b"\r" in data:
            data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data or data.isspace():
            self.fail("the file is empty")
        self.data = data if data.endswith(b"\n") else data.removesuffix(b"\x1a") + b"\n"

    @property
    def head(self) -> str:
        """The first lines, whole."""
        end = self.data.find(b"\n", min(_HEAD_BYTES, len(self.data) - 1))
        return self.data[: end + 1].decode()

    def fail(self, cause: str, line: int | None = None) -> NoReturn:
        raise ReadError(self._located(cause, line)) from None

    def note(self, what: str, line: int | None = None) -> None:
        warnings.warn(self._located(what, line), ReadWarning, stacklevel=2)

    def _located(self, text: str, line: int | None) -> str:
        return f"{self.name}{'' if line is None else f', line {line}'}: {text}."

    def _unpack(self, data: bytes) -> bytes:
        stored_size = len(data)
        for _ in range(_MAX_LAYERS + 1):
            packed = io.BytesIO(data)
            codec = next((_STREAMS[magic] for magic in _STREAMS if re.match(magic, data)), None)
            if codec is None and not data.startswith(b"PK\x03\x04"):
                return data
            unpacked = io.BytesIO()
            try:
                stream = codec.open(packed) if codec else self._only_member(packed)
                while unpacked.write(stream.read(1 << 22)):
                    allowed = max(_FREE_BYTES, MAX_EXPANSION * min(packed.tell(), stored_size))
                    if unpacked.tell() > min(MAX_BYTES, allowed):
                        limits = f"{MAX_EXPANSION} times, or past {MAX_BYTES >> 30} GiB"
                        self.fail(f"the archive expands more than {limits}; unpack it first")
            except _DAMAGE as error:
                self.fail(f"the archive is cut off, damaged or locked ({error})")
            data = unpacked.getvalue()
        self.fail(f"archives are nested more than {_MAX_LAYERS} deep")

    def _only_member(self, packed: io.BytesIO) -> Any:
        archive = zipfile.ZipFile(packed)
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            self.fail("this is a spreadsheet or a document; save the table as CSV")
        aside = re.compile(r"(^|/)(__MACOSX/|\.|readme|licen[cs]e|meta\.)|/$", re.IGNORECASE)
        names = [name for name in archive.namelist() if not aside.search(name)]
        if len(names) != 1:
            some = ", ".join(names[:5])
            self.fail(f"the archive holds {len(names)} data files ({some}); unpack the one to read")
        self._inner_name = names[0]
        return archive.open(names[0])

    def _to_utf8(self, data: bytes, encoding: str | None) -> bytes:
        """UTF-16 or UTF-32 by its mark or its zero bytes, UTF-8 if valid, or else Windows-1252."""
        for wide in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
            if not encoding and data.startswith("\ufeff".encode(wide)):
                encoding = wide
        for wide, at in (("utf-16-be", 0), ("utf-16-le", 1)):
            high = data[at:2000:2]
            low = data[1 - at : 2000 : 2]
            if not encoding and high.count(0) > len(high) / 2 and 0 not in low:
                encoding = wide
        if not encoding and (data.isascii() or 0 in data):
            return data
        try:
            return data.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
        except (UnicodeError, LookupError) as error:
            if encoding:
                self.fail(f"the text cannot be decoded ({error}); name the right --encoding")
        self.note("this is not UTF-8, so it is read as Windows-1252; --encoding changes that")
        return self._to_utf8(data, "cp1252")
