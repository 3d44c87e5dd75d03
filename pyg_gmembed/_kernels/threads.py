"""Running a loop on threads, which kernels allow because they release the GIL.

Callers pass at most ``torch.get_num_threads()``. A fit runs thousands of short loops, so the
threads last, asleep between loops. A forked process starts its own: numba's ``prange`` would kill
it, and an inherited pool would hang.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from threading import Lock, Thread

ROUND_TIME = 2 * 10**8  # nanoseconds: about how long a kernel may keep Ctrl-C waiting


@cache
def _worker(process_id: int, number: int) -> SimpleQueue[Callable[[], None]]:
    """The queue of one of a process's threads, which starts on first use."""
    tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            tasks.get()()

    Thread(target=serve, name=f"pyg_gmembed-{number}", daemon=True).start()
    return tasks


def run_parts(work: Callable[[int], object], parts: int, threads: int | None = None) -> None:
    """Call ``work(0)`` to ``work(parts - 1)``, each on the next free thread.

    By default there is a thread for each part, the caller's included. Where a thread is busy or
    cannot start, the others take its parts. After an error no part is begun, and it is raised.
    """
    waiting = iter(range(parts))
    failures: list[BaseException] = []

    def take_parts(working: Lock) -> None:
        with working:
            try:
                while not failures and (part := next(waiting, None)) is not None:
                    work(part)
            except BaseException as failure:
                failures.append(failure)

    locks = [Lock() for _ in range(min(parts, threads or parts) - 1)]
    with suppress(RuntimeError):  # the limit on threads or on address space is reached
        for number, lock in enumerate(locks):
            _worker(os.getpid(), number).put(partial(take_parts, lock))
    take_parts(Lock())
    for lock in locks:
        with lock:  # waits for a thread that has a part. One that wakes later finds none.
            pass
    if failures:
        raise failures[0]


def run_rounds(advance: Callable[[int, slice], int], total: int, parts: int) -> None:
    """Split ``range(total)`` among ``parts`` threads, in rounds between which Ctrl-C is heard.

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
