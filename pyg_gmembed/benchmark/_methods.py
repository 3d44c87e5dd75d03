"""A user's own method: what it is given, how it is scored, and what tells it from another."""

import inspect
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gmembed._evaluation.report import edge_scores
from pyg_gmembed._evaluation.scored_pairs import Selection
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.indices import as_float64
from pyg_gmembed.benchmark._rivals import Estimate, Judge
from pyg_gmembed.distances import Distances, GraphDistances

Method = Callable[[Any, int, int], Callable[[Tensor, Tensor], Any]]

_PAIRS = 1 << 20  # asked for at once


def method_input(given: Any, distances: Distances) -> Data | Distances:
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


def method_scores(
    method: Method, data: Data | Distances, floats: int, seed: int, judge: Judge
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

    scan = _Scan(estimate, judge.state)
    near = edge_scores(judge.state, judge.distances, scan, Selection(), estimate)
    return judge.score(estimate) | near | {"seconds": seconds}


class _Scan:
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


def method_identity(value: Any, depth: int = 6) -> Any:
    """A method's code, and the functions and plain settings that it refers to, as JSON values."""
    inner = partial(method_identity, depth=depth - 1)
    if depth == 0 or isinstance(value, str | bytes | int | float | None):
        return repr(value) if depth else None
    if isinstance(value, tuple):
        return list(map(inner, value))
    if isinstance(value, dict):
        return [[inner(key), inner(own)] for key, own in value.items()]
    if isinstance(value, partial):
        return [inner(value.func), repr(value.args), repr(value.keywords)]
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, inner(value.co_consts)]
    if inspect.ismethod(value):
        return inner((value.__func__, value.__self__))
    if inspect.isfunction(value):
        if _is_installed(value.__code__.co_filename) and not hasattr(value, "__wrapped__"):
            return value.__qualname__
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in _names_in(value.__code__)]
        parts = value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *used
        return list(map(inner, parts))
    if inspect.isclass(value):
        return [inner(own) for own in vars(value).values() if inspect.isfunction(own)]
    if inspect.ismodule(value):
        return _module_identity(value)
    return inner((type(value), vars(value))) if hasattr(value, "__dict__") else None


def _module_identity(module: ModuleType) -> list[int]:
    """Checksums of one of the user's own modules, and of those that it has imported."""
    checksums, waiting = {}, [module]
    while waiting:
        own = waiting.pop()
        file = getattr(own, "__file__", None) or ""
        is_known = own.__name__.partition(".")[0] in {*sys.stdlib_module_names, "pyg_gmembed"}
        if not (file in checksums or is_known or _is_installed(file)) and Path(file).is_file():
            checksums[file] = zlib.crc32(Path(file).read_bytes())
            waiting += filter(None, map(inspect.getmodule, vars(own).values()))
    return sorted(checksums.values())


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def _names_in(code: CodeType) -> list[str]:
    nested = (own for own in code.co_consts if isinstance(own, CodeType))
    return [*code.co_names, *(name for own in nested for name in _names_in(own))]
