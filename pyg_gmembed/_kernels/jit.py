"""How kernels are compiled: on first use, without the GIL, and cached where that is possible."""

import logging
import zlib
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable

Array = Any  # a NumPy array, or scratch on the stack

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_CHECKSUM = zlib.crc32(b"".join(source.read_bytes() for source in _SOURCES))


class _Announcer(event.Listener):
    """Says once why the process pauses. Without a handler of the user's, that goes to stderr."""

    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__  # None for generated code
        if str(module).startswith(__package__) and not self.has_spoken:
            self.has_spoken = True
            logging.getLogger("pyg_gmembed").warning(
                "pyg_gmembed is compiling its kernels. Later runs will find them in a cache."
            )

    def on_end(self, ended: event.Event) -> None:
        """There is nothing to add."""


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any], *, allocates: bool = True) -> Any:
    """Make an entry point that Python calls."""
    # numba keys its cache by a function's name and own file, and misses the routines it inlines.
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": allocates}
    try:
        compiled = njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so every process compiles for itself
        compiled = njit(**options)(function)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except OSError:  # it was compiled and has not run, but the disk has no room to cache it
            return compiled(*arguments)

    return run


def lean_kernel(function: Callable[..., Any]) -> Any:
    """Make an entry point that allocates nothing, and so counts no references in its loops."""
    return kernel(function, allocates=False)


def step(function: Callable[..., Any]) -> Any:
    """Make a routine that is inlined into its kernel."""
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, error_model="numpy")(function)


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start loading an entry of a contiguous array, counted flat, that will soon be needed."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, and keep

    return types.none(array, types.intp), lower
