"""The top level of a directed graph in which most pairs have no path."""

import numpy as np

from pyg_gmembed._kernels.search import sample_reached
from pyg_gmembed._kernels.threads import run_rounds
from pyg_gmembed._sampling.levels import BLOCK_ENTRIES, Scope, TopLevel
from pyg_gmembed._sampling.pairs import Block

_MOST_SHARE = 0.5  # of a component's pairs that have a path: with more, whole rows do as well
_ENTRIES = BLOCK_ENTRIES // 4  # each takes twice the memory, and a block is copied once
_WIDEST = 64
_CHUNK_ENTRIES = 1 << 20


def top_level(scope: Scope, max_sources: int | None) -> TopLevel:
    distances = scope.distances
    if distances.compressed is None or distances.reachability is None:
        return TopLevel(scope, max_sources)
    sizes = distances.components().bincount()
    share = distances.num_pairs() / int(sizes @ (sizes - 1))
    return TopLevel(scope, max_sources) if share > _MOST_SHARE else ReachedLevel(scope, max_sources)


class ReachedLevel(TopLevel):
    """Whole searches, of which only the nodes that they reach are kept. So more are affordable."""

    def __init__(self, scope: Scope, max_sources: int | None) -> None:
        mean_reach = scope.distances.num_pairs() / len(scope.joined)
        super().__init__(scope, max_sources, min(mean_reach / scope.distances.num_nodes, 1.0))
        self._share = min(1.0, _ENTRIES / scope.num_sides / (self.num_sources * mean_reach))
        self._width = int(np.clip(self._share * mean_reach / 8, 1, _WIDEST))

    def _search(self, sources: np.ndarray, rng: np.random.Generator) -> Block:
        graph = self.scope.distances.compressed
        assert graph is not None
        starts, seed = graph.start[sources], int(rng.integers(2**62))
        states = [graph.new_state() for _ in range(graph.threads_for(len(sources)))]
        pieces = {}

        def advance(part: int, rest: slice) -> int:
            height = max(_CHUNK_ENTRIES, int(self._share * graph.num_rows) + 1) // self._width + 1
            shape = height, self._width
            out = np.zeros(height, np.int64), np.zeros(shape, np.int32), np.zeros(shape, np.float32)
            done, rows = sample_reached(
                *graph.rows, starts[rest], self._share, seed, states[part], out
            )
            pieces[rest.start] = [array[:rows] for array in out]
            return done

        run_rounds(advance, len(sources), len(states))
        in_order = [pieces.pop(start) for start in sorted(pieces)]
        owner, targets, dist = map(np.concatenate, zip(*in_order, strict=True))
        node = graph.order.astype(np.int32)
        owner, targets = node[owner].astype(np.int64), node[targets]
        if self.scope.distances.is_zone is not None:  # a round trip may end at its own zone
            dist[targets == owner[:, None]] = 0
        return Block(owner, targets, np.arange(len(owner)), dist)
