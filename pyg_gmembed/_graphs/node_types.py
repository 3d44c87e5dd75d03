"""The nodes of a `HeteroData` in one numbering: type by type, as in ``to_homogeneous``."""

from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from pyg_gmembed._support.indices import as_nodes


def type_ranges(counts: dict[str, int]) -> dict[str, range]:
    limits = pairwise(accumulate(counts.values(), initial=0))
    return {node_type: range(*own) for node_type, own in zip(counts, limits, strict=True)}


def end_ranges(edge_type: Any, counts: dict[str, int] | None) -> tuple[range, range]:
    """The nodes of an edge type's source type, and of its target type."""
    ranges = type_ranges(counts or {})
    is_triple = isinstance(edge_type, tuple | list) and len(edge_type) == 3
    if not (is_triple and edge_type[0] in ranges and edge_type[2] in ranges):
        raise ValueError(
            f"'edge_type' must be (source, relation, target) with ends among the graph's node "
            f"types {list(ranges)}, not {edge_type!r}."
        )
    return ranges[edge_type[0]], ranges[edge_type[2]]


def typed_pairs(ends: Tensor, edge_type: Any, counts: dict[str, int] | None) -> Tensor:
    """``[2, P]`` pairs of one edge type, in the numbers of the whole graph."""
    sides = zip(ends, end_ranges(edge_type, counts), edge_type[::2], strict=True)
    return torch.stack(
        [
            own.start + as_nodes(nodes, len(own), f"{edge_type[1]}: {kind}")
            for nodes, own, kind in sides
        ]
    )
