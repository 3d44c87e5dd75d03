"""Writing files whole or not at all, and tables that keep the user's text as text."""

import csv
import io
import json
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import psutil

_DRAFTS = re.compile(r"\.gmembed-draft-([0-9a-f]{8})-(\d{1,9})-\w+")  # host, process
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_LONGEST_SAVE = 24 * 3600  # seconds

_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")  # a spreadsheet would drop a leading +
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write, which takes the place of ``path`` only if all goes well.

    It lies in a hidden folder, which also holds any temporary files of whatever writes it.
    """
    target = Path(path).resolve()
    check_writable(target)
    _remove_abandoned_drafts(target.parent)
    # On Windows, `tempfile` loops where it may not write, and hides the file from other users.
    folder = target.with_name(f".gmembed-draft-{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:12]}")
    folder.mkdir()
    try:
        draft = folder / target.name
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        os.replace(draft, target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts of killed saves. For another machine's, only their age can tell."""
    for drafts in folder.glob(".gmembed-draft-*"):
        if owner := _DRAFTS.fullmatch(drafts.name):
            with suppress(OSError):
                is_dead = owner[1] == _HOST and not psutil.pid_exists(int(owner[2]))
                if is_dead or time.time() - drafts.stat().st_mtime > _LONGEST_SAVE:
                    shutil.rmtree(drafts)


def check_writable(path: str | os.PathLike[str]) -> None:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {target.parent} is read-only.")


def escaped(text: str) -> str:
    """Text with escapes for the characters that act on a terminal, or that XML cannot hold."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    risky = isinstance(value, str) and value.lstrip("'").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if risky and not _PLAIN_NUMBER.fullmatch(value) else value


def write_csv(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    if isinstance(file, io.TextIOWrapper):
        file.reconfigure(newline="")  # or else Windows doubles the CR that ends each row
    csv.writer(file).writerows(map(as_cell, row) for row in rows)


def to_json(value: Any) -> str:
    """Strict JSON, in which infinity and NaN are null."""
    finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return json.dumps(finite, indent=1, ensure_ascii=False)


def aligned(rows: Iterable[Sequence[Any]], digits: int = 6) -> str:
    """Columns for a terminal, on which control characters must not act."""
    from tabulate import tabulate  # not at the top, as ``gmembed --help`` imports this module

    def text(value: Any) -> str:
        shown = "" if value is None else str(value)
        shown = f"{value:.{digits}g}" if isinstance(value, float) else shown
        return shown if shown.isprintable() else repr(shown)[1:-1]

    cells = [[text(value) for value in row] for row in rows]
    return tabulate(cells, tablefmt="plain", disable_numparse=True, preserve_whitespace=True)
