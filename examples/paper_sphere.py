"""The paper's Figures 9 to 11: the sphere S² from 13 landmarks, and S^N from N + 10 of them.

Errors are relative, on new points that training never saw, at α = 1 and without refinement.
"""

import argparse

import torch
from matplotlib import pyplot as plt

import pyg_gmembed as gm
from pyg_gmembed.datasets import SphereGraph
from pyg_gmembed.distances import SphereDistances
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--points", type=int, default=10_000)
parser.add_argument("--dims", type=int, nargs="+", default=[15, 23, 31, 39, 47])
parser.add_argument("--steps", type=int, default=800)
parser.add_argument("--output", default="paper_sphere.png")
args = parser.parse_args()


def train(dim, num_landmarks, space):
    """A function from points of the sphere to their embedded points, and the decoder."""
    sphere = SphereDistances(SphereGraph(args.points, dim, 0, num_landmarks)[0].pos)
    landmarks = torch.arange(num_landmarks)
    embedding = gm.fit(
        sphere, space, landmarks=landmarks, alpha=1.0, refine=False, steps=args.steps
    )
    return lambda points: embedding.encode(sphere.from_points(points, landmarks)), embedding.decoder


@torch.no_grad()
def test(dim, encode, decoder):
    """The true and the estimated distances among 300 new points."""
    points, pairs = SphereGraph(300, dim, 0, seed=1)[0].pos, torch.triu_indices(300, 300, 1)
    return SphereDistances(points).paired(pairs), decoder(encode(points), pairs)


figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
encode, decoder = train(2, 13, Mixture(5))
angle = torch.linspace(0, torch.pi, 19)
meridian = torch.stack([angle.sin(), 0 * angle, angle.cos()], 1)
gm.plot.densities(encode(meridian), [f"{10 * k}°" for k in range(19)], ax=left)
left.set(title="S², from pole to pole")
true, estimate = test(2, encode, decoder)
middle.hexbin(true, estimate, bins="log", gridsize=60)
middle.set(title="S², new points", xlabel="geodesic distance", ylabel="MW2")
print(f"S²: {(estimate / true - 1).abs().mean():.3f}\n")

# In many dimensions, nearly all points are about a right angle apart.
right_angle = (lambda points: points, lambda _, pairs: torch.full(pairs.shape[1:], torch.pi / 2))
print("| N |", *(f"{dim} |" for dim in args.dims), "\n" + "| --- " * (1 + len(args.dims)) + "|")
spaces = {"mixtures": Mixture(5), "R¹⁵": Normed(15), "H¹⁵": Hyperbolic(15), "always π/2": None}
for name, space in spaces.items():
    models = (right_angle if space is None else train(dim, dim + 10, space) for dim in args.dims)
    results = (test(dim, *model) for dim, model in zip(args.dims, models, strict=True))
    errors = [(estimate / true - 1).abs().mean() for true, estimate in results]
    print(f"| {name} |", *(f"{error:.3f} |" for error in errors), flush=True)
    right.plot(args.dims, errors, "o-", label=name)
right.set(title="Higher spheres", xlabel="dimension N", ylabel="mean relative error")
right.legend()
figure.savefig(args.output, dpi=90)
