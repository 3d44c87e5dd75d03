"""A NumPy integer serves as any seed or size."""

import numpy as np
import pytest
import torch
from helpers import grid, mixtures

from pyg_gmembed import datasets
from pyg_gmembed.benchmark import compare, describe
from pyg_gmembed.loader import DistancePairLoader
from pyg_gmembed.mixture import barycenter, kmeans
from pyg_gmembed.spaces import Normed, check_space
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkDistances

DATA = grid(4, 4)


def benchmark(n):
    options = {"floats": n(3), "seeds": [n(1)], "steps": n(2), "num_landmarks": n(4)}
    return [row["mean_distortion"] for row in compare([DATA], ["l1"], search=False, **options).rows]


def loader(n):
    batches = DistancePairLoader(DATA, n(100), num_batches=n(2), holdout=n(1), seed=n(2))
    return [batch.pair_dist for batch in batches]


USES = {
    "sextet": lambda n: datasets.SextetGraph(n(17))[0].edge_index,
    "lps": lambda n: datasets.LPSGraph(n(5), n(13))[0].edge_index,
    "tree": lambda n: datasets.RandomTree(n(20), (1, 2), n(3))[0].edge_length,
    "regular": lambda n: datasets.RandomRegularGraph(n(60), n(3), n(1))[0].edge_index,
    "sphere": lambda n: datasets.SphereGraph(n(20), seed=n(1))[0].pos,
    "landmarks": lambda n: AddLandmarkDistances(n(3), "random", seed=n(1))(DATA).landmark_dist,
    "pairs": lambda n: AddDistancePairs(n(100), holdout=n(1))(DATA).pair_index,
    "describe": lambda n: describe(DATA, num_landmarks=n(3), seed=n(1))["hyperbolicity"],
    "barycenter": lambda n: barycenter(mixtures(0, (3,), 2), restarts=n(2), seed=n(1)).mean,
    "kmeans": lambda n: kmeans(mixtures(0, (5,), 2), n(2), seed=n(1))[1],
    "check": lambda n: check_space(Normed(n(2)), seed=n(1)),
    "benchmark": benchmark,
    "loader": loader,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_result_is_that_of_a_python_integer(use):
    results = []
    for kind in (int, np.int64, np.int8):
        torch.manual_seed(0)
        results.append(use(kind))
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)
