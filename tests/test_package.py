"""How the package is built, and how it starts."""

import ast
import os
from collections import defaultdict
from pathlib import Path

from helpers import run_python

import pyg_gmembed as gm

PACKAGE = Path(gm.__file__).parent
FOREIGN = {  # of the standard library, torch and PyG
    *("_asdict", "_fields", "_replace", "_getframe"),
    *("_C", "_check", "_are_functorch_transforms_active", "_inc_dict", "_slice_dict"),
}


def nodes_by_package():
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            yield file.relative_to(PACKAGE).parts[0], file, node


def test_no_package_reads_anothers_private_attribute():
    defined, read = defaultdict(lambda: set(FOREIGN)), set()
    for package, _, node in nodes_by_package():
        if isinstance(node, ast.FunctionDef):
            defined[package].add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined[package].add(node.id)
        elif isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_":
            if ast.unparse(node.value) not in ("self", "cls", "super()"):
                read.add((package, node.attr))
            elif isinstance(node.ctx, ast.Store):
                defined[package].add(node.attr)
    assert read and not {(package, name) for package, name in read if name not in defined[package]}


def test_no_package_imports_anothers_private_module():
    private = set()
    for package, _, node in nodes_by_package():
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("pyg_gmembed."):
            _, other, *inner = node.module.split(".")
            if any(name[0] == "_" for name in inner or [alias.name for alias in node.names]):
                private.add((package.removesuffix(".py"), other))
    assert private and all(package == other for package, other in private)


def test_outside_the_kernels_no_function_has_over_50_lines_of_code():
    sizes = {}
    for package, file, node in nodes_by_package():
        if isinstance(node, ast.FunctionDef) and package != "_kernels":
            lines = file.read_text("utf-8").split("\n")[node.lineno - 1 : node.end_lineno]
            if ast.get_docstring(node):
                docstring = node.body[0]
                del lines[docstring.lineno - node.lineno : docstring.end_lineno - node.lineno + 1]
            sizes[file.name, node.name] = sum(line.strip()[:1] not in ("", "#") for line in lines)
    assert sizes and not {name: size for name, size in sizes.items() if size > 50}


def test_other_code_still_compiles_with_numba():
    code = """
import numba
from pyg_gmembed import distances

generated = {}
exec("def double(x): return 2 * x", generated)  # as lambdify does, so its __module__ is None

@numba.experimental.jitclass([("x", numba.float64)])
class Point:
    def __init__(self, x):
        self.x = x

print(numba.njit(generated["double"])(Point(2.0).x))
"""
    assert float(run_python(code)) == 4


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
