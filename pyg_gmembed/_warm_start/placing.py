"""Points for nodes that training never saw, from their landmark distances."""

import copy
from dataclasses import replace

import torch
from scipy.spatial import KDTree
from torch import Tensor

from pyg_gmembed._graphs.groups import Groups
from pyg_gmembed._landmarks.columns import bounds_between
from pyg_gmembed._landmarks.sample import sample_rows
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.isolation import standard_settings
from pyg_gmembed.nn import encode_rows
from pyg_gmembed.spaces import BUILT_IN

LARGE = 100_000
"""Above this many nodes, refinement hardly moves the points from the encoder's."""

_BLOCK = 1 << 24
_SIMILAR, _ANCHORS = 4, 192
_STEPS, _RATE = 20, 0.25
_LONGEST_SCAN = 1 << 30  # pairs of rows
_AXES, _CANDIDATES = 12, 32
_SMOOTHING = 0.03  # at a kink, the steps would magnify rounding errors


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
