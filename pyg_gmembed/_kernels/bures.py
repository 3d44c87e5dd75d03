"""The Bures term between two covariances, from their factors: min over orthogonal R of |A − BR|².

Working on the factors keeps the gradient right at repeated eigenvalues and finite at zero ones.
An *atom* is a Gaussian as one flat vector: its mean, then its factor row by row.
"""

import math

from pyg_gmembed._kernels.jit import Array, step

_U, _V, ROTATION = range(3)  # the dim × dim matrices in ``work``
_MAX_SWEEPS = 30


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
def align(first: Array, second: Array, dim: int, work: Array) -> None:
    """Leave in ``work[ROTATION]`` the best R: U Vᵀ, where BᵀA = U S Vᵀ."""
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
            work[ROTATION, a, b] = entry


@step
def residual(first: Array, second: Array, dim: int, work: Array, out: Array) -> None:
    """Write the difference of two atoms, the second rotated to face the first, to ``out``."""
    same = True
    for f in range(dim + dim * dim):
        out[f] = first[f] - second[f]
        same &= (f < dim) | (out[f] == 0.0)
    if same:  # exactly 0, where the rotation would leave its rounding
        return
    align(first, second, dim, work)
    for a in range(1, dim + 1):
        for b in range(dim):
            entry = first[a * dim + b]
            for k in range(dim):
                entry -= second[a * dim + k] * work[ROTATION, k, b]
            out[a * dim + b] = entry


@step
def fill_squares(
    first: Array, second: Array, dim: int, work: Array, gap: Array, out: Array
) -> None:
    """The squared W2 between each atom of ``first`` and each of ``second``, row by row."""
    for i in range(len(first)):
        for j in range(len(second)):
            residual(first[i], second[j], dim, work, gap)
            total = 0.0
            for f in range(dim + dim * dim):
                total += gap[f] * gap[f]
            out[i * len(second) + j] = total
