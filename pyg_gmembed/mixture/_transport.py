"""Transport between mixtures: MW2 with its plans and geodesics, and the true W2 on a line."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from pyg_gmembed._kernels.bottleneck import BottleneckPairSolver
from pyg_gmembed._kernels.simplex import MAX_NODES
from pyg_gmembed._kernels.transport import PairSolver
from pyg_gmembed._support.checks import check_devices, is_transformed
from pyg_gmembed.mixture import _operator
from pyg_gmembed.mixture._gaussian_mixture import GaussianMixture

_CHUNK = 1 << 18  # quantiles solved at once


def check_order(order: float, directed: bool = False) -> None:
    if directed and order != math.inf:
        raise ValueError(f"The one-sided distance needs order=math.inf, not {order}.")
    if not (1 <= order <= 8 or order == math.inf):
        raise ValueError(f"'order' must lie between 1 and 8, or be math.inf, not {order}.")


def check_diagonal(is_full: bool) -> None:
    if is_full:
        raise ValueError("Order ∞ compares deviations, so it takes no full covariances.")


def _table(p: GaussianMixture, full: bool, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    weight = p.weight.to(dtype).contiguous()
    atom = p.atoms(full).to(dtype).contiguous()
    return weight.view(-1, p.num_components), atom.view(-1, *atom.shape[-2:])


def _tables(p: GaussianMixture, q: GaussianMixture, index: Tensor) -> tuple[Tensor, ...]:
    """The weights and atoms of two checked batches, in one type."""
    for mixture in (p, q):
        if not isinstance(mixture, GaussianMixture):
            raise TypeError(f"Expected a GaussianMixture, not a {type(mixture).__name__}.")
    if p.dim != q.dim:
        raise ValueError(f"The mixtures have {p.dim} and {q.dim} dimensions, which must be equal.")
    full = p._is_full or q._is_full
    dtype = torch.float64 if torch.float64 in (p.dtype, q.dtype) else torch.float32
    first = _table(p, full, dtype)
    tables = (*first, *(first if q is p else _table(q, full, dtype)))
    check_devices(*tables, index)
    return tables


def _weight_noise(p: GaussianMixture, q: GaussianMixture) -> float:
    return 1e-14 if p.weight.dtype == q.weight.dtype == torch.float64 else 2.0**-22


def solve(
    p: GaussianMixture,
    q: GaussianMixture,
    index: Tensor,
    order: float = 2,
    take_root: bool = True,
    keep_plan: bool = False,
) -> _operator.Four:
    """Run the operator on the pairs ``index`` ``[2, P]`` of the two flattened batches."""
    tables = _tables(p, q, index)
    factor_dim = p.dim if p._is_full or q._is_full else 0
    settings = (factor_dim, float(order), take_root, _weight_noise(p, q))
    if is_transformed() or any(unpack_dual(table).tangent is not None for table in tables):
        return _operator.transformed_transport(tables, index.long(), *settings)
    keep = keep_plan or (torch.is_grad_enabled() and any(t.requires_grad for t in tables))
    return _operator.transport(*tables, index.long(), *settings, keep)


def paired_distances(
    p: GaussianMixture, q: GaussianMixture, index: Tensor, order: float, directed: bool
) -> Tensor:
    """The distances ``[P]`` of the pairs ``index`` of two flattened batches, at any order."""
    check_order(order, directed)
    if order != math.inf:
        return solve(p, q, index, order)[0]
    tables = _tables(p, q, index)
    check_diagonal(p._is_full or q._is_full)
    return _operator.bottleneck(tables, index.long(), _weight_noise(p, q), directed)


def pair_solver(
    z: GaussianMixture, order: float, directed: bool
) -> Callable[[int, int], float] | None:
    """`paired_distances` for one pair at a time, straight from the kernels if they can do it."""
    is_bottleneck = order == math.inf
    if z._is_full or 2 * z.num_components > MAX_NODES or (is_bottleneck and z.dim > 1):
        return None
    # Copies, as a view would dangle once its tensor has gone to another process.
    weight, atom = (table.detach().numpy().copy() for table in _tables(z, z, z.weight)[:2])
    if is_bottleneck:
        return BottleneckPairSolver(weight, atom, (_weight_noise(z, z), directed))
    return PairSolver(
        weight, atom, _operator.kernel_settings(order, True, _weight_noise(z, z), z.dtype)
    )


def _broadcast_pairs(p: GaussianMixture, q: GaussianMixture) -> Tensor:
    """``[2, *shape]``: which mixtures of the flattened batches meet when they broadcast."""
    for a, b in zip(reversed(p.shape), reversed(q.shape), strict=False):
        if a != b and a != 1 and b != 1:
            raise ValueError(
                f"Batches of shapes {list(p.shape)} and {list(q.shape)} cannot be paired. "
                "For all pairs, use 'mw2_matrix'."
            )
    check_devices(p.mean, q.mean)
    rows = [torch.arange(math.prod(m.shape), device=m.device).view(m.shape) for m in (p, q)]
    return torch.stack(torch.broadcast_tensors(*rows))


def mw2(
    p: GaussianMixture,
    q: GaussianMixture,
    squared: bool = False,
    *,
    order: float = 2,
    directed: bool = False,
) -> Tensor:
    """The exact transport distance between paired mixtures, whose batches broadcast.

    MW2² is the least Σ Vᵢⱼ Cᵢⱼ over plans V ≥ 0 with the two weight vectors as row and column
    sums, where Cᵢⱼ is the squared W2 between two components (Delon and Desolneux, 2020). With
    ``order`` p from 1 to 8, the costs are Cᵢⱼ^(p/2) and the root is the p-th.

    With ``order=math.inf`` it is the least, over plans, of the dearest move that a plan makes.
    A move then costs ‖Δmean‖ + ‖Δstd‖, which on a line is the larger shift of the two points
    mean ± std. That distance jumps where weights change, and its gradient in them is 0.

    If it is also ``directed``, a move from p to q costs max(0, abs(Δmean) + Δstd): how far the new
    interval mean ± std sticks out of the old one, on the axis where that is most.

    It is differentiable once in weights, means and spreads, also under `torch.func`, and its
    gradient at distance 0 is 0. A NaN, an infinity or a negative weight gives NaN. Half precision
    is computed and returned as float32, and autocast changes nothing.

    Args:
        p: Mixtures.
        q: Mixtures whose batch broadcasts with that of ``p``.
        squared: Whether to return the square.
        order: From 1 to 8, or ``math.inf``.
        directed: Whether the cost is one-sided, which needs order ∞.

    Returns:
        The distances, in the shape to which the batches broadcast.

    >>> p = GaussianMixture([0.6, 0.4], [0.0, 1.0], [1.0, 1.0])
    >>> q = GaussianMixture([0.4, 0.6], [0.0, 1.0], [1.0, 1.0])
    >>> mw2(p, q, squared=True)
    tensor(0.2000)
    """
    pairs = _broadcast_pairs(p, q)
    if squared and order == 2 and not directed:
        return solve(p, q, pairs.view(2, -1), take_root=False)[0].view(pairs.shape[1:])
    value = paired_distances(p, q, pairs.view(2, -1), order, directed).view(pairs.shape[1:])
    return value.square() if squared else value


def mw2_matrix(
    p: GaussianMixture,
    q: GaussianMixture,
    squared: bool = False,
    *,
    order: float = 2,
    directed: bool = False,
) -> Tensor:
    """`mw2` between every mixture of one batch and every mixture of another.

    Args:
        p: Mixtures.
        q: Mixtures in a batch of any shape.
        squared: Whether to return the squares.
        order: From 1 to 8, or ``math.inf``.
        directed: Whether the cost is one-sided, which needs order ∞.

    Returns:
        ``[*p.shape, *q.shape]``.

    >>> p = GaussianMixture([[1.0], [1.0]], [[0.0], [3.0]], [[1.0], [1.0]])
    >>> mw2_matrix(p, p).tolist()
    [[0.0, 3.0], [3.0, 0.0]]
    """
    return mw2(p.reshape(*p.shape, *[1] * len(q.shape)), q, squared, order=order, directed=directed)


def _plan_cells(p: GaussianMixture, q: GaussianMixture) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, columns and flows of the optimal plans, each ``[..., K + K′ − 1]``."""
    pairs = _broadcast_pairs(p, q)
    with torch.no_grad():
        _, cells, flow, _ = solve(p, q, pairs.view(2, -1), take_root=False, keep_plan=True)
    shape = (*pairs.shape[1:], flow.size(-1))
    return cells[:, 0].long().view(shape), cells[:, 1].long().view(shape), flow.view(shape)


def transport_plan(p: GaussianMixture, q: GaussianMixture) -> Tensor:
    """The optimal plans of `mw2`: the weight that moves between components.

    Args:
        p: Mixtures of K components.
        q: Mixtures of K′, whose batch broadcasts with that of ``p``.

    Returns:
        ``[..., K, K′]``, without a gradient.

    >>> p = GaussianMixture([0.75, 0.25], [0.0, 1.0], [1.0, 1.0])
    >>> q = GaussianMixture([0.5, 0.5], [0.0, 1.0], [1.0, 1.0])
    >>> transport_plan(p, q).tolist()
    [[0.5, 0.25], [0.0, 0.25]]
    """
    row, column, flow = _plan_cells(p, q)
    plan = flow.new_zeros(*flow.shape[:-1], p.num_components * q.num_components)
    plan.scatter_add_(-1, row * q.num_components + column, flow)
    return plan.unflatten(-1, (p.num_components, q.num_components))


def interpolate(p: GaussianMixture, q: GaussianMixture, t: float | Tensor) -> GaussianMixture:
    """A point on the MW2 geodesic between two mixtures.

    Args:
        p: Mixtures of K components, where the geodesic starts.
        q: Mixtures of K′, where it ends.
        t: The time, from 0 to 1. It broadcasts with the two batches.

    Returns:
        Mixtures of K + K′ − 1 components, one for each cell of the plan.

    >>> p, q = GaussianMixture([1.0], [0.0], [1.0]), GaussianMixture([1.0], [3.0], [5.0])
    >>> mw2(p, interpolate(p, q, 0.2))
    tensor(1.)
    """
    row, column, flow = _plan_cells(p, q)
    time = torch.as_tensor(t, dtype=flow.dtype, device=flow.device)[..., None, None]
    if not ((time >= 0) & (time <= 1)).all():
        raise ValueError("'t' must lie between 0 and 1.")
    full = p._is_full or q._is_full

    def ends(mixture: GaussianMixture, component: Tensor) -> Tensor:
        atom = mixture.atoms(full).to(flow.dtype)
        return atom.expand(*flow.shape[:-1], -1, -1).take_along_dim(component[..., None], dim=-2)

    start, end = ends(p, row), ends(q, column)
    if full:  # factors move in a straight line once the second is rotated to face the first
        a, b = (atom[..., p.dim :].unflatten(-1, (p.dim, p.dim)) for atom in (start, end))
        left, _, right = torch.linalg.svd((b.mT @ a).detach())
        end = torch.cat([end[..., : p.dim], (b @ left @ right).flatten(-2)], -1)
    atom = start + time * (end - start)
    return (q if q._is_full else p).with_atoms(flow.expand(atom.shape[:-1]), atom)


def quantile_features(p: GaussianMixture, num_quantiles: int = 32) -> Tensor:
    """Vectors whose Euclidean distances approach `w2` as they lengthen.

    They are the quantiles at evenly spaced levels, over √num_quantiles, so the order of the
    components does not matter. Vector components give each axis's quantiles, side by side.

    Args:
        p: Mixtures in a batch of any shape.
        num_quantiles: The number of levels.

    Returns:
        ``[*p.shape, p.dim * num_quantiles]``.

    >>> p = GaussianMixture([[1.0], [1.0]], [[0.0], [3.0]], [[1.0], [1.0]])
    >>> torch.dist(*quantile_features(p))
    tensor(3.)
    """
    if num_quantiles < 1:
        raise ValueError(f"'num_quantiles' must be at least 1, not {num_quantiles}.")
    mean, std = p._vectors.mT, p._deviations.mT
    marginals = GaussianMixture(p.weight.unsqueeze(-2).expand(mean.shape), mean, std).reshape(-1, 1)
    level = (torch.arange(num_quantiles, dtype=torch.float64) + 0.5) / num_quantiles
    rows = max(1, _CHUNK // num_quantiles)
    parts = [marginals[k : k + rows].icdf(level) for k in range(0, max(len(marginals), 1), rows)]
    return torch.cat(parts).view(*p.shape, p.dim * num_quantiles) / math.sqrt(num_quantiles)


def w2(p: GaussianMixture, q: GaussianMixture, squared: bool = False) -> Tensor:
    """The true 2-Wasserstein distance between paired univariate mixtures. It never exceeds `mw2`.

    The squared gap between the quantile functions is integrated by Gauss–Legendre quadrature, to
    about six digits, on pieces that end at every whole deviation from every mean. It is thousands
    of times slower than `mw2`.

    Args:
        p: Mixtures.
        q: Mixtures whose batch broadcasts with that of ``p``.
        squared: Whether to return the square.

    Returns:
        The distances, in the shape to which the batches broadcast.

    >>> p, q = GaussianMixture([1.0], [0.0], [1.0]), GaussianMixture([1.0], [3.0], [5.0])
    >>> round(w2(p, q).item(), 4)
    5.0
    """
    dtype = torch.promote_types(p.dtype, q.dtype)
    shape = torch.broadcast_shapes(p.shape, q.shape)
    device = p.device
    p, q = p.double()[..., None], q.double()[..., None]
    steps = torch.arange(-7.0, 8.0, device=p.device)
    ends = [p.mean.new_tensor([0.0, 1.0]).expand(*shape, 2)]
    for mixture in (p, q):
        _, mean, std = mixture[..., 0]._scalars("w2")
        marks = (mean.unsqueeze(-1) + std.unsqueeze(-1) * steps).flatten(-2)
        below = mean.detach().nextafter(mean.new_tensor(-math.inf))  # the foot of a point mass
        ends.append(mixture.cdf(torch.cat([marks, below], -1)).expand(*shape, -1))
    edge = torch.cat(ends, -1).sort(-1).values.unsqueeze(-1)

    node, weight = (edge.new_tensor(a / 2) for a in np.polynomial.legendre.leggauss(8))
    width = edge.diff(dim=-2)
    level = (edge[..., :-1, :] + width * (node + 0.5)).flatten(-2).clamp(1e-16, 1 - 1e-16)
    value = ((p.icdf(level) - q.icdf(level)).square() * (width * weight).flatten(-2)).sum(-1)
    if not squared:
        value = torch.where(value == 0, 0, torch.where(value == 0, 1, value).sqrt())
    return value.to(dtype).to(device)
