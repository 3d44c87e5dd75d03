"""Placing nodes that training never saw."""

from dataclasses import replace

import torch
from torch import Tensor

from pyg_gmembed.distances import Distances
from pyg_gmembed.distances._landmarks import choose_landmarks, measure_landmarks, suited_strategy
from pyg_gmembed.embedding._contents import Contents, compact_table, fingerprint
from pyg_gmembed.embedding._training import encode_rows

_BLOCK = 1 << 24
_SIMILAR = 4


@torch.no_grad()
def place(contents: Contents, rows: Tensor, component: Tensor) -> Tensor:
    """Raw numbers for landmark rows, in the frame that refinement left.

    Refinement moves the points away from the encoder's. A new node moves as did the refined nodes
    of its component whose rows are most like its own: as one of them, which suits trees, or as
    their blend, which suits meshes. Its distances to the landmarks decide.
    """
    raw = encode_rows(contents.encoder, rows)
    for c in component.unique() if contents.refined.any() else ():
        stored = (contents.refined & (contents.component == c)).nonzero().view(-1)
        if len(stored) == 0:
            continue
        table, count = contents.require_table()[stored].double(), min(_SIMILAR, len(stored))
        size = max(1, _BLOCK // max(len(stored), 4096))
        for part in (component == c).nonzero().view(-1).split(size):
            gap, like = torch.cdist(rows[part].double(), table).topk(count, largest=False)
            before = encode_rows(contents.encoder, table[like.view(-1)]).view(*like.shape, -1)
            moves = contents.raw[stored[like]] - before
            options = raw[part, None] + torch.cat([moves, _blend(moves, gap)], 1)
            error = _landmark_errors(contents, options, rows[part], contents.landmarks[c])
            error[:, :-1].masked_fill_(gap > 2 * gap[:, :1], torch.inf)
            raw[part] = options[torch.arange(len(part)), error.argmin(1)]
    return raw


def _blend(moves: Tensor, gap: Tensor) -> Tensor:
    """The mean of ``[M, S, F]`` moves, weighted by 1 / gap², and stretched to their mean length."""
    gap = (gap + 1e-3 * gap.amax(1, keepdim=True)).clamp(min=1e-150)
    share = (-2 * gap.log()).softmax(1).float().unsqueeze(1)
    return torch.nn.functional.normalize(share @ moves, dim=-1) * (
        share @ moves.norm(dim=-1)[..., None]
    )


def _landmark_errors(
    contents: Contents, options: Tensor, rows: Tensor, landmarks: Tensor
) -> Tensor:
    """``[M, S]``: how far each of a node's options misses its distances to the landmarks."""
    raw = torch.cat([contents.raw[landmarks], options.flatten(0, 1)])
    pairs = torch.cartesian_prod(
        torch.arange(len(landmarks), len(raw)), torch.arange(len(landmarks))
    )
    estimate = contents.decoder(contents.decoder.space.project(raw), pairs.T)
    error = (estimate.view(*options.shape[:2], -1) / rows[:, None] - 1).abs()
    return error.where((rows[:, None] > 0) & (landmarks >= 0), 0).sum(-1)


def extend(contents: Contents, distances: Distances) -> tuple[Contents, int]:
    """The contents for a grown graph, in its order, and how many old nodes' landmark rows moved."""
    old_table, spot = contents.require_table(), _find_old_nodes(contents, distances)
    component, width = distances.components(), contents.landmarks.size(1)

    # Each component keeps the landmarks of its largest old part, or picks its own if it has none.
    parts, size = torch.stack([component[spot], contents.component]).unique(
        dim=1, return_counts=True
    )
    frame = torch.full((int(component.max()) + 1,), -1)
    for new, old in parts.T[size.argsort(stable=True)].tolist():
        frame[new] = old
    kept = contents.landmarks[frame]
    nodes = spot[kept].masked_fill(kept < 0, -1)
    nodes[component[nodes] != torch.arange(len(frame))[:, None]] = -1
    if (lacking := (frame < 0) | (nodes < 0).all(1)).any():
        nodes[lacking] = choose_landmarks(distances, width, suited_strategy(distances)).nodes[
            lacking
        ]
    table = compact_table(measure_landmarks(distances, nodes).table, distances)

    same_frame = frame[component[spot]] == contents.component
    moved = ~same_frame | (table[spot] != old_table).any(1)
    raw = torch.empty(distances.num_nodes, contents.raw.size(1))
    raw[spot] = contents.raw
    raw[spot[moved]] += encode_rows(contents.encoder, table[spot[moved]]) - encode_rows(
        contents.encoder, old_table[moved]
    )
    fresh = torch.ones(len(raw), dtype=torch.bool).index_put_((spot,), ~same_frame)
    raw[fresh] = place(contents, table[fresh], frame[component[fresh]])
    grown = replace(
        contents,
        raw=raw,
        landmarks=nodes,
        table=table,
        component=component.clone(),
        refined=torch.zeros_like(fresh).index_put_((spot,), contents.refined & same_frame),
        names=None if distances.names is None else list(distances.names),
        fingerprint=fingerprint(distances, nodes),
        reserve=contents.reserve if torch.equal(spot, torch.arange(len(spot))) else -1,
    )
    return grown, int(moved.sum())


def _find_old_nodes(contents: Contents, distances: Distances) -> Tensor:
    """Each old node's index in the new graph: by name, or unchanged where neither has names."""
    count = len(contents.raw)
    if contents.names is None and distances.names is None and distances.num_nodes >= count:
        return torch.arange(count)
    index = {
        name: k for k, name in enumerate(distances.names or map(str, range(distances.num_nodes)))
    }
    names = contents.names or [str(k) for k in range(count)]
    if missing := [name for name in names if name not in index]:
        raise ValueError(
            f"The new graph lacks {len(missing)} of the old nodes, such as {missing[0]!r}."
        )
    return torch.tensor([index[name] for name in names])
