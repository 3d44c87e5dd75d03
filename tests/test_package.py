"""The public surface, and how the package starts."""

import inspect
import os
from pathlib import Path

from helpers import run_python

import pyg_gmembed as gm
from pyg_gmembed.cli._parser import build_parser

SURFACE = Path(__file__).with_name("public_surface.txt")


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def members(name, value):
    if not inspect.isclass(value):
        yield name + signature(value)
        return
    yield name + ("" if issubclass(value, Exception) else signature(value.__init__))
    ours = [base for base in value.__mro__ if base.__module__.startswith("pyg_gmembed")]
    for member in sorted({key for base in ours for key in vars(base) if key[0] != "_"}):
        found = getattr(value, member)
        yield f"{name}.{member}" + (
            signature(found) if inspect.isroutine(found) and callable(found) else ""
        )


def surface():
    yield from (f"gm.{name}" for name in gm.__all__)
    for package in sorted(set(dir(gm)) - set(gm.__all__)):
        module = getattr(gm, package)
        for name in module.__all__:
            yield from members(f"{package}.{name}", getattr(module, name))
    for name, parser in build_parser()._subparsers._group_actions[0].choices.items():
        for action in parser._actions[1:]:
            flags = " ".join(action.option_strings) or action.dest.upper()
            yield f"gmembed {name} {flags}" + (f" {list(action.choices)}" if action.choices else "")


def test_the_public_surface_is_the_listed_one():
    """Programs rely on each line of the list. Add lines and optional arguments, and remove none."""
    assert list(surface()) == SURFACE.read_text().splitlines()


def test_importing_compiles_nothing_and_works_where_nothing_can_be_cached():
    code = """
import sys
import numba.core.caching, numba.core.event

def read_only(self):
    raise PermissionError

for kind in vars(numba.core.caching).values():
    if hasattr(kind, "ensure_cache_path"):
        kind.ensure_cache_path = read_only
import pyg_gmembed as gm
with numba.core.event.install_recorder("numba:compile") as recorder:
    [getattr(gm, name) for name in dir(gm)]
    assert not recorder.buffer and not {"ot", "matplotlib"} & set(sys.modules)
    print(gm.GaussianMixture([1.0], [3.0], [1.0]).icdf(0.5).item())
    assert recorder.buffer
"""
    assert float(run_python(code, env=os.environ | {"OMP_NUM_THREADS": "1"})) == 3
