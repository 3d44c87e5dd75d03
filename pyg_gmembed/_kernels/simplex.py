"""The transportation simplex for one m × n cost matrix, with m + n at most 64.

A basis is a spanning tree on the m rows and n columns. For each of its m + n − 1 cells we keep
the *cut*: a bit mask of the nodes that stay with the cell's row when the cell is taken out. Bit i
is row i, and bit m + j is column j. The cuts give a pivot's cycle, its direction and the potentials
that move, so a pivot is three flat loops and walks no tree. As nothing branches on one problem's
numbers, the CPU runs several problems side by side (see `lanes`).

Masses are integers, so flows are exact. Their low bits hold Orden's perturbation, which makes
every basis non-degenerate: each pivot lowers the cost, and the method cannot cycle.
"""

import math
from typing import Any

from pyg_gmembed._kernels.jit import Array, step
from pyg_gmembed._kernels.lanes import any_lane, where

MAX_NODES = 64
TOTAL_MASS = 1 << 55

_SPARE_BITS = 7
_UNLIMITED = (1 << 63) - 1
_ROUNDING = 1e-15  # what the potentials can lose per node, as a share of the largest cost


@step
def _north_west_corner(cost: Array, mass: Array, m: int, n: int, basis: Any, dual: Array) -> None:
    """Start from the staircase plan, which is optimal for sorted points on a line."""
    row, column, flow, cut = basis
    i = j = shipped = supplied = mass[0] & 0
    demanded = mass[m] << _SPARE_BITS
    came_down = i == 0
    u = cost[0] * 0.0
    v = cost[0]
    for e in range(m + n - 1):
        here = cost[i * n + j]
        u = where(came_down, here - v, u)
        v = where(came_down, v, here - u)
        dual[i] = u
        dual[m + j] = v
        row_end = supplied + (mass[i] << _SPARE_BITS) + 1
        goes_down = (row_end < demanded) | (j == n - 1)
        reached = where(goes_down, row_end, demanded)

        # Between two like moves the node that ends here is a leaf. At a turn it holds all before.
        held = where(came_down ^ goes_down, ((1 << i) - 1) | (((1 << j) - 1) << m), 0)
        row[e] = i
        column[e] = j
        flow[e] = reached - shipped
        cut[e] = where(goes_down, held | (1 << i), ~(held | (1 << (m + j))))

        shipped, came_down = reached, goes_down
        supplied = where(goes_down, row_end, supplied)
        i = where(goes_down, i + 1, i)
        j = where(goes_down, j, j + 1)
        demanded += where(goes_down, 0, mass[m + j] << _SPARE_BITS)


@step
def _cheapest_cell(cost: Array, m: int, n: int, dual: Array, zero: Any) -> tuple[Any, Any, Any]:
    """The row and column with the lowest reduced cost, and that cost."""
    best_row = best_column = zero
    lowest = zero + math.inf
    for i in range(m):
        column = zero
        least = cost[i * n] - dual[m]
        for j in range(1, n):
            reduced = cost[i * n + j] - dual[m + j]
            column = where(reduced < least, j, column)
            least = where(reduced < least, reduced, least)
        least -= dual[i]
        best_row = where(least < lowest, i, best_row)
        best_column = where(least < lowest, column, best_column)
        lowest = where(least < lowest, least, lowest)
    return best_row, best_column, lowest


@step
def _pivot(i: Any, j: Any, reduced: Any, m: int, n: int, basis: Any, dual: Array) -> None:
    """Bring cell (i, j) into the basis. Its cycle is the cells whose cuts part i from j."""
    row, column, flow, cut = basis
    row_bit = 1 << i
    column_bit = 1 << (m + j)
    ends = row_bit | column_bit
    leaving = moved = i & 0
    amount = leaving + _UNLIMITED
    for e in range(m + n - 1):
        tighter = ((cut[e] & ends) == row_bit) & (flow[e] < amount)
        leaving = where(tighter, e, leaving)
        moved = where(tighter, cut[e], moved)
        amount = where(tighter, flow[e], amount)

    for e in range(m + n - 1):
        shrinks, grows = (cut[e] & ends) == row_bit, (cut[e] & ends) == column_bit
        flip = 0 - ((moved >> row[e]) & 1)  # all ones, or none
        leaves = leaving == e
        flow[e] += where(grows, amount, 0) - where(shrinks & ~leaves, amount, 0)
        cut[e] ^= where((shrinks & ~leaves) | grows, moved ^ flip, 0)
        row[e] = where(leaves, i, row[e])
        column[e] = where(leaves, j, column[e])

    for node in range(m):
        dual[node] += where((moved & (1 << node)) == 0, 0.0, reduced)
    for node in range(m, m + n):
        dual[node] -= where((moved & (1 << node)) == 0, 0.0, reduced)


@step
def _round_flows(mass: Array, m: int, n: int, basis: Any, noise: float) -> None:
    """Remove the perturbation, and count flows below the weights' own rounding as none.

    A flow is the supply less the demand on either side of its cut, so the lighter side bounds its
    rounding. That spares a component whose weight is tiny but real.
    """
    flow, cut = basis[2], basis[3]
    doubtful = int(noise * TOTAL_MASS)
    for e in range(m + n - 1):
        amount = (flow[e] + (1 << (_SPARE_BITS - 1))) >> _SPARE_BITS
        amount = where(amount <= 2 * MAX_NODES, 0, amount)
        if any_lane((amount > 0) & (amount <= doubtful)):
            inside = amount & 0
            for node in range(m + n):
                inside += where((cut[e] & (1 << node)) == 0, 0, mass[node])
            lighter = where(inside < TOTAL_MASS, inside, 2 * TOTAL_MASS - inside)
            amount = where((amount <= doubtful) & (amount <= noise * lighter), 0, amount)
        flow[e] = amount


@step
def solve(
    cost: Array,
    mass: Array,
    m: int,
    n: int,
    noise: float,
    accuracy: float,
    capped: Array,
    basis: Any,
    dual: Array,
) -> Any:
    """The least cost of moving the first m masses to the other n, to a relative ``accuracy``.

    ``cost`` is flat, row by row. Each side's masses are positive and add up to `TOTAL_MASS`, and
    ``noise`` is their relative rounding. The plan is left in ``basis``, which is four arrays: each
    cell's row, column, flow and cut. The potentials are left in ``dual``. ``capped`` is scratch.
    The result is NaN if a cost is not finite or the pivots do not end.

    Potentials are only as fine as the largest cost allows. Where the optimum is far below it, the
    problem is solved again with costs capped: a plan that uses no capped cell is truly optimal.
    """
    row, column, flow, _ = basis
    zero = mass[0] & 0
    ceiling = total = zero + 0.0
    for i in range(m):
        largest = subtotal = cost[i * n]
        for j in range(1, n):
            largest = where(cost[i * n + j] > largest, cost[i * n + j], largest)
            subtotal += cost[i * n + j]
        ceiling = where(largest > ceiling, largest, ceiling)
        total = total + subtotal
    sound = total < math.inf
    ceiling = where(sound, ceiling, 0.0)
    may_lower = sound
    slack = _ROUNDING * (m + n)

    while True:
        for cell in range(m * n):
            capped[cell] = where(cost[cell] < ceiling, cost[cell], ceiling)
        _north_west_corner(capped, mass, m, n, basis, dual)
        improves = sound
        for _pivots in range(64 * (m + n)):
            i, j, reduced = _cheapest_cell(capped, m, n, dual, zero)
            improves = reduced < -slack * ceiling
            if not any_lane(improves):
                break
            # A problem that is solved already swaps a basic cell for itself.
            i, j = where(improves, i, row[0]), where(improves, j, column[0])
            _pivot(i, j, where(improves, reduced, 0.0), m, n, basis, dual)
        sound &= ~improves
        _round_flows(mass, m, n, basis, noise)

        value = zero + 0.0
        uses_cap = zero > 0
        for e in range(m + n - 1):
            price = cost[row[e] * n + column[e]]
            value += flow[e] * (1.0 / TOTAL_MASS) * price
            uses_cap |= (flow[e] > 0) & (price > ceiling) & sound

        may_lower &= ~uses_cap & sound
        too_coarse = may_lower & (value > 0.0) & (2 * accuracy * value < slack * ceiling)
        if not any_lane(uses_cap | too_coarse):
            return where(sound, value, math.nan)
        ceiling = where(
            uses_cap, ceiling * 1e3, where(too_coarse, accuracy * value / slack, ceiling)
        )
