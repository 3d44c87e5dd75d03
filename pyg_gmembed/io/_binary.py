"""Parquet, Arrow, xlsx, npz and MATLAB files. A library reads each, and nothing is unpickled."""

import csv
import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pyg_gmembed._graphs.tables.edges import edge_records, part_sides
from pyg_gmembed._graphs.tables.origin import ReadError
from pyg_gmembed._graphs.tables.records import Column, Records, sole_column
from pyg_gmembed._graphs.tables.table import Table
from pyg_gmembed.io._source import Source

_MATLAB_HEADER, _MATLAB_COMPRESSED = 128, 15


@contextmanager
def _reading(source: Source, kind: str) -> Iterator[None]:
    try:
        yield
    except (ReadError, MemoryError):
        raise
    except Exception as error:  # these libraries raise whatever a damaged file leads them to
        source.fail(f"this is not a whole {kind} ({error})")


def parquet_table(source: Source) -> Table:
    """Texts are read as dictionaries, whose full size is known before they take the memory."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    with _reading(source, "Parquet file"):
        file = pq.ParquetFile(pa.BufferReader(source.raw))
        flat = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = file.metadata.num_rows * len(flat) + sum(group.total_byte_size for group in groups)
        source.check_size(size)
        table = pq.read_table(pa.BufferReader(source.raw), columns=flat, read_dictionary=flat)
        for chunk in (chunk for column in table.columns for chunk in column.chunks):
            if pa.types.is_dictionary(chunk.type):
                size += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
        source.check_size(size)
    source.unit = "row"
    return Table.of(source, table)


def read_parquet(source: Source) -> Records:
    return edge_records(parquet_table(source))


def sheet_as_text(source: Source) -> None:
    """A workbook's sheet of edges becomes CSV, so its titles and headers are found as a text's."""
    try:
        import openpyxl
    except ImportError:
        source.fail("a workbook needs openpyxl: pip install 'pyg-gmembed[xlsx]'")

    writer = csv.writer(text := io.StringIO(), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    with _reading(source, "workbook"):
        sheets = openpyxl.load_workbook(io.BytesIO(source.raw), True, data_only=True).worksheets
        sheets = [sheet for sheet in sheets if next(sheet.values, None) is not None]
        named = [sheet for sheet in sheets if re.search("(?i)edge|link|connection", sheet.title)]
        if len(sheets) > 1 and len(named) != 1:
            source.note(
                f"there are several sheets, and only {(named or sheets)[0].title!r} is read"
            )
        for sheet in (named or sheets)[:1]:
            sheet.reset_dimensions()  # some programs write wrong ones
            for row in sheet.values:
                writer.writerow(row)
                source.check_size(text.tell())
    source.raw, source.unit = text.getvalue().encode(), "row"
    source.options = replace(source.options, delimiter=",", encoding="utf-8")


def read_npz(source: Source) -> Records:
    with _reading(source, "SciPy matrix"):
        return _matrix_records(source, sparse.load_npz(io.BytesIO(source.raw)))


def read_matlab(source: Source) -> Records:
    """Its one square sparse matrix, or the one with a graph's usual name."""
    from scipy.io import loadmat

    with _reading(source, "MATLAB file of version 5 to 7"):
        _check_matlab_size(source)
        found = loadmat(io.BytesIO(source.raw), simplify_cells=True)
        found |= found.get("Problem", {})  # as the SuiteSparse collection has it
        matrices = {name: value for name, value in found.items() if sparse.issparse(value)}
        square = [name for name, value in matrices.items() if len(set(value.shape)) == 1]
        named = [name for name in square if re.fullmatch("(?i)a|adj.*|net(work)?|graph", name)]
        if len(names := named or square or list(matrices)) != 1:
            source.fail(f"it holds {len(names)} sparse matrices, and a graph is one {names}")
        return _matrix_records(source, matrices[names[0]])


def _check_matlab_size(source: Source) -> None:
    layout = "<II" if source.raw[_MATLAB_HEADER - 2 : _MATLAB_HEADER] == b"IM" else ">II"
    start, size = _MATLAB_HEADER, 0
    while start + 8 <= len(source.raw):
        kind, length = struct.unpack_from(layout, source.raw, start)
        stream, end = zlib.decompressobj(), start + 8 + length
        for piece in range(start + 8, end if kind == _MATLAB_COMPRESSED else 0, 1 << 12):
            size += len(stream.decompress(source.raw[piece : min(piece + (1 << 12), end)]))
            source.check_size(size)
        start = end


def _matrix_records(source: Source, matrix: Any) -> Records:
    names = source.numbered_names(max(matrix.shape), 0)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # or else a wrong index would write anywhere
    if np.iscomplexobj(matrix):
        source.fail("a graph's matrix has no complex entries")
    entries = matrix.tocoo()
    weights = Column("", entries.data.astype(np.float64), False)
    is_plain = (weights.values == 1).all() and source.options.length is None
    columns = [] if is_plain else sole_column(source, weights)
    return with_sides(source, Records(names, np.stack(entries.coords), columns, True), matrix.shape)


def with_sides(source: Source, records: Records, shape: tuple[int, int]) -> Records:
    """A matrix's rows and columns are two kinds of node only if the user says so."""
    if source.options.bipartite:
        part_sides(records, {"row:": None, "column:": None})
        records.directed = False
    elif shape[0] != shape[1]:
        source.fail(f"a graph's matrix is square, not {shape[0]} by {shape[1]}, unless --bipartite")
    return records
