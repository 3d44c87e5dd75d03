"""The readers' front door."""

from collections.abc import Container
from os import PathLike
from typing import Any

import numpy as np

from pyg_gmembed.distances import MatrixDistances
from pyg_gmembed.io._detect import detect_format
from pyg_gmembed.io._edge_list import read_edge_list
from pyg_gmembed.io._graph import Column, Graph, Records, build
from pyg_gmembed.io._layout import end_columns, find_layout
from pyg_gmembed.io._matrix import read_labelled_matrix
from pyg_gmembed.io._networkx import read_gml, read_graphml
from pyg_gmembed.io._newick import read_newick
from pyg_gmembed.io._numbered import read_dimacs, read_matrix_market, read_pajek
from pyg_gmembed.io._source import Options, Source


def _matrix_as_edges(source: Source, options: Options) -> Records:
    distances = read_labelled_matrix(source, options)
    matrix = distances.matrix.numpy()
    tails, heads = np.triu(matrix < np.inf, 1).nonzero()
    lengths = Column("distance", matrix[tails, heads], is_length=True)
    return Records(list(distances.names or ()), tails, heads, [lengths])


_READERS = {
    "edges": read_edge_list,
    "mtx": read_matrix_market,
    "dimacs": read_dimacs,
    "graphml": read_graphml,
    "gml": read_gml,
    "pajek": read_pajek,
    "newick": read_newick,
    "matrix": _matrix_as_edges,
}


def read_graph(
    path: str | PathLike[str],
    *,
    format: str | None = None,
    source: str | int | None = None,
    target: str | int | None = None,
    length: str | int | None = None,
    hops: bool = False,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    comments: str | None = None,
    encoding: str | None = None,
) -> Graph:
    """Read a graph file, perhaps inside gz, xz, bz2 or zip, as ``(data, names)``.

    ``data`` is a simple graph with every edge both ways, unless the file declares a direction,
    which sets ``data.directed``. Lengths go in ``edge_length`` and other numbers in
    ``edge_weight``. Whatever is assumed or left out gets a `ReadWarning`, and what is ambiguous a
    `ReadError`. Their messages name the command's flags, which are these arguments.

    Args:
        format: One of edges, mtx, dimacs, graphml, gml, pajek, newick and matrix. By default the
            content decides.
        source: An edge list's column of first ends, by heading or by number from 1.
        target: Its column of second ends.
        length: The column or attribute that holds lengths.
        hops: Ignore any lengths.
        header: Whether an edge list's first row is a header.
        delimiter: The character between fields. A space stands for any white space.
        decimal: The decimal mark, ``"."`` or ``","``. The other then groups thousands.
        comments: The characters that start a comment line. ``""`` means none.
        encoding: The text's encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    """
    options = Options(source, target, length, hops, header, delimiter, decimal, comments)
    file, format = _open(path, format, encoding, options)
    return build(file, _READERS[format](file, options), options)


def read_matrix(
    path: str | PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> MatrixDistances:
    """Read a CSV matrix of distances, labelled along the top and down the side.

    One triangle is enough. The arguments are those of `read_graph`.
    """
    options = Options(delimiter=delimiter, decimal=decimal)
    return read_labelled_matrix(_open(path, "matrix", encoding, options)[0], options)


def read_either(
    path: str | PathLike[str], format: str | None = None, encoding: str | None = None, **rest: Any
) -> Graph | MatrixDistances:
    """A matrix as its own distances, which paths might undercut, and any other file as a graph."""
    options = Options(**rest)
    file, format = _open(path, format, encoding, options)
    if format == "matrix":
        return read_labelled_matrix(file, options)
    return build(file, _READERS[format](file, options), options)


def read_pairs(path: str | PathLike[str], known: Container[str]) -> list[str]:
    """The names in a file of pairs, two by two. The known names settle whether it has a header."""
    file = Source(path)
    layout = find_layout(file, Options())
    top = (layout.header or layout.body[0]).fields[:2]
    found = sum(name in known for name in top)
    has_header = found == 0 and (layout.header is not None or len(layout.body) > 1)
    options = Options(header=has_header, hops=True, delimiter=layout.delimiter)
    records = read_edge_list(file, options)
    if has_header and not end_columns((layout.header or layout.body[0]).fields):
        file.note(f"{' and '.join(map(repr, top))} are no nodes, so they are taken as headings")
    return [records.names[k] for k in np.column_stack([records.tails, records.heads]).ravel()]


def _open(
    path: str | PathLike[str], format: str | None, encoding: str | None, options: Options
) -> tuple[Source, str]:
    if format is not None and format not in _READERS:
        raise ValueError(f"'format' must be one of {', '.join(_READERS)}, not {format!r}.")
    if options.delimiter is not None and (
        len(options.delimiter.encode()) != 1 or options.delimiter in '"\n\r\0'
    ):
        raise ValueError(f"'delimiter' must be one ASCII character, not {options.delimiter!r}.")
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"'decimal' must be '.' or ',', not {options.decimal!r}.")
    if options.hops and options.length is not None:
        raise ValueError("'hops' ignores lengths, so it cannot go with 'length'.")
    file = Source(path, encoding)
    picks_columns = options.source is not None or options.target is not None
    format = format or detect_format(file, options)
    if picks_columns and format != "edges":
        file.fail(f"--source and --target are for edge lists, and this is read as {format}")
    return file, format
