"""Classical multidimensional scaling from a few landmarks."""

import numpy as np


def classical_scaling(table: np.ndarray, num_axes: int, power: float = 2.0) -> np.ndarray:
    """``[N, num_axes]`` coordinates, up to a factor, from one component's ``[N, L]`` distances.

    Their squared Euclidean distances follow the true ones to the ``power``. The longest axis comes
    first, and those that the table lacks are 0.
    """
    centred = table.astype(np.float64) ** power
    centred -= centred.mean(0)
    centred -= centred.mean(1, keepdims=True)
    variance, axes = np.linalg.eigh(centred.T @ centred)
    is_real = variance > 1e-12 * variance[-1]  # a path has one axis, and the others are rounding
    kept = np.flatnonzero(is_real)[::-1][:num_axes]
    coordinates = np.zeros((len(table), num_axes))
    coordinates[:, : len(kept)] = centred @ axes[:, kept] / variance[kept] ** 0.25
    return coordinates
