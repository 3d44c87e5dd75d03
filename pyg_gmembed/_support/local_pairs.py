"""A mark on a batch's ``pair_index``, which tells the decoder whose nodes it numbers.

A copy of the tensor, such as one on another device, has no mark.
"""

from torch import Tensor

_MARK = "_num_batch_nodes"


def mark_as_local(pair_index: Tensor, num_nodes: int) -> Tensor:
    setattr(pair_index, _MARK, num_nodes)
    return pair_index


def num_batch_nodes(pair_index: Tensor) -> int | None:
    return getattr(pair_index, _MARK, None)
