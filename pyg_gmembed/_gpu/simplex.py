"""The transportation simplex of `pyg_gmembed._kernels.simplex`, for a block of pairs at once.

The first axis of every array is the pairs. The others are padded to powers of 2: M rows, N columns
and E cells of the basis, of which the first m, n and m + n − 1 are real.
A constant stands to the right of an array, as Triton 3.8's interpreter needs.
"""

import triton
import triton.language as tl

TOTAL_MASS = tl.constexpr(1 << 55)

_SPARE_BITS = tl.constexpr(7)
_UNLIMITED = tl.constexpr((1 << 63) - 1)
_ROUNDING = tl.constexpr(1e-15)
_INFINITY = tl.constexpr(float("inf"))


@triton.jit
def pick(values, place):
    """``values[b, place[b]]``."""
    return tl.sum(tl.where(tl.arange(0, values.shape[1])[None, :] == place[:, None], values, 0), 1)


@triton.jit
def _any(holds):
    return tl.max(holds.to(tl.int32), 0) > 0


@triton.jit
def _north_west_corner(cost, supply, demand, m: tl.constexpr, n: tl.constexpr, E: tl.constexpr):
    rows, columns = tl.arange(0, cost.shape[1])[None, :], tl.arange(0, cost.shape[2])[None, :]
    cells = tl.arange(0, E)[None, :]
    zero = tl.zeros([cost.shape[0]], tl.int64)
    one = zero + 1
    i, j, shipped, supplied = zero, zero, zero, zero
    demanded = pick(demand, zero) << _SPARE_BITS
    came_down = zero == 0
    u, v = zero.to(tl.float64), zero.to(tl.float64)
    blank = tl.zeros([cost.shape[0], E], tl.int64)
    row, column, flow, cut = blank, blank, blank, blank
    row_dual, column_dual = tl.zeros(supply.shape, tl.float64), tl.zeros(demand.shape, tl.float64)
    for e in range(m + n - 1):
        here = pick(tl.sum(tl.where((rows == i[:, None])[:, :, None], cost, 0.0), 1), j)
        u = tl.where(came_down, here - v, u)
        v = tl.where(came_down, v, here - u)
        row_dual = tl.where(rows == i[:, None], u[:, None], row_dual)
        column_dual = tl.where(columns == j[:, None], v[:, None], column_dual)
        row_end = supplied + (pick(supply, i) << _SPARE_BITS) + 1
        goes_down = (row_end < demanded) | (j == n - 1)
        reached = tl.where(goes_down, row_end, demanded)

        held = tl.where(came_down != goes_down, ((one << i) - 1) | (((one << j) - 1) << m), 0)
        own_cut = tl.where(goes_down, held | (one << i), ~(held | (one << (m + j))))
        row = tl.where(cells == e, i[:, None], row)
        column = tl.where(cells == e, j[:, None], column)
        flow = tl.where(cells == e, (reached - shipped)[:, None], flow)
        cut = tl.where(cells == e, own_cut[:, None], cut)

        shipped, came_down = reached, goes_down
        supplied = tl.where(goes_down, row_end, supplied)
        i = tl.where(goes_down, i + 1, i)
        j = tl.where(goes_down, j, j + 1)
        demanded += tl.where(goes_down, 0, pick(demand, j) << _SPARE_BITS)
    return row, column, flow, cut, row_dual, column_dual


@triton.jit
def _optimize(cost, supply, demand, tolerance, m: tl.constexpr, n: tl.constexpr, E: tl.constexpr):
    """Pivot until no reduced cost is below −``tolerance``. The last result says where one is."""
    row, column, flow, cut, row_dual, column_dual = _north_west_corner(
        cost, supply, demand, m, n, E
    )
    rows, columns = tl.arange(0, cost.shape[1])[None, :], tl.arange(0, cost.shape[2])[None, :]
    is_real = (rows < m)[:, :, None] & (columns < n)[:, None, :]
    one = tl.full([cost.shape[0]], 1, tl.int64)
    improves = one > 0
    pivots = 0
    while _any(improves) & (pivots < 64 * (m + n)):
        pivots += 1
        reduced = tl.where(
            is_real, cost - column_dual[:, None, :] - row_dual[:, :, None], _INFINITY
        )
        lowest, i = tl.min(tl.min(reduced, 2), 1, return_indices=True)
        j = tl.argmin(tl.min(tl.where((rows == i[:, None])[:, :, None], reduced, _INFINITY), 1), 1)
        improves = lowest < -tolerance

        # The cycle is the cells whose cuts part i from j. A solved problem has none.
        row_bit, column_bit = (one << i)[:, None], (one << (m + j))[:, None]
        shrinks = ((cut & (row_bit | column_bit)) == row_bit) & improves[:, None]
        grows = ((cut & (row_bit | column_bit)) == column_bit) & improves[:, None]
        amount, leaving = tl.min(tl.where(shrinks, flow, _UNLIMITED), 1, return_indices=True)
        leaves = (tl.arange(0, E)[None, :] == leaving[:, None]) & shrinks
        moved = tl.sum(tl.where(leaves, cut, 0), 1)[:, None]
        shrinks = shrinks & ~leaves
        flow += tl.where(grows, amount[:, None], 0) - tl.where(shrinks, amount[:, None], 0)
        cut ^= tl.where(shrinks | grows, moved ^ -((moved >> row) & 1), 0)
        row = tl.where(leaves, i[:, None].to(tl.int64), row)
        column = tl.where(leaves, j[:, None].to(tl.int64), column)
        row_dual += tl.where(_has_bit(moved, rows, m, 0), lowest[:, None], 0.0)
        column_dual -= tl.where(_has_bit(moved, columns, n, m), lowest[:, None], 0.0)
    return row, column, flow, cut, row_dual, column_dual, improves


@triton.jit
def _has_bit(mask, nodes, count: tl.constexpr, first: tl.constexpr):
    return (((mask >> tl.minimum(first + nodes, 63)) & 1) == 1) & (nodes < count)


@triton.jit
def _round_flows(flow, cut, supply, demand, m: tl.constexpr, n: tl.constexpr, noise: tl.constexpr):
    """Remove the perturbation, and count flows below the weights' own rounding as none."""
    amount = ((flow >> (_SPARE_BITS - 1)) + 1) >> 1
    rows = tl.arange(0, supply.shape[1])[None, None, :]
    columns = tl.arange(0, demand.shape[1])[None, None, :]
    inside = tl.sum(tl.where(_has_bit(cut[:, :, None], rows, m, 0), supply[:, None, :], 0), 2)
    inside += tl.sum(tl.where(_has_bit(cut[:, :, None], columns, n, m), demand[:, None, :], 0), 2)
    lighter = tl.minimum(inside, -inside + 2 * TOTAL_MASS).to(tl.float64)
    is_rounding = (amount <= 128) | (amount.to(tl.float64) <= noise * lighter)
    return tl.where(is_rounding, 0, amount).to(tl.float64) / TOTAL_MASS


@triton.jit
def at_cells(matrix, row, column):
    """``matrix[b, row[b, e], column[b, e]]``."""
    flat = tl.reshape(matrix, [matrix.shape[0], matrix.shape[1] * matrix.shape[2]])
    return tl.gather(flat, (row * matrix.shape[2] + column).to(tl.int32), 1)


@triton.jit
def solve(
    cost,
    supply,
    demand,
    m: tl.constexpr,
    n: tl.constexpr,
    E: tl.constexpr,
    noise: tl.constexpr,
    accuracy: tl.constexpr,
):
    """The least cost, the plan's rows, columns and flows, and the potentials. Padding is 0.

    Where the optimum is far below the largest cost, it solves again with the costs capped.
    """
    is_sound = tl.sum(tl.sum(cost, 2), 1) < _INFINITY
    cost = tl.where(is_sound[:, None, None], cost, 0.0)
    ceiling = tl.max(tl.max(cost, 2), 1)
    slack: tl.constexpr = _ROUNDING * (m + n)
    may_lower, is_open = is_sound, ceiling >= 0
    value, share = ceiling, tl.zeros([cost.shape[0], E], tl.float64)
    row, column = share.to(tl.int64), share.to(tl.int64)
    row_dual, column_dual = tl.zeros(supply.shape, tl.float64), tl.zeros(demand.shape, tl.float64)
    while _any(is_open):
        capped = tl.minimum(cost, ceiling[:, None, None])
        row, column, flow, cut, row_dual, column_dual, improves = _optimize(
            capped, supply, demand, ceiling * slack, m, n, E
        )
        is_sound = is_sound & ~improves
        share = _round_flows(flow, cut, supply, demand, m, n, noise)
        price = at_cells(cost, row, column)
        value = tl.sum(share * price, 1)
        uses_cap = (tl.max(tl.where(share > 0, price, 0.0), 1) > ceiling) & is_sound
        may_lower = may_lower & ~uses_cap & is_sound
        is_coarse = may_lower & (value > 0) & (value * (2 * accuracy) < ceiling * slack)
        is_open = uses_cap | is_coarse
        lowered = tl.where(is_coarse, value * accuracy / slack, ceiling)
        ceiling = tl.where(uses_cap, ceiling * 1e3, lowered)
    # Triton 3.8 fails to compile a loop with a variable that only its condition reads.
    is_sound = is_sound & ~is_open
    return tl.where(is_sound, value, float("nan")), row, column, share, row_dual, column_dual
