"""Transport distances on a GPU, with the inputs and outputs of `pyg_gmembed._kernels.transport`.

The simplex is that of `pyg_gmembed._kernels.simplex`, for a block of pairs at once. The first axis
of every array is the pairs. The others are padded to powers of 2: M rows, N columns and E cells of
the basis, of which the first m, n and m + n − 1 are real.
A constant stands to the right of an array, as Triton 3.8's interpreter needs.
"""

import os
from contextlib import nullcontext
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_TOTAL_MASS = tl.constexpr(1 << 55)
_SPARE_BITS = tl.constexpr(7)
_UNLIMITED = tl.constexpr((1 << 63) - 1)
_ROUNDING = tl.constexpr(1e-15)
_INFINITY = tl.constexpr(float("inf"))

# The interpreter has no registers to spill, and takes its time for each program.
TILE_FACTOR = 16 if os.environ.get("TRITON_INTERPRET") == "1" else 1
# A program is one warp. More cells spill registers, as one pair does from 9 components on. With
# several warps, Triton 3.8 fails to compile the gathers of so small a tile.
_CELLS_PER_PROGRAM = 64 * TILE_FACTOR
_FACTOR_ENTRIES = 1 << 24  # held at once


def launch(kernel: Any, count: int, first: Tensor, /, *arguments: Any, **constants: Any) -> None:
    """One program for each ``BLOCK`` of ``count`` items, on that device's current stream."""
    if count:
        with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
            kernel[(triton.cdiv(count, constants["BLOCK"]),)](first, *arguments, **constants)


@triton.jit
def _pick(values, place):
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
    demanded = _pick(demand, zero) << _SPARE_BITS
    came_down = zero == 0
    u, v = zero.to(tl.float64), zero.to(tl.float64)
    blank = tl.zeros([cost.shape[0], E], tl.int64)
    row, column, flow, cut = blank, blank, blank, blank
    row_dual, column_dual = tl.zeros(supply.shape, tl.float64), tl.zeros(demand.shape, tl.float64)
    for e in range(m + n - 1):
        here = _pick(tl.sum(tl.where((rows == i[:, None])[:, :, None], cost, 0.0), 1), j)
        u = tl.where(came_down, here - v, u)
        v = tl.where(came_down, v, here - u)
        row_dual = tl.where(rows == i[:, None], u[:, None], row_dual)
        column_dual = tl.where(columns == j[:, None], v[:, None], column_dual)
        row_end = supplied + (_pick(supply, i) << _SPARE_BITS) + 1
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
        demanded += tl.where(goes_down, 0, _pick(demand, j) << _SPARE_BITS)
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
    lighter = tl.minimum(inside, -inside + 2 * _TOTAL_MASS).to(tl.float64)
    is_rounding = (amount <= 128) | (amount.to(tl.float64) <= noise * lighter)
    return tl.where(is_rounding, 0, amount).to(tl.float64) / _TOTAL_MASS


@triton.jit
def _at_cells(matrix, row, column):
    """``matrix[b, row[b, e], column[b, e]]``."""
    flat = tl.reshape(matrix, [matrix.shape[0], matrix.shape[1] * matrix.shape[2]])
    return tl.gather(flat, (row * matrix.shape[2] + column).to(tl.int32), 1)


@triton.jit
def _solve(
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
        price = _at_cells(cost, row, column)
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


@triton.jit
def _prepare(weight, atom, row, count: tl.constexpr, K: tl.constexpr, width: tl.constexpr):
    """Components by rising mean: their places in the input, integer masses, and 1 / Σ weight."""
    k = tl.arange(0, K)[None, :]
    first = row[:, None] * count
    key = tl.load(atom + (first + k) * width, k < count, 0.0)
    key = tl.where(key == key, key, 0.0)
    mine, other = key[:, :, None], key[:, None, :]
    is_before = (other < mine) | ((other == mine) & (k[:, None, :] < k[:, :, None]))
    rank = tl.where(k < count, tl.sum((is_before & (k < count)[:, None, :]).to(tl.int32), 2), k)
    slot = tl.sum(tl.where(rank[:, None, :] == k[:, :, None], k[:, None, :], 0), 2)

    own = tl.load(weight + first + slot, k < count, 0.0).to(tl.float64)
    total = tl.sum(tl.where(own >= 0, own, float("nan")), 1)
    is_sound = (total > 0) & (total < float("inf"))
    share = tl.where(is_sound[:, None], own / total[:, None], 0.0)
    mass = tl.where(k < count, tl.maximum((share * _TOTAL_MASS).to(tl.int64), 1), 0)
    is_heaviest = k == tl.argmax(mass, 1)[:, None]
    mass += tl.where(is_heaviest, -tl.sum(mass, 1)[:, None] + _TOTAL_MASS, 0)
    return slot, mass, 1.0 / tl.where(is_sound, total, float("nan"))


@triton.jit
def _power(base, exponent: tl.constexpr):
    if exponent == 1.0:
        return base
    elif exponent == 0.5:
        return tl.sqrt(base)
    else:
        return tl.exp(tl.log(base) * exponent)


@triton.jit
def _weight_derivative(dual, mass, factor, limit):
    """Weights count in proportion to their sum, which centres the potentials."""
    mean = tl.sum(dual * (mass.to(tl.float64) / _TOTAL_MASS), 1)
    derivative = (dual - mean[:, None]) * factor[:, None]
    limit = limit[:, None]
    return tl.where(derivative > limit, limit, tl.where(derivative < -limit, -limit, derivative))


@triton.jit
def _forward(
    p_weight,
    p_atom,
    q_weight,
    q_atom,
    index,
    squares,
    distance,
    cells,
    cell_derivative,
    weight_derivative,
    num_pairs,
    m: tl.constexpr,
    n: tl.constexpr,
    width: tl.constexpr,
    M: tl.constexpr,
    N: tl.constexpr,
    E: tl.constexpr,
    order: tl.constexpr,
    take_root: tl.constexpr,
    noise: tl.constexpr,
    accuracy: tl.constexpr,
    BLOCK: tl.constexpr,
):
    pair = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    pair = tl.minimum(pair, num_pairs - 1)  # spare lanes repeat a pair
    u, v = tl.load(index + pair), tl.load(index + num_pairs + pair)
    p_slot, supply, p_norm = _prepare(p_weight, p_atom, u, m, M, width)
    q_slot, demand, q_norm = _prepare(q_weight, q_atom, v, n, N, width)
    is_row, is_column = p_slot < m, q_slot < n
    is_cell = is_row[:, :, None] & is_column[:, None, :]

    if squares is None:
        square = tl.zeros([BLOCK, M, N], tl.float64)
        for f in range(width):
            first = tl.load(p_atom + (u[:, None] * m + p_slot) * width + f, is_row, 0.0)
            second = tl.load(q_atom + (v[:, None] * n + q_slot) * width + f, is_column, 0.0)
            gap = first.to(tl.float64)[:, :, None] - second.to(tl.float64)[:, None, :]
            square += tl.where(is_cell, gap * gap, 0.0)
    else:
        place = (pair[:, None] * m + p_slot)[:, :, None] * n + q_slot[:, None, :]
        square = tl.load(squares + place, is_cell, 0.0)
    cost = _power(square, order / 2)
    value, row, column, flow, p_dual, q_dual = _solve(
        cost, supply, demand, m, n, E, noise, accuracy
    )
    value = tl.where((p_norm > 0) & (q_norm > 0), value, float("nan"))

    result, outer, limit = value, value * 0 + 1, value * 0 + float("inf")
    if take_root:  # at the root's cusp, 0 is a subgradient
        result = _power(value, 1 / order)
        outer = tl.where(value > 0, result / (order * value), value)
        limit = result / (noise * noise)
    tl.store(distance + pair, result)
    if cells is not None:
        e, count = tl.arange(0, E)[None, :], m + n - 1
        derivative = flow * outer[:, None]
        if order != 2.0:
            derivative *= _at_cells(
                tl.where(square > 0, order / 2 * cost / square, 0.0), row, column
            )
        start = pair[:, None] * count
        tl.store(cell_derivative + start + e, derivative, e < count)
        tl.store(cells + 2 * start + e, tl.gather(p_slot, row.to(tl.int32), 1), e < count)
        tl.store(
            cells + 2 * start + count + e, tl.gather(q_slot, column.to(tl.int32), 1), e < count
        )
        weights = weight_derivative + pair[:, None] * (m + n)
        p_part = _weight_derivative(p_dual, supply, outer * p_norm, limit)
        q_part = _weight_derivative(q_dual, demand, outer * q_norm, limit)
        tl.store(weights + p_slot, p_part, is_row)
        tl.store(weights + m + q_slot, q_part, is_column)


def forward(
    tables: list[Tensor],
    index: Tensor,
    factor_dim: int,
    settings: tuple[float, bool, float, float],
    out: tuple[Tensor, ...],
) -> None:
    """Fill ``out``, for the weights and atoms of both sides."""
    _, p_atom, _, q_atom = tables
    (_, m, width), n = p_atom.shape, q_atom.size(1)
    squares = None
    if factor_dim and index.numel():
        parts = index.split(max(1, _FACTOR_ENTRIES // (m * n * width)), 1)
        gaps = (_gaps(p_atom[u, :, None], q_atom[v, None], factor_dim) for u, v in parts)
        squares = torch.cat([gap.square().sum(-1) for gap in gaps])
    derivatives = out[1:] if out[1].numel() else [None] * 3
    rows, columns, cells = map(triton.next_power_of_2, (m, n, m + n - 1))
    constants = dict(zip(("order", "take_root", "noise", "accuracy"), settings, strict=True))
    constants |= {"m": m, "n": n, "width": width, "M": rows, "N": columns, "E": cells}
    constants["BLOCK"] = max(1, _CELLS_PER_PROGRAM // max(rows, columns) ** 2)
    constants["num_warps"] = 1
    count = index.size(1)
    launch(_forward, count, *tables, index, squares, out[0], *derivatives, count, **constants)


def backward(
    atoms: list[Tensor],
    index: Tensor,
    factor_dim: int,
    derivatives: list[Tensor],
    out: tuple[Tensor, ...],
) -> None:
    """Add the gradients in the four tables to ``out``. Their last bits can vary between runs."""
    cells, cell_derivative, weight_derivative, upstream = derivatives
    sizes = [atom.size(1) for atom in atoms]
    places = [index[side, :, None] * sizes[side] + cells[:, side] for side in range(2)]
    ends = [atom.flatten(0, 1)[place] for atom, place in zip(atoms, places, strict=True)]
    pull = (2 * upstream[:, None] * cell_derivative)[..., None]
    for side, own in enumerate(weight_derivative.split(sizes, 1)):
        gap = _gaps(ends[side], ends[1 - side], factor_dim).to(pull.dtype)
        out[2 * side].index_add_(0, index[side], upstream[:, None] * own)
        out[2 * side + 1].flatten(0, 1).index_add_(
            0, places[side].flatten(), (pull * gap).flatten(0, 1)
        )


def _gaps(first: Tensor, second: Tensor, dim: int) -> Tensor:
    """The differences of atoms, where each second factor is rotated to face the first."""
    if not dim:
        return first - second
    first, second = torch.broadcast_tensors(first.double(), second.double())
    a, b = (atom[..., dim:].unflatten(-1, (dim, dim)) for atom in (first, second))
    left, _, right = torch.linalg.svd((b.mT @ a).nan_to_num(0, 0, 0))
    is_same = (a == b).flatten(-2).all(-1, keepdim=True)  # where the rotation would leave rounding
    factors = (a - b @ left @ right).flatten(-2).masked_fill(is_same, 0)
    return torch.cat([first[..., :dim] - second[..., :dim], factors], -1)
