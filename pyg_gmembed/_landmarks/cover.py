"""Landmarks whose bounds are tight for many pairs.

A landmark gives a pair's exact distance if it lies on the pair's shortest path, or in line beyond
one end. Landmarks that are chosen by degree or by spread do so for the same few pairs again and
again. Here each is the candidate that helps most, on a sample of pairs, given those before it.
"""

from __future__ import annotations

import heapq
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import hashing
from pyg_gmembed._kernels.landmarks import narrow_gaps
from pyg_gmembed._landmarks.columns import NO_PATH

if TYPE_CHECKING:
    from pyg_gmembed.distances import Distances

_KEPT_SHARE = 0.25  # of the landmarks, which stay as they were: training starts from the first ones
_LEAST_SHARE = 0.01  # of all pairs: a component with fewer keeps its landmarks
_SAMPLE = (512, 1024)  # nodes, among which all pairs count: one in 16, between these limits
_LEAST_SAMPLE = 128  # where searches are slow
_SEARCH_TIME = 3 * 10**9  # for the sample, in the unit of `Distances.row_cost`
_HUBS, _RANDOM = 512, 1024  # candidates
_USEFUL_GAP = 0.03  # a bound with a larger error does no better than the points


def covering_landmarks(
    distances: Distances, nodes: Tensor, allowed: Tensor | None, holdout: int | None, seed: int
) -> Tensor:
    """Better ones in place of most of the landmarks ``nodes`` ``[C, L]``."""
    component = distances.components().numpy()
    usable = np.ones(len(component), bool) if allowed is None else allowed.numpy()
    sizes = np.bincount(component[usable], minlength=len(nodes)).astype(np.float64)
    is_large = (sizes > nodes.size(1)) & (sizes**2 >= _LEAST_SHARE * (sizes @ sizes))
    rng = np.random.default_rng(seed)
    covering = nodes.numpy().copy()
    for c in np.flatnonzero(is_large):
        members = rng.permutation(np.flatnonzero(usable & (component == c)))
        covering[c] = _cover(distances, members, covering[c], holdout)[: nodes.size(1)]
    return torch.from_numpy(covering)


def _cover(
    distances: Distances, members: np.ndarray, landmarks: np.ndarray, holdout: int | None
) -> np.ndarray:
    """``members`` are a component's nodes, in a random order."""
    affordable = max(_SEARCH_TIME // distances.row_cost(), _LEAST_SAMPLE)
    size = min(int(np.clip(len(members) // 16, *_SAMPLE)), affordable)
    paths = distances.degrees()
    if distances.directed:
        paths = paths * distances.reversed().degrees()
        landmarks = landmarks[::2]
    hubs = members[np.argsort(-paths[members], kind="stable")[:_HUBS]]
    others = np.setdiff1d(np.concatenate([hubs, members[-_RANDOM:]]), landmarks)
    candidates = np.concatenate([landmarks[landmarks >= 0], others])
    sample = members[:size]
    ends = torch.from_numpy(sample), torch.from_numpy(np.concatenate([candidates, sample]))
    sides = [distances.reversed(), distances] if distances.directed else [distances]
    found = np.stack([side.between(*ends).float().numpy().T for side in sides], 1)
    columns, true = found[: len(candidates)].clip(max=NO_PATH), found[len(candidates) :, 0].copy()

    first, second = sample.repeat(len(sample)), np.tile(sample, len(sample))
    is_hidden = hashing.reserved(first, second, -1 if holdout is None else holdout)
    counts = (true > np.finfo(np.float32).tiny) & (true < np.inf) & ~is_hidden.reshape(true.shape)
    inverse = np.divide(1, true, out=np.zeros_like(true), where=counts)
    gaps = np.where(counts, np.float32(_USEFUL_GAP), np.float32(0))
    chosen = candidates[_greedy(np.ascontiguousarray(columns), inverse, gaps, len(landmarks))]
    return chosen.repeat(len(sides))


def _greedy(columns: np.ndarray, inverse: np.ndarray, gaps: np.ndarray, count: int) -> list[int]:
    """A candidate's gain only falls, so it is measured anew only when it might be the best."""
    chosen = list(range(int(_KEPT_SHARE * count)))
    for k in chosen:
        narrow_gaps(columns[k], inverse, gaps, True)
    waiting = [(-np.inf, k) for k in range(len(chosen), len(columns))]  # by the last known gain
    while len(chosen) < count:
        _, k = heapq.heappop(waiting)
        entry = -narrow_gaps(columns[k], inverse, gaps, False), k
        if waiting and entry > waiting[0]:
            heapq.heappush(waiting, entry)
        else:
            narrow_gaps(columns[k], inverse, gaps, True)
            chosen.append(k)
    return chosen
