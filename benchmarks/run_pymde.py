"""PyMDE's half of against_pymde.py, which runs it in PyMDE's environment."""

import sys
import time

import numpy as np
import pymde
import torch

if __name__ == "__main__":
    folder, threads = sys.argv[1], int(sys.argv[2])
    torch.set_num_threads(threads)
    pymde.seed(0)
    start = time.perf_counter()
    graph = pymde.Graph.from_edges(torch.from_numpy(np.load(f"{folder}/edges.npy")))

    def relative(deviations):
        return lambda distances: (distances / deviations - 1).abs()

    points = pymde.preserve_distances(graph, embedding_dim=15, loss=relative).embed()
    print(time.perf_counter() - start)
    np.save(f"{folder}/points.npy", points.detach().numpy())
