"""Parquet, Arrow, xlsx, npz and MATLAB files. A library reads each, and nothing is unpickled."""

import csv
import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from scipy import sparse

from pyg_gmembed.io._matrices import heads_edges, sparse_records, table_records
from pyg_gmembed.io._records import Records
from pyg_gmembed.io.table import Options, Origin, ReadError, Table, pa, pc, pq
from pyg_gmembed.io.text import Source

_TOP_ROWS = 20  # of a sheet, among which its header stands
_MATLAB_HEADER, _MATLAB_COMPRESSED = 128, 15


@contextmanager
def _reading(source: Origin, kind: str) -> Iterator[None]:
    try:
        yield
    except (ReadError, MemoryError):
        raise
    except Exception as error:  # these libraries raise whatever a damaged file leads them to
        source.fail(f"this is not a whole {kind} ({error})")


def parquet_table(source: Source) -> Table:
    """Texts are read as dictionaries, whose full size is known before they take the memory."""
    with _reading(source, "Parquet file"):
        file = pq.ParquetFile(pa.BufferReader(source.raw))
        flat = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = file.metadata.num_rows * len(flat) + sum(group.total_byte_size for group in groups)
        source.check_size(size)
        table = pq.read_table(pa.BufferReader(source.raw), read_dictionary=flat)
        for chunk in (chunk for column in table.columns for chunk in column.chunks):
            if pa.types.is_dictionary(chunk.type):
                size += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
        source.check_size(size)
    source.unit = "row"
    return Table.of(source, _as_saved(table))


def _as_saved(table: Any) -> Any:
    """The columns in the order that pandas had. A pivot's index comes first."""
    if (saved := table.schema.pandas_metadata) is None:
        return table
    is_pivot = any(axis["name"] for axis in saved["column_indexes"])
    first = [name for name in saved["index_columns"] if is_pivot and isinstance(name, str)]
    names = [*first, *(column["field_name"] for column in saved["columns"]), *table.column_names]
    return table.select([name for name in dict.fromkeys(names) if name in table.column_names])


def read_parquet(source: Source) -> Records:
    return table_records(parquet_table(source))


def read_parquet_folder(path: str | PathLike[str], options: Options) -> tuple[Origin, Records]:
    """The parts that Spark, Dask or pandas have written."""
    origin = Origin(options)
    origin.name, origin.flags = str(path), ""
    if not any(Path(path).rglob("*.parq*")):
        origin.fail("this is a directory without Parquet files; name a file in it")
    with _reading(origin, "folder of Parquet files"):
        table = _as_saved(pq.read_table(path))
    return origin, table_records(Table.of(origin, table))


def sheet_as_text(source: Source) -> None:
    """A workbook's sheet of edges becomes CSV, so its titles and headers are found as a text's."""
    try:
        import openpyxl
    except ImportError:
        source.fail("a workbook needs openpyxl: pip install 'pyg-gmembed[xlsx]'")

    writer = csv.writer(text := io.StringIO(), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    with _reading(source, "workbook"):
        sheets = openpyxl.load_workbook(io.BytesIO(source.raw), True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs write wrong ones
        for row in _sheet_of_edges(source, sheets).values:
            writer.writerow(row)
            source.check_size(text.tell())
    source.raw, source.unit = text.getvalue().encode(), "row"
    source.options = replace(source.options, delimiter=",", encoding="utf-8")


def _sheet_of_edges(source: Source, sheets: list[Any]) -> Any:
    """The only one with a table, or the one whose title or headings are those of edges."""

    def rows(sheet: Any) -> list[list[str]]:
        filled = ([str(x) for x in row if x is not None] for row in islice(sheet.values, _TOP_ROWS))
        return [row for row in filled if len(row) > 1]

    tables = list(filter(rows, sheets)) or sheets[:1]
    named = [sheet for sheet in tables if re.search("(?i)edge|link|connection", sheet.title)]
    headed = [sheet for sheet in tables if any(map(heads_edges, rows(sheet)))]
    for found in (tables, named, headed):
        if len(found) == 1:
            return found[0]
    titles = ", ".join(repr(sheet.title) for sheet in tables)
    source.fail(f"any of the sheets {titles} may hold the edges; call that one 'Edges'")


def read_npz(source: Source) -> Records:
    with _reading(source, "SciPy matrix"):
        return _matrix_records(source, sparse.load_npz(io.BytesIO(source.raw)))


def read_matlab(source: Source) -> Records:
    """A MATLAB file's one square sparse matrix, or the one with a graph's usual name."""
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
    return sparse_records(source, names, matrix)
