"""The transport distance of one pair of mixtures and its gradient.

A mixture is K weights and K *atoms*, each a flat vector. Two atoms cost their squared Euclidean
distance, unless they hold covariance factors (see `bures`). Every routine works on lanes too, so
its arrays are flat.
"""

import math
from typing import Any

from pyg_gmembed._kernels.jit import Array, step
from pyg_gmembed._kernels.lanes import truncated, where
from pyg_gmembed._kernels.simplex import TOTAL_MASS, solve


@step
def prepare(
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
def fill_squares(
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
    """square^(order / 2), without a call to pow for the usual orders."""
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
def forward(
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
