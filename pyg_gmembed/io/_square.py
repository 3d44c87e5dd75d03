"""Text files that hold a square table: a distance matrix or an adjacency matrix."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple, NoReturn

import numpy as np

from pyg_gmembed.distances import MatrixDistances
from pyg_gmembed.io._matrices import EITHER, adjacency_records, matrix_kind
from pyg_gmembed.io._records import Records
from pyg_gmembed.io.edge_list import find_layout
from pyg_gmembed.io.headings import end_pairs
from pyg_gmembed.io.names import Names
from pyg_gmembed.io.table import Table, folded, is_number, pa, pc, to_number
from pyg_gmembed.io.text import Delimited, Row, Source


class Square(NamedTuple):
    names: list[str]
    rows: list[Row]  # the entries alone, in the order of the names


def read_square(source: Source, format: str | None) -> Records | MatrixDistances | None:
    """Distances or edges. With no ``format`` the table decides, and None means an edge list."""
    table, top, rest = _find_rows(source)
    labelled = _labelled(source, top, rest, is_sure=format is not None)
    if not (square := labelled or _unlabelled(top, rest)):
        labels = top.fields[1:] if len(top.fields) > 3 or not top.fields[0] else []
        repeated = [row for row in rest if row.fields[0] in labels and is_number(row.fields[-1])]
        if format or (len(repeated) > len(rest) / 2 and not any(map(is_number, labels))):
            _refuse_labels(source, top, rest)
        return None
    entries = _entries(table, square, is_sure=bool(labelled or format))
    if entries is None:
        return None
    is_given = ~np.isnan(entries)
    matrix = np.where(is_given, entries, entries.T)
    if not (np.triu(is_given, 1).any() and np.tril(is_given, -1).any()):
        entries = matrix  # one triangle stands for both
    elif not np.allclose(matrix, matrix.T, equal_nan=True):
        matrix = entries.copy()  # where directions differ, the other one cannot fill a blank
    kind = matrix_kind(entries) if labelled or not np.isin(entries, (0, 1)).all() else "adjacency"
    if kind == "neither" and not (labelled or format):
        return None
    if (format or kind) == "adjacency":
        return adjacency_records(source, square.names, entries)
    if kind == "adjacency":
        source.fail("its zeros make this an adjacency matrix, not distances; read it as a graph")
    if not labelled:
        cure = "use --format adjacency for weights, or --format edges for an edge list"
        source.fail(f"a distance matrix needs labels along the top and down the side; {cure}")
    if (format or kind) == "either":
        source.fail(f"its zeros may be distances or mean no edge; use {EITHER}")
    np.fill_diagonal(matrix, np.where(is_given.diagonal(), matrix.diagonal(), 0))
    try:
        return MatrixDistances(matrix, Names(square.names), source.options.directed)
    except ValueError as error:
        fault = str(error).rstrip(".").replace("nan, which is not a distance", "missing")
        source.fail(f"{fault}; for a matrix of edges, use --format adjacency")


def _find_rows(source: Source) -> tuple[Delimited, Row, list[Row]]:
    """The top row below any title, and one more row than a square could have."""
    layout = find_layout(source)
    rows = [*layout.title, *filter(None, [layout.header]), *layout.body]
    width = max(len(row.fields) for row in layout.body or rows)
    tops = (row for row in rows if sum(map(bool, row.fields)) >= max(2, width - 1))
    top = next((row for row in tops if not row.fields[0].endswith(":")), rows[0])
    table = replace(layout.table, start=top.line)
    below = islice(table.rows(), 1, None)
    rest = (row for row in below if not table.is_comment(row, 0) or row.fields[0] in top.fields)
    return table, top, list(islice(rest, len(top.fields) + 1))


def _labelled(source: Source, top: Row, rest: list[Row], is_sure: bool) -> Square | None:
    """The table, if its first column repeats its top row."""
    row_of = {row.fields[0]: row._replace(fields=row.fields[1:]) for row in rest}
    has_corner = len(top.fields) > len(rest)
    spelling = {folded(name): name for name in row_of} | {name: name for name in row_of}
    labels = top.fields[1:] if has_corner else top.fields
    names = [spelling.get(label) or spelling.get(folded(label), "") for label in labels]
    if not rest or len(names) != len(rest) or {*names} != {*row_of} or len(row_of) < len(rest):
        return None
    rows = [row_of[name] for name in names]
    corner = top.fields[0]
    if has_corner and is_number(corner) and corner in row_of:
        return None
    if not is_sure and corner:
        diagonal = "".join(row.field(k) for k, row in enumerate(rows))
        is_narrow = all(len(row.fields) <= 2 for row in rows)  # as an edge list is
        if len(rows) < 2 or (is_narrow and diagonal.strip("0.,-eE+")):
            return None
        if has_corner and to_number(corner) == 0:
            cure = f"if they are labels along the top and down the side, use {EITHER}"
            source.fail(f"the first row and column may be entries; {cure}")
    for row in rows:
        if len(row.fields) > len(names):
            source.fail("this row has more entries than there are labels", row.line)
    return Square(names, rows)


def _unlabelled(top: Row, rest: list[Row]) -> Square | None:
    """A full square: bare, or with names along one side, or with row numbers and headings."""
    rows = [top, *rest]
    width = max(len(row.fields) for row in rows)
    words = sum(not is_number(field) for field in top.fields)
    has_slip = words == 1 and width > 3 and all(top.fields)  # which `_entries` will name
    if len(rows) == width and (words == 0 or has_slip):
        names = list(map(str, range(width)))
    elif len(rows) == width and all(row.fields[0].isdecimal() for row in rest):
        names = top.fields[1 - width :]
        rows = rest
    elif len(rows) == width + 1 and all(top.fields):
        names = top.fields
        rows = rest
    elif len(rows) == width - 1 and is_number(top.fields[-1]):
        names = [row.fields[0] for row in rows]
    else:
        return None
    if not 3 <= len(set(names)) == len(rows) or end_pairs(top.fields, weak=False):
        return None
    if any(len(row.fields) < width for row in rows):
        return None
    return Square(names, [row._replace(fields=row.fields[-len(names) :]) for row in rows])


def _refuse_labels(source: Source, top: Row, rest: list[Row]) -> NoReturn:
    unused = set(map(folded, top.fields))
    for row in rest:
        if folded(row.fields[0]) not in unused:
            source.fail(f"the label {row.fields[0]!r} repeats, or is not along the top", row.line)
        unused.remove(folded(row.fields[0]))
    source.fail(f"there are more labels along the top than the {len(rest)} rows", top.line)


def _entries(table: Delimited, square: Square, is_sure: bool) -> np.ndarray | None:
    """The numbers, with NaN for blanks. None if words show that this is no matrix."""
    names, rows = square
    size = len(names)
    cells = pa.chunked_array([row.fields + [""] * (size - len(row.fields)) for row in rows])
    column = Table(table.source, None, [cells], lambda k: rows[k // size].line, table.delimiter)
    matrix = column.numbers(0, strict=is_sure).reshape(size, -1)
    is_blank = np.array(pc.is_in(cells, pa.array(["", "-"]))).reshape(size, -1)
    words = np.argwhere(np.isnan(matrix) & ~is_blank)
    is_slip = len(words) == 1 and size > 3
    if len(words) and not (is_sure or is_slip):
        return None
    for i, j in words:
        fault = f"there is no number from {names[i]!r} to {names[j]!r}, but {rows[i].fields[j]!r}"
        table.source.fail(fault, rows[i].line)
    return matrix
