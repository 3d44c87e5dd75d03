"""Transport of order ∞, whose distance is the cost of one pair of components."""

import torch
from torch import Tensor

from pyg_gmembed._kernels import bottleneck as kernels
from pyg_gmembed._support.checks import check_devices
from pyg_gmembed.mixture._operator import check_rows, operator, warn_once


def bottleneck(tables: tuple[Tensor, ...], index: Tensor, noise: float, directed: bool) -> Tensor:
    """The distances ``[P]`` for the tables and pairs that `transport` takes."""
    p_weight, p_atom, q_weight, q_atom = tables
    cells = critical_cells(*(table.detach() for table in tables), index, noise, directed)
    row, column = cells.clamp(min=0).unbind(1)
    first = p_atom.flatten(0, 1).index_select(0, index[0] * p_atom.size(1) + row)
    second = q_atom.flatten(0, 1).index_select(0, index[1] * q_atom.size(1) + column)
    moves = (second - first).unflatten(1, (2, -1))
    if directed:
        cost = (moves[:, 0].abs() + moves[:, 1]).max(1).values.relu()
    else:
        cost = moves.norm(dim=2).sum(1)
    flat = 0 * (p_weight[index[0], 0] + q_weight[index[1], 0])  # the weights' gradient is 0
    return (cost + flat).masked_fill(cells[:, 0] < 0, torch.nan)


@operator
def critical_cells(
    p_weight: Tensor,
    p_atom: Tensor,
    q_weight: Tensor,
    q_atom: Tensor,
    index: Tensor,
    noise: float,
    directed: bool,
) -> Tensor:
    check_devices(p_weight, p_atom, q_weight, q_atom, index)
    check_rows(index, len(p_atom), len(q_atom))
    if not index.is_cpu:
        warn_once("Order ∞ has no kernel for other devices")
    arrays = [t.cpu().double().contiguous().numpy() for t in (p_weight, p_atom, q_weight, q_atom)]
    p, q = tuple(arrays[:2]), tuple(arrays[2:])
    pairs = index.cpu().contiguous().numpy()
    cells = kernels.critical_cells(p, q, pairs, (noise, directed), torch.get_num_threads())
    return torch.from_numpy(cells).to(index.device)


@torch.library.register_fake(critical_cells)
def _(
    p_weight: Tensor,
    p_atom: Tensor,
    q_weight: Tensor,
    q_atom: Tensor,
    index: Tensor,
    noise: float,
    directed: bool,
) -> Tensor:
    return index.new_empty(index.size(1), 2)
