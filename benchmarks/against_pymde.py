"""How soon we reach PyMDE's final error on power. PyMDE needs an environment of its own."""

import subprocess
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from common import arguments, heading, real_graph, row, timed

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances

if __name__ == "__main__":
    args = arguments(__doc__, python="a python that has pymde", graph="power")
    data = real_graph(args.data, args.graph)
    with tempfile.TemporaryDirectory() as scratch:
        u, v = data.edge_index
        np.save(f"{scratch}/edges.npy", data.edge_index[:, u < v].T)  # it would sum repeats
        peer = [args.python, Path(__file__).with_name("run_pymde.py"), scratch, str(args.threads)]
        peer_seconds = float(subprocess.check_output(peer).split()[-1])
        points = torch.from_numpy(np.load(f"{scratch}/points.npy")).double()
    true = GraphDistances(data).between(torch.arange(data.num_nodes))
    goal = float((torch.cdist(points, points) / true - 1)[true > 0].abs().mean())

    heading("Method", "Error", "Seconds", "Share of PyMDE's time")
    row("PyMDE, 15 dimensions", f"{goal:.4f}", f"{peer_seconds:.1f}", 1)
    gm.fit(nx.path_graph(200), steps=5)  # compiles
    for steps in (50, 100, 200, 400, 800):
        seconds, embedding = timed(lambda steps=steps: gm.fit(data, steps=steps, near=0))
        error = embedding.evaluate(data, "all", ranking=False, clamp=False)["mean_distortion"]
        row(f"{steps} steps", f"{error:.4f}", f"{seconds:.1f}", f"{seconds / peer_seconds:.3f}")
        if error <= goal:
            break
