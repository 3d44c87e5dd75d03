"""Averages of mixtures under MW2: barycentres and k-means."""

import torch
from torch import Tensor

from pyg_gmembed._support.checks import as_seed
from pyg_gmembed.mixture._gaussian_mixture import GaussianMixture
from pyg_gmembed.mixture._transport import mw2_matrix, solve

_TOLERANCE = 1e-10


def _costs(
    weight: Tensor, atom: Tensor, points: GaussianMixture, index: Tensor, share: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each centre's Σ share·MW2² to its points, and the gradients in its weights and atoms."""
    with torch.enable_grad():
        weight, atom = weight.detach().requires_grad_(), atom.detach().requires_grad_()
        value = solve(points.with_atoms(weight, atom), points, index, take_root=False)[0]
        cost = value.new_zeros(len(weight)).index_add(0, index[0], share * value)
        weight_grad, atom_grad = torch.autograd.grad(cost.sum(), (weight, atom))
    return cost.detach(), weight_grad, atom_grad


def _improve(
    centres: GaussianMixture,
    points: GaussianMixture,
    index: Tensor,
    share: Tensor,
    rounds: int,
    move_weights: bool = True,
) -> tuple[GaussianMixture, Tensor]:
    """Lower each centre's cost to the points that ``index`` gives it, whose shares add up to 1.

    A round moves each component to the mean of what its plans send it to, which cannot raise the
    cost, and then tries a multiplicative step on the weights, which is kept if it helps.
    """
    weight = centres.shares
    atom = centres.atoms(points._is_full)
    rate = weight.new_full((len(weight), 1), 0.3 if move_weights else 0.0)
    cost, _, atom_grad = _costs(weight, atom, points, index, share)
    for _ in range(rounds):
        before = cost
        atom = atom - atom_grad / (2 * weight.unsqueeze(-1)).clamp(min=1e-12)
        cost, weight_grad, atom_grad = _costs(weight, atom, points, index, share)
        if move_weights:
            direction = weight_grad / weight_grad.abs().amax(-1, keepdim=True).clamp(min=1e-300)
            trial = (weight.log() - rate * direction).softmax(-1)
            trial_cost, _, trial_grad = _costs(trial, atom, points, index, share)
            better = (trial_cost < cost).unsqueeze(-1)
            weight = trial.where(better, weight)
            cost = trial_cost.minimum(cost)
            atom_grad = trial_grad.where(better.unsqueeze(-1), atom_grad)
            rate = (rate * torch.where(better, 1.5, 0.4)).clamp(max=2)
        if ((before - cost <= _TOLERANCE * cost) & (rate[:, 0] < 1e-4)).all():
            break
    return points.with_atoms(weight, atom), cost


def _checked(mixtures: GaussianMixture) -> GaussianMixture:
    if len(mixtures.shape) != 1 or len(mixtures) == 0:
        raise ValueError(f"Expected a batch of shape [N], N ≥ 1, not {list(mixtures.shape)}.")
    points = mixtures.detach().double()
    if not (points.atoms(points._is_full).isfinite().all() and (points.shares >= 0).all()):
        raise ValueError("The mixtures hold a NaN, an infinity or a negative weight.")
    return points


def barycenter(
    mixtures: GaussianMixture,
    weights: Tensor | None = None,
    num_components: int | None = None,
    *,
    restarts: int = 16,
    seed: int = 0,
) -> GaussianMixture:
    """The mixture B that minimises Σ weights · MW2²(B, mixture).

    The problem is not convex, so this is the best of several local searches over B's components and
    weights.

    Args:
        mixtures: ``[N]``.
        weights: ``[N]``: how much each counts. By default, all alike.
        num_components: B's. By default, as many as the mixtures have.
        restarts: The number of local searches.
        seed: Fixes where they start.

    Returns:
        One mixture, which carries no gradient.

    >>> barycenter(GaussianMixture([[1.0], [1.0]], [[0.0], [4.0]], [[1.0], [3.0]])).std
    tensor([2.])
    """
    points = _checked(mixtures)
    count = points.num_components if num_components is None else num_components
    if min(count, restarts) < 1:
        raise ValueError("'num_components' and 'restarts' must be at least 1.")
    share = torch.ones(len(points)) if weights is None else torch.as_tensor(weights)
    if share.shape != points.shape or not ((share >= 0).all() and 0 < share.sum() < torch.inf):
        raise ValueError(f"'weights' must be {len(points)} numbers, none negative and not all 0.")
    share = share.to(points.device).double()
    share = share / share.sum()

    generator = torch.Generator().manual_seed(as_seed(seed))
    atoms = points.atoms(points._is_full).flatten(0, 1)
    odds = (share.unsqueeze(-1) * points.shares).flatten().cpu().expand(restarts, -1)
    start = atoms[torch.multinomial(odds + 1e-30, count, count > len(atoms), generator=generator)]
    centres = points.with_atoms(start.new_ones(restarts, count), start)
    index = torch.cartesian_prod(torch.arange(restarts), torch.arange(len(points))).T
    problem = (points, index.to(points.device), share.repeat(restarts))
    centres, _ = _improve(centres, *problem, rounds=200, move_weights=False)
    centres, cost = _improve(centres, *problem, rounds=300)
    return centres[int(cost.argmin())].to(mixtures.dtype).to(mixtures.device)


def _spread_seeds(points: GaussianMixture, count: int, seed: int) -> GaussianMixture:
    """Greedy k-means++: of a few candidates drawn by squared distance, keep the most useful."""
    generator = torch.Generator().manual_seed(as_seed(seed))
    chosen = [int(torch.randint(len(points), (), generator=generator))]
    nearest = mw2_matrix(points[chosen[0]], points, squared=True)
    while len(chosen) < count:
        candidates = torch.multinomial(nearest.cpu() + 1e-300, 4, True, generator=generator)
        outcomes = mw2_matrix(points[candidates], points, squared=True).minimum(nearest)
        best = int(outcomes.sum(1).argmin())
        chosen.append(int(candidates[best]))
        nearest = outcomes[best]
    return points[chosen]


def kmeans(
    mixtures: GaussianMixture, num_clusters: int, *, max_rounds: int = 100, seed: int = 0
) -> tuple[GaussianMixture, Tensor]:
    """Cluster mixtures under MW2.

    This is Lloyd's method from k-means++ seeds, with barycentres as the centres.

    Args:
        mixtures: ``[N]``.
        num_clusters: From 1 to N.
        max_rounds: It stops sooner if no mixture changes its cluster.
        seed: Fixes the first centres.

    Returns:
        The ``[num_clusters]`` centres, and each mixture's cluster ``[N]``.

    >>> mixtures = GaussianMixture([[1.0]] * 3, [[0.0], [1.0], [9.0]], [[1.0]] * 3)
    >>> centres, cluster = kmeans(mixtures, 2)
    >>> centres[cluster].mean.flatten()
    tensor([0.5000, 0.5000, 9.0000])
    """
    points = _checked(mixtures)
    if not 1 <= num_clusters <= len(points):
        raise ValueError(f"'num_clusters' must be from 1 to {len(points)}, not {num_clusters}.")
    centres = _spread_seeds(points, num_clusters, seed)
    label = mw2_matrix(centres, points).argmin(0)
    for _ in range(max_rounds):
        index = torch.stack([label, torch.arange(len(points), device=points.device)])
        centres, _ = _improve(
            centres, points, index, 1 / label.bincount().double()[label], rounds=8
        )
        label, before = mw2_matrix(centres, points).argmin(0), label
        if torch.equal(label, before):
            break
    return centres.to(mixtures.dtype).to(mixtures.device), label.to(mixtures.device)
