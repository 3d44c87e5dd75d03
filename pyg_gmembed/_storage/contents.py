"""What an embedding consists of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pyg_gmembed._graphs.neighborhoods import Neighborhoods
from pyg_gmembed._kernels import hashing
from pyg_gmembed._landmarks.bounds import WIDENING, row_bounds
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder
from pyg_gmembed.spaces import Points

_CHUNK = 1 << 16


@dataclass(frozen=True, eq=False)
class Contents:
    """The saved state, on the CPU, and the two look-ups that everything else builds on."""

    raw: Tensor  # [N, num_floats]
    encoder: LandmarkEncoder | None
    decoder: DistanceDecoder
    landmarks: Tensor  # [C, L]
    table: Tensor | None  # [N, L], of whole numbers only where it is exact
    component: Tensor  # [N]
    refined: Tensor  # [N]: whether a node's point was adjusted after the encoder
    names: Sequence[str] | None
    fingerprint: str
    length_attr: str | None
    reserve: int  # the seed that reserves pairs for evaluation, or −1
    losses: Tensor  # one for each step
    encoder_steps: int
    slack: float = 0.0  # widens the bounds, where the distances break the triangle inequality

    # Another model's points need no projection. Their arrays, of these shapes, fill a row of `raw`.
    point_shapes: dict[str, list[int]] | None = None

    node_types: dict[str, int] | None = None  # of a `HeteroData`: how many nodes each has, in order

    # Only `pretrain` keeps the [2, E] edges. Its points and table are in their hub-averse lengths.
    edges: Tensor | None = None

    @cached_property
    def neighborhoods(self) -> Neighborhoods | None:
        return None if self.edges is None else Neighborhoods(self.edges, len(self.raw))

    @cached_property
    def points(self) -> Points:
        if self.point_shapes is None:
            with torch.no_grad():
                return self.decoder.space.project(self.raw)
        parts = self.raw.split([math.prod(shape) for shape in self.point_shapes.values()], 1)
        arrays = {
            name: part.unflatten(1, shape)
            for (name, shape), part in zip(self.point_shapes.items(), parts, strict=True)
        }
        return arrays["x"] if "x" in arrays else GaussianMixture(**arrays)

    @torch.no_grad()
    def estimate(self, ends: Tensor) -> Tensor:
        """The estimates for ``[2, P]`` checked pairs."""
        parts = [self.decoder(self.points, part) for part in ends.split(4 * _CHUNK, 1)]
        return self._known_anyway(torch.cat(parts), ends)

    def bounds(self, ends: Tensor) -> tuple[Tensor, Tensor]:
        """What the triangle inequality gives for ``[2, P]`` checked pairs."""
        table = self.require_table()
        parts = []
        for part in ends.split(_CHUNK // 16, 1):
            parts.append(row_bounds(*(table.index_select(0, side) for side in part)))
        lower, upper = (torch.cat(side) for side in zip(*parts, strict=True))
        if self.slack:
            slack = self.slack * (1 + WIDENING)
            lower = lower - slack
            upper = upper + slack
        lower = lower.clamp(min=0 if table.is_floating_point() else 1)
        return self._known_anyway(lower, ends), self._known_anyway(upper, ends)

    def is_unseen(self, ends: Tensor) -> Tensor:
        """Which of ``[2, P]`` pairs were kept from training, or have an end that was."""
        unseen = torch.from_numpy(hashing.reserved(*ends.numpy(), self.reserve))
        return unseen | ~self.refined[ends].all(0) if self.refined.any() else unseen

    def _known_anyway(self, value: Tensor, ends: Tensor) -> Tensor:
        value = value.masked_fill(ends[0] == ends[1], 0)
        if len(self.landmarks) == 1:
            return value
        return value.masked_fill(self.component[ends[0]] != self.component[ends[1]], torch.inf)

    def require_encoder(self) -> LandmarkEncoder:
        if self.encoder is None:
            raise ValueError(
                "This needs the encoder that 'fit' trains, and this embedding has none. Place new "
                "nodes with the model that made its points, or pretrain again."
            )
        return self.encoder

    def require_table(self) -> Tensor:
        if self.table is None:
            raise ValueError(
                "This needs the landmark table, which was left out: save with bounds=True."
            )
        return self.table


def arrays_of(points: Points) -> dict[str, Tensor]:
    """The tensors that points consist of, by name."""
    if not isinstance(points, GaussianMixture):
        return {"x": points}
    spread = {"std": points.std} if points.scale is None else {"scale": points.scale}
    return {"weight": points.weight, "mean": points.mean, **spread}
