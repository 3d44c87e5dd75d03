"""The ``gmembed`` command. Results go to stdout, and all else to stderr.

A subcommand's module is imported after parsing, so it loads only what it needs.
"""

import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from pyg_gmembed._support.files import escaped
from pyg_gmembed.cli._parser import parse

__all__ = ["main"]

_MODULES = dict.fromkeys(["fit", "pretrain", "extend"], "_train")
_MODULES |= dict.fromkeys(["query", "index", "export"], "_query")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Its status is 1 for bad input, 2 for bad usage and 130 if it is stopped."""
    arguments = parse(argv)
    arguments.progress = sys.stderr.isatty() and not getattr(arguments, "quiet", False)
    if argv is None and not arguments.progress:  # nobody is watching a pause
        logging.getLogger("pyg_gmembed").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.filterwarnings("ignore", message=".*torch.jit.script")
            module = _load(_MODULES.get(arguments.command, "_inspect"), owns_process=argv is None)
            getattr(module, f"run_{arguments.command}")(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("gmembed: stopped", file=sys.stderr)
        return 130
    except (ValueError, LookupError, OSError, MemoryError, FloatingPointError) as error:
        print(f"gmembed: error: {escaped(_explain(error))}", file=sys.stderr)
        return 1
    return 0


def _load(module_name: str, owns_process: bool) -> ModuleType:
    """Imports leave a million objects that never die. Looking among them for garbage is slow."""
    name = f"{__name__}.{module_name}"
    if not owns_process:
        return import_module(name)
    gc.disable()
    module = import_module(name)
    gc.freeze()
    gc.enable()
    atexit.register(gc.unfreeze)  # or else Triton's bindings report their objects as leaks
    return module


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"gmembed: warning: {escaped(str(message))}", file=sys.stderr)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error.args[0] if isinstance(error, KeyError) else error) or "Out of memory."
