"""The paper's Figures 9 to 11: the sphere S² from 13 landmarks, and S^N from N + 10 of them.

Errors are on new points that training never saw, at α = 1 and without refinement. Figure 9 has the
paper's measure, the absolute error of squared distances at diameter 1. The others are relative.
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
    """The mean relative error among 300 new points."""
    points, pairs = SphereGraph(300, dim, 0, seed=1)[0].pos, torch.triu_indices(300, 300, 1)
    return (decoder(encode(points), pairs) / SphereDistances(points).paired(pairs) - 1).abs().mean()


def on_sphere(latitude, longitude):
    radius = latitude.cos()
    return torch.stack([radius * longitude.cos(), radius * longitude.sin(), latitude.sin()], -1)


@torch.no_grad()
def draw_errors(axes, encode, decoder):
    """Figure 9: the half of the sphere that faces the reader, against new points all over it."""
    steps = torch.linspace(-torch.pi / 2, torch.pi / 2, 41, dtype=torch.float64)
    grid = on_sphere(*torch.meshgrid(steps, steps, indexing="ij"))
    shown = grid.view(-1, 3)
    cross = grid[26, 15]
    others = torch.cat([cross[None], SphereGraph(300, 2, 0, seed=1)[0].pos])
    points = torch.cat([shown, others])
    pairs = torch.cartesian_prod(torch.arange(len(shown)), torch.arange(len(shown), len(points))).T
    true = SphereDistances(points).paired(pairs)
    error = (decoder(encode(points), pairs) ** 2 - true**2).abs().view(41, 41, -1) / torch.pi**2
    panels = {
        "9a: Mean error of a point": error.mean(-1),
        "9b: Greatest error of a point": error.amax(-1),
        "9c: Error from the cross": error[..., 0],
    }
    for ax, (title, values) in zip(axes, panels.items(), strict=True):
        image = ax.pcolormesh(grid[..., 1], grid[..., 2], values, shading="gouraud")
        for lines in (grid[::5].transpose(0, 1), grid[:, ::5]):  # parallels, and meridians
            ax.plot(lines[..., 1], lines[..., 2], color="white", linewidth=0.4, alpha=0.5)
        ax.figure.colorbar(image, ax=ax, shrink=0.8)
        ax.set(aspect="equal", title=title)
        ax.set_axis_off()
    axes[-1].plot(cross[1], cross[2], "rx", markersize=12, markeredgewidth=3)


def draw_spiral(ax, encode):
    """Figure 10: two turns from the south pole to the north pole."""
    degrees = torch.arange(-90, 91, 10)
    spiral = on_sphere(degrees.deg2rad(), 4 * degrees.deg2rad())
    colors = plt.colormaps["turbo_r"](torch.linspace(0.05, 0.9, len(degrees)).numpy())
    gm.plot.densities(encode(spiral), [f"{k}°" for k in degrees.tolist()], colors=colors, ax=ax)
    ax.set(title="10: Densities along a spiral, narrowed", ylabel="latitude")


figure = plt.figure(figsize=(12, 7.6), layout="constrained")
top, bottom = figure.subfigures(2)
left, right = bottom.subplots(1, 2)
encode, decoder = train(2, 13, Mixture(5))
draw_errors(top.subplots(1, 3), encode, decoder)
draw_spiral(left, encode)
print(f"S²: {test(2, encode, decoder):.3f}\n")

# In many dimensions, nearly all points are about a right angle apart.
right_angle = (lambda points: points, lambda _, pairs: torch.full(pairs.shape[1:], torch.pi / 2))
print("| N |", *(f"{dim} |" for dim in args.dims), "\n" + "| --- " * (1 + len(args.dims)) + "|")
spaces = {"mixtures": Mixture(5), "R¹⁵": Normed(15), "H¹⁵": Hyperbolic(15), "always π/2": None}
for name, space in spaces.items():
    models = (right_angle if space is None else train(dim, dim + 10, space) for dim in args.dims)
    errors = [test(dim, *model) for dim, model in zip(args.dims, models, strict=True)]
    print(f"| {name} |", *(f"{error:.3f} |" for error in errors), flush=True)
    right.plot(args.dims, errors, "o-", label=name)
right.set(title="11: Higher spheres", xlabel="dimension N", ylabel="mean relative error")
right.legend(frameon=False)
figure.savefig(args.output, dpi=90)
