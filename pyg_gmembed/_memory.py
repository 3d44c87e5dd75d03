"""Refusing a job that cannot fit, before it starts."""

from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    available = int(psutil.virtual_memory().available)
    for path in map(Path, _CONTAINER_LIMITS):
        try:
            available = min(available, int(path.read_text()) - psutil.Process().memory_info().rss)
        except (OSError, ValueError):  # there is no such limit
            continue
    return available


def require_memory(needed: int, job: str, cure: str = "Choose a smaller size.") -> None:
    if needed > (available := available_memory()):
        raise MemoryError(
            f"{job} needs about {min(needed, 10**30) / 1e9:,.1f} GB of memory, but "
            f"{available / 1e9:,.1f} GB is available. {cure}"
        )
