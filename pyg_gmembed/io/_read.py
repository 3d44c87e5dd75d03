"""The readers' front door."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

from scipy.sparse import issparse
from torch_geometric.data import TemporalData

from pyg_gmembed._graphs.matrices import distance_records, frame_records, sparse_records
from pyg_gmembed._graphs.names import Names
from pyg_gmembed._graphs.records import Records
from pyg_gmembed._graphs.table import (
    Options,
    Origin,
    ReadError as ReadError,
    ReadWarning as ReadWarning,
    is_table,
)
from pyg_gmembed.distances import MatrixDistances
from pyg_gmembed.io import _binary, _documents, _numbered
from pyg_gmembed.io._detect import detect_format
from pyg_gmembed.io._edge_list import read_edge_list
from pyg_gmembed.io._graph import Graph, build, summary
from pyg_gmembed.io._matrix import read_square
from pyg_gmembed.io._neighbor_lists import read_adjacency_list, read_sif
from pyg_gmembed.io._newick import read_newick
from pyg_gmembed.io._source import Source

_READERS: dict[str, Callable[[Source], Any]] = {
    "edges": read_edge_list,
    "mtx": _numbered.read_matrix_market,
    "dimacs": _numbered.read_dimacs,
    "graphml": _documents.read_graphml,
    "gml": _documents.read_gml,
    "pajek": _numbered.read_pajek,
    "newick": read_newick,
    "matrix": partial(read_square, format="matrix"),
    "adjacency": partial(read_square, format="adjacency"),
    "sif": read_sif,
    "tntp": _numbered.read_tntp,
    "gexf": _documents.read_gexf,
    "json": _documents.read_node_link,
    "adjlist": read_adjacency_list,
    "parquet": _binary.read_parquet,
    "npz": _binary.read_npz,
    "mat": _binary.read_matlab,
}


def read_graph(
    path: str | PathLike[str] | Any,
    *,
    format: str | None = None,
    source: str | int | None = None,
    target: str | int | None = None,
    length: str | int | None = None,
    weight: str | int | None = None,
    hops: bool = False,
    directed: bool | None = None,
    bipartite: bool | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    comments: str | None = None,
    encoding: str | None = None,
) -> Graph:
    """Read a graph file or a table of edges, as ``(data, names)``.

    ``data`` is a simple graph with every edge both ways, unless it is directed,
    as ``data.directed`` tells. Lengths go in ``edge_length`` and other numbers in
    ``edge_weight``. Whatever is assumed or left out gets a `ReadWarning`, and what is ambiguous a
    `ReadError`. Their messages name the command's flags, which are these arguments.

    Args:
        path: A file, perhaps inside gz, xz, bz2 or zip. Or a folder of Parquet files, a pandas,
            Polars or Arrow table, a SciPy sparse matrix or a ``TemporalData``.
        format: One in docs/formats.md, such as ``"edges"``. By default the content decides.
        source: An edge list's column of first ends, by heading or by number from 1.
        target: Its column of second ends.
        length: The column or attribute that holds lengths.
        weight: The one that holds weights, which are strengths.
        hops: Ignore any lengths.
        directed: Whether each edge leads one way. By default the file decides.
        bipartite: Whether the two columns of ends hold different nodes, whose names then start with
            their side, as in ``"user:7"``. By default, if their headings name two kinds of node.
        header: Whether an edge list's first row is a header.
        delimiter: The character between fields. A space stands for any white space.
        decimal: The decimal mark, ``"."`` or ``","``. The other then groups thousands.
        comments: The characters that start a comment line. ``""`` means none.
        encoding: The text's encoding, if it is not UTF-8, UTF-16 or Windows-1252.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "roads.csv")
        ...     _ = path.write_text("from,to,length\\nBern,Thun,30\\n")
        ...     data, names = read_graph(path)
        >>> names, data.edge_length.tolist()
        (['Bern', 'Thun'], [30.0, 30.0])
    """
    options = Options(**{k: v for k, v in locals().items() if k != "path"})
    if isinstance(path, TemporalData):
        path = {
            key: value.cpu().numpy() for key, value in path.to_dict().items() if value.dim() == 1
        }
    origin = Origin(options)
    if is_table(path) or isinstance(path, dict):
        return build(origin, frame_records(origin, path))
    if issparse(matrix := cast(Any, path)):
        names = list(map(str, range(max(matrix.shape))))
        return build(origin, sparse_records(origin, names, matrix))
    file, found = _read(path, options)
    if isinstance(found, MatrixDistances):
        found = distance_records(Names(found.names or ()), found.matrix.numpy())
    return build(file, found)


def read_matrix(
    path: str | PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    directed: bool | None = None,
) -> MatrixDistances:
    """Read a CSV matrix of distances, labelled along the top and down the side.

    One triangle is enough. An adjacency matrix is refused: `read_graph` reads it.

    Args:
        path: The file.
        delimiter: As in `read_graph`.
        decimal: Likewise.
        encoding: Likewise.
        directed: By default, if it is not symmetric. Distances then run from row to column.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "towns.csv")
    ...     _ = path.write_text(",Bern,Thun\\nBern,0,30\\nThun,30,0\\n")
    ...     read_matrix(path).between([0]).tolist()
    [[0.0, 30.0]]
    """
    text = {"delimiter": delimiter, "decimal": decimal, "encoding": encoding}
    return cast(MatrixDistances, _read(path, Options("matrix", directed=directed, **text))[1])  # type: ignore[arg-type]


def read_either(
    path: str | PathLike[str],
    report: Callable[[str], None] = lambda text: None,
    like: Names | None = None,
    usual_direction: bool | None = None,
    **options: Any,
) -> Graph | MatrixDistances:
    """A matrix as its own distances, which paths might undercut, and any other file as a graph.

    ``like`` are the names of an earlier form of the graph, whose columns and sides it gets.
    Unless it states a direction, it then has the ``usual_direction``.
    """
    file, found = _read(path, Options(**options).following(like))
    if isinstance(found, MatrixDistances):
        kind = "directed" if found.directed else "undirected"
        report(f"Read {path}: a matrix of {kind} distances among {found.num_nodes:,} nodes.")
        return found
    if found.directed is None:
        found.directed = usual_direction
    graph = build(file, found)
    graph.weight_heading = None  # the report says that distances count hops
    report(f"Read {path}: {summary(found, graph)}")
    return graph


def _read(path: str | PathLike[str], options: Options) -> tuple[Origin, Records | MatrixDistances]:
    format = options.format
    if format is not None and format not in _READERS:
        raise ValueError(f"'format' must be one of {', '.join(_READERS)}, not {format!r}.")
    if Path(path).is_dir():
        return _binary.read_parquet_folder(path, options)
    file = Source(path, options)
    if file.container == "xlsx":
        _binary.sheet_as_text(file)
    format = format or detect_format(file)
    if format is None:
        square = read_square(file, None)
        return file, read_edge_list(file) if square is None else square
    if options.source is not None and format not in ("edges", "parquet"):
        file.fail(f"--source and --target are for edge lists, and this is read as {format}")
    return file, _READERS[format](file)
