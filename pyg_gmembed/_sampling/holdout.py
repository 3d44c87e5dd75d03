"""The pairs that are reserved for measuring: one in 64, picked by a seeded hash.

Training sees none of them but the edges, which it needs. Those stay among the reserved pairs all
the same: they have the largest errors, and a sample without them would flatter. Half of the pairs
choose settings, such as the rule for answers, and the report is on the other half.
"""

import numpy as np

from pyg_gmembed._kernels import hashing
from pyg_gmembed.distances import Distances

_LEAST_PAIRS = 10_000
_MOST_EDGES = 0.1  # as a share of the pairs


def holdout_for(distances: Distances, seed: int) -> int | None:
    """The seed, or None if the graph has too few pairs to spare any, or too many are edges."""
    num_pairs = distances.num_pairs()  # in both orders
    is_sparse = distances.degrees().sum() <= _MOST_EDGES * num_pairs
    return seed if num_pairs >= 2 * _LEAST_PAIRS and is_sparse else None


def is_reserved(first: np.ndarray, second: np.ndarray, holdout: int | None) -> np.ndarray:
    return hashing.reserved(first, second, -1 if holdout is None else holdout)


def is_fresh(nodes: np.ndarray, holdout: int | None) -> np.ndarray:
    """Which nodes of a large graph training never searches from, so that the report can."""
    return is_reserved(nodes, nodes, holdout)
