"""The paper's Table 2 and Figure 7: a binary tree of depth 6, from 111 nodes and 20 landmarks.

Its measure is the absolute error of squared distances, with the diameter scaled to 1. The table
averages random splits into training and test nodes, and the figure shows the first.
"""

import argparse

import torch
from matplotlib import pyplot as plt

import pyg_gmembed as gm
from pyg_gmembed.datasets import BalancedTree
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=10, help="the number of splits")
parser.add_argument("--steps", type=int, default=800)
parser.add_argument("--output", default="paper_tree.png")
args = parser.parse_args()

tree = BalancedTree(2, 6)[0]
nodes = torch.arange(127)
true = GraphDistances(tree).between(nodes)
PATH = [63, 31, 15, 7, 3, 1, 0, 2, 6, 14, 30, 62, 126]
MODELS = {
    "mixtures": (Mixture(5), "squared"),
    "mixtures, default loss": (Mixture(5), "relative"),
    "H²": (Hyperbolic(2), "squared"),
    "H¹⁵": (Hyperbolic(15), "squared"),
    "R¹⁵": (Normed(15), "squared"),
}


def split(seed):
    """The mask of training nodes."""
    return torch.randperm(127, generator=torch.Generator().manual_seed(seed)) < 111


def train(space, loss, seed):
    settings = {"num_landmarks": 20, "alpha": 1.0, "refine": False, "steps": args.steps}
    return gm.fit(tree, space, loss=loss, train_nodes=split(seed), seed=seed, **settings)


def scores(embedding, seen):
    """The mean and the greatest error among training nodes, and then from test nodes to all."""
    error = (
        embedding.distance(nodes[:, None], nodes, clamp=False) ** 2 - true**2
    ).abs() / true.max() ** 2
    training = error[seen[:, None] & seen & (true > 0)]
    test = error[~seen[:, None] & (true > 0)]
    return torch.stack([training.mean(), training.max(), test.mean(), test.max()])


def draw_tree(ax, seen, landmarks, colors):
    """Landmarks are black and test nodes white. The path's nodes have coloured rings."""
    depth = true[0]
    angle = 2 * torch.pi * (nodes + 1.5 - 2**depth) / 2**depth
    xy = torch.stack([depth * angle.sin(), depth * angle.cos()], 1)
    ax.plot(*xy[tree.edge_index].permute(2, 0, 1), color="0.7", linewidth=0.7, zorder=1)
    ax.scatter(*xy[PATH].T, s=130, color=colors, zorder=2)
    is_landmark = torch.isin(nodes, landmarks)
    for label, mask, color in (
        ("training", seen & ~is_landmark, "0.7"),
        ("landmark", is_landmark, "black"),
        ("test", ~seen, "white"),
    ):
        ax.scatter(*xy[mask].T, s=30, color=color, edgecolors="0.2", label=label, zorder=3)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    ax.set(aspect="equal", title="(a) The tree, and a path from leaf to leaf")
    ax.set_axis_off()


print("| Space | Training mean | Training max | Test mean | Test max |")
print("| --- " * 5 + "|")
first = {}
for name, (space, loss) in MODELS.items():
    embeddings = [train(space, loss, seed) for seed in range(args.seeds)]
    table = torch.stack([scores(embeddings[seed], split(seed)) for seed in range(args.seeds)])
    print(f"| {name} |", *(f"{score:.3f} |" for score in table.mean(0)), flush=True)
    first[name] = embeddings[0]

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4.4), layout="constrained")
colors = plt.colormaps["turbo"](torch.linspace(0.05, 0.95, len(PATH)).numpy())
labels = [str(node) for node in PATH]
mixtures, plane = first["mixtures"], first["H²"]
draw_tree(left, split(0), mixtures.landmarks, colors)
gm.plot.densities(mixtures.points[PATH], labels, colors=colors, ax=middle)
middle.set(title="(b) Its Gaussian mixtures, narrowed", ylabel="node")
gm.plot.densities(plane.space.to_gaussians(plane.points[PATH]), labels, colors=colors, ax=right)
right.set(title="(c) Its points of H² as Gaussians, narrowed", ylabel="node")
figure.savefig(args.output, dpi=110)
