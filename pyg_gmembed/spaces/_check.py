"""One contract for every space."""

import json

import torch

from pyg_gmembed._support.checks import as_seed
from pyg_gmembed.spaces._space import Space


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
