"""``gmembed plot``."""

from argparse import Namespace
from pathlib import Path

import torch

from pyg_gmembed import plot as pictures
from pyg_gmembed._support.atomic import replacing
from pyg_gmembed.cli._parser import PLOTS
from pyg_gmembed.cli._path import shortest_path
from pyg_gmembed.cli._shared import check_output, load_embedding, read_input
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.plot import drawing_height

_MAX_DENSITIES = 32


def run(arguments: Namespace) -> None:
    from matplotlib.figure import Figure

    check_output(arguments.output, arguments.embedding, arguments.graph)
    if Path(arguments.output).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"The output must end in .png, .svg or .pdf, unlike {arguments.output}.")
    saved = load_embedding(arguments.embedding)
    graph = read_input(arguments, saved)
    distances = saved.distances_of(graph)
    has_densities = isinstance(saved.points, GaussianMixture) and saved.points.dim == 1
    kinds = arguments.kind or [kind for kind in PLOTS if has_densities or kind != "densities"]
    across = min(3, len(kinds))
    down = -(-len(kinds) // across)
    height = max(3.9, drawing_height(distances)) if kinds == ["node-errors"] else 3.9 * down
    figure = Figure(figsize=(4.8 * across, height), layout="constrained")
    for k, kind in enumerate(kinds):
        ax = figure.add_subplot(down, across, k + 1)
        if kind == "densities":
            ends = arguments.path and saved.index(arguments.path).tolist()
            path = shortest_path(distances, ends)
            stops = torch.linspace(0, len(path) - 1, min(len(path), _MAX_DENSITIES)).long()
            path = [path[k] for k in stops]
            pictures.densities(saved.points[path], [saved.names[node] for node in path], ax=ax)
            ax.set(ylabel="node", title="Densities along a path, narrowed")
        elif kind == "training-curve":
            pictures.training_curve(saved, ax=ax)
        else:
            getattr(pictures, kind.replace("-", "_"))(saved, graph, ax=ax)
    with replacing(arguments.output) as draft:
        figure.savefig(draft, dpi=110)
