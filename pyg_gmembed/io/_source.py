"""A file's content, whatever archive, encoding and line ends it came in."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import IO, Any

from pyg_gmembed._graphs.table import Options, Origin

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
