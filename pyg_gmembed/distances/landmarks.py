"""Choosing landmarks, and measuring each node's distances to its own component's.

A landmark gives a pair's exact distance if it lies on the pair's shortest path, or in line beyond
one end. Landmarks that are chosen by degree or by spread do so for the same few pairs again and
again. `covering_landmarks` takes the candidate that helps most, on a sample of pairs, given those
before it.

A directed graph's table has two columns a landmark: the distances from it, then those to it.
"""

import heapq
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pyg_gmembed._kernels import hashing
from pyg_gmembed._kernels.landmarks import component_landmarks, narrow_gaps
from pyg_gmembed._kernels.search import new_state
from pyg_gmembed._kernels.threads import run_parts
from pyg_gmembed._support.checks import Groups, as_count, as_seed
from pyg_gmembed._support.devices import to_float64
from pyg_gmembed.distances._distances import Distances

NO_PATH = 1e38  # longer than any distance, and unlike infinity it can be subtracted from itself

_MAX_ROWS = 1 << 16

STRATEGIES = ("farthest", "degree", "random")
_LARGE_COMPONENT = 4096  # from here on, a component's searches are shared among threads

# For `covering_landmarks`:
_KEPT_SHARE = 0.25  # of the landmarks, which stay as they were: training starts from the first ones
_LEAST_SHARE = 0.01  # of all pairs: a component with fewer keeps its landmarks
_SAMPLE = (512, 1024)  # nodes, among which all pairs count: one in 16, between these limits
_LEAST_SAMPLE = 128  # where searches are slow
_SEARCH_TIME = 3 * 10**9  # for the sample, in the unit of `Distances.row_cost`
_HUBS, _RANDOM = 512, 1024  # candidates
_USEFUL_GAP = 0.03  # a bound with a larger error does no better than the points


def both_ways(nodes: Tensor, width: int) -> Tensor:
    """Landmarks ``[..., L / 2]``, as the ``width`` columns that they fill."""
    return nodes.repeat_interleave(2, -1)[..., :width]


def from_and_to(rows: Tensor, directed: bool) -> tuple[Tensor, Tensor]:
    """The distances from each landmark and to it, with `NO_PATH` in place of −1."""
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32)).masked_fill(rows < 0, NO_PATH)
    if not directed:
        return rows, rows
    rows = torch.nn.functional.pad(rows, (0, rows.size(-1) % 2), value=NO_PATH)
    return rows[..., 0::2], rows[..., 1::2]


def bounds_between(first: Tensor, second: Tensor, directed: bool) -> tuple[Tensor, Tensor]:
    """The lower and the upper bounds from the nodes of some rows to those of others."""
    (from_first, to_first), (from_second, to_second) = (
        from_and_to(rows.float(), directed) for rows in (first, second)
    )
    gaps = (from_second - from_first).maximum(to_first - to_second)
    upper = (to_first + from_second).amin(-1)
    lower = gaps.where(gaps < NO_PATH / 2, 0).amax(-1).clamp(min=0)
    return lower, upper.where(upper < NO_PATH / 2, torch.inf)


def sample_rows(landmark_dist: Tensor) -> Tensor:
    """Evenly spaced rows in float64, so that a large or memory-mapped table is not read whole."""
    rows = to_float64(landmark_dist.detach()[:: max(1, len(landmark_dist) // _MAX_ROWS)])
    if not rows.isfinite().all():
        raise ValueError("Landmark distances must be finite, with −1 for no path.")
    return rows


def typical_distance(landmark_dist: Tensor) -> float:
    """The mean of the positive distances, or 1 if there are none."""
    rows = sample_rows(landmark_dist)
    return float(rows[rows > 0].mean()) if (rows > 0).any() else 1.0


def classical_scaling(
    table: Tensor,
    num_axes: int,
    power: float = 2.0,
    tie_break: float = 1e-8,
    by_position: bool = True,
) -> tuple[Tensor, Tensor]:
    """Coordinates whose squared Euclidean distances follow the true ones to the ``power``.

    The longest axis comes first, and those that a graph lacks are 0.

    Args:
        table: ``[G, N, L]`` float64 landmark distances of G graphs, padded with −1.
        num_axes: A.
        power: 2 suits flat graphs, and 1 suits trees but needs many more axes.
        tie_break: How unequally nodes count. Saved encoders rely on the value that they pass.
        by_position: Whether a node's weight follows its row's place, or else its row's values.

    Returns:
        The nodes' coordinates ``[G, N, A]``, and the landmarks' ``[G, L, A]``.
    """
    known = table >= 0
    product = -table.clamp(min=0).pow(power) / 2
    for axis in (1, 2):
        mean = product.sum(axis, keepdim=True) / known.sum(axis, keepdim=True).clamp(min=1)
        product = (product - mean) * known

    # Unequal weights settle equal variances and the axes' signs.
    position = torch.arange(table.size(1), dtype=table.dtype, device=table.device)
    phase = (position + 1).square()
    if not by_position:
        column = torch.arange(table.size(2), dtype=table.dtype, device=table.device)
        phase = (table.clamp(min=0) * (column + 2).sqrt() * 7).sum(2)
    weight = (known.any(2) * (1 + tie_break * phase.sin())).unsqueeze(-1)
    weight = weight / weight.sum(1, keepdim=True).clamp(min=1)
    variance, axes = torch.linalg.eigh(product.mT @ (weight * product))
    variance = variance.flip(-1)[:, None, :num_axes]
    axes = axes.flip(-1)[..., :num_axes]
    num_landmarks = known.any(1).sum(-1)[:, None, None]
    reach = (variance.clamp(min=1e-300) * num_landmarks).pow(0.25)
    is_real = variance > 1e-8 * variance[..., :1].clamp(min=1e-300)  # the others are rounding
    node = product @ axes / reach.clamp(min=1e-75)
    sign = (weight * node**3).sum(1, keepdim=True).sign() * is_real
    padding = (0, num_axes - axes.size(-1))
    return nn.functional.pad(node * sign, padding), nn.functional.pad(axes * reach * sign, padding)


class Landmarks(NamedTuple):
    nodes: Tensor  # [C, L]: each component's landmarks, padded with −1
    table: Tensor  # [N, L] float32, perhaps transposed: −1 where there is no landmark or path


def check_strategy(strategy: str) -> None:
    if strategy not in STRATEGIES:
        raise ValueError(f"The landmark strategy must be one of {STRATEGIES}, not {strategy!r}.")


def has_hubs(distances: Distances) -> bool:
    """Whether a node's neighbour has over twice the mean degree, as in social graphs."""
    degree = distances.degrees().astype(np.float64)
    if distances.directed:
        degree += distances.reversed().degrees()
    if distances.compressed is None or not degree.any():
        return False
    return bool((degree @ degree) / degree.sum() > 2 * degree[degree > 0].mean())


def suited_strategy(distances: Distances) -> str:
    """The strategy for a graph: hubs where paths run through them, else spread out."""
    return "degree" if has_hubs(distances) else "farthest"


def choose_landmarks(
    distances: Distances,
    count: int,
    strategy: str,
    seed: int = 0,
    allowed: Tensor | None = None,
    order: Groups | None = None,
    measures: bool = True,
) -> Landmarks:
    """Each component picks ``count`` of its ``allowed`` nodes, or of all if it has none allowed.

    Ties go to the first in ``order``, or to the lower index. A component's choice does not depend
    on the others. In a directed graph, each landmark fills two of the ``count`` columns. Unless
    it ``measures``, the table has no rows.
    """
    check_strategy(strategy)
    count = as_count(count, "num_landmarks")
    if not distances.directed:
        return _choose(distances, count, strategy, seed, allowed, order, measures)
    half = (count + 1) // 2
    allowed = _passable(distances, allowed, half)
    found = _choose(distances.undirected(), half, strategy, seed, allowed, order, False)
    nodes = both_ways(found.nodes, count)
    return Landmarks(nodes, measure_landmarks(distances, nodes) if measures else found.table)


def _passable(distances: Distances, allowed: Tensor | None, count: int) -> Tensor:
    """The ``allowed`` nodes that have arcs in and out, or all where a component has too few."""
    component = distances.components()
    allowed = torch.ones(len(component), dtype=torch.bool) if allowed is None else allowed
    has_both = torch.from_numpy(distances.degrees() * distances.reversed().degrees() > 0)
    has_enough = component.bincount((allowed & has_both).double()) >= count
    return allowed & (has_both | ~has_enough[component])


def _choose(
    distances: Distances,
    count: int,
    strategy: str,
    seed: int,
    allowed: Tensor | None,
    order: Groups | None,
    measures: bool,
) -> Landmarks:
    degrees = distances.degrees()
    if strategy == "degree" and not degrees.any() and distances.edges() is None:
        raise ValueError(f"{distances} has no edges, so no degrees: use 'farthest' or 'random'.")
    component = distances.components().numpy()
    groups = Groups.of(component) if order is None else order
    members, starts = groups
    owner = component[members]
    usable = np.ones(len(members), bool) if allowed is None else allowed.numpy()[members]
    usable |= (np.bincount(owner, usable) == 0)[owner]

    rank = np.arange(len(members)) - starts[owner]
    key = hashing.priorities(rank, as_seed(seed)) if strategy == "random" else -degrees[members]
    best = np.lexsort((key, ~usable, owner))
    kept = (rank < (1 if strategy == "farthest" else count)) & usable[best]
    chosen = np.full((len(starts) - 1, count), -1)
    chosen[owner[kept], rank[kept]] = best[kept]

    table = torch.empty(0, count)
    if measures or strategy == "farthest":
        table = _measure(distances, groups, chosen, usable, strategy == "farthest", measures)
    return Landmarks(torch.from_numpy(np.where(chosen < 0, -1, members[chosen])), table)


def measure_landmarks(distances: Distances, nodes: Tensor) -> Tensor:
    """The table for ``nodes`` ``[C, L]``, whose row c lies in component c or is −1."""
    groups = Groups.of(distances.components().numpy())
    chosen = np.where(nodes.numpy() < 0, -1, groups.members.argsort()[nodes.numpy()])
    everyone = np.ones(distances.num_nodes, bool)
    if not distances.directed:
        return _measure(distances, groups, chosen, everyone, spread=False)
    table = torch.empty(nodes.size(1), distances.num_nodes, dtype=torch.float32)
    for k, side in enumerate((distances, distances.reversed())[: len(table)]):
        table[k::2] = _measure(side, groups, chosen[:, k::2].copy(), everyone, spread=False).T
    return table.T


def _measure(
    distances: Distances,
    groups: Groups,
    chosen: np.ndarray,
    usable: np.ndarray,
    spread: bool,
    measures: bool = True,
) -> Tensor:
    """The table for ``chosen``, as in `component_landmarks`, which completes it if ``spread``."""
    members, starts = groups
    out = np.full((chosen.shape[1], len(members) * measures), -1, np.float32)
    by_row = np.ones(len(chosen), bool)
    if (graph := distances.compressed) is not None and distances.is_zone is None:
        by_row = (groups.sizes >= _LARGE_COMPONENT) & (not spread)
        rest = np.flatnonzero(~by_row)
        parts = max(1, min(graph.threads_for(chosen.shape[1]), len(rest)))
        layout = (*graph.rows, graph.place[members], starts, np.where(usable, np.inf, -1.0))

        def work(columns: tuple[int, int], part: int) -> None:
            own = rest[part::parts].copy()
            with graph.scratch(new_state) as state:
                component_landmarks(*layout, own, columns, spread, state, chosen, out)

        width = max(1, graph.nodes_per_round // max(1, int(groups.sizes[rest].sum())))
        for start in range(0, len(out), width):  # in rounds, between which Ctrl-C is heard
            run_parts(partial(work, (start, min(start + width, len(out)))), parts)
    for c in np.flatnonzero(by_row):
        span = slice(starts[c], starts[c + 1])
        if spread:
            _spread_out(distances, members, span, usable[span], chosen[c])
        if not measures:
            continue
        columns = np.flatnonzero(chosen[c] >= 0)
        nodes, targets = (torch.from_numpy(members[k]) for k in (chosen[c, columns], span))
        out[columns, span] = landmark_rows(distances, nodes, targets).numpy()

    if measures and (np.diff(members) < 0).any():
        for row in out:
            row[members] = row.copy()
    _check_range(out.max(initial=0))
    return torch.from_numpy(out).T


def _spread_out(
    distances: Distances, members: np.ndarray, span: slice, usable: np.ndarray, chosen: np.ndarray
) -> None:
    """Farthest-point choice through `Distances.between` alone."""

    def row(position: int) -> np.ndarray:
        source = torch.tensor([members[position]])
        return distances.between(source, torch.from_numpy(members[span]))[0].numpy()

    gap = np.where(usable, np.inf, -1.0)
    widths = np.minimum(gap, row(chosen[0]))
    for j in range(min(len(chosen), usable.sum())):
        chosen[j] = span.start + widths.argmax()
        gap[chosen[j] - span.start] = -1.0
        gap = widths = np.minimum(gap, row(chosen[j]))


def landmark_rows(distances: Distances, landmarks: Tensor, targets: Tensor) -> Tensor:
    """``[L, T]``: the distances from some landmarks as float32, with −1 for no path."""
    found = distances.between(landmarks, targets)
    if found.numel() and not found.min() >= 0:
        raise ValueError(f"A distance is {float(found.min())}: 'between' must give 0 or more.")
    table = found.nan_to_num(posinf=-1).float()
    _check_range(float(table.max()) if table.numel() else 0)
    return table


def _check_range(largest: float) -> None:
    if largest == np.inf:
        raise ValueError("A distance is too large for float32: give lengths in a larger unit.")


def covering_landmarks(
    distances: Distances, nodes: Tensor, allowed: Tensor | None, holdout: int | None, seed: int
) -> Tensor:
    """Replace most of the landmarks ``nodes`` ``[C, L]`` by some with tighter bounds."""
    component = distances.components().numpy()
    usable = np.ones(len(component), bool) if allowed is None else allowed.numpy()
    sizes = np.bincount(component[usable], minlength=len(nodes)).astype(np.float64)
    is_large = (sizes > nodes.size(1)) & (sizes**2 >= _LEAST_SHARE * (sizes @ sizes))
    rng = np.random.default_rng(seed)
    covering = nodes.numpy().copy()
    for c in np.flatnonzero(is_large):
        members = rng.permutation(np.flatnonzero(usable & (component == c)))
        covering[c] = _cover(distances, members, covering[c], holdout)[: nodes.size(1)]
    return torch.from_numpy(covering)


def _cover(
    distances: Distances, members: np.ndarray, landmarks: np.ndarray, holdout: int | None
) -> np.ndarray:
    """Covering landmarks for one component, whose nodes ``members`` are in a random order."""
    affordable = max(_SEARCH_TIME // distances.row_cost(), _LEAST_SAMPLE)
    size = min(int(np.clip(len(members) // 16, *_SAMPLE)), affordable)
    paths = distances.degrees()
    if distances.directed:
        paths = paths * distances.reversed().degrees()
        landmarks = landmarks[::2]
    hubs = members[np.argsort(-paths[members], kind="stable")[:_HUBS]]
    others = np.setdiff1d(np.concatenate([hubs, members[-_RANDOM:]]), landmarks)
    candidates = np.concatenate([landmarks[landmarks >= 0], others])
    sample = members[:size]
    ends = torch.from_numpy(sample), torch.from_numpy(np.concatenate([candidates, sample]))
    sides = [distances.reversed(), distances] if distances.directed else [distances]
    found = np.stack([side.between(*ends).float().numpy().T for side in sides], 1)
    columns, true = found[: len(candidates)].clip(max=NO_PATH), found[len(candidates) :, 0].copy()

    first, second = sample.repeat(len(sample)), np.tile(sample, len(sample))
    is_hidden = hashing.reserved(first, second, -1 if holdout is None else holdout)
    counts = (true > np.finfo(np.float32).tiny) & (true < np.inf) & ~is_hidden.reshape(true.shape)
    inverse = np.divide(1, true, out=np.zeros_like(true), where=counts)
    gaps = np.where(counts, np.float32(_USEFUL_GAP), np.float32(0))
    chosen = candidates[_greedy(np.ascontiguousarray(columns), inverse, gaps, len(landmarks))]
    return chosen.repeat(len(sides))


def _greedy(columns: np.ndarray, inverse: np.ndarray, gaps: np.ndarray, count: int) -> list[int]:
    """Lazy greedy choice: a gain only falls, so it is measured anew only if it might be best."""
    chosen = list(range(int(_KEPT_SHARE * count)))
    for k in chosen:
        narrow_gaps(columns[k], inverse, gaps, True)
    waiting = [(-np.inf, k) for k in range(len(chosen), len(columns))]  # by the last known gain
    while len(chosen) < count:
        _, k = heapq.heappop(waiting)
        entry = -narrow_gaps(columns[k], inverse, gaps, False), k
        if waiting and entry > waiting[0]:
            heapq.heappush(waiting, entry)
        else:
            narrow_gaps(columns[k], inverse, gaps, True)
            chosen.append(k)
    return chosen
