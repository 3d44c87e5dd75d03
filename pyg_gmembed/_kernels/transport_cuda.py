"""Transport distances on a CUDA device: one thread runs `pair.forward` for one pair.

Arrays are anything with the CUDA array interface, and stay on the device.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from pyg_gmembed._kernels import bures, pair
from pyg_gmembed._kernels.jit import Array

_BLOCK = 128


@contextmanager
def launching(device: int, stream: int) -> Iterator[Any]:
    """Select a device, and give the caller's own stream to launch on."""
    with cuda.gpus[device], warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # a small batch is no fault
        yield cuda.external_stream(stream) if stream else cuda.default_stream()


@cache
def _prepare_kernel(count: int, width: int) -> Any:
    @cuda.jit
    def run(table: Any, prepared: Any) -> None:
        u = cuda.grid(1)
        if u < len(prepared[3]):
            key = cuda.local.array(count, np.float64)
            pair.prepare(table, np.int64(u), count, width, key, prepared, np.int64(u))

    return run


@cache
def _forward_kernel(m: int, n: int, width: int, factor_dim: int) -> Any:
    """Scratch lives in each thread's local memory, so its sizes are compiled in."""
    cells = m * n
    nodes = m + n
    side = max(factor_dim, 1)

    @cuda.jit
    def run(p: Any, q: Any, atoms: Any, index: Array, settings: Any, out: Any) -> None:
        k = cuda.grid(1)
        if k >= index.shape[1]:
            return
        u, v = index[0, k], index[1, k]
        square = cuda.local.array(cells, np.float64)
        if factor_dim:
            work = cuda.local.array((3, side, side), np.float64)
            gap = cuda.local.array(width, np.float64)
            bures.fill_squares(atoms[0][u], atoms[1][v], side, work, gap, square)
        else:
            pair.fill_squares(p[1], q[1], u, v, m, n, width, square)
        basis = (
            cuda.local.array(nodes, np.int64),
            cuda.local.array(nodes, np.int64),
            cuda.local.array(nodes, np.int64),
            cuda.local.array(nodes, np.int64),
        )
        scratch = (
            square,
            cuda.local.array(cells, np.float64),
            cuda.local.array(cells, np.float64),
            cuda.local.array(nodes, np.int64),
            basis,
            cuda.local.array(nodes, np.float64),
        )
        pair.forward(p, q, k, u, v, m, n, settings, scratch, out)

    return run


@cache
def _backward_kernel(width: int, factor_dim: int) -> Any:
    size = max(factor_dim, 1)

    @cuda.jit
    def run(
        side: int, atoms: Any, index: Array, derivatives: Any, upstream: Array, out: Any
    ) -> None:
        k = cuda.grid(1)
        if k >= index.shape[1]:
            return
        work = cuda.local.array((3, size, size), np.float64)
        gap = cuda.local.array(width, np.float64)
        own, other = atoms
        plan, cell_derivative, weight_derivative = derivatives
        weight_grad, atom_grad = out
        u = index[side, k]
        v = index[1 - side, k]
        for i in range(own.shape[1]):
            derivative = weight_derivative[k, side * other.shape[1] + i]
            cuda.atomic.add(weight_grad, (u, i), upstream[k] * derivative)
        for e in range(cell_derivative.shape[1]):
            a = np.int64(plan[k, side, e])
            b = np.int64(plan[k, 1 - side, e])
            if factor_dim:
                bures.residual(own[u, a], other[v, b], size, work, gap)
            else:
                for f in range(width):
                    gap[f] = own[u, a, f] - other[v, b, f]
            for f in range(width):
                cuda.atomic.add(
                    atom_grad, (u, a, f), 2 * upstream[k] * cell_derivative[k, e] * gap[f]
                )

    return run


def _launch(kernel: Any, threads: int, stream: Any, *arguments: Any) -> None:
    if threads:
        kernel[-(-threads // _BLOCK), _BLOCK, stream](*(_wrapped(a) for a in arguments))


def _wrapped(argument: Any) -> Any:
    """numba takes foreign arrays inside a tuple only as its own views of them."""
    if isinstance(argument, tuple):
        return tuple(_wrapped(item) for item in argument)
    if hasattr(argument, "__cuda_array_interface__"):
        return cuda.as_cuda_array(argument, sync=False)
    return argument


def _flat(arrays: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(array.reshape(math.prod(array.shape)) for array in arrays)


def _prepare(weight: Array, atom: Array, empty: Any, stream: Any) -> tuple[Array, ...]:
    prepared = (
        empty(weight.shape, "int64"),
        empty(atom.shape, "float64"),
        empty(weight.shape, "uint8"),
        empty(weight.shape[:1], "float64"),
    )
    kernel = _prepare_kernel(*atom.shape[1:])
    _launch(kernel, len(weight), stream, _flat((weight, atom)), _flat(prepared))
    return prepared


def forward(
    p: tuple[Array, Array],
    q: tuple[Array, Array],
    index: Array,
    factor_dim: int,
    settings: tuple[float, bool, float, float],
    out: tuple[Array, ...],
    empty: Callable[[Any, str], Array],
    stream: Any,
) -> None:
    """Do what `transport.forward` does, on ``stream``, in memory that ``empty`` allocates."""
    _, m, width = p[1].shape
    n = q[1].shape[1]
    first, second = _prepare(*p, empty, stream), _prepare(*q, empty, stream)
    tables = (_flat(first), _flat(second), (first[1], second[1]))
    kernel = _forward_kernel(m, n, width, factor_dim)
    _launch(kernel, index.shape[1], stream, *tables, index, settings, _flat(out))


def backward(
    atoms: tuple[Array, Array],
    index: Array,
    factor_dim: int,
    derivatives: tuple[Array, ...],
    upstream: Array,
    out: tuple[tuple[Array, Array], tuple[Array, Array]],
    stream: Any,
) -> None:
    """Do what `transport.backward` does. The sums are atomic, so their last bits can vary."""
    kernel = _backward_kernel(atoms[0].shape[2], factor_dim)
    for side in range(2):
        tables = (atoms[side], atoms[1 - side])
        _launch(
            kernel, index.shape[1], stream, side, tables, index, derivatives, upstream, out[side]
        )
