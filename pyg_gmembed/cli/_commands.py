"""One function for each subcommand. Results go to stdout, and all else to stderr."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyg_gmembed import benchmark, embedding
from pyg_gmembed import plot as pictures
from pyg_gmembed._atomic import check_writable, replacing
from pyg_gmembed._export import aligned, escaped, to_json, write_csv
from pyg_gmembed._team import Team
from pyg_gmembed.benchmark._names import named_graph
from pyg_gmembed.cli import _reports
from pyg_gmembed.cli._parser import PLOTS, READING
from pyg_gmembed.distances._drawing import shortest_path
from pyg_gmembed.embedding._contents import arrays_of
from pyg_gmembed.embedding._input import as_distances
from pyg_gmembed.embedding._naming import NodeNames
from pyg_gmembed.io._read import read_either, read_names, read_pairs
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.plot._nodes import drawing_height

_TRAINING = ("num_landmarks", "alpha", "refine", "near", "steps", "objective")
_FITTING = ("space", "floats", "landmarks", "checkpoint", "seed", "device")
_MAX_DENSITIES = 32


def _picked(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def _reading(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `read_either`. Unless it is to be quiet, it says what it has read."""
    reading = _picked(arguments, READING)
    if not getattr(arguments, "quiet", False) and Team(distributed=True).rank == 0:
        reading["report"] = lambda text: print(escaped(text), file=sys.stderr)
    return reading


def _read(arguments: Namespace) -> Any:
    return read_either(arguments.graph, **_reading(arguments))


def _check_output(output: str, *others: str | None) -> None:
    check_writable(output)
    if any(other and Path(other).resolve() == Path(output).resolve() for other in others):
        raise ValueError(f"The output {output} would overwrite a file that this command uses.")


def _pairs_in(path: str, names: NodeNames) -> torch.Tensor:
    return names.index(read_pairs(path, names)).view(-1, 2).T


def _among(arguments: Namespace, names: NodeNames) -> torch.Tensor | None:
    if arguments.among is None:
        return None
    listed = names.index(read_names(arguments.among, names))
    return torch.zeros(len(names), dtype=torch.bool).index_fill_(0, listed, True)


def fit(arguments: Namespace) -> None:
    output = arguments.output or Path(arguments.graph).name.split(".")[0] + ".gmembed"
    if arguments.output is None and Path(output).exists():
        raise FileExistsError(f"{output} exists already. To replace it, name it with -o.")
    _check_output(output, arguments.graph, arguments.checkpoint, arguments.pairs)
    init = None if arguments.init is None else embedding.load(arguments.init)
    is_leader = Team(distributed=True).rank == 0
    if not is_leader:
        warnings.simplefilter("ignore")
    graph = _read(arguments)
    settings = _picked(arguments, (*_TRAINING, *_FITTING))
    if arguments.pairs:
        settings["pairs"] = _pairs_in(arguments.pairs, NodeNames.of(as_distances(graph, None)))
    result = embedding.fit(
        graph, init=init, **settings, distributed=True, progress=not arguments.quiet
    )
    if not is_leader:
        return
    result.save(output, bounds=not arguments.no_bounds)
    if not arguments.quiet:
        if arguments.space == "auto":
            print(f"Chose {result.space}.", file=sys.stderr)
        print(f"Wrote {result.num_nodes:,} points to {output}.", file=sys.stderr)
    report = result.evaluate(graph)
    if report["pairs"] != "held out" and arguments.objective != "worst":
        cause = "The components are too small"
        if init is not None and result._contents.reserve != init._contents.reserve:
            cause = "The nodes have new indices, which makes it impossible"
        warnings.warn(f"{cause} to keep pairs out of training.", stacklevel=1)
    print(to_json(report) if arguments.json else _reports.evaluation(report))


def evaluate(arguments: Namespace) -> None:
    saved = embedding.load(arguments.embedding)
    pairs: Any = "all" if arguments.all_pairs else "held out"
    if arguments.pairs:
        pairs = _pairs_in(arguments.pairs, saved._names)
    report = saved.evaluate(_read(arguments), pairs, among=_among(arguments, saved._names))
    print(to_json(report) if arguments.json else _reports.evaluation(report))


def query(arguments: Namespace) -> None:
    saved = embedding.load(arguments.embedding)
    listed = read_pairs(arguments.pairs, saved._names) if arguments.pairs else []
    names = arguments.names + listed
    nodes = saved.index(names)
    if not names or (len(names) % 2 and not arguments.nearest):
        raise ValueError(
            "Name two nodes for each pair, or give --pairs FILE, or name some and --nearest K."
        )
    if arguments.among and not arguments.nearest:
        raise ValueError("--among limits the answers of --nearest, so give that too.")
    if arguments.nearest:
        count = min(arguments.nearest, saved.num_nodes)
        found = saved.nearest(nodes, count, among=_among(arguments, saved._names))[1]
        u, v = nodes[:, None].expand_as(found)[found >= 0], found[found >= 0]
    else:
        u, v = nodes.view(-1, 2).T

    numbers = {"distance": saved.distance(u, v, arguments.clamp)}
    if saved._contents.table is not None:
        numbers["lower"], numbers["upper"] = saved.bounds(u, v)
    ends = {"source": u, "target": v}
    columns = {key: [saved.names[k] for k in side.tolist()] for key, side in ends.items()}
    columns |= {key: _decimals(values.numpy()) for key, values in numbers.items()}
    rows = list(zip(*columns.values(), strict=True))
    if arguments.json:
        print(to_json([dict(zip(columns, row, strict=True)) for row in rows]))
    elif arguments.csv:
        write_csv(sys.stdout, [list(columns), *rows])
    else:
        print(aligned([list(columns), *rows]))


def _decimals(values: np.ndarray) -> Any:
    """Python floats with the shortest digits that give the same number back."""
    return values.astype(str).astype(np.float64).tolist()


def export(arguments: Namespace) -> None:
    saved, output = embedding.load(arguments.embedding), arguments.output
    arrays: dict[str, Any] = {name: t.numpy() for name, t in arrays_of(saved.points).items()}
    if arguments.features:
        arrays = {"features": saved._node_features.numpy()}
    flat = {name: array.reshape(saved.num_nodes, -1) for name, array in arrays.items()}
    header = ["name", "component"]
    header += [f"{name}_{k + 1}" for name, array in flat.items() for k in range(array.shape[1])]
    table = np.concatenate(list(flat.values()), 1)
    lines = zip(saved.names, saved.component.tolist(), table, strict=True)
    rows = chain([header], ([name, part, *_decimals(numbers)] for name, part, numbers in lines))
    if output is None:
        write_csv(sys.stdout, rows)
        return

    _check_output(output, arguments.embedding)
    if (suffix := Path(output).suffix.lower()) not in (".csv", ".npz"):
        raise ValueError(f"The output must end in .csv or .npz, unlike {output}.")
    with replacing(output) as draft:
        if suffix == ".csv":
            with draft.open("w", encoding="utf-8-sig", newline="") as text:
                write_csv(text, rows)
            return
        for key in ("alpha", "scale", "unit"):
            arrays[f"decoder_{key}"] = getattr(saved.decoder, key).detach().numpy()
        with draft.open("wb") as file:
            np.savez(file, name=np.array(saved.names), component=saved.component.numpy(), **arrays)


def plot(arguments: Namespace) -> None:
    from matplotlib.figure import Figure

    _check_output(arguments.output, arguments.embedding, arguments.graph)
    if Path(arguments.output).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"The output must end in .png, .svg or .pdf, unlike {arguments.output}.")
    saved = embedding.load(arguments.embedding)
    graph = saved._distances(_read(arguments))
    has_densities = isinstance(saved.points, GaussianMixture) and saved.points.dim == 1
    kinds = arguments.kind or [kind for kind in PLOTS if has_densities or kind != "densities"]
    across = min(3, len(kinds))
    down = -(-len(kinds) // across)
    height = max(3.9, drawing_height(graph)) if kinds == ["node-errors"] else 3.9 * down
    figure = Figure(figsize=(4.8 * across, height), layout="constrained")
    for k, kind in enumerate(kinds):
        ax = figure.add_subplot(down, across, k + 1)
        if kind == "densities":
            path = shortest_path(graph, arguments.path and saved.index(arguments.path).tolist())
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


def info(arguments: Namespace) -> None:
    found = benchmark.describe(_read(arguments), num_landmarks=arguments.num_landmarks)
    print(to_json(found) if arguments.json else _reports.facts(found))


def bench(arguments: Namespace) -> None:
    reading = _reading(arguments)
    results = benchmark.compare(
        {name: named_graph(name, arguments.local, **reading) for name in arguments.graphs},
        arguments.spaces,
        seeds=range(arguments.seeds),
        pairs="all" if arguments.all_pairs else "held out",
        search=not arguments.no_search,
        progress=True,
        **_picked(arguments, (*_TRAINING, "floats", "output")),
    )
    print(to_json(results.summary()) if arguments.json else results)
