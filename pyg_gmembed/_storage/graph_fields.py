"""What an embedding keeps of its graph."""

from typing import Any

import torch
from torch import Tensor

from pyg_gmembed._storage.contents import Contents
from pyg_gmembed.distances import Distances, GraphDistances

_ROWS = 1 << 12  # converted at once


def graph_fields(
    distances: Distances, landmarks: Tensor, table: Tensor, length_attr: str | None
) -> dict[str, Any]:
    """The fields of `Contents` that describe the graph."""
    return {
        "landmarks": landmarks,
        "table": table,
        "component": distances.components().clone(),
        "names": text_names(distances),
        "node_types": distances._node_types if isinstance(distances, GraphDistances) else None,
        "fingerprint": fingerprint(distances, landmarks),
        "length_attr": length_attr,
    }


def check_graph(contents: Contents, distances: Distances) -> None:
    cure = "Read it as it was read for fitting, or use 'extend' if it has grown."
    if distances.num_nodes != len(contents.raw):
        fault = f"it has {distances.num_nodes} nodes, and the embedding {len(contents.raw)}"
    elif contents.names and distances.names and list(contents.names) != text_names(distances):
        fault = "its nodes have other names"
    elif contents.fingerprint != fingerprint(distances, contents.landmarks):
        fault = "its edges or lengths differ"
    else:
        return
    raise ValueError(f"This is not the embedding's graph: {fault}. {cure}")


def text_names(distances: Distances) -> list[str] | None:
    """The nodes' names as an embedding keeps them."""
    return None if distances.names is None else [str(name) for name in distances.names]


def fingerprint(distances: Distances, landmarks: Tensor) -> str:
    """A graph's own, or else a few distances to four digits, as their last ones vary by machine."""
    if own := distances._fingerprint():
        return own
    rows = distances.between(landmarks[landmarks >= 0][:4]).double().nan_to_num(posinf=-1)
    return " ".join(
        f"{value:.3e}" for value in (rows * torch.arange(rows.size(1)).cos().abs()).sum(1)
    )


def compact_table(table: Tensor, distances: Distances) -> Tensor:
    """Hops in the narrowest whole type that holds them, and lengths in float32."""
    dtype = torch.float32
    if isinstance(distances, GraphDistances) and not distances.has_lengths:
        largest = float(table.max())
        dtype = torch.int8 if largest < 2**7 else torch.int16 if largest < 2**15 else torch.int32
        dtype = dtype if largest < 2**23 else torch.float32  # sums of two must be exact
    out = torch.empty(table.shape, dtype=dtype)
    for rows, part in zip(table.split(_ROWS), out.split(_ROWS), strict=True):
        part.copy_(rows)
    return out
