"""Two ways to find the nodes whose lower bound from a node is within a radius."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import torch
from scipy.spatial import cKDTree

from pyg_gmembed._kernels.answers import fill_rises
from pyg_gmembed._landmarks.table import LandmarkTable

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # nodes, their numbers of candidates, and those

_PAIRS = 1 << 21  # candidates held at once, unless one node has more
_MARGIN = 1e-4  # keeps rounding from pruning a true answer
_NOISE = 2e-6  # of the points' own size: float32 rounding, and flows that the solver counts as 0


def _extent_and_slack(vectors: np.ndarray) -> tuple[float, float]:
    extent = float(np.linalg.norm(np.ptp(vectors, axis=0))) * (1 + _MARGIN) + 1e-100
    return extent, 1e-6 * extent + _NOISE * float(np.abs(vectors).max(initial=0))


class Tree:
    """A k-d tree, for Euclidean bounds. One more coordinate sets the components apart."""

    def __init__(self, vectors: np.ndarray, members: np.ndarray, component: np.ndarray) -> None:
        self._extent, self._slack = _extent_and_slack(vectors)
        self._vectors = np.column_stack([component * 4 * self._extent, vectors])
        self._members = members
        findable = self._vectors if len(members) == len(vectors) else self._vectors[members]
        self._tree = cKDTree(findable, leafsize=32, balanced_tree=False)

    def guesses(self, nodes: np.ndarray, count: int) -> np.ndarray:
        return self._members[self._tree.query(self._vectors[nodes], count)[1]]

    def within(self, nodes: np.ndarray, radius: np.ndarray) -> Iterator[Found]:
        centres = self._vectors[nodes]
        workers = torch.get_num_threads()
        radii = np.minimum(radius * (1 + _MARGIN) + self._slack, self._extent)
        sizes = self._tree.query_ball_point(centres, radii, workers=workers, return_length=True)
        group = (sizes.cumsum() - sizes) // _PAIRS
        for part in np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(group)) + 1):
            lists = self._tree.query_ball_point(
                centres[part], radii[part], workers=workers, return_sorted=True
            )
            found = self._members[np.fromiter(chain.from_iterable(lists), np.int64)]
            yield nodes[part], sizes[part], found


class RiseScan:
    """A scan of the nodes that have a path, for one-sided bounds, whose balls have no edge."""

    def __init__(
        self, vectors: np.ndarray, members: np.ndarray, landmarks: LandmarkTable, incoming: bool
    ) -> None:
        self._slack = _extent_and_slack(vectors)[1]
        self._vectors = (-vectors if incoming else vectors).astype(np.float32)
        self._columns = self._vectors[members].T.copy()
        self._members = members
        self._landmarks = landmarks
        self._incoming = incoming

    def guesses(self, nodes: np.ndarray, count: int) -> np.ndarray:
        closest = [self._rises(node).argpartition(count - 1)[:count].copy() for node in nodes]
        return self._members[np.stack(closest)]

    def within(self, nodes: np.ndarray, radius: np.ndarray) -> Iterator[Found]:
        radii = np.minimum(radius * (1 + _MARGIN) + self._slack, np.finfo(np.float32).max)
        step = max(1, 8 * _PAIRS // len(self._members))
        for start in range(0, len(nodes), step):
            part = slice(start, start + step)
            asked = zip(nodes[part], radii[part], strict=True)
            lists = [self._members[self._rises(node) <= limit] for node, limit in asked]
            yield nodes[part], np.array(list(map(len, lists))), np.concatenate(lists)

    def _rises(self, node: int) -> np.ndarray:
        """For each member, the most that a coordinate rises, or infinity without a path."""
        if (reachability := self._landmarks.reachability) is None:
            component = self._landmarks.component.numpy()
            has_path = component == component[node]
        else:
            has_path = reachability.reached(node, self._incoming)
        if len(self._members) < len(has_path):
            has_path = has_path[self._members]
        rises = np.empty(len(has_path), np.float32)
        fill_rises(self._vectors[node], self._columns, has_path, rises)
        return rises
