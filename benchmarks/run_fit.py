"""Default fits by whichever version of the package is on the path, for fit_speed.py."""

import json
import math
import sys
import time

import torch
from torch_geometric.data import Data

import pyg_gmembed as gm
from pyg_gmembed.spaces import Mixture, Normed

SPACES = {
    "ℓ∞, 14": Normed(14, math.inf),
    "Order 1, 14": Mixture(7, order=1, weights="uniform"),
    "Mixture(5)": Mixture(5),
}

data = Data.from_dict(torch.load(sys.argv[1]))
torch.set_num_threads(int(sys.argv[2]))
results = {}
for label, space in SPACES.items():
    gm.fit(data, space, steps=10)  # compiles
    start = time.perf_counter()
    embedding = gm.fit(data, space)
    seconds = time.perf_counter() - start
    report = embedding.evaluate(data, ranking=False)
    results[label] = report["mean_distortion"], report["edge_distortion"], seconds
print(json.dumps(results))
