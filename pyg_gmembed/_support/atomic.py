"""Writing a file so that it is either whole or not there."""

import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_DRAFTS = re.compile(r"\.gmembed-draft-([0-9a-f]{8})-(\d{1,9})-\w+")  # host, process
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_LONGEST_SAVE = 24 * 3600  # seconds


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
    """Those of killed saves. Of another machine's processes, only the age can tell."""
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
