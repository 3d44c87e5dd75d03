"""Choosing landmarks, and the table of each node's distances to its own component's."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._graphs.groups import Groups
from pyg_gmembed._kernels import hashing
from pyg_gmembed._kernels.landmarks import component_landmarks
from pyg_gmembed._kernels.threads import run_parts
from pyg_gmembed._support.indices import Nodes, as_nodes
from pyg_gmembed.distances import Distances, GraphDistances

STRATEGIES = ("farthest", "degree", "random")
_LARGE_COMPONENT = 4096  # from here on, a component's searches are shared among threads


class Landmarks(NamedTuple):
    nodes: Tensor  # [C, L]: each component's landmarks, padded with −1
    table: Tensor  # [N, L] float32, perhaps transposed: −1 where there is no landmark or path


def check_choice(num_landmarks: int, strategy: str) -> None:
    if not hasattr(num_landmarks, "__index__") or num_landmarks < 1:
        raise ValueError(f"'num_landmarks' must be a whole number above 0, not {num_landmarks!r}.")
    if strategy not in STRATEGIES:
        raise ValueError(f"The landmark strategy must be one of {STRATEGIES}, not {strategy!r}.")


def suited_strategy(distances: Distances) -> str:
    """Hubs where paths run through them, as in social graphs. Otherwise spread out, as on roads."""
    if not isinstance(distances, GraphDistances) or distances.num_edges == 0:
        return "farthest"
    degree = distances._degrees().astype(np.float64)
    neighbour_degree = (degree @ degree) / degree.sum()
    return "degree" if neighbour_degree > 2 * degree[degree > 0].mean() else "farthest"


def given_landmarks(distances: Distances, landmarks: Nodes) -> Landmarks:
    nodes = as_nodes(landmarks, distances.num_nodes, "landmarks")
    if nodes.dim() != 1 or len(nodes) == 0:
        raise ValueError(f"'landmarks' must be a list of nodes, not of shape {list(nodes.shape)}.")
    component = distances.components()
    rows = torch.full((int(component.max()) + 1, len(nodes)), -1)
    rows[component[nodes], torch.arange(len(nodes))] = nodes
    return Landmarks(rows, _padded(distances.between(nodes)).T)


def choose_landmarks(
    distances: Distances, count: int, strategy: str, seed: int = 0, allowed: Tensor | None = None
) -> Landmarks:
    """Each component picks ``count`` of its ``allowed`` nodes, or of all if it has none allowed.

    Ties go to the lower index, and a component's choice does not depend on the others.
    """
    check_choice(count, strategy)
    component = distances.components().numpy()
    groups = Groups.of(component)
    members, starts = groups
    owner = component[members]
    usable = np.ones(len(members), bool) if allowed is None else allowed.numpy()[members]
    usable |= (np.bincount(owner, usable) == 0)[owner]

    rank = np.arange(len(members)) - starts[owner]
    if strategy == "random":
        key = hashing.priorities(rank, seed % 2**63)
    else:
        key = -_degrees(distances, needed=strategy == "degree")[members]
    best = np.lexsort((key, ~usable, owner))
    kept = (rank < (1 if strategy == "farthest" else count)) & usable[best]
    chosen = np.full((len(starts) - 1, count), -1)
    chosen[owner[kept], rank[kept]] = best[kept]

    table = _measure(distances, groups, chosen, usable, spread=strategy == "farthest")
    return Landmarks(torch.from_numpy(np.where(chosen < 0, -1, members[chosen])), table)


def measure_landmarks(distances: Distances, nodes: Tensor) -> Landmarks:
    """The table for ``nodes`` ``[C, L]``, whose row c lies in component c or is −1."""
    groups = Groups.of(distances.components().numpy())
    chosen = np.where(nodes.numpy() < 0, -1, groups.members.argsort()[nodes.numpy()])
    everyone = np.ones(distances.num_nodes, bool)
    return Landmarks(nodes, _measure(distances, groups, chosen, everyone, spread=False))


def _degrees(distances: Distances, needed: bool) -> np.ndarray:
    if isinstance(distances, GraphDistances):
        return distances._degrees()
    edges = distances.edges()
    if edges is None and needed:
        raise ValueError(f"{distances} has no edges, so no degrees: use 'farthest' or 'random'.")
    return np.bincount([] if edges is None else edges[0].numpy(), minlength=distances.num_nodes)


def _measure(
    distances: Distances, groups: Groups, chosen: np.ndarray, usable: np.ndarray, spread: bool
) -> Tensor:
    """The table for ``chosen``, as in `component_landmarks`, which completes it if ``spread``."""
    members, starts = groups
    out = np.full((chosen.shape[1], len(members)), -1, np.float32)
    by_row = np.ones(len(chosen), bool)
    if isinstance(distances, GraphDistances):
        by_row = (groups.sizes >= _LARGE_COMPONENT) & (not spread)
        rest = np.flatnonzero(~by_row)
        parts = max(1, min(distances._parts(chosen.shape[1]), len(rest)))
        graph = (
            *distances._rows,
            distances._place[members],
            starts,
            np.where(usable, np.inf, -1.0),
        )
        states = [distances._new_state() for _ in range(parts)]

        def work(columns: tuple[int, int], part: int) -> None:
            own = rest[part::parts].copy()
            component_landmarks(*graph, own, columns, spread, states[part], chosen, out)

        width = max(1, distances._nodes_per_round // max(1, int(groups.sizes[rest].sum())))
        for start in range(0, len(out), width):  # in rounds, between which Ctrl-C is heard
            run_parts(partial(work, (start, min(start + width, len(out)))), parts)
    for c in np.flatnonzero(by_row):
        span = slice(starts[c], starts[c + 1])
        if spread:
            _spread_out(distances, members, span, usable[span], chosen[c])
        columns = np.flatnonzero(chosen[c] >= 0)
        nodes, targets = (torch.from_numpy(members[k]) for k in (chosen[c, columns], span))
        out[columns, span] = _padded(distances.between(nodes, targets)).numpy()

    if len(chosen) > 1:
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


def _padded(found: Tensor) -> Tensor:
    """A fresh block of distances as float32, with −1 for no path."""
    if found.numel() and not found.min() >= 0:
        raise ValueError(f"A distance is {float(found.min())}: 'between' must give 0 or more.")
    table = found.nan_to_num(posinf=-1).float()
    _check_range(float(table.max()) if table.numel() else 0)
    return table


def _check_range(largest: float) -> None:
    if largest == np.inf:
        raise ValueError("A distance is too large for float32: give lengths in a larger unit.")
