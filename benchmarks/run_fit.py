"""Default fits by whichever version of the package is on the path, for fit_speed.py."""

import json
import math
import sys
import time

import torch
from torch_geometric.data import Data

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.spaces import Mixture, Normed

SPACES = {
    "ℓ∞, 14": Normed(14, math.inf),
    "Order 1, 14": Mixture(7, order=1, weights="uniform"),
    "Mixture(5)": Mixture(5),
}

data = Data.from_dict(torch.load(sys.argv[1]))
torch.set_num_threads(int(sys.argv[2]))
distances = GraphDistances(data)
uniform = torch.randint(data.num_nodes, (2, 100_000), generator=torch.Generator().manual_seed(0))


def error(embedding, pairs):
    """Of the points alone."""
    true = distances.paired(pairs)
    return float((embedding.distance(*pairs, clamp=False) / true - 1)[true > 0].abs().mean())


results = {}
for label, space in SPACES.items():
    gm.fit(data, space, steps=10)  # compiles
    start = time.perf_counter()
    embedding = gm.fit(data, space)
    seconds = time.perf_counter() - start
    results[label] = error(embedding, uniform), error(embedding, data.edge_index), seconds
print(json.dumps(results))
