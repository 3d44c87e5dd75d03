"""What `bures` does, on LAPACK, whose SVD is faster than Jacobi's method in many dimensions."""

from typing import Any

import numpy as np

from pyg_gmembed._kernels.jit import Array

MIN_DIM = 20


def residuals(first: Array, second: Array, dim: int) -> Array:
    """`bures.residual` for atoms that broadcast."""
    gap = np.subtract(first, second, dtype=np.float64)
    a, b = (
        x[..., dim:].reshape(*x.shape[:-1], dim, dim).astype(np.float64) for x in (first, second)
    )
    with np.errstate(invalid="ignore"):
        left, _, right = np.linalg.svd(np.nan_to_num(b.swapaxes(-1, -2) @ a, posinf=0, neginf=0))
        rotated = (a - b @ left @ right).reshape(gap[..., dim:].shape)
    gap[..., dim:] = np.where(gap[..., dim:].any(-1, keepdims=True), rotated, 0)
    return gap


def squares(first: Array, second: Array, dim: int) -> Array:
    """The squared W2 between each atom of ``first`` and each of ``second``."""
    return np.stack([np.square(residuals(atom, second, dim)).sum(-1) for atom in first])


def backward_side(
    side: int, atoms: Any, index: Array, dim: int, derivatives: Any, out: Any, span: Any
) -> None:
    """Add up the gradients of one side's mixtures in ``span``, in the order of the pairs."""
    own, other = atoms
    cells, cell_derivative, weight_derivative, upstream = derivatives
    weight_grad, atom_grad = out
    skip = side * other.shape[1]
    for k in np.flatnonzero((span[0] <= index[side]) & (index[side] < span[1])):
        u = index[side, k]
        v = index[1 - side, k]
        weight_grad[u] += upstream[k] * weight_derivative[k, skip : skip + own.shape[1]]
        gaps = residuals(own[u, cells[k, side]], other[v, cells[k, 1 - side]], dim)
        np.add.at(
            atom_grad[u], cells[k, side], 2 * upstream[k] * cell_derivative[k, :, None] * gaps
        )
