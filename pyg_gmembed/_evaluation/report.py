"""The report of `Embedding.evaluate`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._evaluation.coincidence import count_coincident
from pyg_gmembed._evaluation.paper_distortion import PaperDistortion
from pyg_gmembed._evaluation.point_index import PointIndex
from pyg_gmembed._evaluation.scored_pairs import (
    Selection,
    has_held_out_pairs,
    is_sampled,
    pairs_from_one_node,
    selected_pairs,
)
from pyg_gmembed._sampling import MAX_SIDE
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed.distances import Distances
from pyg_gmembed.metrics import (
    DistortionCurve,
    MaxRelativeError,
    MeanDistortion,
    NeighborMAP,
    WorstCaseDistortion,
)

_DISTORTIONS = (1.01, 1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.5, 2.0, 3.0, 5.0, 10.0)
_SAMPLED_EDGES = 50_000
_SAMPLED_RANKINGS = 500
_COMPONENT_BYTES = 4
_OCTAVES = 160  # float32 lies within 2^±160


class _BestConstant:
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
        """95%, with each source's pairs as one cluster, since they are far from independent."""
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


def evaluate(
    contents: Contents, distances: Distances, index: PointIndex | None, selection: Selection
) -> dict[str, Any]:
    if selection.held_out and not has_held_out_pairs(contents, selection.among):
        selection = replace(selection, held_out=False)
    kind = kind_of_pairs(contents, selection)
    alpha = float(contents.decoder.alpha.detach())
    curve = DistortionCurve(_DISTORTIONS)
    breakdown = Breakdown(distances.num_nodes)
    own = {
        "mean_distortion": MeanDistortion(),
        "max_relative_error": MaxRelativeError(),
        "worst_case_distortion": WorstCaseDistortion(alpha),
    }
    rivals = {name: MeanDistortion() for name in ("clamped", "lower_bound", "upper_bound")}
    constant = _BestConstant()
    paper = PaperDistortion.of(contents) if kind == "all" else None
    is_scored = torch.zeros(len(contents.landmarks), dtype=torch.bool)
    for ends, true in selected_pairs(contents, distances, selection):
        estimate = contents.estimate(ends)
        for metric in (*own.values(), curve):
            metric.update(estimate, true)
        constant.update(true)
        if paper is not None:
            paper.update(ends, true)
        is_scored[contents.component[ends[0]]] = True
        breakdown.update(ends, estimate, true, contents.is_unseen(ends))
        if contents.table is not None:
            lower, upper = contents.bounds(ends)
            for metric, guess in zip(
                rivals.values(), (estimate.clamp(lower, upper), lower, upper), strict=True
            ):
                metric.update(guess, true)
    if breakdown.count == 0:
        if selection.held_out:
            return evaluate(contents, distances, index, replace(selection, held_out=False))
        raise ValueError("There are no pairs to score: none has a positive, finite distance.")

    report: dict[str, Any] = {name: float(metric.compute()) for name, metric in own.items()}
    report |= {
        "paper_distortion": None if paper is None else paper.compute(),
        "pairs": kind,
        "num_pairs": breakdown.count,
        "confidence_interval": breakdown.interval() if kind in ("held out", "sampled") else None,
        "constant_distortion": constant.compute(),
        "components": int(is_scored.sum()),
        **_other_components(contents, distances, is_scored, selection),
        **edge_scores(contents, distances, index, selection),
        "coincident_nodes": count_coincident(contents, distances, selection.among),
    }
    for name, metric in rivals.items():
        report[f"{name}_distortion"] = None if contents.table is None else float(metric.compute())
    scores = {"estimate": report["mean_distortion"]}
    if contents.table is not None:
        scores |= {name: report[f"{name}_distortion"] for name in ("lower_bound", "upper_bound")}
    scores["constant"] = report["constant_distortion"]
    point_bytes = contents.raw[0].nbytes
    table_bytes = 0 if contents.table is None else contents.table[0].nbytes
    return report | {
        "best": min(scores, key=lambda name: scores[name]),
        "space": repr(contents.decoder.space),
        "alpha": alpha,
        "point_bytes_per_node": point_bytes,
        "bytes_per_node": point_bytes + _COMPONENT_BYTES + table_bytes,
        "by_distance": breakdown.by_distance(),
        "distortion_curve": [
            {"distortion": d, "share": share}
            for d, share in zip(_DISTORTIONS, curve.compute().tolist(), strict=True)
        ],
    }


def kind_of_pairs(contents: Contents, selection: Selection) -> str:
    if selection.given is not None:
        return "given"
    if selection.held_out and has_held_out_pairs(contents, selection.among):
        return "held out"
    return "sampled" if is_sampled(contents, selection.among) else "all"


def _other_components(
    contents: Contents, distances: Distances, is_scored: Tensor, selection: Selection
) -> dict[str, float | None]:
    """How many components have pairs but no scored one, and the error on a sample from each."""
    candidates = ~is_scored[contents.component] & (selection.given is None)
    for mask in (selection.nodes, selection.among):
        if mask is not None:
            candidates &= mask
    error = MeanDistortion()
    is_other = torch.zeros_like(is_scored)
    for ends, true in pairs_from_one_node(contents, distances, candidates, selection.among):
        error.update(contents.estimate(ends), true)
        is_other[contents.component[ends[0]]] = True
    return {
        "other_components": int(is_other.sum()),
        "other_components_distortion": float(error.compute()) if is_other.any() else None,
    }


def edge_scores(
    contents: Contents, distances: Distances, index: PointIndex | None, selection: Selection
) -> dict[str, float | None]:
    """The error on edges, that on the few that training did not see, and the neighbours' mAP."""
    edges = distances.edges()
    if edges is not None and selection.nodes is not None:
        edges = edges[:, selection.nodes[edges[0]]]
    if edges is not None and selection.among is not None:
        edges = edges[:, selection.among[edges].all(0)]
    if edges is None or edges.size(1) == 0:
        unscored = ("edge_distortion", "unseen_edge_distortion", "map")
        return dict.fromkeys(unscored) | {"unseen_edges": 0}
    unseen = edges[:, contents.is_unseen(edges)]
    return {
        "edge_distortion": _edge_error(contents, distances, edges),
        "unseen_edge_distortion": _edge_error(contents, distances, unseen),
        "unseen_edges": len((unseen.amin(0) * distances.num_nodes + unseen.amax(0)).unique()),
        "map": None if index is None else _map(index, edges, distances.num_nodes),
    }


def _edge_error(contents: Contents, distances: Distances, edges: Tensor) -> float | None:
    size = min(edges.size(1), _SAMPLED_EDGES)
    if size == 0:
        return None
    sample = edges[:, np.random.default_rng(0).choice(edges.size(1), size, replace=False)]
    error = MeanDistortion()
    error.update(contents.estimate(sample), distances.paired(sample).float())
    return float(error.compute())


def _map(index: PointIndex, edges: Tensor, num_nodes: int) -> float:
    tails = edges[0].numpy()
    anchors = np.flatnonzero(np.bincount(tails))
    if num_nodes > MAX_SIDE:
        anchors = np.sort(np.random.default_rng(0).permutation(anchors)[:_SAMPLED_RANKINGS])
        edges = edges[:, torch.from_numpy(np.isin(tails, anchors, kind="table"))]
    edges = edges[:, edges[0].argsort(stable=True)]
    degrees = edges[0].unique_consecutive(return_counts=True)[1].tolist()
    radius = torch.stack([gaps.max() for gaps in index.gaps(edges).split(degrees)])
    metric = NeighborMAP()
    balls = index.within(torch.from_numpy(anchors), radius)
    for neighbours, (others, gaps) in zip(edges[1].split(degrees), balls, strict=True):
        metric.update(
            gaps[None], torch.from_numpy(np.isin(others.numpy(), neighbours.numpy()))[None]
        )
    return float(metric.compute())
