"""How the error on the paper's tree depends on the number of components and of landmarks."""

import argparse

from matplotlib import pyplot as plt

import pyg_gmembed as gm
from pyg_gmembed.datasets import BalancedTree
from pyg_gmembed.spaces import Mixture

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=600)
parser.add_argument("--output", default="sweeps.png")
args = parser.parse_args()

tree = BalancedTree(2, 6)[0]
sweeps = {
    "components": {k: {"space": Mixture(k), "num_landmarks": 20} for k in (1, 2, 3, 5, 8)},
    "landmarks": {count: {"num_landmarks": count} for count in (4, 8, 16, 32, 64)},
}
figure, axes = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for ax, (name, sweep) in zip(axes, sweeps.items(), strict=True):
    for label, refine in [("encoder alone", False), ("refined", True)]:
        fits = (gm.fit(tree, **s, refine=refine, near=0, steps=args.steps) for s in sweep.values())
        errors = [fitted.evaluate(tree, "all", clamp=False)["mean_distortion"] for fitted in fits]
        print(f"{name}, {label}:", *(f"{k}: {e:.3f}" for k, e in zip(sweep, errors, strict=True)))
        ax.plot(list(sweep), errors, "o-", label=label)
    ax.set(xlabel=name, ylabel="mean relative error")
axes[0].legend()
figure.savefig(args.output, dpi=90)
