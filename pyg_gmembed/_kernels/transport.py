"""Transport distances of many pairs of mixtures on the CPU, gathered by index."""

from typing import Any

import numpy as np

from pyg_gmembed._kernels import bures, pair
from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel
from pyg_gmembed._kernels.lanes import WIDTH, lane_numbers, scratch_like, where
from pyg_gmembed._kernels.threads import run_parts, share

_UNROLLED = (3, 4, 5, 6)
_NUMBERS_PER_PART = 100_000  # what a part prepares stays in the cache, and its memory is reused
_CELLS_PER_THREAD = 20_000  # less work than this does not pay for a thread


@lean_kernel
def _prepare_all(table: Any, rows: Array, sizes: Any, prepared: Any) -> None:
    count, width = len(sizes[0]), len(sizes[2])
    key = scratch_like(0.0, count)
    for first in range(0, len(rows), WIDTH):
        k = first + lane_numbers()
        k = where(k < len(rows), k, first)  # spare lanes repeat a mixture
        pair.prepare(table, rows[k], count, width, key, prepared, k)


@lean_kernel
def _forward_all(
    p: Any, q: Any, index: Any, sizes: Any, squares: Any, settings: Any, out: Any
) -> None:
    """Solve the pairs of ``index``. ``squares`` holds their atoms' squared W2, or is None."""
    m, n, width = len(sizes[0]), len(sizes[1]), len(sizes[2])
    cells = m * n
    nodes = m + n
    square = scratch_like(0.0, cells)
    basis = (
        scratch_like(0, nodes),
        scratch_like(0, nodes),
        scratch_like(0, nodes),
        scratch_like(0, nodes),
    )
    costs = (square, scratch_like(0.0, cells), scratch_like(0.0, cells))
    scratch = (*costs, scratch_like(0, nodes), basis, scratch_like(0.0, nodes))
    for first in range(0, len(index[0]), WIDTH):
        k = first + lane_numbers()
        k = where(k < len(index[0]), k, first)  # spare lanes repeat a pair
        u, v = index[0][k], index[1][k]
        if squares is None:
            pair.fill_squares(p[1], q[1], u, v, m, n, width, square)
        else:
            for cell in range(cells):
                square[cell] = squares[k * cells + cell]
        pair.forward(p, q, k, u, v, m, n, settings, scratch, out)


@kernel
def _backward_side(
    side: int,
    atoms: Any,
    index: Array,
    sizes: Any,
    factor_dim: int | None,
    lapack: bool | None,
    derivatives: Any,
    out: Any,
    span: Any,
) -> None:
    """Add up the gradients of one side's mixtures in ``span``, in the order of the pairs."""
    count, other_count, width = len(sizes[0]), len(sizes[1]), len(sizes[2])
    own, other = atoms
    cells, cell_derivative, weight_derivative, upstream = derivatives
    if factor_dim is not None:
        work, gap = bures.new_scratch(factor_dim)
    weight_grad, atom_grad = out
    mine = np.uint64(side)
    theirs = np.uint64(1 - side)
    skip = np.uint64(side * other_count)
    for k in range(len(upstream)):
        if not span[0] <= index[mine, k] < span[1]:
            continue
        u = np.uint64(index[mine, k])
        v = np.uint64(index[theirs, k])
        outer = upstream[k]
        for i in range(count):
            weight_grad[u, i] += outer * weight_derivative[k, skip + np.uint64(i)]
        for e in range(count + other_count - 1):
            a, b = cells[k, mine, e], cells[k, theirs, e]
            derivative = (outer + outer) * cell_derivative[k, e]
            if factor_dim is None:
                for f in range(width):
                    atom_grad[u, a, f] += derivative * (own[u, a, f] - other[v, b, f])
            else:
                bures.residual(own[u, a], other[v, b], factor_dim, lapack, work, gap)
                for f in range(width):
                    atom_grad[u, a, f] += derivative * gap[f]


def _sizes(m: int, n: int, width: int) -> Any:
    """Arguments whose lengths are the sizes.

    A tuple's length is part of its type, so the usual sizes get their own unrolled code. One
    build, for arrays, serves all the others.
    """
    if m == n and m in _UNROLLED and width == 2:
        return (0,) * m, (0,) * n, (0,) * width
    return np.empty(m), np.empty(n), np.empty(width)


def _flat(arrays: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(array.reshape(-1) for array in arrays)


def _same_memory(a: Array, b: Array) -> bool:
    return bool(a.__array_interface__ == b.__array_interface__)


def _parts(cells: int, threads: int) -> int:
    return max(1, min(threads, cells // _CELLS_PER_THREAD))


def _prepare(table: tuple[Array, Array], rows: Array) -> tuple[Array, ...]:
    """What `pair.prepare` makes of some rows."""
    _, count, width = table[1].shape
    prepared = (
        np.empty((len(rows), count), np.int64),
        np.empty((len(rows), count, width)),
        np.empty((len(rows), count), np.uint8),
        np.empty(len(rows)),
    )
    _prepare_all(_flat(table), rows, _sizes(count, count, width), _flat(prepared))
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
    """Fill ``out`` with the distances of ``p[index[0]]`` to ``q[index[1]]``, and derivatives."""
    _, m, width = p[1].shape
    n = q[1].shape[1]
    total = index.shape[1]
    tables = [p] if all(map(_same_memory, p, q)) else [p, q]
    # Mixtures that are in many pairs are prepared once, and others where their pair is solved.
    is_reused = sum(len(weight) for weight, _ in tables) < total
    shared = [_prepare(table, np.arange(len(table[0]))) for table in tables] if is_reused else []
    # Several parts a thread, so that a slow core does not hold up the rest.
    parts = _parts(total * m * n * (1 + 30 * factor_dim) // 2, 8 * threads if threads > 1 else 1)
    parts = max(parts, total * (m * n + (m + n) * width) // _NUMBERS_PER_PART)
    sizes = _sizes(m, n, width)

    def work(part: int) -> None:
        span = slice(*share(total, part, parts))
        pairs = (index[0, span], index[1, span])
        squares = None
        if shared:
            first = shared[0]
            second = shared[-1]
        else:
            first, second = _prepare(p, pairs[0]), _prepare(q, pairs[1])
            pairs = (np.arange(len(pairs[0])),) * 2
        if factor_dim:
            lapack = bures.uses_lapack(factor_dim)
            squares = bures.squared_distances(
                first[1], second[1], *pairs, factor_dim, lapack
            ).ravel()
        own = _flat(tuple(array[span] for array in out))
        _forward_all(_flat(first), _flat(second), pairs, sizes, squares, settings, own)

    run_parts(work, parts, threads)


def backward(
    atoms: tuple[Array, Array],
    index: Array,
    factor_dim: int,
    derivatives: tuple[Array, ...],
    upstream: Array,
    out: tuple[tuple[Array, Array], tuple[Array, Array]],
    threads: int,
) -> None:
    """Add the gradients in weights and atoms to ``out``, which has a pair for either side.

    Each mixture belongs to one thread, so the sums do not depend on the number of threads.
    """
    width = atoms[0].shape[2]
    parts = _parts(derivatives[1].size * (1 + 30 * factor_dim), threads)
    slices = (parts + 1) // 2

    def work(part: int) -> None:
        for task in range(part, 2 * slices, parts):
            side = task % 2
            own = atoms[side]
            other = atoms[1 - side]
            span = share(len(own), task // 2, slices)
            _backward_side(
                side,
                (own, other),
                index,
                _sizes(own.shape[1], other.shape[1], width),
                factor_dim or None,
                bures.uses_lapack(factor_dim),
                (*derivatives, upstream),
                out[side],
                span,
            )

    run_parts(work, parts)


class PairSolver:
    """`forward` for one pair of a table at a time. It shares the compiled code, and no scratch."""

    def __init__(self, weight: Array, atom: Array, settings: tuple[float, bool, float, float]):
        _, self._count, self._width = atom.shape
        self._table = _flat((weight, atom))
        self._sizes = _sizes(self._count, self._count, self._width)
        self._settings = settings
        self._index = np.array([0]), np.array([1])
        self._no_gradient = np.empty(0, np.uint16), np.empty(0, atom.dtype), np.empty(0, atom.dtype)

    def __call__(self, u: int, v: int) -> float:
        size = 2 * self._count
        both = (
            np.empty(size, np.int64),
            np.empty(size * self._width),
            np.empty(size, np.uint8),
            np.empty(2),
        )
        _prepare_all(self._table, np.array((u, v), np.int64), self._sizes, both)
        out = (np.empty(1, self._table[1].dtype), *self._no_gradient)
        _forward_all(both, both, self._index, self._sizes, None, self._settings, out)
        return out[0].item()
