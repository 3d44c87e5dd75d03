"""What an embedding consists of, and its answers for checked pairs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed import io
from pyg_gmembed._kernels.landmarks import answer_pair
from pyg_gmembed._support.devices import on_cpu
from pyg_gmembed.distances import Distances, GraphDistances, GraphLike, as_distances
from pyg_gmembed.distances.adjacency import has_path
from pyg_gmembed.distances.bounds import AnswerRule, LandmarkTable
from pyg_gmembed.io.graph import LENGTH_ATTR, with_direction
from pyg_gmembed.io.names import Names
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder
from pyg_gmembed.spaces import Points

MANY_POINTS = 1 << 21  # of more, queries keep no second copy

_CHUNK = 1 << 18  # pairs

_BLOCK = 1 << 18  # pairs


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
        names = None if distances.names is None else Names.of(distances.names)
        return cls(names, distances.node_types, fingerprint, *lengths, directed)

    def later_distances(
        self, graph: GraphLike, length_attr: str | None = LENGTH_ATTR, directed: bool | None = None
    ) -> Distances:
        """The distances of a changed graph, with the direction, sides and ids' types that it had.

        One that was found to be undirected becomes directed only if it says so.
        """
        length_attr = self.length_attr if length_attr == LENGTH_ATTR else length_attr
        directed = self.directed if directed is None else directed
        if not isinstance(graph, Distances):
            graph = io.as_graph(graph, length_attr, None, bool(directed), self.names)
            graph = with_direction(graph) if directed else graph
        return as_distances(graph, length_attr, directed)

    def require_unit(self, has_lengths: bool, function: str) -> None:
        """Refuse a changed graph whose lengths have come or gone."""
        if self.has_lengths not in (None, has_lengths):
            old, new = ("hops", "lengths") if has_lengths else ("lengths", "hops")
            raise ValueError(
                f"The embedding's distances are {old}, but this graph's are {new}. Pass "
                f"GraphDistances(graph, length_attr) with {old}, or {function} anew."
            )


def exact_of(distances: Distances) -> GraphDistances | None:
    """The arcs that an embedding keeps. A subclass may measure something else."""
    return distances.bare() if type(distances) is GraphDistances else None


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

    # The graph, which settles near pairs. Matrices, pretraining and earlier files have none.
    exact: GraphDistances | None = None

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
        return self._known_anyway(ends, *self._closed_bounds(ends, rounds_outward=True))

    def _closed_bounds(self, ends: Tensor, rounds_outward: bool = False) -> Iterator[Tensor]:
        """The landmarks' bounds, which a small search closes for near pairs."""
        pairs = ends.contiguous().numpy()
        bounds = self.landmarks.bounds(*pairs)
        if self.exact is not None:
            self.exact.methods.close_bounds(pairs, *bounds, rounds_outward)
        return map(torch.from_numpy, bounds)

    def answer(self, ends: Tensor, clamp: bool = True) -> Tensor:
        """From the points and, if it is to ``clamp`` and has one, the landmark table."""
        if not clamp or self.landmarks.dist is None:
            return self.estimate(ends)
        answer = self.combined(self._decoded(ends), *self._closed_bounds(ends))
        return self._known_anyway(ends, answer)[0]

    def combined(self, estimate: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
        return torch.from_numpy(self.rule.apply(estimate.numpy(), lower.numpy(), upper.numpy()))

    def _known_anyway(self, ends: Tensor, *columns: Tensor) -> tuple[Tensor, ...]:
        """The columns, with 0 from a node to itself, and infinity where no path leads."""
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
        elif self.graph.names and distances.names and self.graph.names != Names.of(distances.names):
            fault = "its nodes have other names"
        elif self.graph.fingerprint != distances.fingerprint(self.landmarks.nodes):
            fault = "its edges, lengths or direction differ"
        else:
            return
        raise ValueError(f"This is not the embedding's graph: {fault}. {cure}")


def arrays_of(points: Points) -> dict[str, Tensor]:
    """The tensors that points consist of, by name."""
    if not isinstance(points, GaussianMixture):
        return {"x": points}
    spread = {"std": points.std} if points.scale is None else {"scale": points.scale}
    return {"weight": points.weight, "mean": points.mean, **spread}


def blocks(first: Tensor, second: Tensor, start: int = 0) -> Iterator[tuple[Tensor, slice]]:
    """The pairs of two broadcast views, as ``[2, P]`` blocks and their spans in a flat result."""
    if first.numel() <= _BLOCK:
        ends = torch.stack([first, second]).reshape(2, first.numel())
        yield ends, slice(start, start + first.numel())
    elif len(first) == 1:
        yield from blocks(first[0], second[0], start)
    else:
        row_size = first[0].numel()
        rows = max(1, _BLOCK // row_size)
        for k in range(0, len(first), rows):
            yield from blocks(first[k : k + rows], second[k : k + rows], start + k * row_size)


class SinglePair:
    """`EmbeddingState.answer` for two integers, without autograd or batching."""

    def __init__(self, state: EmbeddingState) -> None:
        self._state = state
        # A copy, as a NumPy view would dangle once its tensor has gone to another process.
        self._component = state.component.int().numpy().copy()
        self._scale = state.landmarks.scale.tolist()
        self._rule = state.rule[:]  # numba takes a plain tuple faster
        is_usable = state.decoder.has_standard_formula and state.decoder.unit.element_size() >= 4
        is_usable &= state.landmarks.zone_slack is None and len(state.raw) <= MANY_POINTS
        self.is_usable = is_usable
        self._is_one_sided = state.is_one_sided

    def answer(self, u: Any, v: Any, clamp: bool) -> Tensor:
        """The answer for the indices of two different nodes, if this `is_usable`."""
        table = self._state.landmarks
        estimate = self._estimate(u, v) if u < v or self._is_one_sided else self._estimate(v, u)
        if self._component[u] != self._component[v]:
            return estimate.fill_(math.inf)
        if table.reachability is not None and not table.reachability.reaches(*np.array([[u], [v]])):
            return estimate.fill_(math.inf)
        if (scale := self._scale[self._component[u]]) != 1:
            estimate *= scale
        if not clamp or table.dist is None:
            return estimate
        rows = table.dist.numpy(), int(u), int(v)
        answer, lower, upper = answer_pair(estimate.item(), *rows, table.limits, self._rule)
        exact = self._state.exact
        if exact is not None and exact.methods.may_be_near(u, v, lower, upper):
            lower, upper = np.array([[lower], [upper]], np.float32)
            exact.methods.close_bounds(np.array([[u], [v]]), lower, upper, False)
            answer = self._state.rule.apply(estimate.numpy()[None], lower, upper).item()
        return estimate.fill_(answer)

    @cached_property
    @on_cpu()
    def _estimate(self) -> Callable[[int, int], Tensor]:
        return self._state.decoder.pair_estimator(self._state.points)
