"""Points for nodes that training never saw, from their landmark distances."""

import torch
from torch import Tensor

from pyg_gmembed.embedding._contents import Contents, row_bounds
from pyg_gmembed.embedding._training import encode_rows

_BLOCK = 1 << 24
_SIMILAR, _ANCHORS = 4, 192
_STEPS, _RATE = 20, 0.1
_SMOOTHING = 0.03  # at a kink, the steps would magnify rounding errors


@torch.no_grad()
def place(contents: Contents, rows: Tensor, component: Tensor) -> Tensor:
    """Raw numbers for landmark rows, in the frame that refinement left.

    Refinement moves the points away from the encoder's. A new node moves as did the refined nodes
    of its component whose rows are most like its own: as one of them, which suits trees, or as
    their blend, which suits meshes. Its distances to the landmarks decide. Unless a stored node has
    the same row, it is then drawn towards the bounds that its estimates break.
    """
    raw = encode_rows(contents.encoder, rows)
    for c in component.unique() if contents.refined.any() else ():
        stored = (contents.refined & (contents.component == c)).nonzero().view(-1)
        if len(stored) == 0:
            continue
        table, count = contents.require_table()[stored].double(), min(_SIMILAR, len(stored))
        landmarks = contents.landmarks[c]
        anchors = torch.cat([landmarks[landmarks >= 0], stored[:: len(stored) // _ANCHORS + 1]])
        size = max(1, _BLOCK // max(len(stored), len(anchors) * rows.size(1)))
        for part in (component == c).nonzero().view(-1).split(size):
            gap, like = torch.cdist(rows[part].double(), table).topk(count, largest=False)
            before = encode_rows(contents.encoder, table[like.view(-1)]).view(*like.shape, -1)
            after = contents.raw[stored[like]]
            moves = after - before
            options = raw[part, None] + torch.cat([moves, _blend(moves, gap)], 1)
            error = _landmark_errors(contents, options, rows[part], landmarks)
            error[:, :-1].masked_fill_(gap > 2 * gap[:, :1], torch.inf)
            raw[part] = options[torch.arange(len(part)), error.argmin(1)]
            if (is_new := (rows[part].double() != table[like[:, 0]]).any(1)).any():
                new = part[is_new]
                stride = (after[is_new] - raw[new, None]).square().mean(1).sqrt()
                raw[new] = _towards_bounds(contents, raw[new], stride, rows[new], anchors)
    return raw


def _blend(moves: Tensor, gap: Tensor) -> Tensor:
    """The mean of ``[M, S, F]`` moves, weighted by 1 / gap², and stretched to their mean length."""
    gap = (gap + 1e-3 * gap.amax(1, keepdim=True)).clamp(min=1e-150)
    share = (-2 * gap.log()).softmax(1).float().unsqueeze(1)
    length = share @ moves.norm(dim=-1, keepdim=True)
    return torch.nn.functional.normalize(share @ moves, dim=-1) * length


def _estimates(contents: Contents, raw: Tensor, nodes: Tensor) -> Tensor:
    """``[..., len(nodes)]``: from the points of ``[..., F]`` raw numbers to stored nodes."""
    both = torch.cat([contents.raw[nodes], raw.flatten(0, -2)])
    pairs = torch.cartesian_prod(torch.arange(len(nodes), len(both)), torch.arange(len(nodes)))
    estimate = contents.decoder(contents.decoder.space.project(both), pairs.T)
    return estimate.view(*raw.shape[:-1], -1)


def _landmark_errors(
    contents: Contents, options: Tensor, rows: Tensor, landmarks: Tensor
) -> Tensor:
    """``[M, S]``: how far each of a node's options misses its distances to the landmarks."""
    error = (_estimates(contents, options, landmarks) / rows[:, None] - 1).abs()
    return error.where((rows[:, None] > 0) & (landmarks >= 0), 0).sum(-1)


def _towards_bounds(
    contents: Contents, start: Tensor, stride: Tensor, rows: Tensor, anchors: Tensor
) -> Tensor:
    """Fit each point to its own first estimates for some stored nodes, clamped to their bounds."""
    bounds = row_bounds(rows[:, None], contents.require_table()[anchors])
    target = _estimates(contents, start, anchors).clamp(*bounds)
    with torch.inference_mode(False), torch.enable_grad():
        start, stride, target = start.clone(), stride.clone(), target.clone()
        weight = torch.where(target > 0, 1 / target, 0)
        shift = torch.zeros_like(start, requires_grad=True)
        optimizer = torch.optim.Adam([shift], betas=(0.7, 0.99), eps=_SMOOTHING)
        for step in range(_STEPS):
            error = _estimates(contents, start + shift * stride, anchors) - target
            loss = ((error * weight).square() + _SMOOTHING**2).sqrt().sum()
            (shift.grad,) = torch.autograd.grad(loss, shift)
            optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            optimizer.step()
    return start + shift.detach() * stride
