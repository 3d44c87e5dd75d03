"""Metric spaces that are not graphs."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._support.checks import Numbers, as_float64
from pyg_gmembed.distances._distances import Distances
from pyg_gmembed.io.graph import check_directed
from pyg_gmembed.io.names import Names

_FLOAT32_NOISE = 2.0**-18  # in a squared distance, as a share of the largest


class MatrixDistances(Distances):
    """Distances given as an ``[N, N]`` matrix, from row to column, with infinity for no path.

    Where it breaks the triangle inequality, an embedding's ``bounds`` are widened until they hold.
    Rounding errors are forgiven, also those of `torch.cdist` in float32.

    Args:
        matrix: A tensor, an array or nested lists.
        names: A name for each row.
        directed: By default, if it is not symmetric. False takes the shorter of each two entries.

    >>> MatrixDistances([[0, 3], [3, 0]], names=["Bern", "Thun"]).between([0]).tolist()
    [[0.0, 3.0]]
    """

    def __init__(
        self, matrix: Numbers, names: Sequence[str] | None = None, directed: bool | None = None
    ) -> None:
        check_directed(directed)
        is_float32 = getattr(matrix, "dtype", None) in (torch.float32, np.float32)
        matrix = as_float64(matrix)
        if matrix.dim() != 2 or matrix.size(0) != matrix.size(1):
            raise ValueError(f"A distance matrix must be square, not {list(matrix.shape)}.")
        if names is not None and len(names) != len(matrix):
            raise ValueError(f"There are {len(names)} names for {len(matrix)} nodes.")
        self.num_nodes = len(matrix)
        self.names = None if names is None else Names.of(names)

        largest = float(matrix.nan_to_num(0, 0, 0).max()) if len(matrix) else 0.0
        self._refuse(matrix, ~(matrix >= -1e-6 * largest), "which is not a distance")
        matrix = matrix.clamp(min=0)
        limit = (1e-2 if is_float32 else 1e-6) * largest
        self._refuse(matrix, torch.diag(matrix.diagonal() > limit), "but must be 0")
        self.ignores_direction = directed is not None and not directed
        if directed is None:
            directed = not _is_symmetric(matrix, largest, is_float32)
        self.directed = bool(directed)
        self.matrix = (matrix if directed else matrix.minimum(matrix.T)).fill_diagonal_(0)
        broken = self._has_path() != self.matrix.isfinite()
        self._refuse(matrix, broken, "which contradicts the paths through other nodes")

    def _has_path(self) -> Tensor:
        if (reachability := self.reachability) is None:
            return self.components()[:, None] == self.components()
        return torch.from_numpy(np.stack(list(map(reachability.reached, range(self.num_nodes)))))

    def _refuse(self, matrix: Tensor, where: Tensor, fault: str) -> None:
        if where.any():
            i, j = divmod(int(where.flatten().byte().argmax()), len(matrix))
            a, b = (repr(self.names[k]) if self.names else f"node {k}" for k in (i, j))
            raise ValueError(f"The distance from {a} to {b} is {float(matrix[i, j]):g}, {fault}.")

    def between(self, sources: Tensor, targets: Tensor | None = None) -> Tensor:
        rows = self.lookup.indices(sources, "sources").view(-1)
        if targets is None:
            return self.matrix[rows]
        return self.matrix[rows[:, None], self.lookup.indices(targets, "targets").view(-1)]

    def fingerprint(self, landmarks: Tensor | None = None) -> str:
        return hashlib.sha256(self.matrix.contiguous().numpy().data).hexdigest()[:16]


def _is_symmetric(matrix: Tensor, largest: float, is_float32: bool) -> bool:
    """`torch.cdist` expands the squares, so it is those that carry its rounding errors."""
    agrees = torch.isclose(matrix, matrix.T, rtol=0, atol=1e-6 * largest)
    if is_float32 and not agrees.all():
        noise = max(_FLOAT32_NOISE * largest**2, 8 * float(matrix.diagonal().max()) ** 2)
        agrees |= torch.isclose(matrix.square(), matrix.T.square(), rtol=0, atol=noise)
    return bool(agrees.all())


class SphereDistances(Distances):
    """Geodesic distances on the unit sphere.

    Args:
        points: ``[N, D + 1]``. Only their directions count.

    >>> sphere = SphereDistances([[1.0, 0.0], [0.0, 2.0]])
    >>> sphere.between([0]).round(decimals=4).tolist()
    [[0.0, 1.5708]]
    """

    def __init__(self, points: Numbers) -> None:
        self.points = _directions(points)
        self.num_nodes = len(self.points)

    def between(self, sources: Tensor, targets: Tensor | None = None) -> Tensor:
        return self._angles(self.points[self.lookup.indices(sources, "sources")], targets)

    def from_points(self, points: Numbers, targets: Tensor | None = None) -> Tensor:
        """The distances from new points to some of the nodes.

        Args:
            points: ``[M, D + 1]``.
            targets: ``[T]`` node indices, such as the landmarks. By default, every node.

        Returns:
            ``[M, T]`` angles.
        """
        return self._angles(_directions(points), targets)

    def _angles(self, points: Tensor, targets: Tensor | None) -> Tensor:
        others = self.points
        if targets is not None:
            others = others[self.lookup.indices(targets, "targets").view(-1)]
        points = points.view(-1, others.size(1))
        cosine = points @ others.T
        angle = cosine.clamp(-1, 1).acos()
        # The arc cosine loses half its digits near ±1, where two chords give the angle instead.
        i, j = (cosine.abs() > 0.9999).nonzero().T
        a, b = points[i], others[j]
        angle[i, j] = 2 * torch.atan2((a - b).norm(dim=-1), (a + b).norm(dim=-1))
        return angle


def _directions(points: Numbers) -> Tensor:
    points = as_float64(points)
    if points.dim() != 2:
        raise ValueError(f"'points' must have shape [N, D + 1], not {list(points.shape)}.")
    length = points.norm(dim=1, keepdim=True)
    if len(bad := (~(length.isfinite() & (length > 0))).nonzero()):
        raise ValueError(f"Point {int(bad[0, 0])} is zero or not finite, so it has no direction.")
    return points / length
