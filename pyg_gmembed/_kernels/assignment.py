"""Transport between two mixtures of K equal weights, which is an assignment problem.

Rows are assigned one at a time along shortest augmenting paths (Jonker and Volgenant, 1987). The
potentials start from 0 and never exceed the optimum, so far-off components cost no precision.
"""

import math

import numpy as np

from pyg_gmembed._kernels.jit import Array, step


@step
def _nearest_column(row: Array, offset: float, i: int, price: Array, search: Array) -> int:
    """Extend the paths through row i, and return the key of the nearest open column.

    A key is a distance's bits, with the column's tag in the lowest. Unlike the place of the least
    float, the least integer is found with vector instructions.
    """
    distance, came_from, tag, tag_mask = search
    least = np.int64(2**63 - 1)
    for j in range(len(price)):
        through = offset + row[j] - price[j]  # infinite where the column is settled
        is_shorter = through < distance[j]
        came_from[j] = i if is_shorter else came_from[j]
        distance[j] = through if is_shorter else distance[j]
        least = min(least, np.float64(distance[j]).view(np.int64) & ~tag_mask | tag[j])
    return least


@step
def assign(cost: Array) -> tuple[Array, Array, Array]:
    """Each row's column in the cheapest assignment, and the rows' and the columns' potentials.

    ``cost`` is ``[K, K]``, finite and not negative.
    """
    count = len(cost)
    taken = 1  # a bit above the column's number, so that a tie goes to a free column
    while taken < count:
        taken *= 2
    column_of, row_of = np.full(count, -1), np.full(count, -1)
    row_dual, column_dual = np.zeros(count), np.zeros(count)
    price, distance, reached = np.empty(count), np.empty(count), np.empty(count)
    came_from, settled, tag = np.zeros(count, np.int64), np.empty(count, np.int64), np.arange(count)
    search = distance, came_from, tag, 2 * taken - 1

    for start in range(count):
        for j in range(count):
            price[j], distance[j] = column_dual[j], math.inf
        i, length, steps = start, 0.0, 0
        while i >= 0:
            j = _nearest_column(cost[i], length - row_dual[i], i, price, search) & (taken - 1)
            length = reached[steps] = distance[j]
            settled[steps] = j
            price[j], distance[j] = -math.inf, math.inf
            i, steps = row_of[j], steps + 1

        row_dual[start] = length
        for k in range(steps - 1):
            column_dual[settled[k]] -= length - reached[k]
            row_dual[row_of[settled[k]]] += length - reached[k]
        tag[j] |= taken
        while j >= 0:
            i = row_of[j] = came_from[j]
            column_of[i], j = j, column_of[i]
    return column_of, row_dual, column_dual
