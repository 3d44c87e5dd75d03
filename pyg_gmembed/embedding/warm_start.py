"""Carrying an embedding over to a changed graph, and placing nodes that training never saw.

Both `Embedding.extend` and ``fit(init=)`` start so.
"""

import copy
from dataclasses import replace
from typing import NamedTuple

import torch
from scipy.spatial import KDTree
from torch import Tensor

from pyg_gmembed._support.checks import Groups
from pyg_gmembed._support.devices import standard_settings
from pyg_gmembed._support.feedback import warn
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances.bounds import LandmarkTable
from pyg_gmembed.distances.landmarks import bounds_between, sample_rows, suited_strategy
from pyg_gmembed.embedding.features import advice, new_indices, require_all, warn_of_lost_nodes
from pyg_gmembed.embedding.state import EmbeddingState, GraphRecord, exact_of
from pyg_gmembed.nn import encode_rows
from pyg_gmembed.spaces import BUILT_IN

_COMPARED_NODES = 4096

LARGE = 100_000
"""Above this many nodes, refinement hardly moves the points from the encoder's."""

_BLOCK = 1 << 24
_SIMILAR, _ANCHORS = 4, 192
_STEPS, _RATE = 20, 0.25
_LONGEST_SCAN = 1 << 30  # pairs of rows
_AXES, _CANDIDATES = 12, 32
_SMOOTHING = 0.03  # at a kink, the steps would magnify rounding errors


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
    state = replace(state, exact=exact_of(distances))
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


@torch.no_grad()
@standard_settings()
def place(state: EmbeddingState, rows: Tensor, component: Tensor) -> Tensor:
    """Raw numbers for rows like those of `LandmarkTable.encoder_input`, among the refined points.

    Refinement moves the points away from the encoder's. A new node moves as did the refined nodes
    of its component whose rows are most like its own: as one of them, which suits trees, or as
    their blend, which suits meshes. Its distances to the landmarks decide. Unless a stored node has
    the same row, it is then drawn towards the bounds that its estimates break.
    """
    encoder = state.require_encoder()
    raw = encode_rows(encoder, rows)
    stays_near_encoder = state.landmarks.dist is None and len(state.raw) > LARGE
    if stays_near_encoder or len(rows) == 0 or not state.history.refined.any():
        return raw
    inputs = state.landmarks.encoder_input()

    # Rounding varies with a row's place in its batch, and the steps below would magnify it.
    if type(state.decoder.space) in BUILT_IN:
        state = replace(state, decoder=copy.deepcopy(state.decoder).double())
    own, gaps, likes, anchors = _guides(state, inputs, rows, component)
    size = max(1, _BLOCK // (anchors.size(1) * rows.size(1)))
    for start in range(0, len(own), size):
        part, gap, like = (x[start : start + size] for x in (own, gaps, likes))
        table = inputs[like]
        before = encode_rows(encoder, table.flatten(0, 1)).view(*like.shape, -1)
        after = state.raw[like]
        blended = raw[part, None] + _blend(after - before, gap)
        options = torch.cat([after + (raw[part, None] - before), blended], 1)
        is_new = (rows[part] != table[:, 0]).any(1)
        error = _landmark_errors(state, options, rows[part], state.landmarks.nodes[component[part]])
        error[:, :-1].masked_fill_(gap > 2 * gap[:, :1], torch.inf)
        error[:, -1].masked_fill_(~is_new, torch.inf)
        raw[part] = options[torch.arange(len(part)), error.argmin(1)]
        if is_new.any():
            new = part[is_new]
            step_size = (after[is_new] - raw[new, None]).square().mean(1).sqrt()
            own_anchors = anchors[component[new]]
            bounds = _bounds(rows[new, None], inputs[own_anchors], state.landmarks.directed)
            raw[new] = _towards_bounds(state, raw[new], step_size, own_anchors, bounds)
    return raw


def _guides(
    state: EmbeddingState, inputs: Tensor, rows: Tensor, component: Tensor
) -> tuple[Tensor, ...]:
    """The rows whose components have refined nodes, and their gaps to the most alike of those.

    Also returns those nodes, and each component's anchors, padded with −1.
    """
    refined = state.history.refined.nonzero().view(-1)
    known = Groups.of(state.component[refined].numpy())
    asked = Groups.of(component.numpy())
    gaps = torch.zeros(len(rows), _SIMILAR, dtype=torch.float64)
    likes = torch.full(gaps.shape, -1)
    width = min(_ANCHORS, int(known.sizes.max(initial=0)))
    anchors = torch.nn.functional.pad(state.landmarks.nodes, (0, width), value=-1)
    for c in component[component < len(known.sizes)].unique().tolist():
        stored = refined[known.members[known.starts[c] : known.starts[c + 1]]]
        if len(stored) == 0:
            continue
        own = asked.members[asked.starts[c] : asked.starts[c + 1]]
        gap, like = _most_alike(rows[own], inputs[stored])
        columns = torch.arange(_SIMILAR) % like.size(1)  # a tiny component repeats its nodes
        gaps[own] = gap[:, columns]
        likes[own] = stored[like[:, columns]]
        spaced = stored[:: len(stored) // _ANCHORS + 1]
        anchors[c, -len(spaced) :] = spaced
    guided = (likes[:, 0] >= 0).nonzero().view(-1)
    return guided, gaps[guided], likes[guided], anchors[:, (anchors >= 0).any(0)]


def _most_alike(rows: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, its distances to the table's few closest rows, and their places."""
    count = min(_SIMILAR, len(table))
    if len(rows) * len(table) <= _LONGEST_SCAN:
        table = table.double()
        parts = rows.double().split(max(1, _BLOCK // len(table)))
        found = [torch.cdist(part, table).topk(count, largest=False) for part in parts]
        return torch.cat([f.values for f in found]), torch.cat([f.indices for f in found])

    # Landmark distances are nearly collinear, so a few principal axes find good candidates.
    sample = sample_rows(table)
    axes = torch.linalg.eigh(sample.T.cov().view(table.size(1), -1)).eigenvectors[:, -_AXES:]
    tree = KDTree(torch.cat([part.double() @ axes for part in table.split(1 << 16)]).numpy())
    gaps, likes = [], []
    for part in rows.double().split(1 << 12):
        places = torch.from_numpy(tree.query((part @ axes).numpy(), _CANDIDATES)[1])
        gap, best = (table[places] - part[:, None]).norm(dim=-1).topk(count, largest=False)
        gaps.append(gap)
        likes.append(places.gather(1, best))
    return torch.cat(gaps), torch.cat(likes)


def _blend(moves: Tensor, gap: Tensor) -> Tensor:
    """The mean of ``[M, S, F]`` moves, weighted by 1 / gap², and stretched to their mean length."""
    gap = (gap + 1e-3 * gap.amax(1, keepdim=True)).clamp(min=1e-150)
    share = (-2 * gap.log()).softmax(1).float().unsqueeze(1)
    length = share @ moves.norm(dim=-1, keepdim=True)
    return torch.nn.functional.normalize(share @ moves, dim=-1) * length


def _estimates(state: EmbeddingState, raw: Tensor, nodes: Tensor) -> Tensor:
    """``[M, S, A]``: from the points of ``[M, S, F]`` raw numbers to ``[M, A]`` stored nodes.

    In a directed graph, every other one runs from the stored node, as in a table of landmarks.
    """
    stored, place = nodes.unique(return_inverse=True)
    both = torch.cat([state.raw[stored], raw.flatten(0, 1)]).to(state.decoder.unit.dtype)
    own = torch.arange(len(stored), len(both)).view(len(raw), -1, 1)
    pairs = torch.stack(torch.broadcast_tensors(own, place[:, None]))
    if state.landmarks.directed:
        pairs[..., ::2] = pairs[..., ::2].flip(0)
    estimate = state.decoder(state.decoder.space.project(both), pairs.flatten(1))
    return estimate.view(pairs.shape[1:])


def _landmark_errors(
    state: EmbeddingState, options: Tensor, rows: Tensor, landmarks: Tensor
) -> Tensor:
    """``[M, S]``: how far each of a node's options misses its distances to the landmarks."""
    error = (_estimates(state, options, landmarks) / rows[:, None] - 1).abs()
    return error.where((rows[:, None] > 0) & (landmarks[:, None] >= 0), 0).sum(-1)


def _bounds(rows: Tensor, anchors: Tensor, directed: bool) -> tuple[Tensor, Tensor]:
    """``[M, A]``, in the directions of `_estimates`, from rows ``[M, 1, L]`` and ``[M, A, L]``."""
    lower, upper = bounds_between(rows, anchors, directed)
    if directed:
        lower[:, ::2], upper[:, ::2] = bounds_between(anchors[:, ::2], rows, directed)
        is_unproven = upper.isinf()  # no path may lead there, and then the estimate means nothing
        return lower.masked_fill_(is_unproven, 0), upper.masked_fill_(is_unproven, 0)
    return lower, upper


def _towards_bounds(
    state: EmbeddingState,
    start: Tensor,
    step_size: Tensor,
    anchors: Tensor,
    bounds: tuple[Tensor, Tensor],
) -> Tensor:
    """Fit each point to its own first estimates for some stored nodes, clamped to their bounds."""
    target = _estimates(state, start[:, None], anchors)[:, 0].clamp(*bounds)
    target = target.masked_fill(anchors < 0, 0)
    with torch.inference_mode(False), torch.enable_grad():
        anchors = anchors.clone()
        start = start.to(target, copy=True)
        step_size = step_size.clone()
        target = target.clone()
        weight = torch.where((target > 0) & (anchors >= 0), 1 / target, 0)
        shift = torch.zeros_like(start, requires_grad=True)
        optimizer = torch.optim.Adam([shift], betas=(0.7, 0.99), eps=_SMOOTHING)
        for step in range(_STEPS):
            error = _estimates(state, (start + shift * step_size)[:, None], anchors)[:, 0] - target
            loss = ((error * weight).square() + _SMOOTHING**2).sqrt().sum()
            (shift.grad,) = torch.autograd.grad(loss, shift)
            optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            optimizer.step()
    return (start + shift.detach() * step_size).float()
