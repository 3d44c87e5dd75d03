"""Graphs × spaces × seeds."""

import hashlib
import inspect
import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from pyg_gmembed import __version__
from pyg_gmembed._atomic import replacing
from pyg_gmembed.benchmark import _rivals
from pyg_gmembed.benchmark._names import SPACES, named_graph, named_space
from pyg_gmembed.benchmark._results import Results
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances._edges import LENGTH_ATTR
from pyg_gmembed.distances._landmarks import choose_landmarks
from pyg_gmembed.distances._pairs import MAX_SIDE
from pyg_gmembed.embedding import Embedding, fit
from pyg_gmembed.embedding._contents import fingerprint
from pyg_gmembed.embedding._evaluation import edge_scores
from pyg_gmembed.embedding._input import as_distances
from pyg_gmembed.spaces import Normed, Space

_SEARCH = ((1.0, 1.0), (3.0, 1.0), (1.0, 4.0), (3.0, 4.0))  # lr_scale and init_scale


@dataclass(frozen=True)
class _Settings:
    alpha: float | str
    refine: bool | str
    near: float | None
    steps: int | None
    num_landmarks: int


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
) -> Results:
    """Fit every space to every graph with the same encoder, pairs, steps and freedom in α.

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
    rivals = {
        s if isinstance(s, str) else repr(s): named_space(s, floats) if isinstance(s, str) else s
        for s in spaces
    }
    for label, space in rivals.items():
        if space.num_floats > floats:
            raise ValueError(
                f"{label} takes {space.num_floats} floats, and the budget is {floats}."
            )
    if not isinstance(graphs, Mapping):
        graphs = {
            str(g) if isinstance(g, str | PathLike) else f"graph {k}": g
            for k, g in enumerate(graphs)
        }
    loaded = {
        label: as_distances(
            named_graph(g, local) if isinstance(g, str | PathLike) else g, length_attr
        )
        for label, g in graphs.items()
    }

    settings, store, rows = _Settings(alpha, refine, near, steps, num_landmarks), _Store(output), []
    for label, distances in loaded.items():
        trial = _Trials(distances, settings, pairs == "held out", store)
        found = {name: trial.best(space, seeds, search) for name, space in rivals.items()}
        found |= {name: trial.untrained(name, seeds, floats) for name in ("constant", "bounds")}
        for name, pending in found.items():
            for row in pending:
                rows.append({"graph": label, "nodes": distances.num_nodes, "space": name, **row})
                if progress:
                    print(
                        f"{label}, {name}, seed {row['seed']}: {row['mean_distortion']:.4f}",
                        file=sys.stderr,
                    )
    results = Results(rows)
    if output is not None:
        results.save(output)
    return results


class _Store:
    """Finished rows, each in a file that is named by a hash of all that it depends on."""

    def __init__(self, output: str | PathLike[str] | None) -> None:
        self._folder = None if output is None else Path(output) / "rows"
        self._rows: dict[str, dict[str, Any]] = {}
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)

    def get(self, key: Any, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        name = hashlib.sha256(json.dumps([__version__, key]).encode()).hexdigest()[:32]
        path = self._folder / f"{name}.json" if self._folder else None
        if name not in self._rows and path and path.exists():
            self._rows[name] = json.loads(path.read_text())
        elif name not in self._rows:
            self._rows[name] = compute()
            if path:
                with replacing(path) as draft:
                    draft.write_text(json.dumps(self._rows[name]))
        return self._rows[name]


class _Trials:
    """The fits of one graph."""

    def __init__(
        self, distances: Distances, settings: _Settings, held_out: bool, store: _Store
    ) -> None:
        self._distances, self._settings, self._held_out, self._store = (
            distances,
            settings,
            held_out,
            store,
        )
        graph = fingerprint(distances, choose_landmarks(distances, 4, "random").nodes)
        self._key = [graph, distances.num_nodes, asdict(settings), held_out]

    def best(self, space: Space, seeds: Sequence[int], search: bool) -> Iterator[dict[str, Any]]:
        def row(seed: int, scales: tuple[float, float]) -> dict[str, Any]:
            key = [*self._key, _identity(space), seed, scales]
            return self._store.get(key, partial(self._trained, space, seed, scales))

        chosen = min(
            _SEARCH if search else _SEARCH[:1],
            key=lambda scales: row(seeds[0], scales)["validation"],
        )
        yield from (row(seed, chosen) for seed in seeds)

    def untrained(self, name: str, seeds: Sequence[int], floats: int) -> Iterator[dict[str, Any]]:
        for seed in seeds:
            yield self._store.get(
                [*self._key, name, seed, floats], partial(self._untrained, name, seed, floats)
            )

    def _row(self, embedding: Embedding, seed: int) -> dict[str, Any]:
        pairs = "all" if self._distances.num_nodes <= MAX_SIDE else "sampled"
        pairs = "held out" if self._held_out and embedding._contents.reserve >= 0 else pairs
        return {"seed": seed, "pairs": pairs, "map": None, "alpha": None}

    def _trained(self, space: Space, seed: int, scales: tuple[float, float]) -> dict[str, Any]:
        start, (rate, scale) = time.perf_counter(), scales
        embedding = fit(
            self._distances,
            space,
            **asdict(self._settings),
            lr_scale=rate,
            init_scale=scale,
            seed=seed,
            progress=False,
        )
        seconds, contents = time.perf_counter() - start, embedding._contents
        validation, test = _rivals.validation_and_test(contents, self._distances, self._held_out)
        alpha = float(embedding.decoder.alpha.detach())
        return {
            **self._row(embedding, seed),
            **_rivals.score(contents.estimate, test, alpha),
            **edge_scores(contents, self._distances, embedding._index, None),
            "validation": _rivals.score(contents.estimate, validation)["mean_distortion"],
            "alpha": alpha,
            "choice": f"lr_scale {rate:g}, init_scale {scale:g}",
            "seconds": seconds,
            "bytes_per_node": contents.raw[0].nbytes,
        }

    def _untrained(self, name: str, seed: int, floats: int) -> dict[str, Any]:
        # One step of fitting gives the landmarks and the reserved pairs that the others had.
        count = self._settings.num_landmarks
        blank = fit(
            self._distances, Normed(1), num_landmarks=count, steps=1, seed=seed, progress=False
        )
        contents, distances = blank._contents, self._distances
        validation, test = _rivals.validation_and_test(contents, distances, self._held_out)
        if name == "constant":
            return self._row(blank, seed) | _rivals.best_constant(contents, distances, test, seed)
        return self._row(blank, seed) | _rivals.landmark_bounds(
            contents, distances, validation, test, 4 * floats
        )


def _identity(space: Space) -> list[Any]:
    """A space's settings, its starting parameters and, where Python can find it, its code."""
    try:
        code = inspect.getsource(type(space))
    except (OSError, TypeError):
        code = type(space).__qualname__
    return [code, space.config(), [value.tolist() for value in space.state_dict().values()]]
