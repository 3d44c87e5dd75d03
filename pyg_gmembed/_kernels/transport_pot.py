"""Transport distances of mixtures with too many components for our simplex, solved by POT."""

import numpy as np

from pyg_gmembed._kernels import bures
from pyg_gmembed._kernels.jit import Array


def forward(
    p: tuple[Array, Array],
    q: tuple[Array, Array],
    index: Array,
    factor_dim: int,
    settings: tuple[float, bool, float, float],
    out: tuple[Array, ...],
) -> None:
    """Do what `transport.forward` does, one pair at a time."""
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
        limit = values[k] / noise**2 if take_root else np.inf  # as in `pair.forward`
        weight_derivative[k] = np.concatenate([p_derivative, q_derivative]).clip(-limit, limit)
