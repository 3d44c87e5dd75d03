"""Graphs × spaces × seeds."""

import operator
import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from pyg_gmembed._integers import python_integers
from pyg_gmembed.benchmark._names import named_graph
from pyg_gmembed.benchmark._results import Results
from pyg_gmembed.benchmark._trials import Settings, Store, Trials
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances._edges import LENGTH_ATTR
from pyg_gmembed.embedding._input import as_distances
from pyg_gmembed.spaces import Space
from pyg_gmembed.spaces._names import SPACES, named_space


@python_integers
def compare(
    graphs: Sequence[Any] | Mapping[str, Any],
    spaces: Sequence[str | Space] = tuple(SPACES),
    *,
    floats: int = 15,
    seeds: Sequence[int] = (0, 1, 2),
    alpha: float | str = "learn",
    refine: bool | str = "auto",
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
) -> Results:
    """Fit every space to every graph with the same objective, ladder of pairs and freedom in α.

    Two more rows need no training: the best constant, and the best landmark bound that takes as
    many bytes. The arguments that are not listed are those of `fit`.

    Args:
        graphs: Built-in names such as ``"power"`` or ``"sextet:17"``, files, or whatever `fit`
            takes. A mapping gives them labels.
        spaces: Any of mixture, mixture8, euclidean, l1, linf and hyperbolic, or `Space` objects.
        floats: The budget for a node. A named space takes as much of it as it can.
        pairs: ``"held out"`` or ``"all"``, as in `Embedding.evaluate`.
        search: Try two learning rates and two initial scales for each space, with the first seed,
            and keep the best on validation pairs, which ``"held out"`` leaves out.
        local: A folder with the real graphs, in place of downloading them.
        output: A folder for the results. Each finished fit is kept there, and a later call reuses
            those whose graph and settings are the same.
        progress: Whether to report each fit on stderr.
    """
    if pairs not in ("held out", "all"):
        raise ValueError(f"'pairs' must be 'held out' or 'all', not {pairs!r}.")
    if isinstance(graphs, str) or not (len(graphs) and len(spaces) and len(seeds)):
        raise ValueError(
            "Give a list of graphs, one of spaces and one of seeds, none of them empty."
        )
    seeds = [operator.index(seed) for seed in seeds]
    rivals = {
        s if isinstance(s, str) else repr(s): named_space(s, floats) if isinstance(s, str) else s
        for s in spaces
    }
    for label, space in rivals.items():
        if space.num_floats > floats:
            raise ValueError(
                f"{label} takes {space.num_floats} floats, and the budget is {floats}."
            )
    loaded = _load(graphs, local, length_attr)

    settings = Settings(alpha, refine, near, steps, num_landmarks, objective)
    store, rows = Store(output), []
    for label, distances in loaded.items():
        trials = Trials(distances, settings, pairs == "held out", store)
        found = {name: trials.best(space, seeds, search) for name, space in rivals.items()}
        found |= {name: trials.untrained(name, seeds, floats) for name in ("constant", "bounds")}
        for name, pending in found.items():
            for row in pending:
                rows.append({"graph": label, "nodes": distances.num_nodes, "space": name, **row})
                if progress:
                    line = f"{label}, {name}, seed {row['seed']}: {row['mean_distortion']:.4f}"
                    print(line, file=sys.stderr)
    results = Results(rows)
    if output is not None:
        results.save(output)
    return results


def _load(graphs: Any, local: Any, length_attr: str | None) -> dict[str, Distances]:
    """Each graph's distances by its label, so that a bad graph is found before any training."""

    def is_named(graph: Any) -> bool:
        return isinstance(graph, str | PathLike)

    if not isinstance(graphs, Mapping):
        graphs = {str(g) if is_named(g) else f"graph {k}": g for k, g in enumerate(graphs)}
    return {
        label: as_distances(named_graph(graph, local) if is_named(graph) else graph, length_attr)
        for label, graph in graphs.items()
    }
