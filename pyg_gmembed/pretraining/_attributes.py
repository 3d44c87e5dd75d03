"""From node attributes of any usual kind to at most 256 centred columns.

Words get TF-IDF, and numbers and categories are standardised.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array, issparse
from torch import Tensor

from pyg_gmembed._support.linalg import leading_axes, principal_axes, product
from pyg_gmembed.io.graph import InputGraph

_RANK = 256
_TESTED = 16  # leading components
_MARGIN = 1.07  # over the deviation that chance gives
_SAMPLE = 1 << 13  # rows

FEW_COLUMNS = 32
_ROUNDS = 3  # of subspace iteration
_MAX_LEVELS = 64  # whole numbers with up to this many values may be categories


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


class Columns(NamedTuple):
    """One matrix, in a sparse part and a dense one. Only the dense one is stored centred."""

    words: csr_array
    numbers: Tensor

    def principal_components(self, rank: int, generator: torch.Generator) -> Tensor:
        """Up to ``rank`` of them, as far as the columns vary."""
        words, numbers = self
        width = words.shape[1] + numbers.size(1)
        if width == 0:
            return numbers
        centre, transposed_words = torch.from_numpy(words.mean(0)), words.T.tocsr()

        def times(axes: Tensor) -> Tensor:
            of_words, of_numbers = axes.split([words.shape[1], numbers.size(1)])
            return product(words, of_words).addmm_(numbers, of_numbers).sub_(centre @ of_words)

        def transposed(centred: Tensor) -> Tensor:
            return torch.cat([product(transposed_words, centred), numbers.T @ centred])

        if width <= 2 * rank:
            x = times(torch.eye(width))
        else:
            x = times(leading_axes(times, transposed, (width, rank), _ROUNDS, generator))
        squares, axes = principal_axes(x)
        varying = int((squares > 1e-6 * squares[0] + 1e-10 * len(x)).sum())
        return x @ axes[:, : min(rank, varying)]


def encoded(matrix: Any) -> Columns:
    """Columns are words if they are many, not negative, and mostly 0 or binary."""
    sample = csr_array(matrix[:: matrix.shape[0] // _SAMPLE + 1])
    present = (sample != 0).sum(0)
    is_count = (present < sample.shape[0] / 2) | ((sample == 1).sum(0) == present)
    is_word = is_count & ((sample < 0).sum(0) == 0)
    is_word &= is_word.sum() > FEW_COLUMNS
    words = matrix if is_word.all() else matrix[:, np.flatnonzero(is_word)]
    numbers = matrix[:, np.flatnonzero(~is_word)]
    numbers = numbers.toarray() if issparse(numbers) else numbers
    return Columns(_tf_idf(csr_array(words)), _standardised(numbers))


def _tf_idf(counts: csr_array) -> csr_array:
    """Without words that one node has, as one-hot ids are, or that all have."""
    counts.eliminate_zeros()
    count = counts.shape[0]
    frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = np.flatnonzero((frequency > 1) & (frequency < count))
    words = counts[:, kept].astype(np.float64)
    words.data = np.arcsinh(words.data / (np.median(np.abs(words.data)) if words.nnz else 1))
    words.data *= 1 + np.log((1 + count) / (1 + frequency[kept]))[words.indices]
    words.data /= np.sqrt(words.power(2).sum(1)).repeat(np.diff(words.indptr))
    return words.astype(np.float32)


def _standardised(numbers: np.ndarray) -> Tensor:
    """Long tails are drawn in. In a narrow table, whole numbers also count as categories."""
    parts = []
    for given in numbers.T:
        column = given.astype(np.float64)
        offset = column - np.median(column[:: len(column) // _SAMPLE + 1])
        gaps = np.abs(offset[offset != 0])
        if len(gaps) == 0:
            continue
        typical_gap = np.median(gaps[:: len(gaps) // _SAMPLE + 1])
        parts.append(_unit_variance(np.arcsinh(offset / (2 * typical_gap))[:, None]))
        if numbers.shape[1] <= FEW_COLUMNS and (column % 1 == 0).all():
            levels, sizes = np.unique(column, return_counts=True)
            if 2 < len(levels) <= _MAX_LEVELS and (sizes > 1).any():
                parts.append(_unit_variance(column[:, None] == levels[sizes > 1]))
    x = torch.cat([torch.empty(len(numbers), 0), *parts], 1)
    return x.div_(max(len(parts), FEW_COLUMNS) ** 0.5)  # together no longer than a row of words


def _unit_variance(columns: np.ndarray) -> Tensor:
    x = torch.from_numpy(columns).float()
    return (x - x.mean(0)) / x.var(0, correction=0).sum().sqrt()
