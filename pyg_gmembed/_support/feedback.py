"""Warnings and progress bars."""

import os
import sys
import traceback
import warnings

from tqdm import tqdm

_PASSED = ("pyg_gmembed.", "contextlib", "torch.nn.modules.module")  # on the way from the user


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the call is."""
    level = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith(_PASSED):
            break
        level += 1
    warnings.warn(message, stacklevel=level)


def progress_bar(progress: bool | None) -> tqdm:
    """By default it shows only on a terminal."""
    is_wanted = sys.stderr.isatty() if progress is None else progress
    is_first_rank = os.environ.get("RANK", "0") == "0"
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(desc="landmarks", disable=not (is_wanted and is_first_rank), mininterval=interval)
