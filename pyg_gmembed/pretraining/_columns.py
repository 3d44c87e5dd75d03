"""Attributes on one scale: TF-IDF for words, and standardised numbers and categories."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, issparse
from torch import Tensor

from pyg_gmembed._support.linalg import leading_axes, principal_axes, product

FEW_COLUMNS = 32
_ROUNDS = 3  # of subspace iteration
_MAX_LEVELS = 64  # whole numbers with up to this many values may be categories
_SAMPLE = 1 << 13  # rows, from which a column's kind and spread are judged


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
