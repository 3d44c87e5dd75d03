"""Run kernels side by side.

After each of torch's operations its OpenMP threads spin for a while, and would compete with new
threads for the cores. So where that runtime can be reached, its own threads do the work. Elsewhere
a pool is made for each call: numba's ``prange`` kills forked workers, and a lasting pool hangs.
"""

import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from pyg_gmembed._support.process import may_be_forked

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

ROUND_TIME = 2 * 10**8  # nanoseconds: about how long a kernel may keep Ctrl-C waiting


@cache
def _process() -> ctypes.CDLL:
    """The C functions that the process has loaded."""
    return ctypes.CDLL(None)


@cache
def _openmp_parallel() -> Any:
    """GNU OpenMP's entry point, if torch has loaded it."""
    try:
        parallel = _process().GOMP_parallel
    except (AttributeError, OSError, TypeError):
        return None
    parallel.argtypes = [_Task, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    return parallel


def _uses_openmp(threads: int) -> bool:
    """Whether OpenMP has threads to lend. After a fork, it would hang."""
    return threads > 1 and not may_be_forked() and _openmp_parallel() is not None


@contextmanager
def without_spinning(threads: int) -> Iterator[None]:
    """Let OpenMP's idle threads sleep. Spinning, they starve another process on the same cores.

    The variable that says so is read when torch is imported. But GNU OpenMP also stops spinning
    while it has more threads than cores, so a team that is large enough is kept asleep meanwhile.
    """
    if not _uses_openmp(threads):
        yield
        return
    has_ended = threading.Event()

    def keep_team() -> None:
        do_nothing = ctypes.cast(_process().getpid, _Task)
        _openmp_parallel()(do_nothing, None, len(os.sched_getaffinity(0)) + 1, 0)
        has_ended.wait()

    threading.Thread(target=keep_team, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


@contextmanager
def on_one_thread(threads: int) -> Iterator[None]:
    """Keep torch's operations on the calling thread. For small ones, waking others costs more.

    They count as nested in a parallel region, in which the other threads do nothing. Unlike
    ``torch.set_num_threads``, that cannot reach another thread of the program.
    """
    if not _uses_openmp(threads):
        yield
        return
    with _deferred_interrupt():
        _process().GOMP_parallel_start(_process().getpid, None, 0)
        try:
            yield
        finally:
            _process().GOMP_parallel_end()


@contextmanager
def _deferred_interrupt() -> Iterator[None]:
    """Hold Ctrl-C back until the end, because a callback from C would swallow it."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if caught:
        handler(*caught[0])


def run_parts(work: Callable[[int], object], parts: int, threads: int | None = None) -> None:
    """Call ``work(0)`` to ``work(parts - 1)``, each on the next free thread."""
    threads = min(parts, threads or parts)
    if threads <= 1:
        for part in range(parts):
            work(part)
        return
    waiting = iter(range(parts))
    failures = []

    def take_parts(_: object = None) -> None:
        try:
            for part in waiting:
                work(part)
        except BaseException as failure:
            failures.append(failure)

    if _uses_openmp(threads):
        with _deferred_interrupt():
            _openmp_parallel()(_Task(take_parts), None, 0, 0)  # the whole team: resizing is slow
    else:
        with ThreadPoolExecutor(threads - 1) as pool:
            for _ in range(threads - 1):
                pool.submit(take_parts)
            take_parts()
    if failures:
        raise failures[0]


def run_rounds(advance: Callable[[int, slice], int], total: int, parts: int) -> None:
    """Share ``range(total)`` among threads, in rounds between which Ctrl-C is heard.

    ``advance(part, rest)`` does the first few items of the slice ``rest``, and returns how many.
    """
    rests = [slice(*share(total, part, parts)) for part in range(parts)]

    def work(part: int) -> None:
        rest = rests[part]
        if rest.start < rest.stop:
            rests[part] = slice(rest.start + advance(part, rest), rest.stop)

    while any(rest.start < rest.stop for rest in rests):
        run_parts(work, parts)


def share(total: int, part: int, parts: int) -> tuple[int, int]:
    """The start and stop of one of ``parts`` even shares of ``range(total)``."""
    return total * part // parts, total * (part + 1) // parts
