"""The capped step of `pyg_gmembed._kernels.step` on a GPU, for norms and univariate mixtures.

Pairs step in *waves*, in each of which a node has about one. A wave first sums its moves as
integers, so their order does not matter and a seed fixes the result. Then it adds them to the
table. A pair at distance 0 is padding, and moves nothing.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from pyg_gmembed._kernels.geometries import NormedGeometry
from pyg_gmembed._kernels.triton_transport import TILE_FACTOR, launch

_FIXED_POINT = tl.constexpr(2.0**36)
_TINY = tl.constexpr(1e-30)
_LEAST_WAVE = 16
_ENTRIES_PER_PROGRAM = 128 * TILE_FACTOR  # more would spill registers


@triton.jit
def _power(base, exponent):
    return tl.exp(tl.log(tl.maximum(base, _TINY)) * exponent)


@triton.jit
def _sign(value):
    return tl.where(value > 0, 1.0, tl.where(value < 0, -1.0, 0.0))


@triton.jit
def _normed(table, a, b, f, dim: tl.constexpr, p: tl.constexpr, directed: tl.constexpr):
    """The distance, and its gradient in the first end. That in the second is its negative."""
    gap = tl.load(table + a + f, f < dim, 0.0) - tl.load(table + b + f, f < dim, 0.0)
    if directed:
        gap = tl.minimum(gap, 0.0)
    largest, place = tl.max(tl.abs(gap), 1, return_indices=True)
    if p == float("inf"):
        return largest, tl.where(f == place[:, None], _sign(gap), 0.0)
    else:
        gap = gap / tl.maximum(largest, _TINY)[:, None]  # keeps high powers within range
        direction = _sign(gap) * _power(tl.abs(gap), p - 1.0)
        total = tl.maximum(tl.sum(direction * gap, 1), _TINY)
        norm = _power(total, 1.0 / p)
        return largest * norm, direction * (norm / total)[:, None]


@triton.jit
def _shift(table, row, k, count: tl.constexpr, weight_scale):
    """What the raw numbers add to the cumulative weight after component k."""
    return tl.load(table + row + 2 * count + k, (k >= 0) & (k < count - 1), 0.0) * weight_scale


@triton.jit
def _move(table, a, b, i, j, count: tl.constexpr, order: tl.constexpr, gap, shrink):
    """From a's component i to b's j: the cost, and its derivatives over the order."""
    is_real = (i >= 0) & (i < count) & (j >= 0) & (j < count)
    mean = tl.load(table + a + i, is_real, 0.0) - tl.load(table + b + j, is_real, 0.0)
    spread = tl.load(table + a + count + i, is_real, 0.0) - tl.load(
        table + b + count + j, is_real, 0.0
    )
    mean, spread = (mean + (i - j) * gap) * shrink, spread * shrink
    square = mean * mean + spread * spread
    raised = 1.0 if order == 2.0 else _power(square, order / 2 - 1.0)
    return raised * square, raised * mean, raised * spread


@triton.jit
def _mixture(
    table,
    a,
    b,
    f,
    count: tl.constexpr,
    order: tl.constexpr,
    gap,
    weight_scale,
    has_weights: tl.constexpr,
):
    """The distance, and its gradient in the first end. Entry f is of component f mod ``count``."""
    k, part = f % count, f // count
    unit = tl.full(a.shape, 1.0, tl.float32)
    if order > 2.0:
        gaps = tl.load(table + a + f, part < 2, 0.0) - tl.load(table + b + f, part < 2, 0.0)
        unit = tl.maximum(tl.max(tl.abs(gaps), 1), 1e-15)[:, None]
    cost, mean, spread = _move(table, a, b, k, k, count, order, gap, 1.0 / unit)
    mass = 1.0 / count
    weight = tl.zeros(cost.shape, tl.float32)
    if has_weights:  # the plan is monotone: mass that does not stay goes to the next component
        top_a, top_b = (
            _shift(table, a, k, count, weight_scale),
            _shift(table, b, k, count, weight_scale),
        )
        low_a, low_b = (
            _shift(table, a, k - 1, count, weight_scale),
            _shift(table, b, k - 1, count, weight_scale),
        )
        mass += tl.minimum(top_a, top_b) - tl.maximum(low_a, low_b)
        up, down = tl.maximum(top_a - top_b, 0.0), tl.maximum(low_b - low_a, 0.0)
        up_cost, up_mean, up_spread = _move(table, a, b, k, k + 1, count, order, gap, 1.0)
        down_cost, down_mean, down_spread = _move(table, a, b, k, k - 1, count, order, gap, 1.0)
        next_stays = _move(table, a, b, k + 1, k + 1, count, order, gap, 1.0)[0]
        next_down = _move(table, a, b, k + 1, k, count, order, gap, 1.0)[0]
        weight = tl.where(top_a > top_b, up_cost - next_stays, cost - next_down)
        weight = tl.where((k < count - 1) & (top_a != top_b), weight * (weight_scale / order), 0.0)
        cost = mass * cost + up * up_cost + down * down_cost
        mean = mass * mean + up * up_mean + down * down_mean
        spread = mass * spread + up * up_spread + down * down_spread
    else:
        cost, mean, spread = mass * cost, mass * mean, mass * spread
    total = tl.sum(tl.where(part == 0, cost, 0.0), 1)
    root = tl.where(total > 0, _power(total, 1.0 / order), 0.0)
    gradient = tl.where(
        part == 0, mean, tl.where(part == 1, spread, tl.where(part == 2, weight, 0.0))
    )
    return tl.sum(unit, 1) * root, gradient * (root / tl.maximum(total, _TINY))[:, None]


@triton.jit
def _wave(
    table,
    moves,
    ends,
    dist,
    sharers,
    numbers,
    out,
    num_pairs,
    start,
    stop,
    gap,
    weight_scale,
    mobility,
    size: tl.constexpr,
    order: tl.constexpr,
    kind: tl.constexpr,
    moves_sources: tl.constexpr,
    moves_targets: tl.constexpr,
    width: tl.constexpr,
    F: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """``numbers`` is the unit, the scale, α, and the rate over the steepness."""
    pair = start + tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    is_real = pair < stop
    pair = tl.minimum(pair, stop - 1)
    unit, scale, alpha = tl.load(numbers), tl.load(numbers + 1), tl.load(numbers + 2)
    true = tl.load(dist + pair) / unit
    a = tl.load(ends + pair)[:, None] * width
    b = tl.load(ends + num_pairs + pair)[:, None] * width
    f = tl.arange(0, F)[None, :]
    slowing = tl.full(f.shape, 1.0, tl.float32)
    if kind == "norm" or kind == "one-sided":
        distance, gradient_a = _normed(table, a, b, f, size, order, kind == "one-sided")
        gradient_b = -gradient_a
    else:
        distance, gradient_a = _mixture(
            table, a, b, f, size, order, gap, weight_scale, kind == "weighted"
        )
        gradient_b = _mixture(table, b, a, f, size, order, gap, weight_scale, kind == "weighted")[1]
        slowing = tl.where(f >= 2 * size, mobility, slowing)
    estimate = tl.where(distance == 0, 0.0, tl.exp(tl.log(distance / scale) / alpha))
    slope = tl.where(distance > 0, estimate / (alpha * distance), 0.0)[:, None]
    tl.store(out + pair, estimate * unit, is_real)

    for side in tl.static_range(2):
        gradient = slope * (gradient_b if side else gradient_a)
        square = tl.sum(gradient * gradient * slowing, 1)
        tl.store(out + (1 + side) * num_pairs + pair, square, is_real)
        if moves_targets if side else moves_sources:
            cap = tl.abs(estimate - true) / (
                2 * tl.load(sharers + side * num_pairs + pair) * square
            )
            step = tl.minimum(tl.load(numbers + 3) / true, cap) * _sign(true - estimate)
            is_moving = (is_real & (true > 0) & (square > 0))[:, None] & (f < width)
            move = tl.where(is_moving, step[:, None] * gradient * slowing, 0.0) * _FIXED_POINT
            tl.atomic_add(
                moves + (b if side else a) + f,
                move.to(tl.int64),
                is_moving & (move != 0),
                "relaxed",
            )


@triton.jit
def _apply(table, moves, count, BLOCK: tl.constexpr):
    place = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    move = tl.load(moves + place, place < count, 0)
    old = tl.load(table + place, move != 0, 0.0)
    tl.store(table + place, old + move.to(tl.float32) / _FIXED_POINT, move != 0)
    tl.store(moves + place, 0, move != 0)


def step_pairs(
    table: Tensor,
    geometry: Any,
    numbers: Tensor,
    ends: Tensor,
    dist: Tensor,
    moving: tuple[bool, bool],
) -> Tensor:
    """``[3, P]``: each pair's estimate before its step, and its two ends' squared gradients."""
    (num_nodes, width), count = table.shape, len(dist)
    wave = max(num_nodes // 2, _LEAST_WAVE) if any(moving) else max(count, 1)
    sharers = _sharers(ends, dist, num_nodes, wave, moving) if any(moving) else ends
    moves = torch.zeros_like(table, dtype=torch.int64) if any(moving) else ends
    out = table.new_empty(3, count)
    floats, constants = _described(geometry)
    constants |= {"moves_sources": moving[0], "moves_targets": moving[1], "width": width}
    constants["F"] = triton.next_power_of_2(width)
    constants["BLOCK"] = max(1, _ENTRIES_PER_PROGRAM // constants["F"])
    arrays = table, moves, ends.contiguous(), dist.contiguous(), sharers, numbers, out
    for start in range(0, count, wave):
        stop = min(start + wave, count)
        launch(_wave, stop - start, *arrays, count, start, stop, *floats, **constants)
        if any(moving):
            launch(_apply, table.numel(), table, moves, table.numel(), BLOCK=_ENTRIES_PER_PROGRAM)
    return out


def _described(geometry: Any) -> tuple[list[float], dict[str, Any]]:
    if isinstance(geometry, NormedGeometry):
        kind = "one-sided" if geometry.directed else "norm"
        return [0.0, 0.0, 1.0], {"size": geometry.dim, "order": float(geometry.p), "kind": kind}
    count, _, order, *floats = geometry
    kind = "weighted" if geometry.weight_scale else "uniform"
    return list(map(float, floats)), {"size": count, "order": order, "kind": kind}


def _sharers(
    ends: Tensor, dist: Tensor, num_nodes: int, wave: int, moving: tuple[bool, bool]
) -> Tensor:
    """``[2, P]``: how many pairs of its wave move each end. They share its cap."""
    keys = ends + torch.arange(len(dist), device=ends.device) // wave * num_nodes
    counts = ends.new_zeros(triton.cdiv(len(dist), wave) * num_nodes, dtype=torch.int32)
    for side in (side for side in range(2) if moving[side]):
        counts.scatter_add_(0, keys[side], (dist > 0).int())
    return counts[keys].contiguous()
