"""The one warm start, behind both `Embedding.extend` and ``fit(init=)``."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_gmembed._landmarks.choice import suited_strategy
from pyg_gmembed._landmarks.table import LandmarkTable
from pyg_gmembed._storage.state import EmbeddingState, GraphRecord
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._warm_start.nodes import advice, new_indices, require_all, warn_of_lost_nodes
from pyg_gmembed._warm_start.placing import place
from pyg_gmembed.distances import Distances
from pyg_gmembed.nn import encode_rows

_COMPARED_NODES = 4096


class WarmStart(NamedTuple):
    state: EmbeddingState  # of the changed graph, without any training
    new_index: Tensor  # each old node's index in that graph, or −1
    old_index: Tensor  # each node's old index if it keeps its point, or −1
    old_component: Tensor  # for each component, the one whose points and landmarks it keeps, or −1
    is_old_landmark: Tensor  # [C, L]


def warm_start(
    old: EmbeddingState,
    distances: Distances,
    allowed: Tensor | None = None,
    adds_landmarks: bool = False,
) -> WarmStart:
    """Old nodes keep their points and landmarks, and new ones are placed among them.

    Only training can teach the encoder the landmarks that it ``adds`` to a small, grown component.
    """
    encoder = old.require_encoder()
    _check_alike(old, distances)
    component = distances.components()
    new_index = new_indices(old, distances.names, distances.num_nodes)
    warn_of_lost_nodes(old, new_index)
    kept = (new_index >= 0).nonzero().view(-1)

    # Points of two components are not comparable. Where several have merged, the largest stays.
    old_component = _largest_old_parts(component, new_index[kept], old.component[kept])
    kept = kept[old_component[component[new_index[kept]]] == old.component[kept]]
    old_index = torch.full_like(component, -1).index_put_((new_index[kept],), kept)
    is_kept = old_index >= 0

    before = old.landmarks.nodes[old_component]
    nodes = new_index[before]
    is_own = component[nodes] == torch.arange(len(nodes))[:, None]
    is_old_landmark = (before >= 0) & (nodes >= 0) & is_own & is_kept[nodes]
    has_room = (
        torch.arange(nodes.size(1)) // (1 + distances.directed) < component.bincount()[:, None]
    )
    is_wanted = (before >= 0) | (has_room & ((old_component < 0)[:, None] | adds_landmarks))
    nodes = nodes.where(is_old_landmark, -1)
    strategy = suited_strategy(distances)
    landmarks = LandmarkTable.completed(
        distances, nodes, is_wanted & (nodes < 0), strategy, allowed
    )
    new_scale = landmarks.rescaled(float(old.decoder.unit)).scale
    scale = old.landmarks.scale[old_component].where(old_component >= 0, new_scale)
    landmarks = replace(landmarks, scale=scale)

    # The hash holds pairs out by their indices. Under others, the old points have seen them.
    holdout = old.history.holdout if torch.equal(new_index[kept], kept) else None
    history = old.history._replace(
        holdout=holdout, refined=old.history.refined[old_index] & is_kept
    )
    rows = landmarks.encoder_input()[~is_kept]
    raw = old.raw[old_index]
    raw[~is_kept] = encode_rows(encoder, rows)  # placing reads these, if they are landmarks
    graph = GraphRecord.of(distances, landmarks)
    state = replace(old, raw=raw, landmarks=landmarks, graph=graph, history=history, features=None)
    placed = raw.index_put((~is_kept,), place(state, rows, component[~is_kept]))
    return WarmStart(
        replace(state, raw=placed), new_index, old_index, old_component, is_old_landmark
    )


def extended(old: EmbeddingState, distances: Distances) -> tuple[EmbeddingState, int]:
    """The state for a grown graph, and how many old nodes' landmark distances have changed."""
    before = old.landmarks.require_dist()
    require_all(old, new_indices(old, distances.names, distances.num_nodes), "fit")
    start = warm_start(old, distances)
    component = start.state.component
    differs = start.state.landmarks.require_dist()[start.new_index] != before
    num_moved = int(
        ((differs & (before >= 0)).any(1) | (start.old_index[start.new_index] < 0)).sum()
    )
    if num_moved:
        warn(
            f"The landmark distances of {num_moved} of {len(before)} old nodes changed. If that "
            f"is many, use {advice('fit')}."
        )
    if strangers := int(((start.old_component < 0) & (component.bincount() > 1))[component].sum()):
        warn(
            f"{strangers} new nodes lie in components that training never saw, where the points "
            f"may do worse than a constant. Use {advice('fit')}."
        )
    return start.state, num_moved


def mean_change(old: EmbeddingState, start: WarmStart) -> float:
    """The mean relative change in landmark distances, to which new nodes add a little."""
    kept = (start.old_index >= 0).nonzero().view(-1)
    sample = kept[:: len(kept) // _COMPARED_NODES + 1]
    old_nodes = start.old_index[sample]
    rows = start.state.landmarks.require_dist()[sample].float()
    rows.masked_fill_(~start.is_old_landmark[start.state.component[sample]], -1)
    if old.landmarks.dist is None:
        landmarks = old.landmarks.nodes[old.component[old_nodes]].clamp(min=0)
        ends = torch.stack(torch.broadcast_tensors(old_nodes[:, None], landmarks))
        if old.landmarks.directed:
            ends[..., ::2] = ends[..., ::2].flip(0)
        before = old.estimate(ends.view(2, -1)).view_as(rows)
    else:
        before = old.landmarks.dist[old_nodes].float()
    change = (before / rows - 1).abs()[rows > 0].clamp(max=1).mean().nan_to_num(1.0)
    return float(change) + (1 - len(kept) / len(start.old_index)) / 10


def _check_alike(old: EmbeddingState, distances: Distances) -> None:
    if distances.compressed is not None and distances.degrees().any():
        old.graph.require_unit(distances.has_lengths, "fit")
    if distances.directed != old.landmarks.directed:
        was, now = ("undirected", "directed")[:: 1 if distances.directed else -1]
        raise ValueError(
            f"The embedding is {was}, but this graph is {now}. Pass GraphDistances(graph, "
            f"directed={old.landmarks.directed}), or fit anew."
        )


def _largest_old_parts(component: Tensor, nodes: Tensor, old_component: Tensor) -> Tensor:
    """For each component, the old one that most of its ``nodes`` came from, or −1."""
    origins = torch.stack([component[nodes], old_component])
    parts, sizes = origins.unique(dim=1, return_counts=True)
    largest = [-1] * (int(component.max()) + 1)
    for new, old in parts.T[sizes.argsort(stable=True)].tolist():
        largest[new] = old
    return torch.tensor(largest)
