"""Measuring an embedding against its graph, in bounded memory."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import hashing
from pyg_gmembed._sampling import MAX_SIDE, is_fresh
from pyg_gmembed.distances import Distances
from pyg_gmembed.embedding._contents import Contents
from pyg_gmembed.embedding._nearest import PointIndex
from pyg_gmembed.metrics import (
    DistortionCurve,
    MaxRelativeError,
    MeanDistortion,
    NeighborMAP,
    WorstCaseDistortion,
)

_DISTORTIONS = (1.01, 1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.5, 2.0, 3.0, 5.0, 10.0)
_SEARCH_TIME = 3 * 10**9  # in the unit of `Distances._row_cost`
_SOURCES = (64, 1024)
_SAMPLED_TARGETS = 1 << 14
_SAMPLED_EDGES = 50_000
_SAMPLED_RANKINGS = 500
_OCTAVES = 160  # float32 lies within 2^±160


def scored_pairs(
    contents: Contents, distances: Distances, held_out: bool, nodes: Tensor | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Pairs ``[2, P]`` and their true distances: all of a small graph's, or a large one's sample.

    With a mask ``nodes``, each pair starts at one of them.
    """
    count, rng = distances.num_nodes, np.random.default_rng(0)
    chosen = np.ones(count, bool) if nodes is None else nodes.numpy()
    eligible = np.ones(count, bool)
    if held_out:  # a landmark's distances are the encoder's input
        eligible[contents.landmarks[contents.landmarks >= 0]] = False
        eligible |= not eligible.any()
    sources, targets = np.flatnonzero(chosen & eligible), np.flatnonzero(eligible)
    if count > MAX_SIDE:
        if held_out and (fresh := is_fresh(sources, contents.reserve)).any():
            sources = sources[fresh]
        wanted = int(np.clip(_SEARCH_TIME // distances._row_cost(), *_SOURCES))
        sources = rng.permutation(sources)[:wanted]
        most = _SAMPLED_TARGETS * (hashing.RESERVED_ONE_IN if held_out else 1)
        targets = np.sort(rng.permutation(targets)[:most])

    rows = int(np.clip((1 << 21) // max(len(targets), 1), 32, 256))
    for start in range(0, len(sources), rows):
        chunk = sources[start : start + rows]
        block = distances.between(torch.from_numpy(chunk), torch.from_numpy(targets)).numpy()
        ends, true = [], []
        for source, row in zip(chunk, block, strict=True):
            kept = np.flatnonzero(
                hashing.reserved(np.broadcast_to(source, targets.shape), targets, contents.reserve)
                if held_out
                else targets != source
            )
            kept = kept[(row[kept] > 0) & (row[kept] < np.inf)]
            if count <= MAX_SIDE:  # each pair once
                kept = kept[(targets[kept] > source) | ~chosen[targets[kept]]]
            ends.append(np.stack([np.full(len(kept), source), targets[kept]]))
            true.append(row[kept].astype(np.float32))
        yield torch.from_numpy(np.concatenate(ends, 1)), torch.from_numpy(np.concatenate(true))


class _Breakdown:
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
        mean, clusters = float(total.sum() / size.sum()), len(size)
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
    contents: Contents,
    distances: Distances,
    index: PointIndex | None,
    held_out: bool,
    nodes: Tensor | None,
) -> dict[str, Any]:
    held_out = held_out and contents.reserve >= 0
    alpha = float(contents.decoder.alpha.detach())
    curve, breakdown = DistortionCurve(_DISTORTIONS), _Breakdown(distances.num_nodes)
    own = {
        "mean_distortion": MeanDistortion(),
        "max_relative_error": MaxRelativeError(),
        "worst_case_distortion": WorstCaseDistortion(alpha),
    }
    rivals = {name: MeanDistortion() for name in ("clamped", "lower_bound", "upper_bound")}
    for ends, true in scored_pairs(contents, distances, held_out, nodes):
        estimate = contents.estimate(ends)
        for metric in (*own.values(), curve):
            metric.update(estimate, true)
        breakdown.update(ends, estimate, true, contents.is_unseen(ends))
        if contents.table is not None:
            lower, upper = contents.bounds(ends)
            for metric, guess in zip(
                rivals.values(), (estimate.clamp(lower, upper), lower, upper), strict=True
            ):
                metric.update(guess, true)
    if breakdown.count == 0:
        if held_out:
            return evaluate(contents, distances, index, False, nodes)
        raise ValueError("There are no pairs to score: none has a positive, finite distance.")

    is_sample = held_out or distances.num_nodes > MAX_SIDE
    report: dict[str, Any] = {name: float(metric.compute()) for name, metric in own.items()}
    report |= {
        "pairs": "held out" if held_out else "sampled" if is_sample else "all",
        "num_pairs": breakdown.count,
        "confidence_interval": breakdown.interval() if is_sample else None,
        **edge_scores(contents, distances, index, nodes),
    }
    for name, metric in rivals.items():
        report[f"{name}_distortion"] = None if contents.table is None else float(metric.compute())
    scores = {"estimate": report["mean_distortion"]}
    if contents.table is not None:
        scores |= {name: report[f"{name}_distortion"] for name in ("lower_bound", "upper_bound")}
    point_bytes = contents.raw[0].nbytes
    return report | {
        "best": min(scores, key=lambda name: scores[name]),
        "alpha": alpha,
        "point_bytes_per_node": point_bytes,
        "bytes_per_node": point_bytes
        + 4
        + (0 if contents.table is None else contents.table[0].nbytes),
        "by_distance": breakdown.by_distance(),
        "distortion_curve": [
            {"distortion": d, "share": share}
            for d, share in zip(_DISTORTIONS, curve.compute().tolist(), strict=True)
        ],
    }


def edge_scores(
    contents: Contents, distances: Distances, index: PointIndex | None, nodes: Tensor | None
) -> dict[str, float | None]:
    """The error on edges, that on the few that training did not see, and the neighbours' mAP."""
    edges = distances.edges()
    if edges is not None and nodes is not None:
        edges = edges[:, nodes[edges[0]]]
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
    metric, balls = NeighborMAP(), index.within(torch.from_numpy(anchors), radius)
    for neighbours, (others, gaps) in zip(edges[1].split(degrees), balls, strict=True):
        metric.update(
            gaps[None], torch.from_numpy(np.isin(others.numpy(), neighbours.numpy()))[None]
        )
    return float(metric.compute())
