"""A file's text, whatever archive, encoding and line ends it came in."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, NoReturn

MAX_BYTES = 8 << 30
MAX_EXPANSION = 500
_FREE_BYTES = 32 << 20  # an archive may expand this far, whatever its own size
_MAX_LAYERS = 3
_HEAD_BYTES = 1 << 18
_ARCHIVES = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ\x00": lzma.open, b"BZh91AY": bz2.open}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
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


class Source:
    """UTF-8 text in which every line ends in a newline, and a way to report on it."""

    def __init__(self, path: str | PathLike[str], encoding: str | None = None) -> None:
        self.name = str(path)
        with Path(path).open("rb") as file:
            if Path(path).stat().st_size > MAX_BYTES:
                self.fail(f"the file is larger than {MAX_BYTES >> 30} GiB")
            data = file.read()
        self._stored_size, self._inner = len(data), PurePath(self.name)
        for _ in range(_MAX_LAYERS + 1):
            if (unpacked := self._unpack(data)) is None:
                break
            data = unpacked
        else:
            self.fail(f"archives are nested more than {_MAX_LAYERS} deep")
        suffixes = [s for s in self._inner.suffixes if s.lower() not in (".gz", ".xz", ".bz2")]
        self.suffix = suffixes[-1].lower() if suffixes else ""

        data = self._to_utf8(data, encoding)
        if b"\r" in data:
            data = re.sub(b"\r+\n", b"\n", data) if b"\r\r\n" in data else data
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data or data.isspace():
            self.fail("the file is empty")
        self.data = data if data.endswith(b"\n") else data.removesuffix(b"\x1a") + b"\n"

    @property
    def head(self) -> bytes:
        """The first lines, whole."""
        return self.data[: self.data.find(b"\n", min(_HEAD_BYTES, len(self.data) - 1)) + 1]

    def fail(self, cause: str, line: int | None = None) -> NoReturn:
        raise ReadError(self._located(cause, line)) from None

    def note(self, what: str, line: int | None = None) -> None:
        warnings.warn(self._located(what, line), ReadWarning, stacklevel=2)

    def check_node_count(self, count: int, line: int) -> None:
        """Refuse a claimed size that the file is too short to be serious about."""
        limit = min(2**31 - 1, max(10**7, 4 * len(self.data)))
        if count > limit:
            self.fail(
                f"it claims {count:,} nodes; the limit for a file this size is {limit:,}", line
            )

    def _located(self, text: str, line: int | None) -> str:
        return f"{self.name}{'' if line is None else f', line {line}'}: {text}."

    def _unpack(self, data: bytes) -> bytes | None:
        packed = io.BytesIO(data)
        magic = re.sub(rb"^BZh\d", b"BZh9", data[:8])
        try:
            if magic.startswith(b"PK\x03\x04"):
                with zipfile.ZipFile(packed) as archive:
                    member = self._only_member(archive)
                    self._inner = PurePath(member.filename)
                    return self._expand(archive.open(member), packed)
            for mark, opener in _ARCHIVES.items():
                if magic.startswith(mark):
                    return self._expand(opener(packed), packed)  # type: ignore[operator]
        except (
            OSError,
            EOFError,
            RuntimeError,
            lzma.LZMAError,
            zlib.error,
            zipfile.BadZipFile,
        ) as e:
            self.fail(f"the archive is cut off, damaged or locked ({e})")
        return None

    def _only_member(self, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
        if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
            self.fail("this is a spreadsheet or a document; save the table as CSV")
        aside = re.compile(r"(^|/)(__MACOSX/|\.|readme|licen[cs]e|meta\.)|/$", re.IGNORECASE)
        members = [m for m in archive.infolist() if not aside.search(m.filename)]
        if len(members) != 1:
            names = ", ".join(m.filename for m in members[:5])
            self.fail(
                f"the archive holds {len(members)} data files ({names}); unpack the one to read"
            )
        return members[0]

    def _expand(self, stream: Any, packed: io.BytesIO) -> bytes:
        parts, size = [], 0
        with stream:
            while part := stream.read(1 << 22):
                parts.append(part)
                size += len(part)
                used = min(packed.tell(), self._stored_size)
                if size > min(MAX_BYTES, max(_FREE_BYTES, MAX_EXPANSION * used)):
                    self.fail(
                        f"the archive expands more than {MAX_EXPANSION} times, or past "
                        f"{MAX_BYTES >> 30} GiB; if that is right, unpack it first"
                    )
        return b"".join(parts)

    def _to_utf8(self, data: bytes, encoding: str | None) -> bytes:
        encoding = encoding or _wide_encoding(data)
        if encoding is None and b"\0" not in data:
            if data.isascii():
                return data
            try:
                data.decode()
                return data.removeprefix(codecs.BOM_UTF8)
            except UnicodeDecodeError:
                encoding = "cp1252"
                self.note(
                    "this is not UTF-8, so it is read as Windows-1252; --encoding changes that"
                )
        try:
            text = "\0" if encoding is None else data.decode(encoding)
        except (UnicodeError, LookupError) as error:
            self.fail(f"the text cannot be decoded ({error}); name its encoding with --encoding")
        if "\0" in text:
            self.fail("this is not a text file; if it is a tar archive, unpack it first")
        return text.removeprefix("\ufeff").encode()


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[0:2000:2], data[1:2000:2]
    for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > len(high) / 2 and 0 not in low:
            return encoding
    return None
