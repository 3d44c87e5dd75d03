"""Reading an edge list against pandas.read_csv, and the memory that it takes."""

import resource
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import arguments, best_time, heading, row, side_by_side

from pyg_gmembed import read_graph


def write(path, edges, prefix):
    ends = pd.DataFrame(np.random.default_rng(0).integers(edges // 10, size=(edges, 2)))
    (prefix + ends.astype(str) if prefix else ends).to_csv(path, index=False, header=["from", "to"])


def measure(path, threads):
    torch.set_num_threads(threads)
    warnings.simplefilter("ignore")  # random edges have a few loops and repeats
    own = best_time(lambda: read_graph(path), 3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return own, best_time(lambda: pd.read_csv(path), 3), peak


if __name__ == "__main__":
    args = arguments(__doc__, data=False, edges=5 * 10**6)
    edges = args.edges
    heading("Edges", "Names", "read_graph", "read_csv", "Ratio", "Peak memory")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "edges.csv"
        for count, prefix in [(edges, ""), (edges, "user")]:
            list(side_by_side(write, [(path, count, prefix)], 1))
            ((own, peer, peak),) = side_by_side(measure, [(path, args.threads)], 1)
            kind = "words" if prefix else "numbers"
            times = f"{own:.2f} s", f"{peer:.2f} s", f"{own / peer:.2f}"
            row(f"{count:,}", kind, *times, f"{peak:.2f} GB")
