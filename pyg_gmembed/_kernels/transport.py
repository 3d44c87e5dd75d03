"""Transport distances of many pairs of mixtures on the CPU, gathered by index."""

from typing import Any

import numpy as np

from pyg_gmembed._kernels import bures, pair
from pyg_gmembed._kernels.jit import Array, lean_kernel
from pyg_gmembed._kernels.lanes import WIDTH, lane_numbers, scratch_like, where
from pyg_gmembed._kernels.threads import run_parts, share

_UNROLLED = (3, 4, 5, 6)
_BURES_PAIRS = 512  # pairs whose Bures terms are computed ahead of the solver
_CELLS_PER_THREAD = 20_000  # less work than this does not pay for a thread
_PADDING = 16  # keeps two threads' scratch off one cache line


@lean_kernel
def _prepare_all(weight: Array, atom: Array, sizes: Any, prepared: Any, span: Any) -> None:
    for u in range(np.uint64(span[0]), np.uint64(span[1])):
        pair.prepare(weight, atom, u, len(sizes[0]), len(sizes[2]), prepared)


@lean_kernel
def _fill_bures(atoms: Any, index: Array, factor_dim: int, scratch: Any, out: Array) -> None:
    for k in range(index.shape[1]):
        first, second = atoms[0][index[0, k]], atoms[1][index[1, k]]
        bures.fill_squares(first, second, factor_dim, scratch[0], scratch[1], out[k])


@lean_kernel
def _forward_all(
    p: Any, q: Any, index: Any, sizes: Any, squares: Any, settings: Any, out: Any, span: Any
) -> None:
    """Solve the pairs in ``span``. ``squares`` holds their atoms' squared W2, or is None."""
    m, n, width = len(sizes[0]), len(sizes[1]), len(sizes[2])
    cells, nodes = m * n, m + n
    square = scratch_like(0.0, cells)
    basis = (
        scratch_like(0, nodes),
        scratch_like(0, nodes),
        scratch_like(0, nodes),
        scratch_like(0, nodes),
    )
    costs = (square, scratch_like(0.0, cells), scratch_like(0.0, cells))
    scratch = (*costs, scratch_like(0, nodes), basis, scratch_like(0.0, nodes))
    start, stop = span
    for first in range(start, stop, WIDTH):
        k = first + lane_numbers()
        k = where(k < stop, k, first)  # spare lanes repeat a pair
        u, v = index[0][k], index[1][k]
        if squares is None:
            pair.fill_squares(p[1], q[1], u, v, m, n, width, square)
        else:
            for cell in range(cells):
                square[cell] = squares[(k - start) * cells + cell]
        pair.forward(p, q, k, u, v, m, n, settings, scratch, out)


@lean_kernel
def _backward_side(
    side: int,
    atoms: Any,
    index: Array,
    sizes: Any,
    factor_dim: int | None,
    slopes: Any,
    scratch: Any,
    out: Any,
    span: Any,
) -> None:
    """Add up the gradients of one side's mixtures in ``span``, in the order of the pairs."""
    count, other_count, width = len(sizes[0]), len(sizes[1]), len(sizes[2])
    own, other = atoms
    cells, cell_slope, weight_slope, upstream = slopes
    work, gap = scratch
    weight_grad, atom_grad = out
    mine, theirs, skip = np.uint64(side), np.uint64(1 - side), np.uint64(side * other_count)
    for k in range(len(upstream)):
        if not span[0] <= index[mine, k] < span[1]:
            continue
        u, v, outer = np.uint64(index[mine, k]), np.uint64(index[theirs, k]), upstream[k]
        for i in range(count):
            weight_grad[u, i] += outer * weight_slope[k, skip + np.uint64(i)]
        for e in range(count + other_count - 1):
            a, b = cells[k, mine, e], cells[k, theirs, e]
            slope = (outer + outer) * cell_slope[k, e]
            if factor_dim is None:
                for f in range(width):
                    atom_grad[u, a, f] += slope * (own[u, a, f] - other[v, b, f])
            else:
                bures.residual(own[u, a], other[v, b], factor_dim, work, gap)
                for f in range(width):
                    atom_grad[u, a, f] += slope * gap[f]


def _sizes(m: int, n: int, width: int) -> Any:
    """Arguments whose lengths are the sizes.

    A tuple's length is part of its type, so the usual sizes get their own unrolled code. One
    build, for arrays, serves all the others.
    """
    if m == n and m in _UNROLLED and width == 2:
        return (0,) * m, (0,) * n, (0,) * width
    return np.empty(m), np.empty(n), np.empty(width)


def bures_scratch(width: int, factor_dim: int) -> tuple[Array, Array]:
    return np.empty((3 + _PADDING, factor_dim, factor_dim)), np.empty(width + _PADDING)


def _flat(arrays: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(array.reshape(-1) for array in arrays)


def _parts(cells: int, threads: int) -> int:
    return max(1, min(threads, cells // _CELLS_PER_THREAD))


def _prepare(weight: Array, atom: Array, threads: int) -> tuple[Array, ...]:
    prepared = (
        np.empty(weight.shape, np.int64),
        np.empty(atom.shape),
        np.empty(weight.shape, np.uint8),
        np.empty(len(weight)),
    )
    size, count, width = atom.shape
    sizes, parts = _sizes(count, count, width), _parts(2 * weight.size, threads)
    run_parts(lambda t: _prepare_all(weight, atom, sizes, prepared, share(size, t, parts)), parts)
    return prepared


def forward(
    p: tuple[Array, Array],
    q: tuple[Array, Array],
    index: Array,
    factor_dim: int,
    settings: tuple[float, bool, float, float],
    out: tuple[Array, ...],
    threads: int,
) -> None:
    """Fill ``out`` with the distances from ``p[index[0]]`` to ``q[index[1]]`` and their slopes."""
    (_, m, width), n, total = p[1].shape, q[1].shape[1], index.shape[1]
    first = _prepare(*p, threads)
    one_table = all(p[k].__array_interface__ == q[k].__array_interface__ for k in range(2))
    second = first if one_table else _prepare(*q, threads)
    tables = (_flat(first), _flat(second), (index[0], index[1]), _sizes(m, n, width))
    # Several parts a thread, so that a slow core does not hold up the rest.
    parts = _parts(total * m * n * (1 + 30 * factor_dim) // 2, 8 * threads if threads > 1 else 1)
    out = _flat(out)

    def work(part: int) -> None:
        start, stop = share(total, part, parts)
        if not factor_dim:
            _forward_all(*tables, None, settings, out, (start, stop))
            return
        scratch, squares = bures_scratch(width, factor_dim), np.empty((_BURES_PAIRS, m * n))
        for k in range(start, stop, _BURES_PAIRS):
            end = min(k + _BURES_PAIRS, stop)
            _fill_bures((first[1], second[1]), index[:, k:end].copy(), factor_dim, scratch, squares)
            _forward_all(*tables, squares.reshape(-1), settings, out, (k, end))

    run_parts(work, parts, threads)


def backward(
    atoms: tuple[Array, Array],
    index: Array,
    factor_dim: int,
    slopes: tuple[Array, ...],
    upstream: Array,
    out: tuple[tuple[Array, Array], tuple[Array, Array]],
    threads: int,
) -> None:
    """Add the gradients in weights and atoms to ``out``, which has a pair for either side.

    Each mixture belongs to one thread, so the sums do not depend on the number of threads.
    """
    width = atoms[0].shape[2]
    parts = _parts(slopes[1].size * (1 + 30 * factor_dim), threads)
    slices = (parts + 1) // 2

    def work(part: int) -> None:
        for task in range(part, 2 * slices, parts):
            side = task % 2
            own, other = atoms[side], atoms[1 - side]
            _backward_side(
                side,
                (own, other),
                index,
                _sizes(own.shape[1], other.shape[1], width),
                factor_dim or None,
                (*slopes, upstream),
                bures_scratch(width, factor_dim),
                out[side],
                share(len(own), task // 2, slices),
            )

    run_parts(work, parts)
