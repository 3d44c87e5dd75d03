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

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_FIRST_PROCESS = os.getpid()


@cache
def _openmp_parallel() -> Any:
    """GNU OpenMP's entry point, if torch has loaded it."""
    try:
        parallel = ctypes.CDLL(None).GOMP_parallel
    except (AttributeError, OSError, TypeError):
        return None
    parallel.argtypes = [_Task, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    return parallel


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
    waiting, failures = iter(range(parts)), []

    def take_parts(_: object = None) -> None:
        try:
            for part in waiting:
                work(part)
        except BaseException as failure:
            failures.append(failure)

    if os.getpid() == _FIRST_PROCESS and (parallel := _openmp_parallel()):  # it hangs after a fork
        with _deferred_interrupt():
            parallel(_Task(take_parts), None, 0, 0)  # the whole team, as resizing it is slow
    else:
        with ThreadPoolExecutor(threads - 1) as pool:
            for _ in range(threads - 1):
                pool.submit(take_parts)
            take_parts()
    if failures:
        raise failures[0]


def share(total: int, part: int, parts: int) -> tuple[int, int]:
    """The start and stop of one of ``parts`` even shares of ``range(total)``."""
    return total * part // parts, total * (part + 1) // parts
