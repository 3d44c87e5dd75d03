"""The fits of one graph, and the store that lets a stopped comparison resume."""

import copy
import hashlib
import inspect
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from pyg_gmembed._evaluation.point_index import PointIndex
from pyg_gmembed._evaluation.report import edge_scores
from pyg_gmembed._evaluation.scored_pairs import Selection
from pyg_gmembed._landmarks.choice import choose_landmarks
from pyg_gmembed._support.atomic import replacing
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.isolation import seeded_globally, training_settings
from pyg_gmembed.benchmark import _rivals
from pyg_gmembed.benchmark._methods import Method, method_input, method_scores
from pyg_gmembed.benchmark._tables import FORMS
from pyg_gmembed.distances import Distances
from pyg_gmembed.fitting import fit
from pyg_gmembed.spaces import Normed, Space

_SEARCH = ((1.0, 1.0), (3.0, 1.0), (1.0, 4.0), (3.0, 4.0))  # lr_scale and init_scale
_WORST_CASE_SEARCH = ((1.0, 1.0), (1.0, 3.0), (1.0, 8.0))  # its steps have no learning rate

UNTRAINED = ("constant", "bounds")


@dataclass(frozen=True)
class Settings:
    alpha: float | str
    refine: bool | str
    near: float | None
    steps: int | None
    num_landmarks: int
    objective: str


class Store:
    """Finished rows, each in a file that is named by a hash of all that it depends on."""

    def __init__(self, output: str | PathLike[str] | None) -> None:
        self._folder = None if output is None else Path(output) / "rows"
        self._rows: dict[str, dict[str, Any]] = {}
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)

    def get(self, key: Any, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        name = hashlib.sha256(json.dumps([_package_hash(), key]).encode()).hexdigest()[:32]
        path = self._folder / f"{name}.json" if self._folder else None
        if name not in self._rows and path and path.exists():
            self._rows[name] = json.loads(path.read_text())
        elif name not in self._rows:
            self._rows[name] = compute()
            if path:
                with replacing(path) as draft:
                    draft.write_text(json.dumps(self._rows[name]))
        return self._rows[name]


class Trials:
    """The fits of one graph."""

    def __init__(
        self, given: Any, distances: Distances, settings: Settings, held_out: bool, store: Store
    ) -> None:
        self._given = given
        self._last_judge: dict[int, _rivals.Judge] = {}
        self._distances = distances
        self._settings = settings
        self._held_out = held_out
        self._store = store
        graph = distances.fingerprint(choose_landmarks(distances, 4, "random").nodes)
        self._key = [graph, distances.num_nodes, asdict(settings), held_out]
        self._is_worst_case = settings.objective == "worst"
        self._measure = "worst_case_distortion" if self._is_worst_case else "mean_distortion"

    def rows(
        self,
        rivals: dict[int, dict[str, Space | str]],
        methods: Mapping[str, Method],
        seeds: Sequence[int],
        search: bool,
    ) -> Iterator[dict[str, Any]]:
        """For each budget and seed: its spaces' rows, the methods', and the untrained ones."""
        for floats, spaces in rivals.items():
            for name, space in spaces.items():
                for row in self._best(space, floats, seeds, search):
                    yield {"space": name} | row | {"floats": floats}
            for name, seed in product(methods, seeds):
                row = self._of_method(name, methods[name], floats, seed)
                yield {"space": name} | row | {"floats": floats}
            for name, seed in product(UNTRAINED, seeds):
                key = [*self._key, name, seed, floats]
                row = self._store.get(key, partial(self._untrained, name, seed, floats))
                yield {"space": name} | row | {"floats": floats}

    def _best(
        self, space: Space | str, floats: int, seeds: Sequence[int], search: bool
    ) -> Iterator[dict[str, Any]]:
        """A row for each seed. ``space`` may be ``"auto"``, which needs the budget."""
        identity = [space, floats] if isinstance(space, str) else _identity(space)

        def row(seed: int, scales: tuple[float, float]) -> dict[str, Any]:
            key = [*self._key, identity, seed, scales]
            return self._store.get(key, partial(self._trained, space, floats, seed, scales))

        options = _WORST_CASE_SEARCH if self._is_worst_case else _SEARCH
        tried = options if search else options[:1]
        chosen = min(tried, key=lambda scales: row(seeds[0], scales)["validation"])
        yield from (row(seed, chosen) for seed in seeds)

    def _trained(
        self, space: Space | str, floats: int, seed: int, scales: tuple[float, float]
    ) -> dict[str, Any]:
        start = time.perf_counter()
        rate, scale = scales
        settings: dict[str, Any] = asdict(self._settings) | {"lr_scale": rate, "init_scale": scale}
        embedding = fit(
            self._distances, space, floats=floats, **settings, seed=seed, progress=False
        )
        seconds = time.perf_counter() - start
        state = embedding.state
        judge = _rivals.Judge(state, self._distances, self._held_out)
        choice = f"lr_scale {rate:g}, init_scale {scale:g}"
        return {
            "seed": seed,
            **judge.score(state.estimate),
            **edge_scores(state, self._distances, PointIndex(state), Selection(), state.estimate),
            "validation": judge.score(state.estimate, validates=True)[self._measure],
            "alpha": embedding.decoder.alpha.item(),
            "choice": f"{embedding.space}, {choice}" if space == "auto" else choice,
            "seconds": seconds,
            "bytes_per_node": state.raw[0].nbytes,
        }

    def _of_method(self, name: str, method: Method, floats: int, seed: int) -> dict[str, Any]:
        """Run a user's method. Its row is never stored, as its code may change between runs."""
        data = method_input(self._given, self._distances)
        row = {"seed": seed, "alpha": None, "bytes_per_node": None}
        try:
            return row | method_scores(method, data, floats, seed, self._judge(seed))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            warn(
                f"The method {name!r} failed with seed {seed}, so that seed has no scores. {cause}"
            )
            return row | dict.fromkeys([*FORMS, "seconds", "pairs"]) | {"error": cause}

    def _judge(self, seed: int) -> _rivals.Judge:
        """One step of fitting gives the landmarks and the held-out pairs that the spaces had."""
        if seed in self._last_judge:
            return self._last_judge[seed]
        options: dict[str, Any] = asdict(self._settings) | {
            "refine": False,
            "steps": 1,
            "progress": False,
        }
        blank = fit(self._distances, Normed(1), seed=seed, **options)
        self._last_judge = {seed: _rivals.Judge(blank.state, self._distances, self._held_out)}
        return self._last_judge[seed]

    def _untrained(self, name: str, seed: int, floats: int) -> dict[str, Any]:
        judge = self._judge(seed)
        if name == "constant":
            scores = _rivals.best_constant(judge, seed)
        else:
            scores = _rivals.landmark_bounds(judge, 4 * floats, self._measure)
        return {"seed": seed, "map": None, "alpha": None} | scores


@cache
def _package_hash() -> str:
    """The package's own code, which changes more often than its version."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _identity(space: Space) -> list[Any]:
    """A space's settings, its starting parameters, its code and its behaviour.

    Python finds no code for a notebook's class, and a class's own may call code elsewhere.
    """
    code = []
    for kind in type(space).__mro__[: type(space).__mro__.index(Space)]:
        try:
            code.append(inspect.getsource(kind))
        except (OSError, TypeError):
            code.append(kind.__qualname__)
    state = [value.tolist() for value in space.state_dict().values()]
    return [code, space.config(), state, _behaviour(space)]


def _behaviour(space: Space) -> list[str]:
    """Distances and gradients at fixed points of several sizes, to five digits."""
    with seeded_globally(0), training_settings():
        raw = torch.randn(32, space.num_floats) * torch.logspace(-2, 1.5, 32)[:, None]
        space = copy.deepcopy(space)
        distance = space.distance(
            space.project(raw.requires_grad_()), torch.arange(32).view(16, 2).T
        )
        (gradient,) = torch.autograd.grad(distance.sum(), raw)
    return [f"{value:.4e}" for value in (*distance.tolist(), *gradient.norm(dim=1).tolist())]
