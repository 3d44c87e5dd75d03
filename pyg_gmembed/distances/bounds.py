"""Each node's distances to its component's landmarks, and the bounds and answers that follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels.landmarks import Limits, excess_over_bounds, fill_answers, fill_bounds
from pyg_gmembed._kernels.threads import run_parts, share
from pyg_gmembed._support.checks import Groups, Nodes
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.state import State, prefixed, under
from pyg_gmembed.distances._distances import Distances
from pyg_gmembed.distances._graph import GraphDistances
from pyg_gmembed.distances._metric import MatrixDistances, SphereDistances
from pyg_gmembed.distances.adjacency import Reachability
from pyg_gmembed.distances.landmarks import (
    NO_PATH,
    both_ways,
    choose_landmarks,
    covering_landmarks,
    from_and_to,
    has_hubs,
    measure_landmarks,
    suited_strategy,
)

_MAX_PAIRS = 1 << 26  # that a subclass of `Distances` is asked for
_BLOCK = 1 << 20
_ROUNDING = 1e-5  # as a share of the longest distance

NUM_LANDMARKS = 64

_MANY_NODES = 10_000
_WIDENING = 2.0**-21  # covers the rounding of two float32 entries and of the result
_TOO_SHORT = 1e-36
_UNLIKE = 16.0  # a component whose distances differ by more than this factor gets its own scale
_PAIRS_PER_THREAD = 20_000
_ENTRIES, _ROWS = 1 << 26, 1 << 12  # measured at once, and converted at once

_FACTORS = [1.0, *(1 + np.geomspace(0.005, 2, 24)).tolist(), math.inf]
_NUM_LIMITS = 16
_TOLERANCE = 0.005
_NO_ERROR = 1e-6  # less is float32's rounding


def triangle_slack(distances: Distances, table: Tensor) -> float:
    """By how much the bounds from a landmark ``table`` must be widened to hold for every pair.

    It is infinite if there are too many pairs to check, and a sample of them breaks the bounds.
    """

    if type(distances) in (GraphDistances, SphereDistances):
        return 0.0
    groups = Groups.of(distances.components().numpy())
    stride = 1
    if not isinstance(distances, MatrixDistances):
        stride = math.ceil(int(groups.sizes @ groups.sizes) / _MAX_PAIRS)
    components = torch.from_numpy(groups.members).split(groups.sizes.tolist())
    slack = max(_excess(distances, table, nodes[::stride], nodes) for nodes in components)
    if slack <= _ROUNDING * float(table.max()):
        return slack
    outcome = "are widened by as much" if stride == 1 else "are given as 0 and infinity"
    warn(
        f"The distances break the triangle inequality, by up to {slack:.3g} on the triangles that "
        f"were checked. So the bounds {outcome}."
    )
    return slack if stride == 1 else math.inf


def zone_slack(distances: Distances, table: Tensor) -> Tensor | None:
    """``[N]``: by how much lower bounds must be widened for each end, if there are zones.

    A lower bound extends the pair's path to a landmark, through one of its ends. A path must go
    around a zone, and this is the most that the detour costs any landmark.
    """
    edges = distances.edges()
    if distances.is_zone is None or edges is None:
        return None
    lengths, is_zone = distances.edge_lengths(), torch.from_numpy(distances.is_zone)
    slack = torch.zeros(distances.num_nodes, dtype=torch.float64)
    for side, (zones, others) in enumerate((edges, edges.flip(0))):
        arcs = is_zone[zones].nonzero().view(-1)
        near, far = (
            from_and_to(table[ends[arcs]].double(), distances.directed)[side]
            for ends in (zones, others)
        )
        detour = (far * (1 + _ROUNDING) - near).masked_fill(near > NO_PATH / 2, 0)
        slack.scatter_reduce_(0, zones[arcs], detour.amax(1) - lengths[arcs], "amax")
    return slack.float()


def _excess(distances: Distances, table: Tensor, sources: Tensor, targets: Tensor) -> float:
    """The farthest that a distance within one component lies outside its bounds."""
    rows = from_and_to(table[targets].double(), distances.directed)
    columns = tuple(side.T.contiguous().numpy() for side in rows)
    excess = 0.0
    for part in sources.split(max(1, _BLOCK // len(targets))):
        true = distances.between(part, targets).detach().double().contiguous().numpy()
        rows = from_and_to(table[part].double(), distances.directed)
        own = tuple(side.contiguous().numpy() for side in rows)
        excess = max(excess, excess_over_bounds(true, own, columns))
    return excess


@dataclass(frozen=True, eq=False)
class LandmarkTable:
    nodes: Tensor  # [C, L]: each component's landmarks, padded with −1
    component: Tensor  # [N]
    dist: Tensor | None  # [N, L]: hops as integers, or float32. A file may leave it out.
    least: float  # no two nodes are closer
    slack: float  # widens the bounds, where the distances break the triangle inequality
    scale: Tensor  # [C]: what a component's distances are divided by for training, mostly 1
    directed: bool = False  # whether each landmark has two columns: from it, and to it
    reachability: Reachability | None = None  # unless a path joins all pairs of each component
    zone_slack: Tensor | None = None  # [N]: widens the lower bounds of a zone's pairs

    @classmethod
    def choose(
        cls,
        distances: Distances,
        count: int,
        landmarks: str | Nodes = "auto",
        seed: int = 0,
        allowed: Tensor | None = None,
        holdout: int | None = None,
    ) -> Self:
        """The table for given ``landmarks``, or for those that a strategy picks in ``allowed``."""
        if distances.is_zone is not None:
            is_through = torch.from_numpy(~distances.is_zone)
            allowed = is_through if allowed is None else allowed & is_through
        if not isinstance(landmarks, str):
            nodes = _by_component(distances, landmarks)
            # Without any, a component's nodes would all start on one point, and never part.
            is_bare = (nodes < 0).all(1, keepdim=True)
            return cls.completed(distances, nodes, is_bare, "farthest", allowed)
        strategy = suited_strategy(distances) if landmarks == "auto" else landmarks
        nodes, _ = choose_landmarks(distances, count, strategy, seed, allowed, measures=False)
        if landmarks == "auto":
            nodes = covering_landmarks(distances, nodes, allowed, holdout, seed)
        return cls._measured(distances, nodes)

    @classmethod
    def completed(
        cls,
        distances: Distances,
        nodes: Tensor,
        is_missing: Tensor,
        strategy: str,
        allowed: Tensor | None,
    ) -> Self:
        """The table for the landmarks ``nodes``, with new ones where the mask ``is_missing``."""
        if is_missing.any():
            chosen = choose_landmarks(
                distances, nodes.size(1), strategy, 0, allowed, measures=False
            )
            nodes = chosen.nodes.where(is_missing, nodes)
        return cls._measured(distances, nodes)

    @classmethod
    def _measured(cls, distances: Distances, nodes: Tensor) -> Self:
        dist = _compact_table(distances, nodes)
        lengths = distances.edge_lengths() if distances.compressed else torch.empty(0)
        reaches_all = distances.reachability is None  # or else a table of zeros proves nothing
        if (largest := float(dist.max())) < _TOO_SHORT and (
            largest > 0 or (lengths.any() and reaches_all)
        ):
            raise ValueError("Distances are too small for float32: give lengths in a smaller unit.")
        if distances.is_zone is not None:  # an upper bound is a path through its landmark
            is_zone = torch.from_numpy(distances.is_zone)[nodes] & (nodes >= 0)
            nodes = nodes.masked_fill(is_zone, -1)
            dist.masked_fill_(is_zone[distances.components()], -1)
        least = float(lengths.min()) if len(lengths) else 0.0
        slack = triangle_slack(distances, dist)
        scale = torch.ones(len(nodes))
        paths = distances.directed, distances.reachability, zone_slack(distances, dist)
        return cls(nodes, distances.components().clone(), dist, least, slack, scale, *paths)

    def require_dist(self) -> Tensor:
        if self.dist is None:
            raise ValueError(
                "This needs the landmark table, which was left out: save with bounds=True."
            )
        return self.dist

    @property
    def counts_hops(self) -> bool:
        return not self.require_dist().is_floating_point()

    @property
    def node_scale(self) -> Tensor | None:
        """``[N]``: the scale of each node's component, or None if it is 1 throughout."""
        return None if (self.scale == 1).all() else self.scale[self.component]

    @cached_property
    def limits(self) -> Limits:
        widening = 0.0 if self.counts_hops else _WIDENING
        return widening, self.slack * (1 + widening), self.least * (1 - widening), self.directed

    def encoder_input(self) -> Tensor:
        """``[N, L]``: the distances as training and the encoder see them."""
        dist, scale = self.require_dist(), self.node_scale
        return dist if scale is None else (dist / scale[:, None]).masked_fill_(dist < 0, -1)

    def rescaled(self, unit: float | None = None) -> Self:
        """A copy whose scales bring unlike components near ``unit``, or the largest one's.

        All points share one space, in which float32 could not resolve a far smaller component.
        """
        if self.counts_hops or len(self.nodes) == 1:
            return self
        sizes = self.component.bincount()
        typical = self.component.bincount(self.require_dist().amax(1).double()) / sizes
        ratio = typical / (typical[sizes.argmax()] if unit is None else unit)
        is_unlike = (ratio.log2().abs() > np.log2(_UNLIKE)) & ratio.log2().isfinite()
        is_unlike &= sizes > self.nodes.size(1)  # a smaller one has exact bounds
        return replace(self, scale=ratio.log2().round().exp2().float().where(is_unlike, 1))

    def bounds(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Certain bounds for checked pairs, but only for two different nodes that a path joins."""
        dist, limits = self.require_dist().numpy(), self.limits
        lower, upper = np.empty(len(first), np.float32), np.empty(len(first), np.float32)
        parts = max(1, min(torch.get_num_threads(), len(first) // _PAIRS_PER_THREAD))

        def work(part: int) -> None:
            own = slice(*share(len(first), part, parts))
            fill_bounds(dist, (first[own], second[own]), limits, (lower[own], upper[own]))

        run_parts(work, parts)
        if self.zone_slack is not None:
            slack = self.zone_slack.numpy()
            lower = (lower - np.maximum(slack[first], slack[second])).clip(limits[2])
        return lower, upper

    def state_dict(self) -> State:
        state = {"landmarks": self.nodes, "component": self.component.int(), "scale": self.scale}
        for name, value in (("least", self.least), ("slack", self.slack)):
            state[name] = torch.tensor(value, dtype=torch.float64)
        state["directed_table"] = torch.tensor(self.directed)
        if self.reachability is not None:
            state |= prefixed("reachability", self.reachability.state_dict())
        optional = {"table": self.dist, "zone_slack": self.zone_slack}
        return state | {name: value for name, value in optional.items() if value is not None}

    @classmethod
    def from_state_dict(cls, state: State) -> Self:
        least, slack = float(state["least"]), float(state["slack"])
        component = state["component"].long()
        arrays = under("reachability", state)
        reachability = Reachability.from_state_dict(arrays, len(component)) if arrays else None
        paths = bool(state["directed_table"]), reachability, state.get("zone_slack")
        table = state.get("table")
        return cls(state["landmarks"], component, table, least, slack, state["scale"], *paths)


def default_count(distances: Distances) -> int:
    """The number of landmarks. A large graph has more hubs, and its hops take a byte each."""
    has_many_hubs = distances.num_nodes > _MANY_NODES and has_hubs(distances)
    return NUM_LANDMARKS * (2 if has_many_hubs and not distances.has_lengths else 1)


def _by_component(distances: Distances, landmarks: Nodes) -> Tensor:
    """``[C, L]``: a user's landmarks, each in its own column and its component's row."""
    nodes = distances.lookup.indices(landmarks, "landmarks")
    if nodes.dim() != 1 or len(nodes) == 0:
        raise ValueError(f"'landmarks' must be a list of nodes, not of shape {list(nodes.shape)}.")
    component = distances.components()
    rows = torch.full((int(component.max()) + 1, len(nodes)), -1)
    rows[component[nodes], torch.arange(len(nodes))] = nodes
    return both_ways(rows, 2 * len(nodes)) if distances.directed else rows


def _compact_table(distances: Distances, nodes: Tensor) -> Tensor:
    """Hops in the narrowest type that holds them, and lengths in float32.

    It measures some columns at a time, as searches give them in a wider type.
    """
    out, done = None, 0
    for landmarks in nodes.split(max(_ENTRIES // distances.num_nodes // 2 * 2, 2), 1):
        part = measure_landmarks(distances, landmarks)
        largest = float(part.max())
        dtype = torch.int8 if largest < 2**7 else torch.int16 if largest < 2**15 else torch.int32
        if distances.has_lengths or largest >= 2**23:  # sums of two must be exact
            dtype = torch.float32
        out = torch.empty(len(part), nodes.size(1), dtype=dtype) if out is None else out
        out = out.to(torch.promote_types(out.dtype, dtype))
        columns = out[:, done : done + part.size(1)]
        for rows, own in zip(part.split(_ROWS), columns.split(_ROWS), strict=True):
            own.copy_(rows)
        done += part.size(1)
    assert out is not None
    return out


class AnswerRule(NamedTuple):
    """With an estimate e and bounds l ≤ d ≤ h, the answer is the first of these that applies.

    1. h, if h ≤ ``upper_factor`` · e, unless e and l are both below ``near_limit``.
    2. l, if ``lower_factor`` · l ≥ e.
    3. e, rounded if the rule ``rounds``, and clamped to the bounds.

    So the default rule only clamps.
    """

    upper_factor: float = 1.0
    lower_factor: float = 1.0
    near_limit: float = 0.0  # spares near pairs, whose upper bound is nearly always a detour
    rounds: bool = False

    def apply(self, estimate: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        answer = np.empty_like(estimate)
        fill_answers(estimate, (lower, upper), tuple(self), answer)
        return answer


class Sample(NamedTuple):
    """``[P]`` numbers for some pairs."""

    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    true: np.ndarray

    def error(self, rule: AnswerRule) -> float:
        answer = rule.apply(self.estimate, self.lower, self.upper)
        return float(np.abs(answer / self.true - 1).mean()) + _NO_ERROR


_PLAIN = [AnswerRule(), AnswerRule(math.inf), AnswerRule(0.0, math.inf)]  # clamped, or one bound


def best_rule(samples: Sequence[Sample], near: Sample, counts_hops: bool) -> AnswerRule:
    """The rule that does best beside the plain ones, on the sample where it does worst."""
    to_beat = [min(map(sample.error, _PLAIN)) for sample in samples]

    def regrets(rule: AnswerRule) -> list[float]:
        ratios = (
            sample.error(rule) / least for sample, least in zip(samples, to_beat, strict=True)
        )
        return sorted(ratios, reverse=True)

    rule = AnswerRule(rounds=counts_hops)
    for _ in range(2):  # the two factors hardly interact
        rule = min((rule._replace(upper_factor=factor) for factor in _FACTORS), key=regrets)
        rule = min((rule._replace(lower_factor=factor) for factor in _FACTORS), key=regrets)
    rule = min([_PLAIN[0], rule._replace(rounds=False), rule, *_PLAIN[1:]], key=regrets)
    # Near pairs hardly count in a mean, and are spared as far as that costs it nothing.
    shortest, longest = np.quantile(near.true, [0.05, 0.99])
    limits = np.geomspace(1.1 * shortest, 1.5 * longest, _NUM_LIMITS)
    rules = [rule, *(rule._replace(near_limit=limit) for limit in limits.tolist())]
    allowed = np.mean(regrets(rule)) + _TOLERANCE
    return min((rule for rule in rules if np.mean(regrets(rule)) <= allowed), key=near.error)
