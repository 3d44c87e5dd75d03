"""Working the same on any device, and under any global settings of torch."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache

import torch
from torch import Tensor

from pyg_gmembed._support.checks import as_seed

_LOCK = threading.Lock()
_OVERRIDES = ExitStack()  # what restores the settings that all threads share
_num_users = 0
_GENERATOR_LOCK = threading.RLock()

_WITHOUT_FLOAT64 = ("mps",)


@contextmanager
def on_cpu() -> Iterator[None]:
    """Make new tensors on the CPU, whatever the default device is."""
    with nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"):  # it slows every call
        yield


@contextmanager
def standard_settings() -> Iterator[None]:
    """Also compute in full float32. Autocast and TF32 blur near pairs, and kernels fix the type."""
    with on_cpu(), _shared_settings(), ExitStack() as stack:
        for device_type in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


@contextmanager
def training_settings() -> Iterator[None]:
    """Also record gradients."""
    with torch.inference_mode(False), torch.enable_grad(), standard_settings():
        yield


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Lend torch's own generator to one call at a time, for code that takes no other."""
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(as_seed(seed))
        yield


@contextmanager
def _shared_settings() -> Iterator[None]:
    """The first call to enter overrides them, and the last to leave restores them."""
    global _num_users
    with _LOCK:
        if _num_users == 0:
            _override()
        _num_users += 1
    try:
        yield
    finally:
        with _LOCK:
            _num_users -= 1
            if _num_users == 0:
                _OVERRIDES.close()


def _override() -> None:
    _OVERRIDES.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    for backend in (torch.backends.cuda, torch.backends.mkldnn):
        with suppress(AttributeError):  # before torch 2.9, a backend has no precision of its own
            matmul = backend.matmul
            _OVERRIDES.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
    with suppress(RuntimeError):  # the caller has set only those of the backends
        precision = torch.get_float32_matmul_precision()
        _OVERRIDES.callback(torch.set_float32_matmul_precision, precision)
    torch.set_float32_matmul_precision("highest")


@cache
def _has_triton(is_interpreted: bool) -> bool:
    """Whether it is installed, and has the C compiler and headers to build its driver."""
    try:
        import triton

        return is_interpreted or triton.runtime.driver.active.get_current_target() is not None
    except Exception:  # it has no one error for that
        return False


def runs_triton(device: torch.device) -> bool:
    """On a GPU, or for tests in Triton's interpreter, which takes the CPU's tensors."""
    is_interpreted = device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
    return (device.type == "cuda" or is_interpreted) and _has_triton(is_interpreted)


def float64_device(device: torch.device) -> torch.device:
    """Where to compute in float64 for tensors on ``device``."""
    return torch.device("cpu") if device.type in _WITHOUT_FLOAT64 else device


def to_float64(tensor: Tensor) -> Tensor:
    """The same numbers in float64, on the same device if it has that type."""
    return tensor.to(float64_device(tensor.device)).double()
