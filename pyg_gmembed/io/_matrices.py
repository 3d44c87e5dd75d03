"""Matrices as graphs: of adjacency, of distances, or between two sides, as a pivot table is."""

from typing import Any

import numpy as np

from pyg_gmembed.io import headings
from pyg_gmembed.io._records import Column, Records, sole_column
from pyg_gmembed.io.edge_table import edge_records, ids_as_text
from pyg_gmembed.io.names import Names
from pyg_gmembed.io.table import Origin, Table, is_number

EITHER = "--format matrix for distances, or --format adjacency"

_LEAST_EMPTY = 0.25  # the share of blanks or zeros that sets a matrix apart from a list of edges


def frame_records(origin: Origin, frame: Any) -> Records:
    """The edges of a table in memory, which may list them or be their matrix."""
    is_pandas = hasattr(frame, "reset_index") and frame.ndim == 2 and frame.index.nlevels == 1
    may_be_matrix = is_pandas and origin.options.format != "edges" and origin.options.source is None
    if may_be_matrix and frame.size and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        if frame.columns.nlevels > 1:  # pivot_table names its values above the labels
            if frame.columns.levshape[:-1] != (1,):
                origin.fail("it has several levels of headings; pivot one column of values")
            frame = frame.droplevel(0, axis=1)
        is_pivot = frame.columns.name is not None and frame.index.name is not None
        labels = list(map(str, frame.columns))
        if not heads_edges(labels) or {*labels} == {*map(str, frame.index)}:
            entries = frame.to_numpy(np.float64, na_value=np.nan)
            if is_pivot or origin.options.format or _is_matrix(frame, entries):
                rows, columns = (Names.of(list(axis)) for axis in (frame.index, frame.columns))
                axes = [str(frame.index.name), str(frame.columns.name)] if is_pivot else None
                corner = frame.index.name or ""
                return labelled_records(origin, rows, columns, entries, axes, corner)
    return table_records(Table.of(origin, frame))


def heads_edges(labels: list[str]) -> bool:
    return bool(headings.end_pairs(labels, weak=False) or headings.side_names(labels[:2]))


def _is_matrix(frame: Any, entries: np.ndarray) -> bool:
    """Whether a pandas table of numbers cannot well be a list of edges."""
    if len(frame) == frame.shape[1] and {*map(str, frame.index)} == {*map(str, frame.columns)}:
        has_labels = not hasattr(frame.columns, "step")
        return has_labels or (len(frame) > 2 and matrix_kind(entries) != "neither")
    first = frame.iloc[:, 0]
    if hasattr(frame.index, "step") and first.is_unique and first.notna().all():
        return False  # that column holds the rows' ids
    is_empty = np.nan_to_num(entries) == 0
    has_no_ends = np.isnan(entries[:, :2]).any() or is_empty[:, :2].all(1).any()
    is_unlike_list = has_no_ends or frame.index.inferred_type == "string"
    return frame.shape[1] > 2 and is_empty.mean() > _LEAST_EMPTY and is_unlike_list


def table_records(table: Table) -> Records:
    """A table is a matrix if it has no heading of an edge list, and many blanks or zeros."""
    labels, options = table.headings or [], table.origin.options
    is_list = options.source is not None or options.format == "edges" or len(labels) < 3
    if is_list or heads_edges(labels):
        return edge_records(table)
    own = range(len(table.columns[0]) != len(labels) or not _is_numeric(table, 0), len(labels))
    if len(own) < 3 or not all(_is_numeric(table, k) for k in own):
        return edge_records(table)
    first = table.numbers(1)
    if (np.nan_to_num(first) == 0).mean() < _LEAST_EMPTY and not options.format:
        return edge_records(table)
    entries = np.stack([table.numbers(k) for k in own], 1)
    rows = columns = Names(labels[own.start :])
    if own.start:
        texts, id_type = ids_as_text(table, 0)
        rows = Names(texts.to_pylist(), {"": id_type})
    is_empty = (np.nan_to_num(entries) == 0).mean() >= _LEAST_EMPTY
    is_narrow = own.start and len(own) == 3 and len(rows) != 3 and not np.isnan(entries).any()
    if len(set(rows)) < len(rows) or is_narrow or not (is_empty or options.format):
        return edge_records(table)
    return labelled_records(table.origin, rows, columns, entries, None, labels[0] * own.start)


def _is_numeric(table: Table, column: int) -> bool:
    return all(is_number(cell) or cell in ("True", "False") for cell in table.sample(column))


def labelled_records(
    origin: Origin,
    rows: Names,
    columns: Names,
    entries: np.ndarray,
    axes: list[str] | None,
    corner: str = "",
) -> Records:
    """A dense matrix has one kind of node if its labels or the names of its ``axes`` say so."""
    is_square = sorted(rows) == sorted(columns)
    has_sides = origin.options.bipartite
    if has_sides is None and axes:
        has_sides = bool(headings.side_names(axes)) or not (is_square or headings.end_pairs(axes))
    elif has_sides is None:
        has_sides = not is_square
    # Among blanks, a 0 is a rating. Without any, it is what a blank was filled with.
    is_edge = ~np.isnan(entries) if np.isnan(entries).any() else entries != 0
    if has_sides:
        labels = axes or [corner or "row", "column"]
        sides = headings.side_names(labels) or [headings.kind_of(labels[0]) or "row", labels[1]]
        names = Names.of_sides({f"{sides[0]}:": rows, f"{sides[1]}:": columns}, labels)
        ends = np.stack(is_edge.nonzero()) + np.array([[0], [len(rows)]])
        return Records(names, ends, entry_column(origin, entries[is_edge]), False)
    names = Names(dict.fromkeys(rows + columns), rows.id_types, axes)
    place = {name: k for k, name in enumerate(names)}
    matrix = np.zeros((len(names), len(names)))
    matrix[np.ix_([place[name] for name in rows], [place[name] for name in columns])] = entries
    kind = origin.options.format or matrix_kind(matrix)
    if kind == "either":
        origin.fail(f"its zeros may be distances or mean no edge; use {EITHER}")
    if kind == "matrix":
        return distance_records(names, matrix)
    if kind == "neither" and (matrix[~np.eye(len(matrix), dtype=bool)] > 0).all():
        origin.fail(f"its entries may be distances or strengths; use {EITHER}")
    records = adjacency_records(origin, names, matrix)
    records.directed = None if axes else records.directed  # a pivoted list says no more than it did
    return records


def sparse_records(origin: Origin, names: list[str], matrix: Any) -> Records:
    """The stored entries of a SciPy matrix, with ``names`` for its longer side."""
    if np.iscomplexobj(matrix):
        origin.fail("a graph's matrix has no complex entries")
    entries = matrix.tocoo()
    columns = entry_column(origin, entries.data.astype(np.float64))
    return with_sides(origin, Records(names, np.stack(entries.coords), columns, True), matrix.shape)


def with_sides(origin: Origin, records: Records, shape: tuple[int, ...]) -> Records:
    """A sparse matrix's rows and columns are two sides if it is not square, or on request."""
    is_square = shape[0] == shape[1]
    if origin.options.bipartite is False and not is_square:
        origin.fail(f"a matrix of {shape[0]} by {shape[1]} has two sides, so it is --bipartite")
    if origin.options.bipartite or not is_square:
        sides = {"row:": records.names[: shape[0]], "column:": records.names[: shape[1]]}
        records.names = Names.of_sides({side: Names(own) for side, own in sides.items()})
        records.ends = records.ends + np.array([[0], [shape[0]]])
        records.directed = False
    return records


def entry_column(origin: Origin, values: np.ndarray) -> list[Column]:
    """A matrix's entries are weights, unless all are 1."""
    is_plain = (values == 1).all() and origin.options.length is None
    return [] if is_plain else sole_column(origin, Column("weight", values, False))


def adjacency_records(origin: Origin, names: list[str], matrix: np.ndarray) -> Records:
    matrix = np.nan_to_num(matrix, posinf=0)
    directed = not np.array_equal(matrix, matrix.T)
    ends = np.stack(np.nonzero(matrix if directed else np.triu(matrix)))
    return Records(names, ends, entry_column(origin, matrix[ends[0], ends[1]]), directed)


def distance_records(names: list[str], matrix: np.ndarray) -> Records:
    """An arc for each pair that has a distance. One triangle stands for both."""
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    ends = np.stack(((matrix < np.inf) & ~np.eye(len(matrix), dtype=bool)).nonzero())
    return Records(names, ends, [Column("distance", matrix[ends[0], ends[1]], True)], True)


def matrix_kind(matrix: np.ndarray) -> str:
    """Whether a matrix holds 'adjacency', the distances of a 'matrix', 'either' or 'neither'."""
    size = len(matrix)
    off_diagonal = ~np.eye(size, dtype=bool)
    has_gaps = np.isnan(matrix[off_diagonal]).any()
    matrix = np.nan_to_num(matrix, posinf=np.inf)
    if has_gaps and matrix.diagonal().any():  # perhaps an upper triangle, pushed to the left
        return "neither"
    zeros = np.count_nonzero(matrix[off_diagonal] == 0)
    if np.isin(matrix, (0, 1)).all() and (zeros or matrix.diagonal().any()):
        return "adjacency"
    is_sparse = zeros > size * (size - 1) / 2
    largest = np.nan_to_num(matrix, posinf=0).max()
    rounding = 1e-6 * largest
    is_symmetric = np.allclose(matrix, matrix.T, atol=rounding)
    if has_gaps or not is_symmetric or (matrix.diagonal() > rounding).any():
        return "adjacency" if is_sparse else "neither"
    # Two points at distance 0 are about equally far from any third one.
    twin = (matrix <= rounding).argmax(axis=1)
    zeros_fit = np.allclose(matrix, matrix[twin], atol=largest / 10)
    if is_sparse:
        return "either" if zeros_fit else "adjacency"
    return "matrix" if zeros_fit else "either"
