"""Transport distances on a GPU, with the inputs and outputs of `pyg_gmembed._kernels.transport`."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pyg_gmembed._gpu.launch import launch
from pyg_gmembed._gpu.simplex import TOTAL_MASS, at_cells, solve

_CELLS_PER_PROGRAM = 2048
_FACTOR_ENTRIES = 1 << 24  # held at once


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
    mass = tl.where(k < count, tl.maximum((share * TOTAL_MASS).to(tl.int64), 1), 0)
    is_heaviest = k == tl.argmax(mass, 1)[:, None]
    mass += tl.where(is_heaviest, -tl.sum(mass, 1)[:, None] + TOTAL_MASS, 0)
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
    mean = tl.sum(dual * (mass.to(tl.float64) / TOTAL_MASS), 1)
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
    value, row, column, flow, p_dual, q_dual = solve(cost, supply, demand, m, n, E, noise, accuracy)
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
            derivative *= at_cells(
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
    constants["BLOCK"] = min(max(1, _CELLS_PER_PROGRAM // max(rows, columns) ** 2), 128)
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
