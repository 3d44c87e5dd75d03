"""The rows of one graph: spaces, a user's methods and baselines, all scored on the same pairs."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gmembed._support.checks import as_float64
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.files import replacing
from pyg_gmembed.benchmark._results import BASELINES, FORMS, Row
from pyg_gmembed.distances import Distances, GraphDistances
from pyg_gmembed.distances.bounds import LandmarkTable
from pyg_gmembed.distances.ladder import Ladder
from pyg_gmembed.distances.landmarks import choose_landmarks
from pyg_gmembed.embedding.nearest import PointIndex
from pyg_gmembed.embedding.report import Breakdown, edge_scores, kind_of_pairs
from pyg_gmembed.embedding.scored_pairs import Selection, is_unseen, scored_pairs
from pyg_gmembed.embedding.state import EmbeddingState
from pyg_gmembed.metrics import MeanDistortionScore, WorstCaseDistortionScore
from pyg_gmembed.spaces import BUILT_IN, Normed, Space
from pyg_gmembed.training import fit

_SEARCH = ((1.0, 1.0), (3.0, 1.0), (1.0, 4.0), (3.0, 4.0))  # lr_scale and init_scale
_WORST_CASE_SEARCH = ((1.0, 1.0), (1.0, 3.0), (1.0, 8.0))  # its steps have no learning rate
_PAIRS = 1 << 20  # that a user's method is asked for at once

Estimate = Callable[[Tensor], Tensor]  # of [2, P] pairs
Method = Callable[[Any, int, int], Callable[[Tensor, Tensor], Any]]


class Trials:
    """The rows of one graph. ``settings`` are the arguments of `fit` that all spaces share.

    With a ``folder``, each finished row is a file there, named by a hash of all that it depends on,
    so that a stopped comparison can resume.
    """

    def __init__(
        self,
        given: Any,
        distances: Distances,
        settings: dict[str, Any],
        held_out: bool,
        folder: Path | None,
    ) -> None:
        self._given = given
        self._distances = distances
        self._settings: dict[str, Any] = settings | {"progress": False}
        self._held_out = held_out
        self._folder = folder
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        self._finished: dict[str, Row] = {}
        self._last_scorer: dict[int, _Scorer] = {}
        graph = distances.fingerprint(choose_landmarks(distances, 4, "random").nodes)
        self._key = [_package_hash(), graph, distances.num_nodes, settings, held_out]
        self._is_worst_case = settings["objective"] == "worst"
        self._measure = "worst_case_distortion" if self._is_worst_case else "mean_distortion"

    def rows(
        self,
        budgets: dict[int, dict[str, Space | str]],
        methods: Mapping[str, Method],
        seeds: Sequence[int],
        search: bool,
    ) -> Iterator[Row]:
        """For each budget and seed: its spaces' rows, the methods', and the baselines'."""
        for floats, spaces in budgets.items():
            for name, space in spaces.items():
                for row in self._tuned(space, floats, seeds, search):
                    yield {"space": name} | row | {"floats": floats}
            for name, seed in product(methods, seeds):
                row = self._of_method(name, methods[name], floats, seed)
                yield {"space": name} | row | {"floats": floats}
            for name, seed in product(BASELINES, seeds):
                compute = partial(self._of_baseline, name, floats, seed)
                row = self._cached([name, floats, seed], compute)
                yield {"space": name} | row | {"floats": floats}

    def _cached(self, key: list[Any], compute: Callable[[], Row]) -> Row:
        name = hashlib.sha256(json.dumps([*self._key, *key]).encode()).hexdigest()[:32]
        if name in self._finished:
            return self._finished[name]
        path = self._folder / f"{name}.json" if self._folder else None
        if path and path.exists():
            return json.loads(path.read_text())
        row = self._finished[name] = compute()
        if path:
            with replacing(path) as draft:
                draft.write_text(json.dumps(row))
        return row

    def _tuned(
        self, space: Space | str, floats: int, seeds: Sequence[int], search: bool
    ) -> Iterator[Row]:
        """A space's row for each seed, at the scales best for the first seed's validation."""
        identity = _identity(space, floats)

        @cache
        def row(seed: int, scales: tuple[float, float]) -> Row:
            compute = partial(self._of_space, space, floats, seed, scales)
            return self._cached([identity, seed, scales], compute) if identity else compute()

        options = _WORST_CASE_SEARCH if self._is_worst_case else _SEARCH
        tried = options if search else options[:1]
        chosen = min(tried, key=lambda scales: row(seeds[0], scales)["validation"])
        yield from (row(seed, chosen) for seed in seeds)

    def _of_space(
        self, space: Space | str, floats: int, seed: int, scales: tuple[float, float]
    ) -> Row:
        start = time.perf_counter()
        rate, scale = scales
        settings: dict[str, Any] = self._settings | {"lr_scale": rate, "init_scale": scale}
        embedding = fit(self._distances, space, floats=floats, **settings, seed=seed)
        seconds = time.perf_counter() - start
        state = embedding.state
        scorer = _Scorer(state, self._distances, self._held_out)
        choice = f"lr_scale {rate:g}, init_scale {scale:g}"
        return {
            "seed": seed,
            **scorer.score(state.estimate),
            **edge_scores(state, self._distances, PointIndex(state), Selection(), state.estimate),
            "validation": scorer.score(state.estimate, validates=True)[self._measure],
            "alpha": embedding.decoder.alpha.item(),
            "choice": f"{embedding.space}, {choice}" if space == "auto" else choice,
            "seconds": seconds,
            "bytes_per_node": state.raw[0].nbytes,
        }

    def _of_method(self, name: str, method: Method, floats: int, seed: int) -> Row:
        """Run a user's method. Its row is never stored, as its code may change between runs."""
        data = _method_input(self._given, self._distances)
        row = {"seed": seed, "alpha": None, "bytes_per_node": None}
        try:
            return row | _method_scores(method, data, floats, seed, self._scorer(seed))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            warn(
                f"The method {name!r} failed with seed {seed}, so that seed has no scores. {cause}"
            )
            return row | dict.fromkeys([*FORMS, "seconds", "pairs"]) | {"error": cause}

    def _scorer(self, seed: int) -> "_Scorer":
        """Scores on the pairs that the spaces had with this seed, which a fit of one step finds."""
        if seed not in self._last_scorer:  # only one is kept, as it holds millions of pairs
            settings: dict[str, Any] = self._settings | {"refine": False, "steps": 1}
            state = fit(self._distances, Normed(1), seed=seed, **settings).state
            self._last_scorer = {seed: _Scorer(state, self._distances, self._held_out)}
        return self._last_scorer[seed]

    def _of_baseline(self, name: str, floats: int, seed: int) -> Row:
        scorer = self._scorer(seed)
        if name == "constant":
            scores = _best_constant(scorer, seed)
        else:
            scores = _landmark_bounds(scorer, 4 * floats, self._measure)
        return {"seed": seed, "map": None, "alpha": None} | scores


@cache
def _package_hash() -> str:
    """A hash of the package's own code, which changes more often than its version."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _identity(space: Space | str, floats: int) -> list[Any] | None:
    """A space's settings and starting parameters, or None if it runs code of the user's."""
    if isinstance(space, str):
        return [space, floats]
    if any(isinstance(part, Space) and type(part) not in BUILT_IN for part in space.modules()):
        return None
    return [repr(space), [value.tolist() for value in space.state_dict().values()]]


class _Scorer:
    """Scores estimates on a fit's held-out pairs: one half for validation, and the other for test.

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

    def score(self, estimate: Estimate, validates: bool = False) -> Row:
        """An estimate's errors. Its worst case is at α = 1, whatever a decoder's own α is."""
        mean, worst_case = MeanDistortionScore(), WorstCaseDistortionScore()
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


def _best_constant(scorer: _Scorer, seed: int) -> Row:
    """The scores of the constant c that minimises the mean of abs(c / d − 1) on training pairs.

    It is the median of the distances d, weighted by 1/d.
    """
    start = time.perf_counter()
    ladder = Ladder(scorer.distances, near=0, holdout=scorer.state.history.holdout, seed=seed)
    (uniform,) = ladder.draw(0, 1 << 18)
    dist = uniform.pair_dist.sort().values
    mass = (1 / dist.double()).cumsum(0)
    constant = dist[torch.searchsorted(mass, mass[-1] / 2)]
    cost = {"seconds": time.perf_counter() - start, "bytes_per_node": 0}
    return scorer.score(lambda ends: constant.expand(ends.size(1))) | cost


def _landmark_bounds(scorer: _Scorer, budget: int, measure: str) -> Row:
    """The best bound and strategy by ``measure``, from the landmarks that ``budget`` bytes hold."""
    state, distances = scorer.state, scorer.distances
    count = max(1, budget // state.landmarks.require_dist().element_size())
    trials = []
    for strategy in ["farthest", "auto", *["degree"] * (distances.edges() is not None)]:
        start = time.perf_counter()
        table = LandmarkTable.choose(distances, count, strategy, holdout=state.history.holdout)
        size = table.require_dist()[0].nbytes
        cost = {"seconds": time.perf_counter() - start, "bytes_per_node": size}
        for side, name in enumerate(("lower", "upper")):

            def bound(ends: Tensor, side: int = side, table: LandmarkTable = table) -> Tensor:
                return replace(state, landmarks=table, exact=None).bounds(ends)[side]

            choice = f"{name} bound, {count} {strategy} landmarks"
            trials.append((scorer.score(bound, validates=True)[measure], choice, bound, cost))
    _, choice, best, cost = min(trials, key=lambda trial: trial[:2])
    return scorer.score(best) | cost | {"choice": choice}


def _method_input(given: Any, distances: Distances) -> Data | Distances:
    """A method's own copy of the graph as it is scored, with the nodes' original attributes."""
    if not isinstance(distances, GraphDistances):
        return distances
    data = Data(edge_index=distances.edges(), num_nodes=distances.num_nodes)
    data.edge_length = distances.edge_lengths() if distances.has_lengths else None
    data.directed = distances.directed
    if isinstance(original := getattr(given, "data", given), Data):
        names = (name for name in original.node_attrs() if name not in data and "edge" not in name)
        data.update({name: original[name] for name in names})
    data.is_zone = None if distances.is_zone is None else torch.tensor(distances.is_zone)
    return data.clone()


def _method_scores(
    method: Method, data: Data | Distances, floats: int, seed: int, scorer: _Scorer
) -> Row:
    """Build a user's estimate, check what it returns, and score it as a space's is scored."""
    start = time.perf_counter()
    function = method(data, floats, seed)
    seconds = time.perf_counter() - start
    if not callable(function):
        raise TypeError(f"it must return a function of (u, v), not a {type(function).__name__}")

    @torch.no_grad()
    def estimate(ends: Tensor) -> Tensor:
        found = as_float64(function(*ends.clone())).float()
        if found.shape != ends.shape[1:]:
            raise ValueError(f"it gave the shape {list(found.shape)} for {ends.size(1)} pairs")
        if not (found[scorer.state.has_path(ends) & (ends[0] != ends[1])] >= 0).all():
            raise ValueError("an estimate is NaN or negative")
        return found

    index = _BruteForceIndex(estimate, scorer.state)
    near = edge_scores(scorer.state, scorer.distances, index, Selection(), estimate)
    return scorer.score(estimate) | near | {"seconds": seconds}


class _BruteForceIndex:
    """The searches of a `PointIndex`, for a method that has estimates and no points."""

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
