"""From node attributes of any usual kind to at most 256 centred columns."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array, issparse
from torch import Tensor

from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed.pretraining._columns import encoded

_RANK = 256
_TESTED = 16  # leading components
_MARGIN = 1.07  # over the deviation that chance gives
_SAMPLE = 1 << 13  # rows


class Block(NamedTuple):
    """The attributes of some nodes. The others count as their mean."""

    values: Any  # an unchecked matrix
    nodes: np.ndarray  # the node of each of its rows


class Attributes(NamedTuple):
    x: Tensor  # [N, A]: their principal components, of which each block has its own
    num_correlated: int  # how many of those vary more than independent columns would
    width: int  # the most columns that a block came with
    spread: float  # a typical distance of a raw row from the mean


def reduced_attributes(
    graph: InputGraph, given: list[Block], generator: torch.Generator
) -> Attributes:
    given = [block for block in given if len(block.nodes)]
    blocks, num_correlated, width, spread = [torch.empty(graph.num_nodes, 0)], 0, 0, 0.0
    for values, nodes in given:
        matrix = _checked(values, graph, nodes)
        x = encoded(matrix).principal_components(max(_RANK // len(given), 1), generator)
        blocks.append(x.new_zeros(graph.num_nodes, x.size(1)))
        blocks[-1][nodes] = x
        sample = matrix[:: len(nodes) // _SAMPLE + 1]
        num_correlated += _num_correlated(sample, generator)
        width, spread = max(width, matrix.shape[1]), max(spread, _spread(sample))
    return Attributes(torch.cat(blocks, 1), num_correlated, width, spread)


def _as_matrix(values: Any) -> csr_array | np.ndarray:
    """Numbers with a row for each node."""
    if hasattr(values, "to_torch_sparse_coo_tensor"):  # of torch-sparse
        values = values.to_torch_sparse_coo_tensor()
    if isinstance(values, Tensor) and (values.dim() != 2 or values.dense_dim()):
        values = values.to_dense()
    if isinstance(values, Tensor) and values.layout != torch.strided:
        entries = values.detach().cpu().to_sparse_coo().coalesce()
        values = csr_array((entries.values().double(), tuple(entries.indices())), entries.shape)
    if issparse(values):
        return csr_array(values, dtype=np.float64, copy=True)
    if isinstance(values, Tensor):  # NumPy lacks bfloat16
        values = values.detach().to("cpu", torch.float32 if values.element_size() < 8 else None)
    try:
        matrix = np.atleast_1d(values)
        matrix = matrix if matrix.dtype == np.float32 else matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The attributes must be equally many numbers for each node ({error}). To leave them "
            "out, pass attributes=False."
        ) from None
    return matrix.reshape(len(matrix), matrix.size // max(len(matrix), 1))


def _checked(values: Any, graph: InputGraph, nodes: np.ndarray) -> csr_array | np.ndarray:
    matrix = _as_matrix(values)
    if matrix.shape[0] != len(nodes):
        raise ValueError(f"The attributes have {matrix.shape[0]} rows for {len(nodes)} nodes.")
    entries = matrix.data if issparse(matrix) else matrix
    if not np.isfinite(entries).all():
        entries = csr_array(matrix).tocoo()
        k = np.isfinite(entries.data).argmin()
        node = int(nodes[entries.row[k]])
        raise ValueError(
            f"Node {graph.names[node] if graph.names else node!r} has {entries.data[k]} in column "
            f"{entries.col[k]} of its attributes. Fill such values in, or pass attributes=False."
        )
    return matrix


def _num_correlated(matrix: Any, generator: torch.Generator) -> int:
    """Horn's parallel analysis: the components beside those after each column is shuffled."""
    entries, (count, width) = coo_array(matrix), matrix.shape
    rng = np.random.default_rng(generator.initial_seed())
    order, shifts = rng.permutation(count), rng.integers(count, size=width)
    rows = (order[entries.row] + shifts[entries.col]) % count
    found, by_chance = (
        encoded(own).principal_components(_TESTED, generator).norm(dim=0).tolist()
        for own in (matrix, csr_array((entries.data, (rows, entries.col)), matrix.shape))
    )
    return sum(own > _MARGIN * other for own, other in zip(found, by_chance, strict=False))


def _spread(matrix: Any) -> float:
    rows = matrix.astype(np.float64)
    return float(np.sqrt(max(((rows * rows).mean(0) - rows.mean(0) ** 2).sum(), 0)))
