"""The Bures term between two covariances, from their factors: min over orthogonal R of |A − BR|².

Working on the factors keeps the gradient right at repeated eigenvalues and finite at zero ones.
An *atom* is a Gaussian as one flat vector: its mean, then its factor row by row.
"""

import math

import numpy as np

from pyg_gmembed._kernels.jit import Array, kernel, step

_U, _V, _ROTATION = range(3)  # the dim × dim matrices in ``work``
_MAX_SWEEPS = 30
_LAPACK_DIM = 20  # from here on, LAPACK's SVD is at least twice as fast as Jacobi's method


@step
def _column_dot(matrix: Array, a: int, b: int, dim: int) -> float:
    total = 0.0
    for k in range(dim):
        total += matrix[k, a] * matrix[k, b]
    return total


@step
def _orthogonalise(u: Array, v: Array, dim: int, negligible: float) -> None:
    """One-sided Jacobi: rotate the columns of u until they are orthogonal, and those of v alike."""
    for _ in range(_MAX_SWEEPS):
        settled = True
        for a in range(dim - 1):
            for b in range(a + 1, dim):
                aa, bb = _column_dot(u, a, a, dim), _column_dot(u, b, b, dim)
                ab = _column_dot(u, a, b, dim)
                if not (ab * ab > 1e-30 * aa * bb and min(aa, bb) > negligible):
                    continue
                settled = False
                gap = bb - aa
                tangent = 2 * ab / (gap + math.copysign(math.sqrt(gap * gap + 4 * ab * ab), gap))
                cosine = 1 / math.sqrt(1 + tangent * tangent)
                sine = cosine * tangent
                for k in range(dim):
                    x, y = u[k, a], u[k, b]
                    u[k, a] = cosine * x - sine * y
                    u[k, b] = sine * x + cosine * y
                    x, y = v[k, a], v[k, b]
                    v[k, a] = cosine * x - sine * y
                    v[k, b] = sine * x + cosine * y
        if settled:
            return


@step
def _complete(u: Array, a: int, dim: int) -> None:
    """Fill the empty column a with a direction orthogonal to the unit columns of u."""
    axis = 0
    least = math.inf
    for k in range(dim):
        covered = 0.0
        for b in range(dim):
            covered += u[k, b] * u[k, b]
        if covered < least:
            axis, least = k, covered
    for k in range(dim):
        entry = 1.0 if k == axis else 0.0
        for b in range(dim):
            if b != a:
                entry -= u[k, b] * u[axis, b]
        u[k, a] = entry / math.sqrt(1 - least)


@step
def _align(first: Array, second: Array, dim: int, work: Array) -> None:
    """Leave in ``work[_ROTATION]`` the best R: U Vᵀ, where BᵀA = U S Vᵀ."""
    u, v = work[_U], work[_V]
    size = 0.0
    for a in range(dim):
        for b in range(dim):
            entry = 0.0
            for k in range(1, dim + 1):
                entry += second[k * dim + a] * first[k * dim + b]
            u[a, b] = entry
            v[a, b] = 1.0 if a == b else 0.0
            size += entry * entry
    negligible = 1e-32 * size
    _orthogonalise(u, v, dim, negligible)

    for a in range(dim):
        length = _column_dot(u, a, a, dim)
        factor = 1 / math.sqrt(length) if length > negligible else 0.0
        for k in range(dim):
            u[k, a] *= factor
    for a in range(dim):
        if _column_dot(u, a, a, dim) == 0.0:
            _complete(u, a, dim)

    for a in range(dim):
        for b in range(dim):
            entry = 0.0
            for k in range(dim):
                entry += u[a, k] * v[b, k]
            work[_ROTATION, a, b] = entry


@step
def _rotated_by_lapack(first: Array, second: Array, dim: int) -> Array:
    """BR for the best R, or B if a number is not finite, which LAPACK refuses."""
    a = first[dim:].astype(np.float64).reshape(dim, dim)
    b = second[dim:].astype(np.float64).reshape(dim, dim)
    product = b.T @ a
    if not math.isfinite(product.sum()):
        return b
    left, _, right = np.linalg.svd(product)
    return b @ (left @ right)


def uses_lapack(dim: int) -> bool | None:
    """True or None, for which numba leaves the branch and its reference counts out."""
    return dim >= _LAPACK_DIM or None


@step
def new_scratch(dim: int) -> tuple[Array, Array]:
    """The ``work`` and the ``out`` of `residual`."""
    return np.empty((3, dim, dim)), np.empty(dim + dim * dim)


@step
def residual(
    first: Array, second: Array, dim: int, lapack: bool | None, work: Array, out: Array
) -> None:
    """Write the difference of two atoms, the second rotated to face the first, to ``out``."""
    same = True
    for f in range(dim + dim * dim):
        out[f] = first[f] - second[f]
        same &= (f < dim) | (out[f] == 0.0)
    if same:  # exactly 0, where the rotation would leave its rounding
        return
    if lapack is not None:
        for f, rotated in enumerate(_rotated_by_lapack(first, second, dim).flat):
            out[dim + f] = first[dim + f] - rotated
        return
    _align(first, second, dim, work)
    for a in range(1, dim + 1):
        for b in range(dim):
            entry = first[a * dim + b]
            for k in range(dim):
                entry -= second[a * dim + k] * work[_ROTATION, k, b]
            out[a * dim + b] = entry


@kernel
def squared_distances(
    p: Array, q: Array, first: Array, second: Array, dim: int, lapack: bool | None
) -> Array:
    """``[P, m, n]``: the squared W2 between the atoms of ``p[first[k]]`` and ``q[second[k]]``."""
    work, gap = new_scratch(dim)
    out = np.empty((len(first), p.shape[1], q.shape[1]))
    for k in range(len(first)):
        for i in range(p.shape[1]):
            for j in range(q.shape[1]):
                residual(p[first[k], i], q[second[k], j], dim, lapack, work, gap)
                total = 0.0
                for f in range(len(gap)):
                    total += gap[f] * gap[f]
                out[k, i, j] = total
    return out
