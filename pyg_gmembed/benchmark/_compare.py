"""Comparing spaces: every graph with every space, budget and seed."""

import operator
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from pyg_gmembed import datasets
from pyg_gmembed._support.files import escaped
from pyg_gmembed.benchmark._results import BASELINES, Results
from pyg_gmembed.benchmark._trials import Method, Trials
from pyg_gmembed.distances import Distances, GraphLike, SphereDistances, as_distances
from pyg_gmembed.io import read_either
from pyg_gmembed.io.graph import LENGTH_ATTR
from pyg_gmembed.spaces import COMPARED, DIRECTED, Space, candidates, named_space

GraphOrName: TypeAlias = GraphLike | str | PathLike[str]
Graphs = Sequence[GraphOrName] | Mapping[str, GraphOrName]

_NAME = (str, PathLike)
_GENERATORS: dict[str, Callable[..., Any]] = {
    "tree": datasets.BalancedTree,
    "random-tree": lambda n: datasets.RandomTree(n),
    "weighted-tree": lambda n: datasets.RandomTree(n, lengths=(0.1, 1.0)),
    "sextet": datasets.SextetGraph,
    "lps": datasets.LPSGraph,
    "margulis": datasets.MargulisGraph,
    "regular": datasets.RandomRegularGraph,
    "friendship": datasets.FriendshipGraph,
    "bipartite": datasets.CompleteBipartiteGraph,
    "cocktail": datasets.CocktailPartyGraph,
    "wheel": datasets.WheelGraph,
    "gnm": datasets.RandomGraph,
    "acyclic": datasets.RandomAcyclicGraph,
    "sphere-graph": datasets.SphereGraph,
    "sphere": lambda n, dim: [SphereDistances(datasets.SphereGraph(n, dim, 0)[0].pos)],
}


def compare(
    graphs: Graphs,
    spaces: Sequence[str | Space] | None = None,
    *,
    methods: Mapping[str, Method] | None = None,
    floats: int | Sequence[int] = 15,
    seeds: Sequence[int] = (0, 1, 2),
    alpha: float | str = "learn",
    refine: bool = True,
    near: float | None = None,
    steps: int | None = None,
    num_landmarks: int = 64,
    pairs: str = "held out",
    search: bool = True,
    length_attr: str | None = LENGTH_ATTR,
    local: str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    progress: bool = False,
    objective: str = "balanced",
    directed: bool | None = None,
) -> Results:
    """Fit every space to every graph with the same objective, training pairs and freedom in α.

    Each is scored on its points alone. Two more rows need no training: the best constant, and the
    best landmark bound that takes as many bytes. The worst case is that of the estimates, which is
    to say at α = 1. The arguments that are not listed are those of `fit`.

    Args:
        graphs: Built-in names such as ``"power"`` or ``"sextet:17"``, files, or whatever `fit`
            takes. A mapping gives them labels.
        spaces: `Space` objects, or the names that `fit` takes. docs/command.md lists them.
            By default six, and three one-sided ones too for a directed graph.
        methods: Your own, by their labels. ``method(data, floats, seed)`` returns a function that
            estimates the ``[P]`` distances from the nodes ``u`` to the nodes ``v``. ``data`` is a
            ``Data``, with ``edge_length`` unless hops count, or else the `Distances` that were
            given. One that fails gets a warning, and a row with its ``"error"``.
        floats: The budget for a node, or several. A named space takes as much of each as it can,
            and an object joins each one that holds it.
        seeds: Each space is fitted once with each.
        pairs: ``"held out"`` or ``"all"``, as in `Embedding.evaluate`.
        search: Try two learning rates and two initial scales for each space, with the first seed,
            and keep the best on validation pairs, which ``"held out"`` leaves out. The worst case
            has no pairs left out, and three scales are tried for it.
        local: A folder with the real graphs, in place of downloading them.
        output: A folder for the results. Each finished fit is kept there, and a later call reuses
            those whose graph and settings are the same. Your own ``methods`` are always run again.
        progress: Whether to report each fit on stderr.

    Returns:
        Every row, with methods that make tables and figures.

    >>> results = compare(["tree:2,2"], ["linf"], floats=4, seeds=[0], steps=20, search=False)
    >>> [row["space"] for row in results.summary()]
    ['linf', 'constant', 'bounds']
    """
    if pairs not in ("held out", "all"):
        raise ValueError(f"'pairs' must be 'held out' or 'all', not {pairs!r}.")
    usual, added = (COMPARED, DIRECTED) if spaces is None else (spaces, ())
    methods = _checked_methods(methods or {}, usual)
    if isinstance(graphs, str) or not (len(graphs) and (len(usual) or methods) and len(seeds)):
        raise ValueError("Give lists of graphs, of spaces and of seeds, none of them empty.")
    seeds = [operator.index(seed) for seed in seeds]
    budgets = {False: _by_budget(usual, floats), True: _by_budget([*added, *usual], floats)}
    loaded = _load(graphs, local, length_attr, directed)

    settings = {
        "alpha": alpha,
        "refine": refine,
        "near": near,
        "steps": None if steps is None else operator.index(steps),
        "num_landmarks": operator.index(num_landmarks),
        "objective": objective,
    }
    folder = None if output is None else Path(output, "rows")
    rows = []
    for label, (given, distances) in loaded.items():
        trials = Trials(given, distances, settings, pairs == "held out", folder)
        for row in trials.rows(budgets[distances.directed], methods, seeds, search):
            rows.append({"graph": label, "nodes": distances.num_nodes} | row)
            if progress:
                _print_progress(rows[-1])
    results = Results(rows)
    if output is not None:
        results.save(output)
    return results


def _print_progress(row: dict[str, Any]) -> None:
    outcome = row.get("error") or f"{row['mean_distortion']:.4f}"
    line = f"{row['graph']}, {row['space']}, seed {row['seed']}: {outcome}"
    print(escaped(line), file=sys.stderr)


def _checked_methods(methods: Mapping[str, Method], spaces: Sequence[Any]) -> dict[str, Method]:
    cure = "Give a method of your own as methods={'label': function}."
    if isinstance(spaces, Mapping) or callable(spaces):
        raise TypeError(f"'spaces' must be a list of names and Space objects. {cure}")
    for space in spaces:
        if not isinstance(space, str | Space):
            raise TypeError(f"A {type(space).__name__} is no Space and no name of one. {cure}")
    if not isinstance(methods, Mapping) or not all(map(callable, methods.values())):
        raise TypeError(f"'methods' must map labels to functions of (data, floats, seed). {cure}")
    taken = {*BASELINES, *DIRECTED, *(own if isinstance(own, str) else repr(own) for own in spaces)}
    if clashes := taken & set(methods):
        raise ValueError(f"Another row has the label {clashes.pop()!r}, so rename that method.")
    return {str(name): method for name, method in methods.items()}


def _by_budget(
    spaces: Sequence[str | Space], floats: int | Sequence[int]
) -> dict[int, dict[str, Space | str]]:
    """For each budget, the spaces that it holds."""
    budgets = [operator.index(n) for n in (floats if isinstance(floats, Iterable) else [floats])]
    if not budgets:
        raise ValueError("'floats' lists no budget.")
    for space in spaces:
        if isinstance(space, Space) and space.num_floats > max(budgets):
            raise ValueError(
                f"{space} takes {space.num_floats} floats, and the budget is {max(budgets)}."
            )
    return {budget: _within(spaces, budget) for budget in budgets}


def _within(spaces: Sequence[str | Space], floats: int) -> dict[str, Space | str]:
    """The spaces that a budget holds, by their labels. Only ``"auto"`` stays a name."""
    found: dict[str, Space | str] = {}
    for space in spaces:
        if space == "auto":
            candidates(floats)  # too small a budget is an error before any training
            found["auto"] = "auto"
        elif isinstance(space, str):
            found[space] = named_space(space, floats)
        elif space.num_floats <= floats:
            found[repr(space)] = space
    return found


def _load(
    graphs: Graphs,
    local: str | PathLike[str] | None,
    length_attr: str | None,
    directed: bool | None,
) -> dict[str, tuple[Any, Distances]]:
    """Each graph and its distances by label. A bad graph is found before any training."""

    if not isinstance(graphs, Mapping):
        graphs = {str(g) if isinstance(g, _NAME) else f"graph {k}": g for k, g in enumerate(graphs)}
    loaded = {}
    for label, graph in graphs.items():
        given = named_graph(graph, local, directed=directed) if isinstance(graph, _NAME) else graph
        loaded[label] = given, as_distances(given, length_attr, directed)
    return loaded


def named_graph(name: str | PathLike[str], local: Any, **reading: Any) -> Any:
    """A real graph, a generated one such as ``sextet:17``, or a file."""
    kind, _, sizes = str(name).partition(":")
    if Path(name).is_file():
        return read_either(name, **reading)
    if name in datasets.catalogue():
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pyg_gmembed"
        return datasets.RealGraph(cache, str(name), local=local)[0]
    if kind not in _GENERATORS:
        known = ", ".join([*datasets.catalogue(), *(f"{kind}:…" for kind in _GENERATORS)])
        raise ValueError(
            f"{str(name)!r} is neither a file nor a built-in graph. Those are: {known}."
        )
    arguments = [int(size) if size.isdecimal() else size for size in sizes.split(",")]
    try:
        return _GENERATORS[kind](*arguments)[0]
    except TypeError:
        raise ValueError(
            f"{name!r} has the wrong number of sizes. An example is tree:2,6."
        ) from None
