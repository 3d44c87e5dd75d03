"""A ReLU network that meets the inequality of the paper's Theorem 4 on every pair of a tree.

`fit` finds points with a low worst case, and `Memorizer` turns them into a network's weights. The
inequality is d^α ≤ W2 ≤ MW2 ≤ D · d^α, once the mixtures are scaled.
"""

import argparse

import torch

import pyg_gmembed as gm
from pyg_gmembed.constructions import Memorizer
from pyg_gmembed.datasets import BalancedTree
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.mixture import w2
from pyg_gmembed.spaces import Mixture

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--depth", type=int, default=4)
parser.add_argument("--alpha", type=float, default=0.75, help="the theorem needs ½ < α < 1")
parser.add_argument("--steps", type=int)
args = parser.parse_args()

tree = BalancedTree(2, args.depth)[0]
space = Mixture(7, weights="uniform")
emb = gm.fit(tree, space, objective="worst", alpha=args.alpha, steps=args.steps)
distortion = emb.evaluate(tree, "all")["paper_distortion"]

# Every node is a landmark, so no two have the same input.
dist = GraphDistances(tree).between(torch.arange(tree.num_nodes)).double()
network = Memorizer(dist, emb.points)
with torch.no_grad():
    z = network(dist)

u, v = torch.triu_indices(len(dist), len(dist), 1)
target = dist[u, v] ** args.alpha
lower, upper = w2(z[u], z[v]), gm.mw2(z[u], z[v])
scale = (lower / target).min()
holds = upper / scale <= distortion * target * (1 + 1e-5)  # the report is in float32
print(f"The inequality holds on {int(holds.sum())} of {len(u)} pairs, with D = {distortion:.3f}.")
print("The network, beside the paper's bounds:", network.complexity())
