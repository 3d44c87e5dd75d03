"""The rows of one graph: spaces, a user's methods and baselines, all scored on the same pairs."""

from __future__ import annotations

import copy
import hashlib
import inspect
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gmembed._evaluation.point_index import PointIndex
from pyg_gmembed._evaluation.report import edge_scores, kind_of_pairs
from pyg_gmembed._evaluation.scored_pairs import Selection, is_unseen, scored_pairs
from pyg_gmembed._evaluation.summaries import Breakdown
from pyg_gmembed._landmarks.choice import choose_landmarks
from pyg_gmembed._landmarks.table import LandmarkTable
from pyg_gmembed._sampling import Ladder
from pyg_gmembed._scores.ratios import MeanDistortion, WorstCaseDistortion
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.atomic import replacing
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.indices import as_float64
from pyg_gmembed._support.isolation import seeded_globally, training_settings
from pyg_gmembed.benchmark._results import FORMS
from pyg_gmembed.distances import Distances, GraphDistances
from pyg_gmembed.fitting import fit
from pyg_gmembed.spaces import Normed, Space

_SEARCH = ((1.0, 1.0), (3.0, 1.0), (1.0, 4.0), (3.0, 4.0))  # lr_scale and init_scale
_WORST_CASE_SEARCH = ((1.0, 1.0), (1.0, 3.0), (1.0, 8.0))  # its steps have no learning rate

BASELINES = ("constant", "bounds")

Estimate = Callable[[Tensor], Tensor]  # of [2, P] pairs

Method = Callable[[Any, int, int], Callable[[Tensor, Tensor], Any]]

_PAIRS = 1 << 20  # asked for at once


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
        self._last_judge: dict[int, _Scorer] = {}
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
            for name, seed in product(BASELINES, seeds):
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
        judge = _Scorer(state, self._distances, self._held_out)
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
        data = _method_input(self._given, self._distances)
        row = {"seed": seed, "alpha": None, "bytes_per_node": None}
        try:
            return row | _method_scores(method, data, floats, seed, self._judge(seed))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            warn(
                f"The method {name!r} failed with seed {seed}, so that seed has no scores. {cause}"
            )
            return row | dict.fromkeys([*FORMS, "seconds", "pairs"]) | {"error": cause}

    def _judge(self, seed: int) -> _Scorer:
        """One step of fitting gives the landmarks and the held-out pairs that the spaces had."""
        if seed in self._last_judge:
            return self._last_judge[seed]
        options: dict[str, Any] = asdict(self._settings) | {
            "refine": False,
            "steps": 1,
            "progress": False,
        }
        blank = fit(self._distances, Normed(1), seed=seed, **options)
        self._last_judge = {seed: _Scorer(blank.state, self._distances, self._held_out)}
        return self._last_judge[seed]

    def _untrained(self, name: str, seed: int, floats: int) -> dict[str, Any]:
        judge = self._judge(seed)
        if name == "constant":
            scores = _best_constant(judge, seed)
        else:
            scores = _landmark_bounds(judge, 4 * floats, self._measure)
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


class _Scorer:
    """One half of a fit's held-out pairs chooses settings, and the other is reported.

    A graph whose components are too small to have any uses all its pairs for both.
    """

    def __init__(self, state: EmbeddingState, distances: Distances, held_out: bool) -> None:
        self.state = state
        self.distances = distances
        can_hold_out = kind_of_pairs(state, Selection(True)) == "held out"
        test = Selection(held_out and can_hold_out)
        self._kind = kind_of_pairs(state, test)
        self._test = list(scored_pairs(state, distances, test))
        self._validation = list(
            scored_pairs(state, distances, Selection(can_hold_out, validates=True))
        )

    def score(self, estimate: Estimate, validates: bool = False) -> dict[str, Any]:
        """The worst case is that of the estimates, so at α = 1 whatever a decoder's own is."""
        mean, worst_case = MeanDistortion(), WorstCaseDistortion()
        breakdown = Breakdown(self.distances.num_nodes)
        for ends, true in self._validation if validates else self._test:
            guess = estimate(ends)
            mean.update(guess, true)
            worst_case.update(guess, true)
            breakdown.update(ends, guess, true, is_unseen(self.state, self.distances, ends))
        return {
            "pairs": self._kind,
            "mean_distortion": float(mean.compute()),
            "worst_case_distortion": float(worst_case.compute()),
            "by_distance": breakdown.by_distance(),
        }


def _best_constant(judge: _Scorer, seed: int) -> dict[str, Any]:
    """The median of training distances, weighted by 1/d, minimises the mean of abs(c / d − 1)."""
    start = time.perf_counter()
    ladder = Ladder(judge.distances, near=0, holdout=judge.state.history.holdout, seed=seed)
    (uniform,) = ladder.draw(0, 1 << 18)
    dist = uniform.pair_dist.sort().values
    mass = (1 / dist.double()).cumsum(0)
    constant = dist[torch.searchsorted(mass, mass[-1] / 2)]
    cost = {"seconds": time.perf_counter() - start, "bytes_per_node": 0}
    return judge.score(lambda ends: constant.expand(ends.size(1))) | cost


def _landmark_bounds(judge: _Scorer, budget: int, measure: str) -> dict[str, Any]:
    """The best bound and strategy by ``measure``, from the landmarks that ``budget`` bytes hold."""
    state, distances = judge.state, judge.distances
    count = max(1, budget // state.landmarks.require_dist().element_size())
    trials = []
    for strategy in ["farthest", "auto", *["degree"] * (distances.edges() is not None)]:
        start = time.perf_counter()
        table = LandmarkTable.choose(distances, count, strategy, holdout=state.history.holdout)
        size = table.require_dist()[0].nbytes
        cost = {"seconds": time.perf_counter() - start, "bytes_per_node": size}
        for side, name in enumerate(("lower", "upper")):

            def bound(ends: Tensor, side: int = side, table: LandmarkTable = table) -> Tensor:
                return replace(state, landmarks=table).bounds(ends)[side]

            choice = f"{name} bound, {count} {strategy} landmarks"
            trials.append((judge.score(bound, validates=True)[measure], choice, bound, cost))
    _, choice, best, cost = min(trials, key=lambda trial: trial[:2])
    return judge.score(best) | cost | {"choice": choice}


def _method_input(given: Any, distances: Distances) -> Data | Distances:
    """The graph as it is scored, with the node attributes that it came with."""
    if not isinstance(distances, GraphDistances):
        return distances
    data = Data(edge_index=distances.edges(), num_nodes=distances.num_nodes)
    data.edge_length = distances.edge_lengths() if distances.has_lengths else None
    data.directed = distances.directed
    if isinstance(original := getattr(given, "data", given), Data):
        names = (name for name in original.node_attrs() if name not in data and "edge" not in name)
        data.update({name: original[name] for name in names})
    data.is_zone = None if distances.is_zone is None else torch.tensor(distances.is_zone)
    return data


def _method_scores(
    method: Method, data: Data | Distances, floats: int, seed: int, judge: _Scorer
) -> dict[str, Any]:
    own = data.clone() if isinstance(data, Data) else data
    start = time.perf_counter()
    function = method(own, floats, seed)
    seconds = time.perf_counter() - start
    if not callable(function):
        raise TypeError(f"it must return a function of (u, v), not a {type(function).__name__}")

    @torch.no_grad()
    def estimate(ends: Tensor) -> Tensor:
        found = as_float64(function(*ends.clone())).float()
        if found.shape != ends.shape[1:]:
            raise ValueError(f"it gave the shape {list(found.shape)} for {ends.size(1)} pairs")
        if not (found[judge.state.has_path(ends) & (ends[0] != ends[1])] >= 0).all():
            raise ValueError("an estimate is NaN or negative")
        return found

    scan = _BruteForceIndex(estimate, judge.state)
    near = edge_scores(judge.state, judge.distances, scan, Selection(), estimate)
    return judge.score(estimate) | near | {"seconds": seconds}


class _BruteForceIndex:
    """What a `PointIndex` finds among points, from estimates alone."""

    def __init__(self, estimate: Estimate, state: EmbeddingState) -> None:
        self._estimate = estimate
        self._state = state

    def gaps(self, ends: Tensor) -> Tensor:
        found = torch.cat([self._estimate(part) for part in ends.split(_PAIRS, 1)])
        return found.masked_fill(~self._state.has_path(ends) | (ends[0] == ends[1]), torch.inf)

    def within(self, nodes: Tensor, radius: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        everyone = torch.arange(len(self._state.raw))
        size = max(1, _PAIRS // len(everyone))
        for part, limits in zip(nodes.split(size), radius.split(size), strict=True):
            rows = self.gaps(torch.cartesian_prod(part, everyone).T).view(len(part), -1)
            for row, limit in zip(rows, limits, strict=True):
                is_inside = row <= limit * (1 + 1e-5)  # another batch may round differently
                yield everyone[is_inside], row[is_inside]
