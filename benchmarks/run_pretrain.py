"""Pretrain on one generated graph, in a process of its own. pretraining.py reads what it prints."""

import json
import resource
import sys
import time

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torch_geometric.data import Data

import pyg_gmembed as gm

CLASSES = 20


def planted(count, rng):
    """Five edges a node, of which four stay in its class. Low numbers are hubs."""
    tails = rng.integers(count, size=5 * count)
    heads = (count * rng.random(len(tails)) ** 2).astype(np.int64)
    heads[count:] += tails[count:] % CLASSES - heads[count:] % CLASSES
    ends = np.stack([np.hstack([tails, heads]), np.hstack([heads, tails])])
    return Data(edge_index=torch.from_numpy(ends), num_nodes=count)


if __name__ == "__main__":
    count, threads = map(int, sys.argv[1:])
    torch.set_num_threads(threads)
    rng = np.random.default_rng(0)
    gm.pretrain(planted(5000, rng)).features()  # compiles
    data = planted(count, rng)
    start = time.perf_counter()
    result = gm.pretrain(data)
    x = result.features().numpy()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9

    train, test = np.split(rng.choice(count, 10_000, replace=False), [2000])
    model = LogisticRegression(max_iter=500).fit(normalize(x[train]), train % CLASSES)
    accuracy = model.score(normalize(x[test]), test % CLASSES)
    print(json.dumps({"Seconds": seconds, "Peak GB": peak, "Accuracy": accuracy}))
