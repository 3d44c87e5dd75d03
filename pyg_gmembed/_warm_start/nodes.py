"""Which nodes of a changed graph are the old ones."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.feedback import warn

_FEW_NODES = 0.01  # as a share of all


def new_indices(old: EmbeddingState, names: Sequence[str] | None, num_nodes: int) -> Tensor:
    """Each old node's index in the new graph, or −1. Nodes without names go by their indices."""
    indices = torch.arange(len(old.raw))
    if old.graph.names is None and names is None:
        return indices.masked_fill(indices >= num_nodes, -1)
    index = {str(name): k for k, name in enumerate(names or range(num_nodes))}
    found = torch.tensor([index.get(str(name), -1) for name in old.graph.names or indices.tolist()])
    if (found < 0).all():
        new_name, old_name = next(iter(index), ""), (old.graph.names or ["0"])[0]
        raise ValueError(
            "No node of the graph has the name of one in the embedding. The graph's names look "
            f"like {new_name!r}, and the embedding's like {old_name!r}."
        )
    return found


def old_indices(old: EmbeddingState, names: Sequence[str] | None, num_nodes: int) -> Tensor:
    """Each node's index in the old graph, or −1."""
    return inverted(new_indices(old, names, num_nodes), num_nodes)


def inverted(new_index: Tensor, num_nodes: int) -> Tensor:
    """`old_indices`, from `new_indices`."""
    kept = (new_index >= 0).nonzero().view(-1)
    return torch.full([num_nodes], -1).index_put_((new_index[kept],), kept)


def require_all(old: EmbeddingState, new_index: Tensor, function: str) -> None:
    """For `extend`, which keeps every old node."""
    if (new_index < 0).any():
        rows = " If it has only the new rows, pass append=True, or --append." * (function != "fit")
        raise ValueError(
            f"{lacking(old, new_index)} Use {advice(function)}, if they are gone.{rows}"
        )


def warn_of_lost_nodes(old: EmbeddingState, new_index: Tensor) -> None:
    """For ``init=``, which leaves them out."""
    if (new_index < 0).float().mean() > _FEW_NODES:
        warn(f"{lacking(old, new_index)} They are left out.")


def lacking(old: EmbeddingState, new_index: Tensor) -> str:
    """A sentence on the old nodes that a changed graph does not have."""
    missing = (new_index < 0).nonzero().view(-1).tolist()
    name = old.graph.names[missing[0]] if old.graph.names else str(missing[0])
    return (
        f"The new graph lacks {len(missing)} of the {len(new_index)} old nodes, such as {name!r}."
    )


def advice(function: str) -> str:
    """How to train on from an old result, in Python and with the command."""
    return f"{function}(graph, init=embedding), or 'gmembed {function} --init'"
