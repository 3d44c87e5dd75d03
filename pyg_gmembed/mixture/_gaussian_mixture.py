"""The value type: a batch of Gaussian mixtures, with their distribution functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributions as dist

from pyg_gmembed._kernels.quantile import quantiles
from pyg_gmembed._support.checks import Numbers, can_read_values
from pyg_gmembed._support.devices import float64_device, to_float64

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class GaussianMixture:
    """A batch of mixtures of K Gaussians in D dimensions.

    | Kind | ``weight`` | ``mean`` | Spread |
    |---|---|---|---|
    | univariate | ``[..., K]`` | ``[..., K]`` | ``std`` ``[..., K]`` |
    | diagonal | ``[..., K]`` | ``[..., K, D]`` | ``std`` ``[..., K, D]`` |
    | full | ``[..., K]`` | ``[..., K, D]`` | ``scale`` ``[..., K, D, D]``, Σ = scale·scaleᵀ |

    The leading axes are the batch, which indexes, moves and concatenates (`torch.cat`,
    `torch.stack`) like a tensor. Weights count in proportion to their sum, and only the size of
    a deviation counts. A deviation of 0 is a point mass.

    >>> p = GaussianMixture([[0.5, 0.5], [0.9, 0.1]], [[0.0, 2.0], [0.0, 1.0]], torch.ones(2, 2))
    >>> torch.cat([p, p[:1]])
    GaussianMixture(shape=[3], num_components=2, dim=1)
    >>> p[0].cdf(1.0)
    tensor(0.5000)
    """

    def __init__(
        self,
        weight: Numbers,
        mean: Numbers,
        std: Numbers | None = None,
        *,
        scale: Numbers | None = None,
    ) -> None:
        if (std is None) == (scale is None):
            raise ValueError("Give exactly one of 'std' and 'scale'.")
        weight = torch.as_tensor(weight)
        mean = torch.as_tensor(mean)
        spread = torch.as_tensor(scale if std is None else std)
        _check_shapes(weight, mean, spread, full=scale is not None)
        dtype = torch.promote_types(torch.promote_types(weight.dtype, mean.dtype), spread.dtype)
        dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
        # Weights keep a coarser type, as it tells the solver how they were rounded.
        self.weight: Tensor = weight if weight.is_floating_point() else weight.to(dtype)
        self.mean: Tensor = mean.to(dtype)
        self._spread = spread.to(dtype)

    @property
    def std(self) -> Tensor:
        """Each component's standard deviation along each axis, shaped like ``mean``."""
        return self._spread.norm(dim=-1) if self._is_full else self._spread

    @property
    def scale(self) -> Tensor | None:
        """The covariance factors, or None unless the covariances are full."""
        return self._spread if self._is_full else None

    @property
    def shares(self) -> Tensor:
        """The weights, divided by their sum."""
        weight = self.weight.to(self.dtype)
        if not can_read_values():
            weight = weight.masked_fill(weight < 0, torch.nan)
        elif (weight < 0).any():
            raise ValueError("A mixture has a negative weight.")
        return weight / weight.sum(-1, keepdim=True)

    @property
    def shape(self) -> torch.Size:
        """The shape of the batch."""
        return self.weight.shape[:-1]

    @property
    def num_components(self) -> int:
        """How many Gaussians each mixture has, K."""
        return self.weight.size(-1)

    @property
    def dim(self) -> int:
        """The dimension of each Gaussian, D."""
        return 1 if self._is_scalar else self.mean.size(-1)

    @property
    def dtype(self) -> torch.dtype:
        """The type of the means."""
        return self.mean.dtype

    @property
    def device(self) -> torch.device:
        """The device of the means."""
        return self.mean.device

    def to(self, *args: Any, **kwargs: Any) -> GaussianMixture:
        """Move or cast the mixtures, as `torch.Tensor.to` does."""
        return self._map(lambda t: t.to(*args, **kwargs))

    def cpu(self) -> GaussianMixture:
        """The mixtures on the CPU."""
        return self._map(Tensor.cpu)

    def cuda(self, device: torch.device | int | None = None) -> GaussianMixture:
        """The mixtures on a GPU."""
        return self._map(lambda t: t.cuda(device))

    def double(self) -> GaussianMixture:
        """The mixtures in float64, and on the CPU if their device lacks that type."""
        return self._map(to_float64)

    def detach(self) -> GaussianMixture:
        """The mixtures, cut from the autograd graph."""
        return self._map(Tensor.detach)

    def reshape(self, *shape: int) -> GaussianMixture:
        """The mixtures in a batch of another shape."""
        return self._map(lambda t: t.reshape((*shape, *t.shape[len(self.shape) :])))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A single mixture has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[GaussianMixture]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> GaussianMixture:
        index = index if isinstance(index, tuple) else (index,)
        return self._map(lambda t: t[(*index, *[slice(None)] * (t.dim() - len(self.shape)))])

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in (torch.cat, torch.concat, torch.stack):
            return NotImplemented
        return _join(func, *args, **(kwargs or {}))

    def __repr__(self) -> str:
        sizes = f"shape={list(self.shape)}, num_components={self.num_components}, dim={self.dim}"
        return f"GaussianMixture({sizes})"

    def atoms(self, full: bool = False) -> Tensor:
        """``[..., K, F]``: each mean, followed by its deviations or, if ``full``, its factor."""
        spread = self._factors.flatten(-2) if full else self._deviations
        is_plain = self.dtype in (torch.float32, torch.float64) and self.device.type == "cpu"
        if self.dim == 1 and is_plain and not torch.compiler.is_compiling():
            # `cat` would interleave them one number at a time, on one thread.
            return torch.view_as_real(torch.complex(self._vectors, spread)).squeeze(-2)
        return torch.cat([self._vectors, spread], -1)

    def with_atoms(self, weight: Tensor, atom: Tensor) -> GaussianMixture:
        """Mixtures of this kind, from weights and the `atoms` of their components."""
        mean, spread = atom[..., : self.dim], atom[..., self.dim :]
        if self._is_full:
            return GaussianMixture(weight, mean, scale=spread.unflatten(-1, (self.dim, self.dim)))
        if self._is_scalar:
            return GaussianMixture(weight, mean[..., 0], spread[..., 0])
        return GaussianMixture(weight, mean, spread)

    def moments(self) -> tuple[Tensor, Tensor]:
        """The whole mixture's mean and variance, or its mean vector and covariance matrix."""
        weight = self.shares[..., None]
        mean = self._vectors
        scale = self._factors
        centre = (weight * mean).sum(-2)
        gap = (mean - centre.unsqueeze(-2)).unsqueeze(-1)
        covariance = (weight[..., None] * (scale @ scale.mT + gap @ gap.mT)).sum(-3)
        return (centre[..., 0], covariance[..., 0, 0]) if self._is_scalar else (centre, covariance)

    def log_prob(self, value: Numbers) -> Tensor:
        """The log density at ``value``, which broadcasts against the batch."""
        return self.to_distribution().log_prob(self._tensor(value))

    def cdf(self, value: Numbers) -> Tensor:
        """The probability of at most ``value``, which broadcasts against the batch. Univariate."""
        weight, mean, std = self._scalars("cdf")
        gap = self._tensor(value).unsqueeze(-1) - mean
        smooth = 0.5 * torch.erfc(-gap / (torch.where(std > 0, std, 1) * math.sqrt(2)))
        return (weight * torch.where(std == 0, gap >= 0, smooth + 0 * std)).sum(-1)

    def icdf(self, level: Numbers) -> Tensor:
        """The quantile at ``level``, which broadcasts against the batch. Univariate."""
        level = level if isinstance(level, Tensor) else torch.tensor(level, dtype=torch.float64)
        level = level.to(float64_device(self.device))
        return _icdf(*self._scalars("icdf"), level)

    def sample(self, shape: Sequence[int] = (), generator: torch.Generator | None = None) -> Tensor:
        """Draw values from each mixture.

        Univariate draws invert the CDF, so they carry gradients to the weights too.

        Args:
            shape: How many draws each mixture gets.
            generator: By default, torch's own.

        Returns:
            ``[*shape, *batch]``, with a last axis D for vector components.

        >>> GaussianMixture([1.0], [3.0], [0.0]).sample([2])
        tensor([3., 3.])
        """
        size = (*shape, *self.shape)
        has_float64 = float64_device(self.device) == self.device
        dtype = torch.float64 if has_float64 else torch.float32
        level = torch.rand(size, generator=generator, dtype=dtype, device=self.device)
        if self._is_scalar:
            return self.icdf(level.clamp(min=2.0**-54))
        noise = torch.randn(*size, 1, self.dim, 1, generator=generator, device=self.device)
        draws = self.mean + (self._factors @ noise.to(self.dtype)).squeeze(-1)
        chosen = (self.shares.cumsum(-1)[..., :-1] <= level.unsqueeze(-1)).sum(-1)
        return draws.take_along_dim(chosen[..., None, None], dim=-2).squeeze(-2)

    def to_distribution(self) -> dist.MixtureSameFamily:
        """The mixtures in `torch.distributions`, which has no point masses."""
        component: dist.Distribution
        if self._is_full:
            component = dist.MultivariateNormal(self.mean, self._spread @ self._spread.mT)
        elif (self._spread == 0).any():
            raise ValueError(
                "A component with a deviation of 0 is a point mass: it has no density."
            )
        else:
            component = dist.Normal(self.mean, self._spread.abs())
            component = component if self._is_scalar else dist.Independent(component, 1)
        return dist.MixtureSameFamily(dist.Categorical(self.shares), component)

    @classmethod
    def from_distribution(cls, distribution: dist.MixtureSameFamily) -> GaussianMixture:
        """Convert a mixture of ``Normal``, ``Independent(Normal, 1)`` or ``MultivariateNormal``."""
        weight = distribution.mixture_distribution.probs
        part = distribution.component_distribution
        weight = weight.expand(part.batch_shape)
        if isinstance(part, dist.MultivariateNormal):
            return cls(weight, part.loc, scale=part.scale_tril)
        normal = part.base_dist if isinstance(part, dist.Independent) else part
        if not isinstance(normal, dist.Normal):
            raise TypeError(f"The components must be Gaussian, not {type(normal).__name__}.")
        return cls(weight, normal.loc, normal.scale)

    def to_pot(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Means ``[..., K, D]``, covariances ``[..., K, D, D]`` and weights, for ``ot.gmm``."""
        own = self.detach().to("cpu").to(torch.float64)
        covariance = own._factors @ own._factors.mT
        return own._vectors.numpy().copy(), covariance.numpy(), own.shares.numpy()

    @classmethod
    def from_pot(cls, means: Numbers, covariances: Numbers, weights: Numbers) -> GaussianMixture:
        """Mixtures from the arrays of ``ot.gmm``. With D = 1 the result is univariate.

        Args:
            means: ``[..., K, D]``.
            covariances: ``[..., K, D, D]``.
            weights: ``[..., K]``.

        >>> GaussianMixture.from_pot([[0.0]], [[[4.0]]], [1.0]).std
        tensor([2.])
        """
        mean = torch.as_tensor(means)
        scale = _factor(torch.as_tensor(covariances))
        if mean.size(-1) == 1:
            return cls(weights, mean[..., 0], scale[..., 0, 0])
        return cls(weights, mean, scale=scale)

    @property
    def _is_scalar(self) -> bool:
        return self.mean.dim() == self.weight.dim()

    @property
    def _is_full(self) -> bool:
        return self._spread.dim() > self.mean.dim()

    @property
    def _vectors(self) -> Tensor:
        return self.mean.unsqueeze(-1) if self._is_scalar else self.mean

    @property
    def _deviations(self) -> Tensor:
        """|std| as ``[..., K, D]``. Unlike that of abs, its derivative at 0 is 1."""
        std = self.std.unsqueeze(-1) if self._is_scalar else self.std
        if std.is_cpu and can_read_values() and std.numel() and std.detach().amin() >= 0:
            return std
        return std * std.detach().new_ones(()).copysign(std.detach())

    @property
    def _factors(self) -> Tensor:
        return self._spread if self._is_full else torch.diag_embed(self._deviations)

    def _scalars(self, caller: str) -> tuple[Tensor, Tensor, Tensor]:
        if self.dim != 1:
            raise ValueError(f"'{caller}' needs univariate mixtures, not {self.dim} dimensions.")
        return self.shares, self._vectors[..., 0], self._deviations[..., 0]

    def _tensor(self, value: Numbers) -> Tensor:
        return torch.as_tensor(value, dtype=self.dtype, device=self.device)

    def _map(self, change: Callable[[Tensor], Tensor]) -> GaussianMixture:
        return self._like(change(self.weight), change(self.mean), change(self._spread))

    def _like(self, weight: Tensor, mean: Tensor, spread: Tensor) -> GaussianMixture:
        if self._is_full:
            return GaussianMixture(weight, mean, scale=spread)
        return GaussianMixture(weight, mean, spread)


def _factor(covariance: Tensor) -> Tensor:
    """S with S·Sᵀ = ``covariance``. Unlike that of eigh, its gradient allows equal eigenvalues."""
    variance, axes = torch.linalg.eigh(covariance.detach())
    if (variance < -1e-6 * variance.abs().amax(-1, keepdim=True)).any():
        raise ValueError("A covariance has a negative eigenvalue.")
    std = variance.clamp(min=0).sqrt().unsqueeze(-2)
    # Along the axes, a change C of the covariance moves its root by Cᵢⱼ / (stdᵢ + stdⱼ).
    change = axes.mT @ (covariance - covariance.detach()) @ axes
    total = (std + std.mT).masked_fill(std + std.mT == 0, torch.inf)
    return axes * std + axes @ ((change + change.mT) / (2 * total))


def _check_shapes(weight: Tensor, mean: Tensor, spread: Tensor, full: bool) -> None:
    if weight.dim() == 0 or weight.size(-1) == 0:
        raise ValueError(
            f"'weight' needs a last axis of components, not shape {list(weight.shape)}."
        )
    if mean.shape[:-1] != weight.shape and (full or mean.shape != weight.shape):
        raise ValueError(
            f"'mean' has shape {list(mean.shape)}, but must be {'' if full else 'like, or '}one "
            f"axis longer than 'weight', which has shape {list(weight.shape)}."
        )
    expected = [*mean.shape, mean.size(-1)] if full else list(mean.shape)
    if list(spread.shape) != expected:
        name = "scale" if full else "std"
        raise ValueError(f"'{name}' has shape {list(spread.shape)}, but must have {expected}.")


def _join(func: Any, tensors: Sequence[GaussianMixture], dim: int = 0) -> GaussianMixture:
    axes = len(tensors[0].shape) + (func is torch.stack)
    if not -axes <= dim < axes:
        raise IndexError(f"The batch has {axes} axes, so it has no axis {dim}.")
    fields = zip(*((p.weight, p.mean, p._spread) for p in tensors), strict=True)
    return tensors[0]._like(*(func(field, dim % axes) for field in fields))


def _icdf(weight: Tensor, mean: Tensor, std: Tensor, level: Tensor) -> Tensor:
    """Quantiles, solved outside autograd, with the gradient of the implicit function theorem."""
    if ((level < 0) | (level > 1)).any():
        raise ValueError("Quantile levels must lie between 0 and 1.")
    dtype, device = mean.dtype, mean.device
    tensors = [to_float64(t) for t in (weight, mean, std, level.unsqueeze(-1))]
    weight, mean, std, level = torch.broadcast_tensors(*tensors)
    level = level[..., 0]
    count = weight.size(-1)
    weight = weight / weight.sum(-1, keepdim=True)
    with torch.no_grad():
        # A point mass becomes a bump a few hundred floats wide, so that it has a density.
        width = std.maximum(1e-13 * (mean.abs() + std).amax(-1, keepdim=True)).clamp(min=1e-150)
        rows = [t.reshape(-1, count).cpu().contiguous().numpy() for t in (weight, mean, width)]
        levels = level.reshape(-1).cpu().contiguous().numpy()
        roots = quantiles(rows[0], rows[1], rows[2], levels, torch.get_num_threads())
        root = torch.from_numpy(roots).to(mean.device).view(level.shape)
    if not (torch.is_grad_enabled() and any(t.requires_grad for t in tensors)):
        return root.to(dtype).to(device)

    with torch.no_grad():
        z = ((root.unsqueeze(-1) - mean) / width).clamp(-1e6, 1e6)
        log_density = weight.log() - z * z / 2 - width.log() - _LOG_ROOT_TAU
        share = log_density.softmax(-1)
        spacing = (-log_density.logsumexp(-1)).clamp(max=60).exp()
        below = torch.special.ndtr(z)
    move = (share * (mean + z * std)).sum(-1) + spacing * (level - (weight * below).sum(-1))
    return (root + (move - move.detach())).to(dtype).to(device)
