"""What surrounds a run of training: torch's global state, and the progress bar."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from tqdm import tqdm

from pyg_gmembed._support.precision import float32_arithmetic


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Neither depend on the caller's global state of torch, nor change it."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
        float32_arithmetic(),
    ):
        torch.default_generator.manual_seed(seed % 2**63)
        yield


def progress_bar(progress: bool | None) -> tqdm:
    is_wanted = sys.stderr.isatty() if progress is None else progress
    is_first_rank = os.environ.get("RANK", "0") == "0"
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(desc="landmarks", disable=not (is_wanted and is_first_rank), mininterval=interval)
