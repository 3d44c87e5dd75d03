"""What every reader finds: edges as a file lists them, with their numbers."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyg_gmembed.io import _headings as headings
from pyg_gmembed.io._numbers import to_number
from pyg_gmembed.io._source import Source

LineOf = Callable[[int], int | None]  # from an edge's index to its line in the file


class Column(NamedTuple):
    """A number for each edge: NaN where the file has none."""

    label: str  # empty where the format has just one such number
    values: np.ndarray
    is_length: bool
    line_of: LineOf = lambda edge: None


@dataclass
class Records:
    """Edges as a file lists them."""

    names: list[str]
    ends: np.ndarray  # [2, E]
    columns: list[Column] = field(default_factory=list)  # at most one length and one weight
    directed: bool | np.ndarray | None = None  # what the file says: for all edges, or for each
    is_zone: np.ndarray | None = None  # [N]: where no path passes through
    end_labels: str = ""  # a table's two columns of ends


def folded(text: str) -> str:
    """Text without the differences of letter case and of Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold()


def sole_column(source: Source, column: Column) -> list[Column]:
    """The one number that a format gives each edge. ``--length`` makes it a length."""
    is_blank = np.isnan(column.values).all()
    if (choice := source.options.length) is not None:
        if str(choice).lower() not in ("3", *headings.WEIGHT_WORDS, *headings.LENGTH_WORDS):
            source.fail(f"there is no column {choice!r}; the edges' values are --length 3")
        if is_blank:
            source.fail("the edges have no values to take as lengths")
    return [] if is_blank else [column._replace(is_length=column.is_length or choice is not None)]


def attribute_columns(source: Source, edges: list[dict[Any, Any]]) -> list[Column]:
    """The attributes of edges that hold their lengths and their weights."""
    keys = {str(key): key for edge in edges for key in edge}
    values = {name: np.array([to_number(edge.get(keys[name])) for edge in edges]) for name in keys}
    if (choice := source.options.length) is None:
        length = headings.choose_length(source, list(keys))
    elif not (length := next((k for k in keys if folded(k) == folded(str(choice))), None)):
        known = ", ".join(keys) or "none"
        source.fail(f"--length {choice} is no attribute; the edges have {known}")
    numeric = [key for key in keys if key not in (length, "id") and not np.isnan(values[key]).all()]
    weight = headings.choose_weight(source, numeric)
    return [Column(key, values[key], key == length) for key in (length, weight) if key]
