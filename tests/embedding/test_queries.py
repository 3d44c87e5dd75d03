"""One pair at a time, and whole tables."""

import copy
import math
import os
import pickle

import numpy as np
import pytest
import torch
from helpers import all_pairs, graph, path, run_python

import pyg_gmembed as gm
from pyg_gmembed.spaces import SPACES, Mixture, Normed

TWO_PARTS = graph([(0, 1), (1, 2), (2, 3), (1, 4), (5, 6), (6, 7)], 9)
OTHER_SPACES = [Mixture(2, 3), Mixture(2, 2, covariance="full"), Mixture(40), Normed(4, 3)]


@pytest.mark.parametrize("clamp", [False, True])
@pytest.mark.parametrize("space", [*SPACES, *OTHER_SPACES], ids=str)
def test_one_pair_gets_the_estimate_that_it_has_in_a_batch(space, clamp):
    fitted = gm.fit(TWO_PARTS, space, num_landmarks=1, steps=4)
    pairs = all_pairs(9)
    singles = torch.stack([fitted.distance(u, v, clamp) for u, v in pairs.T.tolist()])
    torch.testing.assert_close(singles, fitted.distance(*pairs, clamp), rtol=1e-6, atol=0)
    assert fitted.distance(0, 5) == math.inf
    assert fitted.distance(8, 8) == 0


def test_one_pair_takes_numpy_integers_and_refuses_unknown_nodes(fitted):
    assert fitted.distance(np.int32(3), np.int64(90)) == fitted.distance([3], [90])
    for u, v in ((180, 0), (0, -1)):
        with pytest.raises(IndexError, match="180"):
            fitted.distance(u, v)


def test_an_embedding_can_be_copied_after_it_has_answered(fitted):
    estimate = fitted.distance(3, 90)
    assert pickle.loads(pickle.dumps(fitted)).distance(3, 90) == estimate
    assert copy.deepcopy(fitted).distance(3, 90) == estimate


@pytest.mark.parametrize(
    "shapes", [[(300_000,), ()], [(700, 1), (500,)], [(2, 1, 600), (500, 1)], [(0, 1), (9,)]]
)
def test_a_large_broadcast_gives_what_the_whole_table_does(fitted, shapes):
    u, v = (torch.randint(180, shape) for shape in shapes)

    def answers(u, v):
        return fitted.distance(u, v), fitted.distance(u, v, clamp=False), *fitted.bounds(u, v)

    tables = answers(torch.arange(180)[:, None], torch.arange(180))
    torch.testing.assert_close(answers(u, v), [table[u, v] for table in tables])


def test_a_query_loads_little_and_says_only_once_that_it_compiles(tmp_path):
    gm.fit(path(5), steps=4).save(tmp_path / "path.gmembed")
    code = """
import sys
from pyg_gmembed.cli import main

sys.stderr = sys.stdout
assert main(["query", "path.gmembed", "0", "4"]) == 0
assert not {"torch_geometric", "ot", "matplotlib", "torch._dynamo"} & set(sys.modules)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (run_python(code, cwd=tmp_path, env=environment) for _ in range(2))
    assert (first.count("is compiling"), second.count("is compiling")) == (1, 0)
