"""The columns of a directed graph's table: the distances from a landmark, then those to it."""

import torch
from torch import Tensor

NO_PATH = 1e38  # longer than any distance, and unlike infinity it can be subtracted from itself


def both_ways(nodes: Tensor, width: int) -> Tensor:
    """Landmarks ``[..., L / 2]``, as the ``width`` columns that they fill."""
    return nodes.repeat_interleave(2, -1)[..., :width]


def from_and_to(rows: Tensor, directed: bool) -> tuple[Tensor, Tensor]:
    """The distances from each landmark and to it, with `NO_PATH` in place of −1."""
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32)).masked_fill(rows < 0, NO_PATH)
    if not directed:
        return rows, rows
    rows = torch.nn.functional.pad(rows, (0, rows.size(-1) % 2), value=NO_PATH)
    return rows[..., 0::2], rows[..., 1::2]


def bounds_between(first: Tensor, second: Tensor, directed: bool) -> tuple[Tensor, Tensor]:
    """The lower and the upper bounds from the nodes of some rows to those of others."""
    (from_first, to_first), (from_second, to_second) = (
        from_and_to(rows.float(), directed) for rows in (first, second)
    )
    gaps = (from_second - from_first).maximum(to_first - to_second)
    upper = (to_first + from_second).amin(-1)
    lower = gaps.where(gaps < NO_PATH / 2, 0).amax(-1).clamp(min=0)
    return lower, upper.where(upper < NO_PATH / 2, torch.inf)
