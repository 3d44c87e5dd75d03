"""Bottleneck transport: the plan whose dearest move is cheapest.

A threshold rises from a lower bound. Mass is shipped along augmenting paths, each through the
cheapest cells that still reach an unfilled column, so the threshold rises only where no plan stays
below it. The cell that raises it last is the *critical* one, whose cost is the distance.
"""

import math

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, step
from pyg_gmembed._kernels.threads import run_parts, share

Kind = tuple[float, bool]  # the weights' rounding, and whether the cost is one-sided

_CELLS_PER_THREAD = 50_000


@step
def _fill_one_sided_costs(first: Array, second: Array, cost: Array) -> None:
    """How far each of the second boxes mean ± std sticks out of each of the first."""
    dim = first.shape[1] // 2
    for i in range(len(first)):
        for j in range(len(second)):
            cost[i, j] = 0.0
            for f in range(dim):
                rise = abs(second[j, f] - first[i, f]) + (second[j, dim + f] - first[i, dim + f])
                cost[i, j] = max(cost[i, j], rise) + 0.0 * rise  # which keeps a NaN


@step
def _fill_costs(first: Array, second: Array, cost: Array) -> None:
    """‖Δmean‖ + ‖Δstd‖ between atoms, which hold the means and then the deviations."""
    dim = first.shape[1] // 2
    for i in range(len(first)):
        for j in range(len(second)):
            means = deviations = 0.0
            for f in range(dim):
                means += (first[i, f] - second[j, f]) ** 2
                deviations += (first[i, dim + f] - second[j, dim + f]) ** 2
            cost[i, j] = math.sqrt(means) + math.sqrt(deviations)


@step
def _fill_shares(weight: Array, out: Array) -> bool:
    """Divide weights by their sum, and return whether they are those of a mixture."""
    total = 0.0
    for k in range(len(weight)):
        total += weight[k] if weight[k] >= 0 else math.nan
    for k in range(len(weight)):
        out[k] = weight[k] / total
    return 0 < total < math.inf


@step
def _loneliest(cost: Array, supply: Array, demand: Array) -> tuple[int, int]:
    """Every row with mass must use its cheapest cell or a dearer one: the dearest of those."""
    row, column = -1, -1
    for i in range(len(supply)):
        best = -1
        for j in range(len(demand)):
            if demand[j] > 0 and (best < 0 or cost[i, j] < cost[i, best]):
                best = j
        if supply[i] > 0 and (row < 0 or cost[i, best] > cost[row, column]):
            row, column = i, best
    return row, column


@step
def _critical_cell(
    cost: Array, supply: Array, demand: Array, noise: float, flow: Array, tree: Array
) -> tuple[int, int]:
    """The critical cell. It uses up ``supply`` and ``demand``, but for rests below ``noise``."""
    m, n = cost.shape
    row, column = _loneliest(cost, supply, demand)
    other_column, other_row = _loneliest(cost.T, demand, supply)
    if cost[other_row, other_column] > cost[row, column]:
        row, column = other_row, other_column
    for i in range(m):
        for j in range(n):
            flow[i, j] = min(supply[i], demand[j]) if cost[i, j] <= cost[row, column] else 0.0
            supply[i] -= flow[i, j]
            demand[j] -= flow[i, j]

    # Row i is node i of the search's tree, and column j is node m + j. Each entry is its parent.
    root, unreached = -1, -2
    while True:
        tree[:] = unreached
        for i in range(m):
            if supply[i] > noise:
                tree[i] = root
        if supply.max() <= noise or demand.max() <= noise:
            return row, column

        while True:  # reach one more column through the cheapest cell, and the rows that fill it
            start, end = -1, -1
            for i in range(m):
                for j in range(n if tree[i] != unreached else 0):
                    is_open = tree[m + j] == unreached and (demand[j] > 0 or flow[:, j].max() > 0)
                    if is_open and (start < 0 or cost[i, j] < cost[start, end]):
                        start, end = i, j
            tree[m + end] = start
            if cost[start, end] > cost[row, column]:
                row, column = start, end
            if demand[end] > noise:
                break
            for i in range(m):
                if tree[i] == unreached and flow[i, end] > 0:
                    tree[i] = end

        amount = demand[end]
        i = start
        while tree[i] != root:
            amount = min(amount, flow[i, tree[i]])
            i = tree[m + tree[i]]
        amount = min(amount, supply[i])
        supply[i] -= amount
        demand[end] -= amount
        flow[start, end] += amount
        i = start
        while tree[i] != root:
            j = tree[i]
            flow[i, j] -= amount
            i = tree[m + j]
            flow[i, j] += amount


@kernel
def _solve_all(p: Array, q: Array, first: Array, second: Array, kind: Kind, out: Array) -> None:
    noise, directed = kind
    m, n = p[0].shape[1], q[0].shape[1]
    cost, flow = np.empty((m, n)), np.empty((m, n))
    supply = np.empty(m)
    demand = np.empty(n)
    tree = np.empty(m + n, np.int64)
    for k in range(len(first)):
        u, v = first[k], second[k]
        if directed:
            _fill_one_sided_costs(p[1][u], q[1][v], cost)
        else:
            _fill_costs(p[1][u], q[1][v], cost)
        is_sound = _fill_shares(p[0][u], supply) & _fill_shares(q[0][v], demand)
        if is_sound and math.isfinite(cost.sum()):
            out[k, 0], out[k, 1] = _critical_cell(cost, supply, demand, noise, flow, tree)


def critical_cells(p: Array, q: Array, index: Array, kind: Kind, threads: int) -> Array:
    """``[P, 2]``: the two components that decide each pair, or −1 if it is not of two mixtures.

    ``p`` and ``q`` are float64 weights ``[N, K]`` and atoms ``[N, K, 2D]``, which ``index`` pairs.
    """
    out = np.full((index.shape[1], 2), -1)
    cells = len(out) * p[0].shape[1] * q[0].shape[1]
    parts = max(1, min(threads, cells // _CELLS_PER_THREAD))

    def work(part: int) -> None:
        span = slice(*share(len(out), part, parts))
        _solve_all(p, q, index[0, span], index[1, span], kind, out[span])

    run_parts(work, parts)
    return out


class BottleneckPairSolver:
    """The distance of one pair of univariate mixtures at a time, in the table's own precision."""

    def __init__(self, weight: Array, atom: Array, kind: Kind) -> None:
        self._atom = atom
        self._table = weight.astype(np.float64), atom.astype(np.float64)
        self._kind = kind

    def __call__(self, u: int, v: int) -> float:
        first, second = np.array((u,), np.int64), np.array((v,), np.int64)
        cell = np.array(((-1, -1),))
        _solve_all(self._table, self._table, first, second, self._kind, cell)
        row, column = cell[0].tolist()
        if row < 0:
            return math.nan
        mean, deviation = self._atom[u, row] - self._atom[v, column]
        return float(max(abs(mean) - deviation, 0) if self._kind[1] else abs(mean) + abs(deviation))
