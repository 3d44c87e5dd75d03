"""Tables with a row for each node: an id, and numbers, categories or text."""

import re
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from scipy.sparse import csr_array, hstack

from pyg_gmembed._graphs.headings import is_id, is_row_names
from pyg_gmembed._graphs.names import Names
from pyg_gmembed._graphs.tables.numbers import Cells, folded, is_number
from pyg_gmembed._graphs.tables.origin import Options, Origin
from pyg_gmembed._graphs.tables.table import Table, is_table
from pyg_gmembed.io._binary import parquet_table, sheet_as_text
from pyg_gmembed.io._layout import find_layout
from pyg_gmembed.io._source import Source

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}


class NodeTable(NamedTuple):
    names: list[str]  # the graph's nodes in their order, and then those that only the table has
    x: csr_array
    summary: str


def read_attributes(given: str | PathLike[str] | Any, names: Sequence[str]) -> NodeTable:
    """A file or a DataFrame. The graph's names settle which column has the ids, and any header."""
    import pyarrow.compute as pc

    table = _frame_table(given) if is_table(given) else _file_table(Source(given, Options()))
    file = table.origin
    columns = [pc.utf8_normalize(_as_text(cells), "NFC") for cells in table.columns]
    typed, names = names, [normalize("NFC", name) for name in names]  # two ways to type an accent
    labels = [table.heading(k) for k in range(len(columns))]
    known = set(names)
    key = _id_column(file, columns, labels, known)
    first, skipped = columns[key][0].as_py(), 0
    if not (table.headings or first in known or is_number(first)) and len(columns[key]) > 1:
        if not _says_id(first):
            file.note(f"{first!r} is no node of the graph, so its row is taken as the header")
        labels, skipped = [column[0].as_py() for column in columns], 1
    line_of = table.line_of
    columns = [column[skipped:] for column in columns]
    table = Table(file, labels, columns, lambda row: line_of(row + skipped), table.delimiter)

    ids = columns[key].to_pylist()
    name, count = Counter(ids).most_common(1)[0]
    if count > 1 or "" in ids:
        fault = f"{name!r} has {count} rows" if "" not in ids else "a row has no id"
        file.fail(f"{fault} in column {labels[key]!r}, and each node needs one row")
    others = [k for k, label in enumerate(labels) if k != key and not is_row_names(label)]
    if not others:
        file.fail("there are no attributes beside the ids")
    x = hstack([_encoded(table, k, ids) for k in others], "csr")

    row = {name: k for k, name in enumerate(ids)}
    order = [row[name] for name in names]
    row = {name: row[name] for name in ids if name not in known}
    listed = ", ".join(repr(labels[k]) for k in others[:8]) + ", …" * (len(others) > 8)
    summary = f"ids in column {labels[key]!r}, and attributes in {listed}."
    summary += f" {len(row):,} of its nodes have no edges." if row else ""
    all_names = Names([*typed, *row], None if row else Names.of(typed).id_types)
    return NodeTable(all_names, x[[*order, *row.values()]], summary)


def _frame_table(frame: Any) -> Table:
    """With a last column of row names: pandas' index, or else the rows' numbers."""
    import pyarrow as pa

    has_index = hasattr(frame, "reset_index")
    table = Table.of(Origin(Options()), frame.reset_index(drop=True) if has_index else frame)
    rows = frame.index if has_index else range(len(table.columns[0]))
    row_names = pa.chunked_array([list(map(str, rows))], pa.string())
    return Table(table.origin, [*(table.headings or ()), ""], [*table.columns, row_names])


def _file_table(file: Source) -> Table:
    if file.raw.startswith(b"PAR1"):
        return parquet_table(file)
    if file.container == "xlsx":
        sheet_as_text(file)
    text, _, header, body = find_layout(file)
    text.width = max(len(row.fields) for row in (header or body[0], *body))
    text.widths = range(1, text.width + 1)
    headings = [header.field(k) for k in range(text.width)] if header else None
    return Table(file, headings, text.columns(range(text.width)), text.line_of, text.delimiter)


def _as_text(cells: Cells) -> Cells:
    return cells.cast("large_string").fill_null("")


def _says_id(label: str) -> bool:
    return is_id(label) or label.lower() in ("node", "name")


def _id_column(file: Origin, columns: list[Cells], labels: list[str], names: set[str]) -> int:
    """One that names every node. Row numbers may do so by chance, so a heading counts first."""

    def is_less_likely(k: int) -> tuple[bool, bool]:
        return is_row_names(labels[k]), not _says_id(labels[k])

    best, fewest = 0, names
    for k in sorted(range(len(columns)), key=is_less_likely):
        lacking = names - set(columns[k].to_pylist())
        if len(lacking) < len(fewest):
            best, fewest = k, lacking
        if not lacking:
            return k
    file.fail(
        f"column {labels[best]!r} comes closest to naming the graph's nodes, but it lacks "
        f"{len(fewest):,} of them, such as {min(fewest)!r}"
    )


def _encoded(table: Table, column: int, ids: list[str]) -> csr_array:
    """A column of numbers, or one for each category, or for each word where most texts differ."""
    numbers, label = table.numbers(column), table.heading(column)
    is_finite = np.isfinite(numbers)
    if is_finite.all():
        return csr_array(numbers[:, None])
    texts = table.columns[column].to_pylist()
    filled = [text for text in texts if text.lower() not in _MISSING]
    if is_finite.sum() > 0.8 * len(filled):
        row = int(is_finite.argmin())
        fault = f"node {ids[row]!r} has {texts[row]!r} in column {label!r}, which holds numbers"
        table.origin.fail(f"{fault}; fill it in, or leave the column out", table.line_of(row))

    is_prose = len(set(filled)) > len(filled) / 2
    tokens = [re.findall(r"\w+", text) if is_prose else [text] for text in map(folded, texts)]
    index: dict[str, int] = {}
    places = [index.setdefault(token, len(index)) for own in tokens for token in own]
    rows = np.arange(len(texts)).repeat([len(own) for own in tokens])
    return csr_array((np.ones(len(places)), (rows, places)), (len(texts), len(index)))
