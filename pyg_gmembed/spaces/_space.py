"""The interface that every space has, and the test of its contract."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from pyg_gmembed._kernels.geometries import Geometry
from pyg_gmembed._support.checks import as_seed

Points = Any  # a tensor, or anything else with a first axis of points that can be indexed
PairDistance = Callable[[int, int], float]

_DEFINITION = ("distance", "project")
_OFFERS = (
    "lower_bound",
    "compiled_geometry",
    "step_direction",
    "pair_distance",
    "is_separable",
    "is_like_a_norm",
    "flat_part",
)


class Space(nn.Module, ABC):
    """A metric space whose points are made from ``num_floats`` unconstrained numbers.

    A subclass gives `distance`, and `project` unless the numbers are the point itself. Its own
    parameters, such as a curvature, are trained and saved with the embedding. `check_space`
    tests it. A subclass of a built-in space keeps that space's compiled steps and lower bound,
    unless it overrides one of those two methods.

    Args:
        num_floats: How many numbers make one point.

    >>> class Circle(Space):
    ...     def __init__(self):
    ...         super().__init__(num_floats=1)
    ...
    ...     def distance(self, z, pair_index):
    ...         return ((z[pair_index[0], 0] - z[pair_index[1], 0]) / 2).sin().abs()
    """

    directed: bool = False
    """Whether the distance from one point to another may differ from that back."""

    def __init__(self, num_floats: int) -> None:
        super().__init__()
        if num_floats < 1:
            raise ValueError(f"A point needs at least one float, not {num_floats}.")
        self.num_floats = num_floats

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """What a space offers holds for its own distance, and not for another."""
        super().__init_subclass__(**kwargs)
        for offer in _OFFERS:
            owner: Any = next(base for base in cls.__mro__ if offer in vars(base))
            if any(getattr(owner, name, None) is not getattr(cls, name) for name in _DEFINITION):
                setattr(cls, offer, vars(Space)[offer])

    def project(self, raw: Tensor) -> Points:
        """Turn ``[N, num_floats]`` numbers of about unit size into N points."""
        return raw

    @abstractmethod
    def distance(self, z: Points, pair_index: Tensor) -> Tensor:
        """The distances ``[P]`` from ``z[pair_index[0]]`` to ``z[pair_index[1]]``."""

    def lower_bound(self, z: Points) -> Tensor | None:
        """Vectors ``[N, F]`` whose Euclidean distances never exceed those of the points.

        They speed up the search for nearest points. None, the default, means a full scan. In a
        `directed` space, it is the largest rise of one coordinate that never exceeds the distance.
        """
        return None

    def config(self) -> dict[str, Any]:
        """The constructor's arguments, as values that JSON can hold."""
        return {}

    def step_direction(self, raw: Tensor, gradient: Tensor, mobility: float) -> Tensor:
        """The gradients ``[N, num_floats]`` of raw numbers, in the space's own metric.

        Refinement steps that way. ``mobility`` falls from 1, and slows what should settle first.
        """
        return gradient

    def compiled_geometry(self, mobility: float = 1.0) -> Geometry | None:
        """@private How the compiled step sees this space, if it knows it."""
        return None

    @property
    def is_separable(self) -> bool:
        """@private Whether `pyg_gmembed.training.separate` gives it a compiled step."""
        return False

    @property
    def is_like_a_norm(self) -> bool:
        """@private Whether landmark distances make good raw numbers to start from."""
        return False

    @property
    def flat_part(self) -> tuple[int, float] | None:
        """@private How many leading raw numbers act as coordinates under a p-norm, and that p."""
        return None

    def pair_distance(self, z: Points) -> PairDistance:
        """@private A function from the indices of two of these CPU points to their `distance`."""
        return partial(self._distance_of_two, z, torch.tensor([[0], [1]], device="cpu"))

    @torch.no_grad()
    def _distance_of_two(self, z: Points, pair_index: Tensor, u: int, v: int) -> float:
        return float(self.distance(z[pair_index.new_tensor([u, v])], pair_index))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.config().items())


def check_space(space: Space, *, num_points: int = 24, seed: int = 0) -> None:
    """Test a space on random points, and raise a `ValueError` that names the first fault.

    It checks the shapes, the metric axioms, the gradients, that a distance does not depend on the
    other points, the lower bound if there is one, and that the configuration rebuilds the space.

    Args:
        space: What to test.
        num_points: How many points. The triangle inequality is checked on all their triples.
        seed: Fixes the points.

    >>> from pyg_gmembed.spaces import Normed
    >>> check_space(Normed(3, p=1))
    """

    def require(holds: object, fault: str) -> None:
        if not holds:
            raise ValueError(f"{type(space).__name__} is not a valid space: {fault}.")

    generator = torch.Generator().manual_seed(as_seed(seed))
    raw = torch.randn(num_points, space.num_floats, generator=generator).requires_grad_()
    pairs = torch.cartesian_prod(torch.arange(num_points), torch.arange(num_points)).T
    z = space.project(raw)
    require(len(z) == num_points, "'project' must give one point for each row")
    flat = space.distance(z, pairs)
    require(flat.shape == pairs.shape[1:], "'distance' must give one number for each pair")

    d = flat.detach().view(num_points, num_points)
    require(d.isfinite().all() and d.min() >= 0, "a distance is negative or not finite")
    require(d.max() > 0, "every distance is 0")
    slack = 1e-5 * d.max()
    require(d.diagonal().max() <= slack, "a point is not at distance 0 from itself")
    is_symmetric = (d - d.T).abs().max() <= slack
    require(
        is_symmetric or space.directed, "the distance is not symmetric, and it is not 'directed'"
    )
    require((d <= (d[:, :, None] + d).amin(1) + slack).all(), "the triangle inequality fails")
    alone = space.distance(space.project(raw[1:3]), torch.tensor([[0], [1]]))
    require((alone - d[1, 2]).abs() <= slack, "a distance depends on the other points")

    require(flat.requires_grad, "the distance carries no gradient")
    (gradient,) = torch.autograd.grad(flat.sum(), raw)
    require(gradient.isfinite().all(), "a gradient is not finite, perhaps at distance 0")
    with torch.no_grad():
        move = 1e-3 * gradient / gradient.abs().max()
        ahead, behind = (space.distance(space.project(raw + m), pairs) for m in (move, -move))
        ratio = (ahead - behind).sum() / (2 * (move * gradient).sum())
        require(0.9 < ratio < 1.1, "the gradient disagrees with finite differences")
        if (bound := space.lower_bound(z)) is not None:
            rise = bound - bound[:, None]
            below = rise.amax(-1) if space.directed else rise.norm(dim=-1)
            require((below <= d + slack).all(), "'lower_bound' exceeds the distance")

        try:
            twin = type(space)(**json.loads(json.dumps(space.config())))
            twin.load_state_dict(space.state_dict())
            same = torch.allclose(twin.distance(twin.project(raw), pairs), flat)
        except (TypeError, RuntimeError):
            same = False
        require(same, "'config' must give, as JSON values, the arguments that rebuild it")
