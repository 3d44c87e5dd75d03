"""``gmembed info``, ``evaluate``, ``plot`` and ``bench``, which judge a graph or its embedding."""

import os
import pkgutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from pyg_gmembed import benchmark, plot as pictures
from pyg_gmembed._support.files import replacing, to_json
from pyg_gmembed.benchmark import named_graph
from pyg_gmembed.cli import _reports, _shared
from pyg_gmembed.cli._parser import PLOTS
from pyg_gmembed.distances import Distances, GraphDistances
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.plot import drawing_height

_MAX_DENSITIES = 32


def run_info(arguments: Namespace) -> None:
    found = benchmark.describe(_shared.read_input(arguments), num_landmarks=arguments.num_landmarks)
    print(to_json(found) if arguments.json else _reports.facts(found))


def run_evaluate(arguments: Namespace) -> None:
    saved = _shared.load_embedding(arguments.embedding)
    pairs: Any = "all" if arguments.all_pairs else "held out"
    if arguments.pairs:
        pairs = _shared.read_pairs(arguments.pairs, saved.lookup)
    among = _shared.among_mask(arguments.among, saved.lookup)
    report = saved.evaluate(
        _shared.read_input(arguments, saved), pairs, among=among, clamp=arguments.clamp
    )
    print(to_json(report) if arguments.json else _reports.evaluation(report))


def run_bench(arguments: Namespace) -> None:
    reading = _shared.reading_options(arguments)
    results = benchmark.compare(
        {name: named_graph(name, arguments.local, **reading) for name in arguments.graphs},
        arguments.spaces,
        methods={name: _imported(name) for name in arguments.methods or ()},
        seeds=range(arguments.seeds),
        pairs="all" if arguments.all_pairs else "held out",
        search=not arguments.no_search,
        progress=True,
        **_shared.picked(arguments, (*_shared.TRAINING, "floats", "output", "directed")),
    )
    print(to_json(results.summary()) if arguments.json else results)
    if failed := sorted({row["space"] for row in results.rows if row.get("error")}):
        raise ValueError(f"These methods failed, so their scores are missing: {', '.join(failed)}.")


def _imported(name: str) -> Any:
    """The module may lie in the current folder, as for ``python -m``."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        method = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"The method {name!r} is no MODULE:FUNCTION that exists: {error}."
        ) from None
    if not callable(method):
        raise ValueError(f"The method {name!r} is no function. Write it as MODULE:FUNCTION.")
    return method


def run_plot(arguments: Namespace) -> None:
    from matplotlib.figure import Figure

    _shared.check_output(arguments.output, arguments.embedding, arguments.graph)
    if Path(arguments.output).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"The output must end in .png, .svg or .pdf, unlike {arguments.output}.")
    saved = _shared.load_embedding(arguments.embedding)
    graph = _shared.read_input(arguments, saved)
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


def shortest_path(distances: Distances, ends: Sequence[int] | None = None) -> list[int]:
    """The nodes of one shortest path, by default a long one. Without edges, those nearly on it."""

    def farthest(side: Distances, node: int) -> int:
        return int(side.between(torch.tensor([node]))[0].nan_to_num(posinf=-1).argmax())

    if ends is None:
        component = distances.components()
        member = int((component == component.bincount().argmax()).byte().argmax())
        start = farthest(distances.reversed(), member)
        ends = start, farthest(distances, start)
    if isinstance(distances, GraphDistances) and len(route := distances.path(*torch.tensor(ends))):
        return route.tolist()
    sides = zip((distances, distances.reversed()), ends, strict=True)
    first, last = (side.between(torch.tensor([end]))[0].double() for side, end in sides)
    limit = first[ends[1]] * (1.02 if distances.edges() is None else 1 + 1e-9)
    if not limit.isfinite():
        raise ValueError("No path joins those two nodes.")
    ahead = (first + last <= limit).nonzero().view(-1)
    ahead = ahead[first[ahead].argsort(stable=True)]
    path = [ends[0]]
    while path[-1] != ends[1]:
        ahead = ahead[ahead != path[-1]]
        hop = distances.between(torch.tensor(path[-1:]), ahead[:256])[0]
        fits = first[path[-1]] + hop + last[ahead[:256]] <= limit
        skipped = int(fits.byte().argmax()) if fits.any() else len(fits)
        ahead = ahead[skipped:]
        if fits.any():
            path.append(int(ahead[0]))
        elif len(ahead) == 0:
            path.append(ends[1])
    return path
