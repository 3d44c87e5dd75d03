"""What a long job tells its user: warnings, progress, and that it will not fit in memory."""

import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from tqdm import tqdm

_PASSED = ("pyg_gmembed.", "contextlib", "torch.nn.modules.module")  # on the way from the user

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the call is."""
    level = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith(_PASSED):
            break
        level += 1
    warnings.warn(message, stacklevel=level)


def progress_bar(progress: bool | None, title: str = "landmarks", **options: Any) -> tqdm:
    """By default it shows only on a terminal."""
    is_wanted = sys.stderr.isatty() if progress is None else progress
    is_first_rank = os.environ.get("RANK", "0") == "0"
    interval = 0.2 if sys.stderr.isatty() else 10
    is_shown = is_wanted and is_first_rank
    return tqdm(desc=title, disable=not is_shown, mininterval=interval, **options)


def available_memory() -> int:
    """The ranks that torchrun starts on one machine share its memory, and that of their cgroup."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    available = int(psutil.virtual_memory().available) // ranks
    for path in _limit_files():
        with suppress(OSError, ValueError):  # there is no such limit
            limit = int(path.read_text()) // ranks
            available = min(available, limit - psutil.Process().memory_info().rss)
    return available


def _limit_files() -> Iterator[Path]:
    """The memory limits of this process's cgroup and of all above it, under versions 2 and 1.

    Slurm and systemd set a limit part of the way down, and a container at the root.
    """
    groups = {"": "/", "memory": "/"}
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        own = Path(groups[controller].lstrip("/"))
        yield from (_CGROUP_ROOT / controller / group / name for group in (own, *own.parents))


def require_memory(needed: int, job: str, cure: str = "Choose a smaller size.") -> None:
    if needed > (available := available_memory()):
        raise MemoryError(
            f"{job} needs about {min(needed, 10**30) / 1e9:,.1f} GB of memory, but "
            f"{available / 1e9:,.1f} GB is available. {cure}"
        )
