"""The paper's Table 2 and Figure 7: a binary tree of depth 6, from 111 nodes and 20 landmarks.

Its measure is the absolute error of squared distances, with the diameter scaled to 1.
"""

import argparse

import torch
from matplotlib import pyplot as plt

import pyg_gmembed as gm
from pyg_gmembed.datasets import BalancedTree
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--steps", type=int, default=800)
parser.add_argument("--output", default="paper_tree.png")
args = parser.parse_args()

tree, nodes = BalancedTree(2, 6)[0], torch.arange(127)
true = GraphDistances(tree).between(nodes)
spaces = {"mixtures": Mixture(5), "H²": Hyperbolic(2), "H¹⁵": Hyperbolic(15), "R¹⁵": Normed(15)}
figure, axes = plt.subplots(1, 5, figsize=(17, 3.4), layout="constrained")
print(
    "| Space | Training mean | Training max | Test mean | Test max |", "| --- " * 5 + "|", sep="\n"
)
for ax, (name, space) in zip(axes[1:], spaces.items(), strict=True):
    scores = []
    for seed in range(args.seeds):
        seen = torch.randperm(127, generator=torch.Generator().manual_seed(seed)) < 111
        settings = {"loss": "squared", "alpha": 1.0, "refine": False, "steps": args.steps}
        embedding = gm.fit(tree, space, num_landmarks=20, train_nodes=seen, seed=seed, **settings)
        error = (embedding.distance(nodes[:, None], nodes) ** 2 - true**2).abs() / true.max() ** 2
        parts = (error[mask & (true > 0)] for mask in (seen[:, None] & seen, ~seen[:, None]))
        scores.append([f(part) for part in parts for f in (torch.mean, torch.max)])
    print(f"| {name} |", *(f"{score:.3f} |" for score in torch.tensor(scores).mean(0)), flush=True)
    figure.colorbar(ax.imshow(error.numpy(), vmin=0, vmax=0.15), ax=ax)
    ax.set(title=f"Error of each pair, {name}", xlabel="node")
    if isinstance(space, Mixture):
        path = [63, 31, 15, 7, 3, 1, 0, 2, 6, 14, 30, 62, 126]
        gm.plot.densities(embedding.points[path], list(map(str, path)), ax=axes[0])
        axes[0].set(title="From leaf to leaf", ylabel="node")
figure.savefig(args.output, dpi=90)
