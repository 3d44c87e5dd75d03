"""What an embedding consists of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pyg_gmembed._kernels import hashing
from pyg_gmembed.distances import Distances, GraphDistances
from pyg_gmembed.embedding._neighborhoods import Neighborhoods
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder
from pyg_gmembed.spaces._space import Points

_CHUNK = 1 << 16
_WIDENING = 2.0**-21  # covers the rounding of two float32 entries and of the result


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
        table, parts = self.require_table(), []
        for part in ends.split(_CHUNK // 16, 1):
            parts.append(row_bounds(*(table.index_select(0, side) for side in part)))
        lower, upper = (torch.cat(side) for side in zip(*parts, strict=True))
        if self.slack:
            slack = self.slack * (1 + _WIDENING)
            lower, upper = lower - slack, upper + slack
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

    def check_graph(self, distances: Distances) -> None:
        cure = "Read it as it was read for fitting, or use 'extend' if it has grown."
        if distances.num_nodes != len(self.raw):
            fault = f"it has {distances.num_nodes} nodes, and the embedding {len(self.raw)}"
        elif self.names and distances.names and list(self.names) != text_names(distances):
            fault = "its nodes have other names"
        elif self.fingerprint != fingerprint(distances, self.landmarks):
            fault = "its edges or lengths differ"
        else:
            return
        raise ValueError(f"This is not the embedding's graph: {fault}. {cure}")


def graph_fields(
    distances: Distances, landmarks: Tensor, table: Tensor, length_attr: str | None
) -> dict[str, Any]:
    """The fields of `Contents` that describe the graph."""
    return {
        "landmarks": landmarks,
        "table": table,
        "component": distances.components().clone(),
        "names": text_names(distances),
        "node_types": distances._node_types if isinstance(distances, GraphDistances) else None,
        "fingerprint": fingerprint(distances, landmarks),
        "length_attr": length_attr,
    }


def arrays_of(points: Points) -> dict[str, Tensor]:
    """The tensors that points consist of, by name."""
    if not isinstance(points, GaussianMixture):
        return {"x": points}
    spread = {"std": points.std} if points.scale is None else {"scale": points.scale}
    return {"weight": points.weight, "mean": points.mean, **spread}


def text_names(distances: Distances) -> list[str] | None:
    """The nodes' names as an embedding keeps them."""
    return None if distances.names is None else [str(name) for name in distances.names]


def row_bounds(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The lower and upper bounds between the nodes of landmark rows that broadcast."""
    a, b = first.float(), second.float()
    unknown, total = a.minimum(b) < 0, a + b
    slack = total * _WIDENING if first.is_floating_point() else 0.0
    lower = ((a - b).abs() - slack).masked_fill_(unknown, 0).amax(-1)
    return lower, (total + slack).masked_fill_(unknown, torch.inf).amin(-1)


def fingerprint(distances: Distances, landmarks: Tensor) -> str:
    """A graph's own, or else a few distances to four digits, as their last ones vary by machine."""
    if own := distances._fingerprint():
        return own
    rows = distances.between(landmarks[landmarks >= 0][:4]).double().nan_to_num(posinf=-1)
    return " ".join(
        f"{value:.3e}" for value in (rows * torch.arange(rows.size(1)).cos().abs()).sum(1)
    )


def compact_table(table: Tensor, distances: Distances) -> Tensor:
    """Hops in the narrowest whole type that holds them, and lengths in float32."""
    dtype = torch.float32
    if isinstance(distances, GraphDistances) and not distances.has_lengths:
        largest = float(table.max())
        dtype = torch.int8 if largest < 2**7 else torch.int16 if largest < 2**15 else torch.int32
        dtype = dtype if largest < 2**23 else torch.float32  # sums of two must be exact
    out = torch.empty(table.shape, dtype=dtype)
    for rows, part in zip(table.split(_CHUNK // 16), out.split(_CHUNK // 16), strict=True):
        part.copy_(rows)
    return out
