"""Features for a changed graph, on which a model that was trained on the old ones still works."""

import torch
from torch import Tensor

from pyg_gmembed._graphs.neighborhoods import Neighborhoods
from pyg_gmembed._support.linalg import cross_product

_FILLING_HOPS = 8
_FITTED_NODES = 1 << 15


def aligned(x: Tensor, old: Tensor, old_index: Tensor, graph: Neighborhoods) -> Tensor:
    """Fresh rows ``x``, in the columns of ``old``. ``old_index`` is −1 for new nodes.

    An orthogonal Procrustes fit serves the whole graph. It cannot serve a region whose old rows had
    axes of their own, as another component's did. So each node adds what its neighbours still lack.
    """
    is_known = old_index >= 0
    known = is_known.nonzero().view(-1)
    sample = known[:: len(known) // _FITTED_NODES + 1]
    source, target = x[sample], old[old_index[sample]]
    centre, old_centre = source.mean(0), target.mean(0)
    left, _, right = torch.linalg.svd(cross_product(source - centre, target - old_centre), False)
    rotation = (left @ right).float()
    result = torch.addmm(old_centre - centre @ rotation, x, rotation)

    lack = old[old_index].sub_(result).mul_(is_known[:, None])
    share = graph.mean(is_known[:, None].float())
    is_alone = (graph.degree == 0) & is_known  # no neighbour can correct these
    result[is_alone] = old[old_index[is_alone]]
    return result.add_(graph.mean(lack).div_(share.masked_fill_(share == 0, 1)))


def with_old_rows(x: Tensor, old: Tensor, old_index: Tensor) -> Tensor:
    return old[old_index].where(old_index[:, None] >= 0, x)


def filled(old: Tensor, old_index: Tensor, graph: Neighborhoods, otherwise: Tensor) -> Tensor:
    """New nodes get the mean of their neighbours, for some hops out from the old ones."""
    is_done = old_index >= 0
    x = old[old_index].mul_(is_done[:, None])
    for _ in range(_FILLING_HOPS):
        rest = (~is_done).nonzero().view(-1)
        around = Neighborhoods(graph.matrix[rest.numpy()])
        share = around.mean(is_done[:, None].float())
        is_reached = share.view(-1) > 0
        if not is_reached.any():
            break
        x[rest[is_reached]] = (around.mean(x) / share)[is_reached]
        is_done[rest[is_reached]] = True
    x[~is_done] = otherwise.expand_as(x)[~is_done]
    return x
