"""What an embedding consists of."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import torch
from torch import Tensor

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._graphs.names import Names
from pyg_gmembed._graphs.reachability import has_path
from pyg_gmembed._landmarks.rule import AnswerRule
from pyg_gmembed._landmarks.table import LandmarkTable
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder
from pyg_gmembed.spaces import Points

if TYPE_CHECKING:
    from pyg_gmembed.distances import Distances, GraphLike

MANY_POINTS = 1 << 21  # of more, queries keep no second copy

_CHUNK = 1 << 18  # pairs


class GraphRecord(NamedTuple):
    """What an embedding keeps of its graph."""

    names: Names | None
    node_types: dict[str, int] | None  # of a `HeteroData`: each type's number of nodes, in order
    fingerprint: str
    length_attr: str | None
    has_lengths: bool | None  # None if that was not recorded
    directed: bool | None  # how to take the graph again. None: it was found to be undirected.

    @classmethod
    def of(cls, distances: Distances, landmarks: LandmarkTable) -> Self:
        fingerprint = distances.fingerprint(landmarks.nodes)
        lengths = distances.length_attr, distances.has_lengths
        directed = distances.directed or (False if distances.ignores_direction else None)
        return cls(text_names(distances), distances.node_types, fingerprint, *lengths, directed)

    def later_distances(
        self, graph: GraphLike, length_attr: str | None = LENGTH_ATTR, directed: bool | None = None
    ) -> Distances:
        """The distances of a changed graph, which is read as the embedded one was."""
        from pyg_gmembed.distances import later_distances

        length_attr = self.length_attr if length_attr == LENGTH_ATTR else length_attr
        directed = self.directed if directed is None else directed
        return later_distances(graph, length_attr, directed, self.names)

    def require_unit(self, has_lengths: bool, function: str) -> None:
        """Refuse a changed graph whose lengths have come or gone."""
        if self.has_lengths not in (None, has_lengths):
            old, new = ("hops", "lengths") if has_lengths else ("lengths", "hops")
            raise ValueError(
                f"The embedding's distances are {old}, but this graph's are {new}. Pass "
                f"GraphDistances(graph, length_attr) with {old}, or {function} anew."
            )


class History(NamedTuple):
    """What training did."""

    holdout: int | None  # the seed of the pairs that it never saw
    refined: Tensor  # [N]: whether a node's point was adjusted after the encoder
    losses: Tensor  # one for each step
    encoder_steps: int = 0


@dataclass(frozen=True, eq=False)
class EmbeddingState:
    """The saved state, on the CPU, and the look-ups on ``[2, P]`` checked pairs."""

    raw: Tensor  # [N, num_floats]
    decoder: DistanceDecoder
    landmarks: LandmarkTable
    graph: GraphRecord
    history: History
    encoder: LandmarkEncoder | None = None  # only `fit` trains one
    rule: AnswerRule = AnswerRule()  # noqa: RUF009, as it cannot change

    # Another model's points need no projection. Their arrays, of these shapes, fill a row of `raw`.
    point_shapes: dict[str, list[int]] | None = None

    # [N, F], where they do not follow from the points alone: after `pretrain` or a warm start.
    features: Tensor | None = None

    @property
    def component(self) -> Tensor:
        return self.landmarks.component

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

    @property
    def is_one_sided(self) -> bool:
        """Whether the points tell a pair's two directions apart."""
        return self.landmarks.directed and self.decoder.space.directed

    def oriented(self, ends: Tensor) -> Tensor:
        """Otherwise the lower node comes first, as the solver may round two orders differently."""
        if self.is_one_sided:
            return ends
        return torch.stack([torch.minimum(*ends), torch.maximum(*ends)])

    def has_path(self, ends: Tensor) -> Tensor:
        return has_path(ends, self.component, self.landmarks.reachability)

    def estimate(self, ends: Tensor) -> Tensor:
        """From the points alone."""
        return self._known_anyway(ends, self._decoded(ends))[0]

    @torch.no_grad()
    def _decoded(self, ends: Tensor) -> Tensor:
        parts = self.oriented(ends).split(_CHUNK, 1)
        estimate = torch.cat([self.decoder(*self._points_of(part)) for part in parts])
        scale = self.landmarks.scale  # in float32, to which half precision is promoted
        scale = scale if len(scale) == 1 else scale[self.component[ends[0]]]
        return estimate * scale

    def _points_of(self, ends: Tensor) -> tuple[Points, Tensor]:
        """Some points, and the pairs among those."""
        if len(self.raw) <= MANY_POINTS or self.point_shapes is not None:
            return self.points, ends
        own = self.decoder.space.project(self.raw[ends.flatten()])
        return own, torch.arange(ends.numel()).view_as(ends)

    def bounds(self, ends: Tensor) -> tuple[Tensor, ...]:
        return self._known_anyway(ends, *self._table_bounds(ends))

    def _table_bounds(self, ends: Tensor) -> Iterator[Tensor]:
        return map(torch.from_numpy, self.landmarks.bounds(*ends.contiguous().numpy()))

    def answer(self, ends: Tensor, clamp: bool = True) -> Tensor:
        """From the points and, if it is to ``clamp`` and has one, the landmark table."""
        if not clamp or self.landmarks.dist is None:
            return self.estimate(ends)
        answer = self.combined(self._decoded(ends), *self._table_bounds(ends))
        return self._known_anyway(ends, answer)[0]

    def combined(self, estimate: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
        return torch.from_numpy(self.rule.apply(estimate.numpy(), lower.numpy(), upper.numpy()))

    def _known_anyway(self, ends: Tensor, *columns: Tensor) -> tuple[Tensor, ...]:
        """With 0 from a node to itself, and infinity where no path leads."""
        if len(self.landmarks.nodes) > 1 or self.landmarks.reachability is not None:
            lacks_path = ~self.has_path(ends)
            columns = tuple(values.masked_fill_(lacks_path, torch.inf) for values in columns)
        is_same = ends[0] == ends[1]
        return tuple(values.masked_fill_(is_same, 0) for values in columns)

    def require_encoder(self) -> LandmarkEncoder:
        if self.encoder is None:
            raise ValueError(
                "This needs the encoder that 'fit' trains, and this embedding has none. Place new "
                "nodes with the model that made its points."
            )
        return self.encoder

    def require_graph(self, distances: Distances) -> None:
        """Refuse any but the embedded one."""
        cure = "Read it as it was read for fitting, or use 'extend' if it has grown."
        if distances.num_nodes != len(self.raw):
            fault = f"it has {distances.num_nodes} nodes, and the embedding {len(self.raw)}"
        elif self.graph.names and distances.names and self.graph.names != text_names(distances):
            fault = "its nodes have other names"
        elif self.graph.fingerprint != distances.fingerprint(self.landmarks.nodes):
            fault = "its edges, lengths or direction differ"
        else:
            return
        raise ValueError(f"This is not the embedding's graph: {fault}. {cure}")


def text_names(distances: Distances) -> Names | None:
    return None if distances.names is None else Names.of(distances.names)


def arrays_of(points: Points) -> dict[str, Tensor]:
    """The tensors that points consist of, by name."""
    if not isinstance(points, GaussianMixture):
        return {"x": points}
    spread = {"std": points.std} if points.scale is None else {"scale": points.scale}
    return {"weight": points.weight, "mean": points.mean, **spread}
