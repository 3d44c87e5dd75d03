"""The report of `Embedding.evaluate`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed.distances import Distances
from pyg_gmembed.distances.levels import MAX_SIDE
from pyg_gmembed.embedding.nearest import PointIndex
from pyg_gmembed.embedding.scored_pairs import (
    Selection,
    has_held_out_pairs,
    is_sampled,
    is_unseen,
    pairs_from_one_node,
    scored_pairs,
)
from pyg_gmembed.embedding.state import EmbeddingState
from pyg_gmembed.metrics import (
    DistortionCurveScore,
    MaxRelativeErrorScore,
    MeanDistortionScore,
    NeighborMAPScore,
    WorstCaseDistortionScore,
)
from pyg_gmembed.mixture import GaussianMixture, w2
from pyg_gmembed.spaces import Mixture

_DISTORTIONS = (1.01, 1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.5, 2.0, 3.0, 5.0, 10.0)
_SAMPLED_EDGES = 50_000
_SAMPLED_RANKINGS = 500
_COMPONENT_BYTES = 4
_RIVALS = ("points", "clamped", "lower_bound", "upper_bound")

_OCTAVES = 160  # float32 lies within 2^±160

_BINS_PER_COMPONENT = 16
_TOLERANCE = 0.01
_MOST_SOLVED, _SOLVED_AT_ONCE = 1024, 16  # pairs
_CHUNK = 1 << 10  # mixtures, or pairs

_ROUNDING = 1e-5  # as a share of the points' extent
_COLLAPSE = 0.01  # an estimate below this share of the truth counts as 0


class Neighbors(Protocol):
    """What the mAP needs of a `PointIndex`."""

    def gaps(self, ends: Tensor) -> Tensor: ...

    def within(self, nodes: Tensor, radius: Tensor) -> Iterator[tuple[Tensor, Tensor]]: ...


def evaluate(
    state: EmbeddingState,
    distances: Distances,
    index: PointIndex | None,
    selection: Selection,
    clamp: bool,
) -> dict[str, Any]:
    kind = kind_of_pairs(state, selection)
    selection = replace(selection, held_out=kind == "held out")
    scores = _Scores(state, distances, clamp, has_all_pairs=kind == "all")
    for ends, true in scored_pairs(state, distances, selection):
        scores.update(ends, true)
    if scores.breakdown.count == 0:
        if selection.held_out:
            return evaluate(state, distances, index, replace(selection, held_out=False), clamp)
        raise ValueError("There are no pairs to score: none has a positive, finite distance.")

    is_sample = kind in ("held out", "sampled")
    point_bytes = state.raw[0].nbytes
    table_bytes = 0 if state.landmarks.dist is None else state.landmarks.dist[0].nbytes
    if state.exact is not None:
        table_bytes += state.exact.arc_bytes // len(state.raw)
    return {
        "pairs": kind,
        "confidence_interval": scores.breakdown.interval() if is_sample else None,
        **scores.compute(),
        **_other_components(state, distances, scores.is_scored, selection, clamp),
        **edge_scores(state, distances, index, selection, partial(state.answer, clamp=clamp)),
        "coincident_nodes": count_coincident(state, distances, selection.among),
        "directed": distances.directed,
        "reachable_share": distances.num_pairs() / (len(state.raw) * (len(state.raw) - 1)),
        "space": repr(state.decoder.space),
        "alpha": state.decoder.alpha.item(),
        "point_bytes_per_node": point_bytes,
        "bytes_per_node": point_bytes + _COMPONENT_BYTES + table_bytes,
    }


class _Scores:
    """The report's entries that come from the scored pairs."""

    def __init__(
        self, state: EmbeddingState, distances: Distances, clamp: bool, has_all_pairs: bool
    ) -> None:
        self._state = state
        self._distances = distances
        self._clamp = clamp and state.landmarks.dist is not None
        self._errors = {name: MeanDistortionScore() for name in ("mean", *_RIVALS)}
        self._largest = MaxRelativeErrorScore()
        self._curve = DistortionCurveScore(_DISTORTIONS)
        self._worst_case = WorstCaseDistortionScore(state.decoder.alpha.item())
        self._constant = BestConstant()
        self._paper = PaperDistortion.of(state) if has_all_pairs else None
        self.breakdown = Breakdown(distances.num_nodes)
        self.is_scored = torch.zeros(len(state.landmarks.nodes), dtype=torch.bool)

    def update(self, ends: Tensor, true: Tensor) -> None:
        state = self._state
        answer = estimate = state.estimate(ends)
        guesses = {"points": estimate}
        if state.landmarks.dist is not None:
            lower, upper = state.bounds(ends)
            guesses["clamped"] = estimate.clamp(lower, upper)
            guesses |= {"lower_bound": lower, "upper_bound": upper}
        if self._clamp:
            answer = state.combined(estimate, lower, upper)
        for name, guess in (guesses | {"mean": answer}).items():
            self._errors[name].update(guess, true)
        self._largest.update(answer, true)
        self._curve.update(answer, true)
        self._worst_case.update(estimate, true)
        self._constant.update(true)
        if self._paper is not None:
            self._paper.update(ends, true)
        self.breakdown.update(ends, answer, true, is_unseen(state, self._distances, ends))
        self.is_scored[state.component[ends[0]]] = True

    def compute(self) -> dict[str, Any]:
        found = {name: float(metric.compute()) for name, metric in self._errors.items()}
        found["constant"] = self._constant.compute()
        errors = {name: error for name, error in found.items() if not math.isnan(error)}
        rivals = [name for name in ("lower_bound", "upper_bound", "constant") if name in errors]
        best = min(rivals, key=errors.__getitem__)
        shares = zip(_DISTORTIONS, self._curve.compute().tolist(), strict=True)
        return {f"{name}_distortion": errors.get(name) for name in found} | {
            "num_pairs": self.breakdown.count,
            "uses_table": self._clamp,
            "best": "estimate" if found["mean"] <= errors[best] else best,
            "max_relative_error": float(self._largest.compute()),
            "worst_case_distortion": float(self._worst_case.compute()),
            "paper_distortion": None if self._paper is None else self._paper.compute(),
            "components": int(self.is_scored.sum()),
            "by_distance": self.breakdown.by_distance(),
            "distortion_curve": [{"distortion": d, "share": share} for d, share in shares],
        }


def kind_of_pairs(state: EmbeddingState, selection: Selection) -> str:
    if selection.given is not None:
        return "given"
    if selection.held_out and has_held_out_pairs(state, selection.among):
        return "held out"
    return "sampled" if is_sampled(state, selection.among) else "all"


def _other_components(
    state: EmbeddingState,
    distances: Distances,
    is_scored: Tensor,
    selection: Selection,
    clamp: bool,
) -> dict[str, float | None]:
    """How many components have pairs but no scored one, and the error on a sample from each."""
    candidates = ~is_scored[state.component] & (selection.given is None)
    for mask in (selection.nodes, selection.among):
        if mask is not None:
            candidates &= mask
    error = MeanDistortionScore()
    is_other = torch.zeros_like(is_scored)
    for ends, true in pairs_from_one_node(state, distances, candidates, selection.among):
        error.update(state.answer(ends, clamp), true)
        is_other[state.component[ends[0]]] = True
    return {
        "other_components": int(is_other.sum()),
        "other_components_distortion": float(error.compute()) if is_other.any() else None,
    }


def edge_scores(
    state: EmbeddingState,
    distances: Distances,
    index: Neighbors | None,
    selection: Selection,
    answer: Callable[[Tensor], Tensor],
) -> dict[str, float | None]:
    """The error on edges, on those with an end that training did not see, and the points' mAP."""
    edges = distances.edges()
    if edges is not None and selection.nodes is not None:
        edges = edges[:, selection.nodes[edges[0]]]
    if edges is not None and selection.among is not None:
        edges = edges[:, selection.among[edges].all(0)]
    if edges is None or edges.size(1) == 0:
        unscored = ("edge_distortion", "unseen_edge_distortion", "map")
        return dict.fromkeys(unscored) | {"unseen_edges": 0}
    unseen = edges[:, is_unseen(state, distances, edges)]
    first, second = unseen if distances.directed else (unseen.amin(0), unseen.amax(0))
    return {
        "edge_distortion": _edge_error(answer, distances, edges),
        "unseen_edge_distortion": _edge_error(answer, distances, unseen),
        "unseen_edges": len((first * distances.num_nodes + second).unique()),
        "map": None if index is None else _map(index, edges, distances),
    }


def _edge_error(
    answer: Callable[[Tensor], Tensor], distances: Distances, edges: Tensor
) -> float | None:
    size = min(edges.size(1), _SAMPLED_EDGES)
    if size == 0:
        return None
    sample = edges[:, np.random.default_rng(0).choice(edges.size(1), size, replace=False)]
    error = MeanDistortionScore()
    error.update(answer(sample), distances.paired(sample).float())
    return float(error.compute())


def _map(index: Neighbors, edges: Tensor, distances: Distances) -> float:
    tails = edges[0].numpy()
    anchors = np.flatnonzero(np.bincount(tails))
    if distances.num_nodes > MAX_SIDE:
        anchors = np.sort(np.random.default_rng(0).permutation(anchors)[:_SAMPLED_RANKINGS])
        edges = edges[:, torch.from_numpy(np.isin(tails, anchors, kind="table"))]
    edges = edges[:, edges[0].argsort(stable=True)]
    degrees = edges[0].unique_consecutive(return_counts=True)[1].tolist()
    radius = torch.stack([gaps.max() for gaps in index.gaps(edges).split(degrees)])
    metric = NeighborMAPScore()
    balls = index.within(torch.from_numpy(anchors), radius)
    for node, neighbours, (others, gaps) in zip(
        anchors, edges[1].split(degrees), balls, strict=True
    ):
        row = [gaps, torch.from_numpy(np.isin(others.numpy(), neighbours.numpy()))]
        if distances.has_lengths:  # a node two short edges away may rightly come before a neighbour
            row.append(distances.between(torch.tensor([node]), others)[0])
        metric.update(*(values[None] for values in row))
    return float(metric.compute())


class BestConstant:
    """The error of the best constant estimate, among the numbers with 11 significant bits."""

    _DROPPED_BITS = 13

    def __init__(self) -> None:
        self._sums = torch.zeros(2, 1 << (31 - self._DROPPED_BITS), dtype=torch.float64)

    def update(self, true: Tensor) -> None:
        bins = true.view(torch.int32) >> self._DROPPED_BITS  # positive floats sort as their bits
        self._sums[0] += bins.bincount(minlength=self._sums.size(1))
        self._sums[1] += bins.bincount(1 / true.double(), self._sums.size(1))

    def compute(self) -> float:
        """Σ abs(c/d − 1) is Σ (c/d − 1) over d < c, less that sum over the other d."""
        bins = self._sums[0].nonzero().view(-1)
        constant = (bins.int() << self._DROPPED_BITS).view(torch.float32)
        sums = self._sums[:, bins]
        count, inverse = 2 * (sums.cumsum(1) - sums) - sums.sum(1, keepdim=True)
        return max(0.0, float((constant * inverse - count).min() / sums[0].sum()))


class Breakdown:
    """Errors summed by source, for a confidence interval, and by octave of the true distance."""

    def __init__(self, num_nodes: int) -> None:
        self._by_source = torch.zeros(2, num_nodes, dtype=torch.float64)
        self._by_octave = torch.zeros(3, 2 * _OCTAVES, dtype=torch.float64)

    def update(self, ends: Tensor, estimate: Tensor, true: Tensor, unseen: Tensor) -> None:
        sums = torch.stack([(estimate / true - 1).abs(), torch.ones_like(true), unseen]).double()
        octave = torch.frexp(true).exponent.long() - 1 + _OCTAVES
        for total, key in ((self._by_source, ends[0]), (self._by_octave, octave)):
            for row, values in zip(total, sums[: len(total)], strict=True):
                row.index_add_(0, key, values)

    @property
    def count(self) -> int:
        return int(self._by_octave[1].sum())

    def interval(self) -> list[float]:
        """The mean error's 95% interval. A source's pairs are one cluster, as they correlate."""
        total, size = self._by_source[:, self._by_source[1] > 0]
        mean = float(total.sum() / size.sum())
        clusters = len(size)
        variance = float((total - mean * size).square().sum()) * clusters / max(clusters - 1, 1)
        half = 1.96 * math.sqrt(variance) / self.count if clusters > 1 else math.inf
        return [max(0.0, mean - half), mean + half]

    def by_distance(self) -> list[dict[str, float]]:
        return [
            {
                "from": 2.0**k,
                "below": 2.0 ** (k + 1),
                "pairs": int(size),
                "unseen_pairs": int(unseen),
                "mean_distortion": total / size,
            }
            for k, (total, size, unseen) in enumerate(self._by_octave.T.tolist(), -_OCTAVES)
            if size
        ]


class PaperDistortion:
    """The distortion of the paper's Theorem 4, max(MW2 / d^α) / min(W2 / d^α), from above to 1%.

    The true W2 is too slow for all pairs. A cheap lower bound picks the few that may be the least.
    """

    def __init__(self, state: EmbeddingState) -> None:
        self._points = state.points
        self._space = state.decoder.space
        self._alpha = state.decoder.alpha.item()
        parts = [self._points[k : k + _CHUNK] for k in range(0, len(self._points), _CHUNK)]
        bin_means = torch.cat([_bin_means(part) for part in parts])
        self._bin_means = (bin_means - bin_means.mean(0)).float()
        self._largest = 0.0

        # The pairs with the least bounds on W2 / d^α, in rising order, and their d^α.
        self._ends = torch.empty(2, 0, dtype=torch.long)
        self._bound = torch.empty(0)
        self._target = torch.empty(0)

    @classmethod
    def of(cls, state: EmbeddingState) -> Self | None:
        """An empty tally, or None for points other than univariate mixtures at order 2."""
        space = state.decoder.space
        if isinstance(space, Mixture) and space.dim == 1 and space.order == 2:
            return cls(state)
        return None

    def update(self, ends: Tensor, true: Tensor) -> None:
        if len(true) == 0:
            return
        target = true.double() ** self._alpha
        upper = self._space.distance(self._points, ends) / target
        self._largest = max(self._largest, float(upper.max()))

        rows = self._bin_means
        gaps = [(rows[u] - rows[v]).norm(dim=1) for u, v in ends.split(_CHUNK, 1)]
        bound = torch.cat([self._bound, torch.cat(gaps) / target])
        self._bound, kept = bound.topk(min(len(bound), _MOST_SOLVED + 1), largest=False)
        self._ends = torch.cat([self._ends, ends], 1)[:, kept]
        self._target = torch.cat([self._target, target])[kept]

    def compute(self) -> float | None:
        """The distortion, or None if too many pairs could have the least W2 / d^α."""
        least = math.inf
        for start in range(0, _MOST_SOLVED, _SOLVED_AT_ONCE):
            stop = start + _SOLVED_AT_ONCE
            u, v = self._ends[:, start:stop]
            exact = w2(self._points[u].double(), self._points[v].double())
            least = min(least, float((exact / self._target[start:stop]).min()))
            least_unsolved = float(self._bound[stop]) if stop < len(self._bound) else math.inf
            if least_unsolved * (1 + _TOLERANCE) >= least:
                least = min(least, least_unsolved)
                return self._largest / least if least > 0 else math.inf
        return None


def _bin_means(z: GaussianMixture) -> Tensor:
    """``[N, B]``: each quantile function's means over equal bins, over √B.

    Averaging is a projection, so their Euclidean distance never exceeds W2.
    """
    z = z.double()
    mean, std = z.atoms().unbind(-1)
    bins = _BINS_PER_COMPONENT * z.num_components
    level = torch.arange(1, bins, dtype=torch.float64) / bins
    edge = z[:, None].icdf(level)

    # The quantile function's integral up to a level is level · edge − E[max(edge − X, 0)].
    gap = edge[:, :, None] - mean[:, None]
    std = std[:, None].clamp(min=1e-150)
    density = (-(gap / std).square() / 2).exp() / math.sqrt(math.tau)
    shortfall = gap * torch.special.ndtr(gap / std) + std * density
    integral = level * edge - (z.shares[:, None] * shortfall).sum(-1)
    whole = (z.shares * mean).sum(-1, keepdim=True)
    return torch.cat([torch.zeros_like(whole), integral, whole], 1).diff() * math.sqrt(bins)


def count_coincident(state: EmbeddingState, distances: Distances, among: Tensor | None) -> int:
    """How many nodes share their point, up to rounding, with one at a positive distance."""
    # Along a generic line, equal points follow one another.
    direction = torch.arange(2, state.raw.size(1) + 2, dtype=torch.float64).log()
    place = torch.cat([rows.double() @ direction for rows in state.raw.split(1 << 16)])
    order = torch.from_numpy(np.lexsort((place.numpy(), state.component.numpy())))
    if among is not None:
        order = order[among[order]]
    ends = torch.stack([order[:-1], order[1:]])
    is_close = place[order].diff().abs() <= _ROUNDING * (place.max() - place.min())
    ends = ends[:, is_close & (state.component[order].diff() == 0)]
    gaps = torch.cat([torch.sub(*state.raw[part]).abs().amax(1) for part in ends.split(1 << 16, 1)])
    ends = ends[:, gaps <= _ROUNDING * state.raw.std()]

    least = distances.paired(ends) if distances.has_lengths else 1
    return len(ends[:, state.estimate(ends) < _COLLAPSE * least].unique())
