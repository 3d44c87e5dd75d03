"""A user's own method: what it is given, and how it is scored."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gmembed._evaluation.report import edge_scores
from pyg_gmembed._evaluation.scored_pairs import Selection
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.indices import as_float64
from pyg_gmembed.benchmark._rivals import Estimate, Judge
from pyg_gmembed.distances import Distances, GraphDistances

Method = Callable[[Any, int, int], Callable[[Tensor, Tensor], Any]]

_PAIRS = 1 << 20  # asked for at once


def method_input(given: Any, distances: Distances) -> Data | Distances:
    """The graph as it is scored, with the node attributes that it came with."""
    if not isinstance(distances, GraphDistances):
        return distances
    data = Data(edge_index=distances.edges(), num_nodes=distances.num_nodes)
    data.edge_length = distances.edge_lengths() if distances.has_lengths else None
    data.directed = distances.directed
    if isinstance(original := getattr(given, "data", given), Data):
        names = (name for name in original.node_attrs() if name not in data and "edge" not in name)
        data.update({name: original[name] for name in names})
    data.is_zone = None if distances.is_zone is None else torch.tensor(distances.is_zone)
    return data


def method_scores(
    method: Method, data: Data | Distances, floats: int, seed: int, judge: Judge
) -> dict[str, Any]:
    own = data.clone() if isinstance(data, Data) else data
    start = time.perf_counter()
    function = method(own, floats, seed)
    seconds = time.perf_counter() - start
    if not callable(function):
        raise TypeError(f"it must return a function of (u, v), not a {type(function).__name__}")

    @torch.no_grad()
    def estimate(ends: Tensor) -> Tensor:
        found = as_float64(function(*ends.clone())).float()
        if found.shape != ends.shape[1:]:
            raise ValueError(f"it gave the shape {list(found.shape)} for {ends.size(1)} pairs")
        if not (found[judge.state.has_path(ends) & (ends[0] != ends[1])] >= 0).all():
            raise ValueError("an estimate is NaN or negative")
        return found

    scan = _Scan(estimate, judge.state)
    near = edge_scores(judge.state, judge.distances, scan, Selection(), estimate)
    return judge.score(estimate) | near | {"seconds": seconds}


class _Scan:
    """What a `PointIndex` finds among points, from estimates alone."""

    def __init__(self, estimate: Estimate, state: EmbeddingState) -> None:
        self._estimate = estimate
        self._state = state

    def gaps(self, ends: Tensor) -> Tensor:
        found = torch.cat([self._estimate(part) for part in ends.split(_PAIRS, 1)])
        return found.masked_fill(~self._state.has_path(ends) | (ends[0] == ends[1]), torch.inf)

    def within(self, nodes: Tensor, radius: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        everyone = torch.arange(len(self._state.raw))
        size = max(1, _PAIRS // len(everyone))
        for part, limits in zip(nodes.split(size), radius.split(size), strict=True):
            rows = self.gaps(torch.cartesian_prod(part, everyone).T).view(len(part), -1)
            for row, limit in zip(rows, limits, strict=True):
                is_inside = row <= limit * (1 + 1e-5)  # another batch may round differently
                yield everyone[is_inside], row[is_inside]
