"""Transport distances of many pairs of mixtures on the CPU, and their gradients.

A mixture is K weights and K *atoms*, each a flat vector. Two atoms cost their squared Euclidean
distance, unless they hold covariance factors (see `bures`). The routines for one pair work on
`lanes` too, so their arrays are flat.
"""

import math
from typing import Any

import numpy as np

from pyg_gmembed._kernels import bures
from pyg_gmembed._kernels.assignment import assign
from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel, step
from pyg_gmembed._kernels.lanes import WIDTH, lane_numbers, scratch_like, truncated, where
from pyg_gmembed._kernels.simplex import MAX_NODES, TOTAL_MASS, solve
from pyg_gmembed._kernels.threads import run_parts, share

_UNROLLED = (3, 4, 5, 6)
_NUMBERS_PER_PART = 100_000  # what a part prepares stays in the cache, and its memory is reused
_CELLS_PER_THREAD = 20_000  # less work than this does not pay for a thread


@step
def _prepare_mixture(
    table: Any, u: Any, count: int, width: int, key: Array, prepared: Any, row: Any
) -> None:
    """Sort the components of ``table[u]`` by mean, and turn its weights into integer masses.

    ``prepared[row]`` gets the masses, the atoms, each one's place in the input, and 1 / Σ weight,
    which is NaN if this is no mixture. ``key`` is scratch.
    """
    weight, atom = table
    mass, sorted_atom, slot, norm = prepared
    zero = u & 0
    total = zero + 0.0
    for k in range(count):
        key[k] = atom[(u * count + k) * width]
        own = weight[u * count + k]
        total += where(own >= 0.0, own + 0.0 * key[k], math.nan)
    sound = (total > 0.0) & (total < math.inf)
    norm[row] = 1.0 / where(sound, total, math.nan)

    heaviest = zero
    most = zero
    missing = zero + TOTAL_MASS
    for k in range(count):
        rank = zero  # counted, as a sort would branch
        for j in range(count):
            rank += (key[j] <= key[k]) if j < k else (key[j] < key[k])
        place = row * count + where(sound, rank, k)
        own_mass = truncated(where(sound, weight[u * count + k] / total, 0.0) * TOTAL_MASS)
        own_mass = where(own_mass > 1, own_mass, 1)
        mass[place] = own_mass
        slot[place] = zero + k
        for f in range(width):
            sorted_atom[place * width + f] = atom[(u * count + k) * width + f]
        heavier = (own_mass > most) | ((own_mass == most) & (place < heaviest))
        heaviest, most = where(heavier, place, heaviest), where(heavier, own_mass, most)
        missing -= own_mass
    mass[heaviest] = most + missing


@step
def _fill_squares(
    p_atom: Array, q_atom: Array, u: Any, v: Any, m: int, n: int, width: int, square: Array
) -> None:
    """The squared W2 between atoms without factors. Differences come first, for far-off means."""
    for f in range(width):
        for j in range(n):
            other = q_atom[(v * n + j) * width + f]
            for i in range(m):
                gap = p_atom[(u * m + i) * width + f] - other
                square[i * n + j] = square[i * n + j] + gap * gap if f else gap * gap


@step
def _raise(square: Array, cells: int, order: float, cost: Array) -> None:
    """Fill ``cost`` with square^(order / 2), without a call to pow for the usual orders."""
    whole = int(order)
    if order != whole:
        for cell in range(cells):
            cost[cell] = square[cell] ** (order / 2)
        return
    for cell in range(cells):
        cost[cell] = square[cell]
    if whole % 2:
        for cell in range(cells):
            cost[cell] = math.sqrt(square[cell])
    for _ in range((whole - 1) // 2):
        for cell in range(cells):
            cost[cell] *= square[cell]


@step
def _root(value: Any, order: float) -> Any:
    while order == 2.0 or order == 4.0 or order == 8.0:
        value = math.sqrt(value)
        order = order / 2
    return value if order == 1.0 else value ** (1 / order)


@step
def _within(value: Any, limit: Any) -> Any:
    return where(value > limit, limit, where(value < 0.0 - limit, 0.0 - limit, value))


@step
def _solve_pair(
    p: Any, q: Any, k: Any, u: Any, v: Any, m: int, n: int, settings: Any, scratch: Any, out: Any
) -> None:
    """Solve pair k, between the prepared mixtures ``p[u]`` and ``q[v]``, whose squares are filled.

    ``out`` gets the distance and, unless the rest of it is empty, what the gradient needs: the
    plan's cells, and the distance's derivatives in each cell's squared W2 and in each weight.
    """
    p_mass, _, p_slot, p_norm = p
    q_mass, _, q_slot, q_norm = q
    order, take_root, noise, accuracy = settings
    square, cost, capped, mass, basis, dual = scratch
    distance, cells, cell_derivative, weight_derivative = out

    for i in range(m):
        mass[i] = p_mass[u * m + i]
    for j in range(n):
        mass[m + j] = q_mass[v * n + j]
    _raise(square, m * n, order, cost)
    value = solve(cost, mass, m, n, noise, accuracy, capped, basis, dual)
    value = where((p_norm[u] > 0.0) & (q_norm[v] > 0.0), value, math.nan)
    result = _root(value, order) if take_root else value
    distance[k] = result
    if len(cell_derivative) == 0:
        return

    # At the root's cusp, 0 is a subgradient. A NaN spreads.
    outer = where(value > 0.0, result / (order * value), value) if take_root else value * 0.0 + 1.0
    row, column, flow, _ = basis
    count = m + n - 1
    for e in range(count):
        cells[2 * k * count + e] = p_slot[u * m + row[e]]
        cells[(2 * k + 1) * count + e] = q_slot[v * n + column[e]]
        derivative = flow[e] * (outer * (1.0 / TOTAL_MASS))
        if order != 2.0:
            cell = row[e] * n + column[e]
            derivative *= where(square[cell] > 0.0, order / 2 * cost[cell] / square[cell], 0.0)
        cell_derivative[k * count + e] = derivative

    # Weights count in proportion to their sum, which centres the potentials.
    p_mean = q_mean = value * 0.0
    for i in range(m):
        p_mean += dual[i] * (mass[i] * (1.0 / TOTAL_MASS))
    for j in range(m, m + n):
        q_mean += dual[j] * (mass[j] * (1.0 / TOTAL_MASS))
    # Near the root's cusp these grow without bound, until float32 overflows. Long before that,
    # the weights' rounding has left them no meaning.
    limit = result / (noise * noise) if take_root else value * 0.0 + math.inf
    p_outer = outer * p_norm[u]
    q_outer = outer * q_norm[v]
    first = k * (m + n)
    for i in range(m):
        weight_derivative[first + p_slot[u * m + i]] = _within((dual[i] - p_mean) * p_outer, limit)
    for j in range(n):
        derivative = (dual[m + j] - q_mean) * q_outer
        weight_derivative[first + m + q_slot[v * n + j]] = _within(derivative, limit)


@lean_kernel
def _prepare_all(table: Any, rows: Array, sizes: Any, prepared: Any) -> None:
    count, width = len(sizes[0]), len(sizes[2])
    key = scratch_like(0.0, count)
    for first in range(0, len(rows), WIDTH):
        k = first + lane_numbers()
        k = where(k < len(rows), k, first)  # spare lanes repeat a mixture
        _prepare_mixture(table, rows[k], count, width, key, prepared, k)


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
            _fill_squares(p[1], q[1], u, v, m, n, width, square)
        else:
            for cell in range(cells):
                square[cell] = squares[k * cells + cell]
        _solve_pair(p, q, k, u, v, m, n, settings, scratch, out)


@step
def _num_moving(p_atom: Array, q_atom: Array) -> int:
    """The components that are left without the repeats of a last atom that both sides have.

    At order 1 the costs are a metric, so some optimal plan leaves such padding where it is.
    """
    for count in range(len(p_atom), 0, -1):
        for f in range(p_atom.shape[1]):
            if not p_atom[count - 1, f] == q_atom[count - 1, f] == p_atom[-1, f]:
                return min(count + 1, len(p_atom))
    return 1


@step
def _square_matrix(p_atom: Array, q_atom: Array) -> Array:
    """``[K, K]``: the squared W2 between atoms without factors."""
    square = np.zeros((len(p_atom), len(q_atom)))
    column = np.empty(len(q_atom))
    for f in range(p_atom.shape[1]):
        for j in range(len(column)):
            column[j] = q_atom[j, f]
        for i in range(len(p_atom)):
            own = np.float64(p_atom[i, f])
            for j in range(len(column)):
                square[i, j] += (own - column[j]) ** 2
    return square


@kernel
def _assign_all(p: Any, q: Any, index: Any, settings: Any, out: Any) -> None:
    """`_solve_pair` for pairs of K equal weights, whose plan needs only K of its cells."""
    order, take_root, _, _ = settings
    distance, cells, cell_derivative, weight_derivative = out
    count = p[1].shape[1]
    for k in range(len(distance)):
        u, v = index[0][k], index[1][k]
        moving = _num_moving(p[1][u], q[1][v]) if order == 1.0 else count
        square = _square_matrix(p[1][u, :moving], q[1][v, :moving])
        cost = np.empty_like(square)
        _raise(square.ravel(), square.size, order, cost.ravel())
        is_sound = True
        for cell in cost.ravel():
            is_sound &= cell < 1e300
        column, p_dual, q_dual = assign(cost if is_sound else np.zeros(cost.shape))
        value = 0.0 if is_sound else math.nan
        for i in range(moving):
            value += cost[i, column[i]] / count
        distance[k] = result = _root(value, order) if take_root else value
        if cell_derivative.size == 0:
            continue

        outer = (result / (order * value) if value > 0 else value) if take_root else value * 0 + 1
        for e in range(2 * count - 1):
            i = min(e, count - 1)
            j = column[i] if i < moving else i
            moves = e == i < moving and square[i, j] > 0
            slope = order / 2 * cost[i, j] / square[i, j] if moves else e == i and order == 2
            cells[k, 0, e], cells[k, 1, e] = i, j
            cell_derivative[k, e] = outer * slope / count
        for side, (dual, weight) in enumerate(((p_dual, p[0][u, 0]), (q_dual, q[0][v, 0]))):
            mean = (dual.sum() + (count - moving) * dual[-1]) / count
            for i in range(count):
                centred = dual[min(i, moving - 1)] - mean
                weight_derivative[k, side * count + i] = centred * outer / (count * weight)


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


def _is_even(weight: Array) -> bool:
    """Whether each mixture has equal weights."""
    first = weight[:, :1]
    return bool((weight == first).all() and ((first > 0) & (first < math.inf)).all())


def _parts(cells: int, threads: int) -> int:
    return max(1, min(threads, cells // _CELLS_PER_THREAD))


def _prepare(table: tuple[Array, Array], rows: Array) -> tuple[Array, ...]:
    """The masses, sorted atoms, their places and 1 / Σ weight of some rows of a table."""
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
    is_large = m >= 8 and m * width >= 32  # below, the simplex is faster at equal weights too
    if is_large and m == n and not factor_dim and _is_even(p[0]) and _is_even(q[0]):
        return _forward_by_assignment(p, q, index, settings, out, threads)
    if m + n > MAX_NODES:
        return _forward_by_pot(p, q, index, factor_dim, settings, out)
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
    """The distance of one pair of a table at a time. Calls share no scratch."""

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


def _forward_by_assignment(
    p: Any, q: Any, index: Array, settings: Any, out: Any, threads: int
) -> None:
    total = index.shape[1]
    parts = min(total, _parts(total * p[0].shape[1] ** 2 // 4, total))

    def work(part: int) -> None:
        span = slice(*share(total, part, parts))
        own = tuple(array[span] for array in out)
        _assign_all(p, q, (index[0, span], index[1, span]), settings, own)

    run_parts(work, parts, threads)


def _forward_by_pot(p: Any, q: Any, index: Array, factor_dim: int, settings: Any, out: Any) -> None:
    """Solve the pairs one at a time with POT, for more components than our simplex takes."""
    import ot
    from scipy.spatial.distance import cdist

    order, take_root, noise, _ = settings
    only = np.zeros(1, np.int64)
    lapack = bures.uses_lapack(factor_dim)
    values, cells, cell_derivative, weight_derivative = out
    cells[:] = 0
    for k, (u, v) in enumerate(index.T):
        a, b = p[0][u].astype(np.float64), q[0][v].astype(np.float64)
        first, second = p[1][u].astype(np.float64), q[1][v].astype(np.float64)
        if factor_dim:
            (square,) = bures.squared_distances(
                first[None], second[None], only, only, factor_dim, lapack
            )
        else:
            square = cdist(first, second, "sqeuclidean")
        cost = square ** (order / 2)
        values[k] = cell_derivative[k] = weight_derivative[k] = np.nan
        if not (np.isfinite(cost.sum()) and all(w.min() >= 0 < w.sum() < np.inf for w in (a, b))):
            continue
        totals = (a.sum(), b.sum())
        unit = cost.max() or 1.0
        a, b = a / totals[0], b / totals[1]
        plan, log = ot.emd(a, b, cost / unit, numItermax=10**8, log=True, check_marginals=False)
        if log["warning"] is not None:
            continue
        i, j = plan.nonzero()
        flow = np.where(plan[i, j] > noise * (a[i] + b[j]), plan[i, j], 0.0)
        value = flow @ cost[i, j]
        values[k] = value ** (1 / order) if take_root else value
        if cell_derivative.size == 0:
            continue

        outer = 1.0 if not take_root else values[k] / (order * value) if value else 0.0
        if order != 2:
            flow *= order / 2 * cost[i, j] / np.maximum(square[i, j], 1e-300)
        cells[k, 0, : len(i)] = i
        cells[k, 1, : len(i)] = j
        cell_derivative[k] = 0
        cell_derivative[k, : len(i)] = outer * flow
        p_derivative = (log["u"] - a @ log["u"]) * (outer * unit / totals[0])
        q_derivative = (log["v"] - b @ log["v"]) * (outer * unit / totals[1])
        limit = values[k] / noise**2 if take_root else np.inf  # as in `_solve_pair`
        weight_derivative[k] = np.concatenate([p_derivative, q_derivative]).clip(-limit, limit)
