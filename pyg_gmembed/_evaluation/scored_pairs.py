"""The pairs on which an embedding is scored, with their true distances, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._graphs.groups import Groups
from pyg_gmembed._kernels import hashing
from pyg_gmembed._sampling import MAX_SIDE, is_fresh
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed.distances import Distances

Batch = tuple[Tensor, Tensor]  # pairs [2, P], and their true distances [P]

_SEARCH_TIME = 3 * 10**9  # in the unit of `Distances._row_cost`
_SOURCES = (64, 1024)
_SAMPLED_TARGETS = 1 << 14
_BATCH = 1 << 21  # pairs
_SMALL = 256  # components of up to this many targets are searched together
_MIN_NON_LANDMARKS = 32  # among which about 8 pairs are reserved


@dataclass(frozen=True)
class Selection:
    """Which pairs a report is on."""

    held_out: bool = False
    given: Tensor | None = None  # [2, P], in place of all pairs or the held-out ones
    nodes: Tensor | None = None  # a mask with at least one end of each pair
    among: Tensor | None = None  # a mask with both ends

    def admits(self, ends: Tensor) -> Tensor:
        """Which of ``[2, P]`` pairs the masks let through."""
        kept = torch.ones(ends.size(1), dtype=torch.bool)
        if self.nodes is not None:
            kept &= self.nodes[ends].any(0)
        if self.among is not None:
            kept &= self.among[ends].all(0)
        return kept


def is_sampled(contents: Contents, among: Tensor | None = None) -> bool:
    """Whether there are more pairs than a connected graph of `MAX_SIDE` nodes has."""
    sizes = _component_sizes(contents, among)
    return int(sizes @ (sizes - 1)) > MAX_SIDE * (MAX_SIDE - 1)


def has_held_out_pairs(contents: Contents, among: Tensor | None = None) -> bool:
    """Whether they can speak for the graph: most pairs lie in components that have several."""
    sizes = _component_sizes(contents, among)
    pairs = sizes * (sizes - 1)
    is_landmark = contents.landmarks >= 0
    if among is not None:
        is_landmark &= among[contents.landmarks]
    has_several = sizes - is_landmark.sum(1) >= _MIN_NON_LANDMARKS
    return contents.reserve >= 0 and bool(2 * pairs[has_several].sum() > pairs.sum())


def _component_sizes(contents: Contents, among: Tensor | None) -> Tensor:
    component = contents.component if among is None else contents.component[among]
    return component.bincount(minlength=len(contents.landmarks))


def selected_pairs(
    contents: Contents, distances: Distances, selection: Selection
) -> Iterator[Batch]:
    if selection.given is None:
        masks = selection.nodes, selection.among
        return scored_pairs(contents, distances, selection.held_out, *masks)
    ends = selection.given[:, selection.admits(selection.given)]
    ends = ends[:, contents.component[ends[0]] == contents.component[ends[1]]]
    return (_measured(distances, part.numpy()) for part in ends.split(_BATCH, 1))


def scored_pairs(
    contents: Contents,
    distances: Distances,
    held_out: bool,
    nodes: Tensor | None,
    among: Tensor | None = None,
) -> Iterator[Batch]:
    """All pairs within components, or a uniform sample of them.

    With a mask ``nodes``, each pair starts at one of them. With ``among``, both ends lie in that.
    """
    component = contents.component.numpy()
    chosen = np.ones(len(component), bool) if nodes is None else nodes.numpy()
    eligible = np.bincount(component)[component] > 1
    if among is not None:
        eligible &= among.numpy()
    if held_out:  # a landmark's distances are the encoder's input
        eligible[contents.landmarks[contents.landmarks >= 0].numpy()] = False
    sources = np.flatnonzero(chosen & eligible)
    targets = np.flatnonzero(eligible)
    is_sample = is_sampled(contents, among)
    if is_sample:
        sources, targets = _sample(contents, distances, held_out, sources, targets)

    def counts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        kept = first != second if is_sample else (first < second) | ~chosen[second]
        return kept & hashing.reserved(first, second, contents.reserve) if held_out else kept

    sources = sources[component[sources].argsort(kind="stable")]
    targets = targets[component[targets].argsort(kind="stable")]
    starts = component[targets].searchsorted(component[sources])
    widths = component[targets].searchsorted(component[sources], "right") - starts

    for start in np.unique(starts[widths > _SMALL]):
        own = np.flatnonzero((starts == start) & (widths > _SMALL))
        others = targets[start : start + widths[own[0]]]
        rows = int(np.clip(_BATCH // len(others), 32, 256))
        for chunk in torch.from_numpy(sources[own]).split(rows):
            block = distances.between(chunk, torch.from_numpy(others)).numpy()
            ends, true = [], []
            for source, row in zip(chunk.tolist(), block, strict=True):
                kept = np.flatnonzero(counts(np.broadcast_to(source, others.shape), others))
                ends.append(np.stack([np.full(len(kept), source), others[kept]]))
                true.append(row[kept])
            yield _scorable(np.concatenate(ends, 1), torch.from_numpy(np.concatenate(true)))

    small = np.flatnonzero(widths <= _SMALL)
    for own in np.split(small, np.flatnonzero(np.diff(widths[small].cumsum() // _BATCH)) + 1):
        width = widths[own]
        places = np.arange(width.sum()) + (starts[own] + width - width.cumsum()).repeat(width)
        pairs = np.stack([sources[own].repeat(width), targets[places]])
        yield _measured(distances, pairs[:, counts(*pairs)])


def pairs_from_one_node(
    contents: Contents, distances: Distances, candidates: Tensor, among: Tensor | None
) -> Iterator[Batch]:
    """In each component with a node in the mask ``candidates``, the pairs of a random such node."""
    component = contents.component.numpy()
    order = np.random.default_rng(0).permutation(np.flatnonzero(candidates.numpy()))
    found, first = np.unique(component[order], return_index=True)
    source = np.full(len(contents.landmarks), -1)
    source[found] = order[first]
    members = Groups.of(component).members
    targets = members[source[component[members]] >= 0]
    if among is not None:
        targets = targets[among.numpy()[targets]]
    for start in range(0, len(targets), _BATCH):
        part = targets[start : start + _BATCH]
        yield _measured(distances, np.stack([source[component[part]], part]))


def _sample(
    contents: Contents,
    distances: Distances,
    held_out: bool,
    sources: np.ndarray,
    targets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Some of each, so that a source has a bounded number of targets in its own component."""
    if held_out and (fresh := is_fresh(sources, contents.reserve)).any():
        sources = sources[fresh]
    sizes = np.bincount(contents.component.numpy())
    sizes = sizes[sizes > 1]
    typical = int(sizes @ sizes // sizes.sum())  # the size of a random node's component
    num_sources = int(np.clip(_SEARCH_TIME // distances._row_cost(), *_SOURCES))
    num_sources *= max(1, MAX_SIDE // typical)
    num_targets = _SAMPLED_TARGETS * (hashing.RESERVED_ONE_IN if held_out else 1)
    num_targets *= int(sizes.sum()) // typical
    rng = np.random.default_rng(0)
    return rng.permutation(sources)[:num_sources], np.sort(rng.permutation(targets)[:num_targets])


def _measured(distances: Distances, ends: np.ndarray) -> Batch:
    return _scorable(ends, distances.paired(torch.from_numpy(ends)))


def _scorable(ends: np.ndarray, true: Tensor) -> Batch:
    kept = (true > 0) & true.isfinite()
    return torch.from_numpy(ends)[:, kept], true[kept].float()
