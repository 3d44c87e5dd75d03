"""Short names for graphs, as the command takes them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyg_gmembed import datasets
from pyg_gmembed.datasets import catalogue
from pyg_gmembed.distances import SphereDistances
from pyg_gmembed.io import read_either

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


def named_graph(name: str | os.PathLike[str], local: Any, **reading: Any) -> Any:
    """A real graph, a generated one such as ``sextet:17``, or a file."""
    kind, _, sizes = str(name).partition(":")
    if Path(name).is_file():
        return read_either(name, **reading)
    if name in catalogue():
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pyg_gmembed"
        return datasets.RealGraph(cache, str(name), local=local)[0]
    if kind not in _GENERATORS:
        known = ", ".join([*catalogue(), *(f"{kind}:…" for kind in _GENERATORS)])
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
