"""A method of your own in a comparison: landmark MDS, after de Silva and Tenenbaum (2004).

From this folder, the command takes it too:

    gmembed bench tree:2,6 --methods landmark_mds:landmark_mds
"""

import argparse

import torch

from pyg_gmembed.benchmark import compare
from pyg_gmembed.distances import GraphDistances


def landmark_mds(data, floats, seed, num_landmarks=64):
    """Classical scaling of each component's landmarks, among which its other nodes are placed."""
    distances = GraphDistances(data, directed=False)
    component, generator = distances.components(), torch.Generator().manual_seed(seed)
    x = torch.zeros(data.num_nodes, floats, dtype=torch.float64)
    for nodes in component.argsort().split(component.bincount().tolist()):
        landmarks = torch.randperm(len(nodes), generator=generator)[:num_landmarks]
        squares = distances.between(nodes[landmarks], nodes).double().square()
        mean = squares[:, landmarks].mean(1, keepdim=True)
        centred = (mean - squares) / 2
        gram = centred[:, landmarks] - centred[:, landmarks].mean(0)
        variance, axes = (part[..., -floats:] for part in torch.linalg.eigh(gram))
        is_real = variance > 1e-9 * variance[-1]
        x[nodes, : int(is_real.sum())] = centred.T @ axes[:, is_real] / variance[is_real].sqrt()
    return lambda u, v: (x[u] - x[v]).norm(dim=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["tree:2,6", "sphere-graph:500,2"])
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    options = {"seeds": [0], "search": False, "steps": args.steps}
    print(compare(args.graphs, ["mixture", "euclidean"], methods={"MDS": landmark_mds}, **options))
