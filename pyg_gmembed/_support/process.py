"""Telling a worker from the program that started it. The package imports this at once."""

import os
import sys

_IMPORTER = os.getpid()


def may_be_forked() -> bool:
    """Whether this process may have inherited the state of threads that it does not have."""
    multiprocessing = sys.modules.get("multiprocessing")
    is_worker = multiprocessing is not None and multiprocessing.parent_process() is not None
    return is_worker or os.getpid() != _IMPORTER
