"""Tables with a row for each node: an id, and numbers, categories or text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from scipy.sparse import csr_array, hstack

from pyg_gmembed.io._headings import is_id, is_row_names
from pyg_gmembed.io._layout import find_layout
from pyg_gmembed.io._numbers import is_number, parse_numbers
from pyg_gmembed.io._records import folded
from pyg_gmembed.io._source import Options, Source
from pyg_gmembed.io._table import Cells, Table

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}


class NodeTable(NamedTuple):
    names: list[str]  # the graph's nodes in their order, and then those that only the table has
    x: csr_array
    summary: str


def read_attributes(path: str | PathLike[str], names: Sequence[str]) -> NodeTable:
    """The graph's names settle which column has the ids, and whether there is a header."""
    import pyarrow.compute as pc

    file = Source(path, Options())
    layout = find_layout(file)
    top = layout.header or layout.body[0]
    table = replace(layout.table, start=top.line)
    table.width = max(len(row.fields) for row in (top, *layout.body))
    table.widths = range(1, table.width + 1)
    if layout.header:
        table.start = layout.table.start
    columns = [pc.utf8_normalize(cells, "NFC") for cells in table.columns([], range(table.width))]
    given, names = names, [normalize("NFC", name) for name in names]  # two ways to type an accent
    labels = [top.field(k) if layout.header else str(k + 1) for k in range(table.width)]
    known = set(names)
    key = _id_column(file, columns, labels, known)
    first = normalize("NFC", top.field(key))
    if not (layout.header or first in known or is_number(first)) and len(layout.body) > 1:
        if not _says_id(first):
            file.note(f"{first!r} is no node of the graph, so its row is taken as the header")
        labels = [top.field(k) for k in range(table.width)]
        table.start = layout.body[1].line
        columns = [column[1:] for column in columns]

    ids = columns[key].to_pylist()
    name, count = Counter(ids).most_common(1)[0]
    if count > 1 or "" in ids:
        fault = f"{name!r} has {count} rows" if "" not in ids else "a row has no id"
        file.fail(f"{fault} in column {labels[key]!r}, and each node needs one row")
    others = [k for k, label in enumerate(labels) if k != key and not is_row_names(label)]
    if not others:
        file.fail("there are no attributes beside the ids")
    x = hstack([_encoded(table, columns[k], labels[k], ids) for k in others], "csr")

    row = {name: k for k, name in enumerate(ids)}
    order = [row[name] for name in names]
    row = {name: row[name] for name in ids if name not in known}
    listed = ", ".join(repr(labels[k]) for k in others[:8]) + ", …" * (len(others) > 8)
    summary = f"ids in column {labels[key]!r}, and attributes in {listed}."
    summary += f" {len(row):,} of its nodes have no edges." if row else ""
    return NodeTable([*given, *row], x[[*order, *row.values()]], summary)


def _says_id(label: str) -> bool:
    return is_id(label) or label.lower() in ("node", "name")


def _id_column(file: Source, columns: list[Cells], labels: list[str], names: set[str]) -> int:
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


def _encoded(table: Table, cells: Cells, label: str, ids: list[str]) -> csr_array:
    """A column of numbers, or one for each category, or for each word where most texts differ."""
    numbers = parse_numbers(table, cells, table.line_of, strict=False)
    is_finite = np.isfinite(numbers)
    if is_finite.all():
        return csr_array(numbers[:, None])
    texts = cells.to_pylist()
    filled = [text for text in texts if text.lower() not in _MISSING]
    if is_finite.sum() > 0.8 * len(filled):
        row = int(is_finite.argmin())
        fault = f"node {ids[row]!r} has {texts[row]!r} in column {label!r}, which holds numbers"
        table.source.fail(f"{fault}; fill it in, or leave the column out", table.line_of(row))

    is_prose = len(set(filled)) > len(filled) / 2
    tokens = [re.findall(r"\w+", text) if is_prose else [text] for text in map(folded, texts)]
    index: dict[str, int] = {}
    places = [index.setdefault(token, len(index)) for own in tokens for token in own]
    rows = np.arange(len(texts)).repeat([len(own) for own in tokens])
    return csr_array((np.ones(len(places)), (rows, places)), (len(texts), len(index)))
