"""What `fit` starts from: nothing, or an embedding of an earlier form of the graph."""

import copy
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pyg_gmembed._landmarks.choice import (
    choose_landmarks,
    given_landmarks,
    measure_landmarks,
    suited_strategy,
)
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed._storage.graph_fields import compact_table
from pyg_gmembed._support.indices import Nodes
from pyg_gmembed.distances import Distances
from pyg_gmembed.embedding._matching import largest_old_parts, new_indices
from pyg_gmembed.embedding._placing import encode_rows, place
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder

MIN_PAIRS_TO_RESERVE = 10_000
_COMPARED_NODES = 4096


@dataclass(frozen=True)
class Start:
    encoder: LandmarkEncoder
    decoder: DistanceDecoder
    landmarks: Tensor  # [C, L]
    table: Tensor  # [N, L]
    holdout: int | None  # the seed that reserves pairs for evaluation

    # Only in a warm start:
    raw: Tensor | None = None  # [N, num_floats]
    change: float | None = None  # the mean relative change in landmark distances


def cold_start(
    distances: Distances,
    encoder: LandmarkEncoder,
    alpha: float | str,
    landmarks: str | Nodes,
    allowed: Tensor | None,
    seed: int,
) -> Start:
    """Find the landmarks, and calibrate the encoder and a new decoder on the allowed nodes."""
    decoder = DistanceDecoder(encoder.space, alpha)
    if isinstance(landmarks, str):
        strategy = suited_strategy(distances) if landmarks == "auto" else landmarks
        nodes, table = choose_landmarks(distances, encoder.num_landmarks, strategy, seed, allowed)
    else:
        nodes, table = given_landmarks(distances, landmarks)
        # Without any, a component's nodes would all start on one point, and never part.
        is_bare = (nodes < 0).all(1)
        if is_bare.any():
            chosen = choose_landmarks(distances, nodes.size(1), "farthest", seed, allowed)
            nodes = chosen.nodes.where(is_bare[:, None], nodes)
            table = chosen.table.where(is_bare[distances.components(), None], table)
    table = compact_table(table, distances)

    seen = table if allowed is None else table[allowed]
    sizes = distances.components().bincount()
    has_spare_pairs = (sizes * (sizes - 1) // 2).sum() >= MIN_PAIRS_TO_RESERVE
    holdout = seed % 2**63 if has_spare_pairs else None
    return Start(encoder.calibrate(seen), decoder.calibrate(seen), nodes, table, holdout)


def with_encoder(
    start: Start, encoder: LandmarkEncoder, alpha: float | str, allowed: Tensor | None
) -> Start:
    """A cold start on the same landmarks, in another space."""
    seen = start.table if allowed is None else start.table[allowed]
    decoder = DistanceDecoder(encoder.space, alpha)
    return replace(start, encoder=encoder.calibrate(seen), decoder=decoder.calibrate(seen))


def warm_start(old: Contents, distances: Distances, allowed: Tensor | None, seed: int) -> Start:
    """Old nodes keep their points and landmarks, and new ones are placed among them."""
    component = distances.components()
    new_index = new_indices(old, distances)
    old_nodes = (new_index >= 0).nonzero().view(-1)
    if len(old_nodes) == 0:
        raise ValueError("No node of the graph has the name of one in 'init'.")

    # Components share no frame. Where several have merged, only the largest keeps its points.
    frame = largest_old_parts(component, new_index[old_nodes], old.component[old_nodes])
    old_nodes = old_nodes[frame[component[new_index[old_nodes]]] == old.component[old_nodes]]
    kept = new_index[old_nodes]
    is_kept = torch.zeros(distances.num_nodes, dtype=torch.bool).index_fill_(0, kept, True)

    before = old.landmarks[frame.clamp(min=0)]
    nodes = new_index[before]
    owner = torch.arange(len(frame))[:, None]
    is_lost = (before < 0) | (nodes < 0) | (component[nodes] != owner) | ~is_kept[nodes]
    nodes[is_lost] = -1
    if (is_lost & (before >= 0)).any():
        strategy = suited_strategy(distances)
        chosen = choose_landmarks(distances, nodes.size(1), strategy, seed, allowed)
        nodes = chosen.nodes.where(is_lost, nodes)
    table = compact_table(measure_landmarks(distances, nodes).table, distances)

    encoder, decoder = copy.deepcopy((old.require_encoder(), old.decoder))
    raw = torch.empty(distances.num_nodes, old.raw.size(1))
    raw[kept] = old.raw[old_nodes]
    raw[~is_kept] = encode_rows(encoder, table[~is_kept])  # placing reads these, if landmarks
    known = replace(
        old, raw=raw, landmarks=nodes, table=table, component=component, refined=is_kept
    )
    raw[~is_kept] = place(known, table[~is_kept], component[~is_kept])

    sample = slice(None, None, len(kept) // _COMPARED_NODES + 1)
    rows = table[kept[sample]].float().masked_fill(is_lost[component[kept[sample]]], -1)
    new_share = 1 - len(kept) / distances.num_nodes
    change = _mean_change(old, old_nodes[sample], rows) + new_share / 10

    # The hash reserves pairs by their indices. Under others, the old points have seen them.
    keeps_order = torch.equal(kept, old_nodes)
    holdout = old.reserve if keeps_order and old.reserve >= 0 else None
    return Start(encoder, decoder, nodes, table, holdout, raw, change)


def _mean_change(old: Contents, old_nodes: Tensor, rows: Tensor) -> float:
    """How far ``rows`` differ from those nodes' old landmark distances, or from their estimates."""
    if old.table is None:
        landmarks = old.landmarks[old.component[old_nodes]].clamp(min=0)
        ends = torch.stack(torch.broadcast_tensors(old_nodes[:, None], landmarks))
        before = old.estimate(ends.view(2, -1)).view_as(rows)
    else:
        before = old.table[old_nodes].float()
    change = (before / rows - 1).abs()[rows > 0].clamp(max=1)
    return float(change.mean().nan_to_num(1.0))
