"""How kernels are compiled: on first use, without the GIL, and cached where that is possible."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Array = Any  # an array of numpy or of a CUDA device, or scratch on the stack


class _Announcer(event.Listener):
    """Says once why the process pauses. Without a handler of the user's, that goes to stderr."""

    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        is_ours = started.data["dispatcher"].py_func.__module__.startswith(__package__)
        if is_ours and not self.has_spoken:
            self.has_spoken = True
            logging.getLogger("pyg_gmembed").warning(
                "pyg_gmembed is compiling its kernels. Later runs will find them in a cache."
            )

    def on_end(self, ended: event.Event) -> None:
        """There is nothing to add."""


event.register("numba:compile", _Announcer())


class _OptionalCache(FunctionCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # such as a full disk
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any], *, allocates: bool = True) -> Any:
    """Make an entry point that Python calls."""
    compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=allocates)(
        function
    )
    with suppress(RuntimeError):  # no folder is writable, so every process compiles for itself
        compiled._cache = _OptionalCache(function)  # what cache=True does
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """Make an entry point that allocates nothing, and so counts no references in its loops."""
    return kernel(function, allocates=False)


def step(function: Callable[..., Any]) -> Any:
    """Make a routine that is inlined into its kernel, on the CPU or the GPU.

    It stays an ordinary function, which is what the CUDA simulator runs.
    """
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, error_model="numpy")(function)
