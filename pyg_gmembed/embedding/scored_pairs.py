"""The pairs on which an embedding is scored, with their true distances, in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._kernels import hashing
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances.levels import MAX_SIDE, is_fresh, is_reserved
from pyg_gmembed.embedding.state import EmbeddingState

Batch = tuple[Tensor, Tensor]  # pairs [2, P], and their true distances [P]

_SEARCH_TIME = 3 * 10**9  # in the unit of `Distances.row_cost`
_SOURCES = (64, 1024)
_SAMPLED_TARGETS = 1 << 14
_BATCH = 1 << 21  # pairs
_SMALL = 256  # components of up to this many targets are searched together
_MIN_NON_LANDMARKS = 32  # among which about 4 pairs are reported


@dataclass(frozen=True)
class Selection:
    """Which pairs a report is on."""

    held_out: bool = False
    given: Tensor | None = None  # [2, P], in place of all pairs or the held-out ones
    nodes: Tensor | None = None  # a mask with at least one end of each pair
    among: Tensor | None = None  # a mask with both ends
    validates: bool = False  # whether to take the half of the held-out pairs that chooses settings

    def admits(self, ends: Tensor) -> Tensor:
        """Which of ``[2, P]`` pairs the masks let through."""
        kept = torch.ones(ends.size(1), dtype=torch.bool)
        if self.nodes is not None:
            kept &= self.nodes[ends].any(0)
        if self.among is not None:
            kept &= self.among[ends].all(0)
        return kept


def is_sampled(state: EmbeddingState, among: Tensor | None = None) -> bool:
    """Whether there are more pairs than a connected graph of `MAX_SIDE` nodes has."""
    sizes = _component_sizes(state, among)
    return int(sizes @ (sizes - 1)) > MAX_SIDE * (MAX_SIDE - 1)


def has_held_out_pairs(state: EmbeddingState, among: Tensor | None = None) -> bool:
    """Whether held-out pairs represent the graph: most pairs lie in components with several."""
    if state.history.holdout is None:
        return False
    sizes = _component_sizes(state, among)
    pairs = sizes * (sizes - 1)
    is_landmark = state.landmarks.nodes >= 0
    if among is not None:
        is_landmark &= among[state.landmarks.nodes]
    has_several = sizes - is_landmark.sum(1) >= _MIN_NON_LANDMARKS
    return bool(2 * pairs[has_several].sum() > pairs.sum())


def is_unseen(state: EmbeddingState, distances: Distances, ends: Tensor) -> Tensor:
    """Which of ``[2, P]`` pairs were kept from training, or have an end that was."""
    holdout, refined = state.history.holdout, state.history.refined
    unseen = torch.from_numpy(is_reserved(ends[0].numpy(), ends[1].numpy(), holdout))
    unseen[unseen.clone()] = ~distances.neighborhoods.has_edge(ends[:, unseen])
    return unseen | ~refined[ends].all(0) if refined.any() else unseen


def _component_sizes(state: EmbeddingState, among: Tensor | None) -> Tensor:
    component = state.component if among is None else state.component[among]
    return component.bincount(minlength=len(state.landmarks.nodes))


def scored_pairs(
    state: EmbeddingState, distances: Distances, selection: Selection
) -> Iterator[Batch]:
    """The given pairs, or all pairs within components, or a uniform sample of those."""
    component = state.component.numpy()
    if selection.given is not None:
        ends = selection.given[:, selection.admits(selection.given)]
        ends = ends[:, state.has_path(ends)]
        return (_measured(distances, part.numpy()) for part in ends.split(_BATCH, 1))

    holdout = state.history.holdout if selection.held_out else None
    chosen = np.ones(len(component), bool) if selection.nodes is None else selection.nodes.numpy()
    eligible = np.bincount(component)[component] > 1
    if selection.among is not None:
        eligible &= selection.among.numpy()
    if holdout is not None:  # a landmark's distances are in the table
        eligible[state.landmarks.nodes[state.landmarks.nodes >= 0].numpy()] = False
    sources = np.flatnonzero(chosen & eligible)
    targets = np.flatnonzero(eligible)
    is_sample = is_sampled(state, selection.among)
    if is_sample:
        sources, targets = _sample(component, distances, holdout, sources, targets)

    def counts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        has_both_orders = is_sample or distances.directed
        kept = first != second if has_both_orders else (first < second) | ~chosen[second]
        if holdout is not None:
            kept &= is_reserved(first, second, holdout)
            kept[kept] = (
                hashing.for_validation(first[kept], second[kept], holdout) == selection.validates
            )
        return kept

    onward = _pairs_within(component, distances, sources, targets, counts)
    if not distances.directed or selection.nodes is None:
        return onward
    back = _pairs_within(
        component, distances.reversed(), sources, targets[~chosen[targets]], counts
    )
    return chain(onward, ((ends.flip(0), true) for ends, true in back))


def _pairs_within(
    component: np.ndarray,
    distances: Distances,
    sources: np.ndarray,
    targets: np.ndarray,
    counts: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Iterator[Batch]:
    """Each source with each target in its component, if that pair ``counts``."""
    sources = sources[component[sources].argsort(kind="stable")]
    targets = targets[component[targets].argsort(kind="stable")]
    starts = component[targets].searchsorted(component[sources])
    widths = component[targets].searchsorted(component[sources], "right") - starts

    for start in np.unique(starts[widths > _SMALL]):
        own = np.flatnonzero((starts == start) & (widths > _SMALL))
        others = targets[start : start + widths[own[0]]]
        rows = int(np.clip(_BATCH // len(others), 8, 256))
        for chunk in torch.from_numpy(sources[own]).split(rows):
            block = distances.between(chunk, torch.from_numpy(others)).numpy()
            pairs = np.stack([chunk.numpy().repeat(len(others)), np.tile(others, len(chunk))])
            kept = counts(*pairs)
            yield _scorable(pairs[:, kept], torch.from_numpy(block.ravel()[kept]))

    small = np.flatnonzero(widths <= _SMALL)
    for own in np.split(small, np.flatnonzero(np.diff(widths[small].cumsum() // _BATCH)) + 1):
        width = widths[own]
        places = np.arange(width.sum()) + (starts[own] + width - width.cumsum()).repeat(width)
        pairs = np.stack([sources[own].repeat(width), targets[places]])
        yield _measured(distances, pairs[:, counts(*pairs)])


def pairs_from_one_node(
    state: EmbeddingState, distances: Distances, candidates: Tensor, among: Tensor | None
) -> Iterator[Batch]:
    """In each component with a node in the mask ``candidates``, the pairs of a random such node."""
    component = state.component.numpy()
    order = np.random.default_rng(0).permutation(np.flatnonzero(candidates.numpy()))
    sources = order[np.unique(component[order], return_index=True)[1]]
    is_target = np.isin(component, component[sources]) & (among is None or among.numpy())
    return _pairs_within(component, distances, sources, np.flatnonzero(is_target), np.not_equal)


def _sample(
    component: np.ndarray,
    distances: Distances,
    holdout: int | None,
    sources: np.ndarray,
    targets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample sources and targets, so that a source has a bounded number in its component."""
    if (fresh := is_fresh(sources, holdout)).any():
        sources = sources[fresh]
    sizes = np.bincount(component)
    sizes = sizes[sizes > 1]
    typical = int(sizes @ sizes // sizes.sum())  # the size of a random node's component
    num_sources = int(np.clip(_SEARCH_TIME // distances.row_cost(), *_SOURCES))
    num_sources *= max(1, MAX_SIDE // typical)
    num_targets = _SAMPLED_TARGETS * (1 if holdout is None else hashing.RESERVED_ONE_IN)
    num_targets *= int(sizes.sum()) // typical
    rng = np.random.default_rng(0)
    return rng.permutation(sources)[:num_sources], np.sort(rng.permutation(targets)[:num_targets])


def _measured(distances: Distances, ends: np.ndarray) -> Batch:
    return _scorable(ends, distances.paired(torch.from_numpy(ends)))


def _scorable(ends: np.ndarray, true: Tensor) -> Batch:
    kept = (true > 0) & true.isfinite()
    return torch.from_numpy(ends)[:, kept], true[kept].float()
