"""Carrying an embedding over to a graph that has grown."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor

from pyg_gmembed._landmarks.choice import choose_landmarks, measure_landmarks, suited_strategy
from pyg_gmembed._landmarks.triangles import triangle_slack
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed._storage.graph_fields import compact_table, graph_fields
from pyg_gmembed.distances import Distances, GraphDistances
from pyg_gmembed.embedding._matching import largest_old_parts, new_indices
from pyg_gmembed.embedding._placing import encode_rows, place


def extend(contents: Contents, distances: Distances) -> tuple[Contents, int]:
    """The contents for a grown graph, in its order, and how many old nodes' landmark rows moved."""
    encoder, old_table = contents.require_encoder(), contents.require_table()
    spot = _find_old_nodes(contents, distances)
    component = distances.components()
    width = contents.landmarks.size(1)

    # Each component keeps the landmarks of its largest old part, or picks its own if it has none.
    frame = largest_old_parts(component, spot, contents.component)
    kept = contents.landmarks[frame]
    nodes = spot[kept].masked_fill(kept < 0, -1)
    nodes[component[nodes] != torch.arange(len(frame))[:, None]] = -1
    if (lacking := (frame < 0) | (nodes < 0).all(1)).any():
        chosen = choose_landmarks(distances, width, suited_strategy(distances))
        nodes[lacking] = chosen.nodes[lacking]
    table = compact_table(measure_landmarks(distances, nodes).table, distances)

    same_frame = frame[component[spot]] == contents.component
    moved = ~same_frame | (table[spot] != old_table).any(1)
    raw = contents.raw.new_empty(distances.num_nodes, contents.raw.size(1))
    raw[spot] = contents.raw
    before = encode_rows(encoder, old_table[moved])
    raw[spot[moved]] += encode_rows(encoder, table[spot[moved]]) - before
    fresh = torch.ones(len(raw), dtype=torch.bool).index_put_((spot,), ~same_frame)
    raw[fresh] = place(contents, table[fresh], frame[component[fresh]])
    grown = replace(
        contents,
        raw=raw,
        refined=torch.zeros_like(fresh).index_put_((spot,), contents.refined & same_frame),
        slack=triangle_slack(distances, table),
        reserve=contents.reserve if torch.equal(spot, torch.arange(len(spot))) else -1,
        **graph_fields(distances, nodes, table, contents.length_attr),
    )
    if moved.any() and isinstance(distances, GraphDistances):
        _check_unit(old_table, distances)
    if strangers := int(((frame < 0) & (component.bincount() > 1))[component].sum()):
        warnings.warn(
            f"{strangers} new nodes lie in components that training never saw, where estimates may "
            "be worse than a constant. Use their bounds, or fit(graph, init=embedding).",
            stacklevel=3,
        )
    return grown, int(moved.sum())


def _check_unit(old_table: Tensor, distances: GraphDistances) -> None:
    if old_table.is_floating_point() != distances.has_lengths:
        old, new = ("hops", "lengths") if distances.has_lengths else ("lengths", "hops")
        warnings.warn(
            f"The embedding's distances are {old}, but this graph's are {new}. To choose, pass "
            "GraphDistances(data, length_attr).",
            stacklevel=4,
        )


def _find_old_nodes(contents: Contents, distances: Distances) -> Tensor:
    spot = new_indices(contents, distances)
    if missing := (spot < 0).nonzero().view(-1).tolist():
        name = contents.names[missing[0]] if contents.names else str(missing[0])
        raise ValueError(
            f"The new graph lacks {len(missing)} of the old nodes, such as {name!r}. "
            "Use fit(graph, init=embedding)."
        )
    return spot
