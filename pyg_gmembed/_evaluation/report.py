"""The report of `Embedding.evaluate`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._evaluation.point_index import PointIndex
from pyg_gmembed._evaluation.scored_pairs import (
    Selection,
    has_held_out_pairs,
    is_sampled,
    is_unseen,
    pairs_from_one_node,
    scored_pairs,
)
from pyg_gmembed._evaluation.summaries import (
    BestConstant,
    Breakdown,
    PaperDistortion,
    count_coincident,
)
from pyg_gmembed._sampling import MAX_SIDE
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed.distances import Distances
from pyg_gmembed.metrics import (
    DistortionCurveScore,
    MaxRelativeErrorScore,
    MeanDistortionScore,
    NeighborMAPScore,
    WorstCaseDistortionScore,
)

_DISTORTIONS = (1.01, 1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.5, 2.0, 3.0, 5.0, 10.0)
_SAMPLED_EDGES = 50_000
_SAMPLED_RANKINGS = 500
_COMPONENT_BYTES = 4
_RIVALS = ("points", "clamped", "lower_bound", "upper_bound")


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
