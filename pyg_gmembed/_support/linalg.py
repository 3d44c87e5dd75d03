"""Linear algebra on float32 matrices with a row for each node, without copies of their size."""

from collections.abc import Callable

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

Product = Callable[[Tensor], Tensor]

CHUNK = 1 << 14  # rows
_ROUNDING = 1e-5  # of a row's length, as a share of a typical one
_NO_VARIANCE = 1e-6  # as a share of the largest


def product(matrix: csr_array, x: Tensor) -> Tensor:
    """``matrix @ x``. Unlike SciPy's, it prefetches rows and uses all threads."""
    columns, offsets, values = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    options = {"per_sample_weights": values, "include_last_offset": True}
    return embedding_bag(columns, x, offsets, mode="sum", **options)  # type: ignore[arg-type]


def cross_product(x: Tensor, y: Tensor) -> Tensor:
    """``x.T @ y``, summed in float64."""
    total = torch.zeros(x.size(1), y.size(1), dtype=torch.float64)
    for rows, other_rows in zip(x.split(CHUNK), y.split(CHUNK), strict=True):
        total += rows.T @ other_rows
    return total


def principal_axes(x: Tensor) -> tuple[Tensor, Tensor]:
    """The squared singular values, largest first, and the right singular vectors as columns."""
    squares, axes = torch.linalg.eigh(cross_product(x, x))  # in float32, it may not converge
    return squares.flip(0).clamp(min=0).float(), axes.flip(1).float()


def scale_axes_(x: Tensor, power: float) -> Tensor:
    """Turn to the principal axes, and raise the singular values to a power. 0 whitens."""
    squares, axes = principal_axes(x)
    axes *= (squares ** ((power - 1) / 2)).where(squares > _NO_VARIANCE * squares[0], 0)
    for rows in x.split(CHUNK):
        rows.copy_(rows @ axes)
    return x


def leading_axes(
    times: Product,
    transposed: Product,
    shape: tuple[int, int],
    rounds: int,
    generator: torch.Generator,
) -> Tensor:
    """A matrix's leading right singular vectors, by subspace iteration from random columns."""
    x = torch.randn(shape, generator=generator)
    for multiply in (times, transposed) * rounds:
        x = scale_axes_(multiply(x), 0)
    return x


def normalize_(x: Tensor) -> Tensor:
    """Centre the columns, and make the rows' mean squared length 1."""
    x -= x.mean(0)
    return x.div_(float(x.norm(dim=1).square().mean().sqrt()) or 1.0)


def unit_rows_(x: Tensor) -> Tensor:
    """Centre the columns, and give every row length 1, unless only rounding is left of it."""
    least = _ROUNDING * float(x.norm(dim=1).mean())
    x -= x.mean(0)
    length = x.norm(dim=1, keepdim=True)
    return x.div_(length.where(length > least, torch.inf))
