"""The readers' front door: from a file's format, through its records, to a simple PyG graph."""

import re
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from scipy.sparse import issparse
from torch_geometric.data import Data, TemporalData

from pyg_gmembed._kernels.distinct import distinct_arcs
from pyg_gmembed._kernels.graph import to_csr
from pyg_gmembed.distances import MatrixDistances
from pyg_gmembed.io import _documents, _numbered, binary
from pyg_gmembed.io._lists import is_adjacency_list, read_adjacency_list, read_newick, read_sif
from pyg_gmembed.io._matrices import distance_records, frame_records, sparse_records
from pyg_gmembed.io._records import Records
from pyg_gmembed.io._square import read_square
from pyg_gmembed.io.edge_list import KONECT, read_edge_list
from pyg_gmembed.io.graph import is_listed_once, judge_direction, summed_weights
from pyg_gmembed.io.names import Names
from pyg_gmembed.io.table import (
    Options,
    Origin,
    ReadError as ReadError,
    ReadWarning as ReadWarning,
    folded,
    is_table,
)
from pyg_gmembed.io.text import Source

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
    "parquet": binary.read_parquet,
    "npz": binary.read_npz,
    "mat": binary.read_matlab,
}

_BINARY = {
    "parquet": rb"PAR1\x15",
    "mat": rb"MATLAB 5",
    "a NumPy array or a pickle": rb"\x93NUMPY|\x80[\x02-\x05]",
    "an Arrow file": rb"ARROW1\0",
    "an HDF5 file, as MATLAB 7.3 writes, or a database": rb"MATLAB 7|\x89HDF|SQLite format",
    "an R data file": rb"(RDX\d\n)?X\n\0",
    "an old Excel workbook": rb"\xd0\xcf\x11\xe0",
}
_COMMENTS = r"\s*(?:[#%].*\n\s*)*+"
_SIGNATURES = {
    "mtx": r"\s*%+ ?MatrixMarket",
    "gexf": r"\s*(<[?!][^>]*>\s*)*+<gexf",
    "graphml": r"\s*<(?s:.*?)<?graphml",
    "tntp": r"\s*(~.*\n\s*)*+<NUMBER OF ",
    "json": r'\s*(//.*\s*)*+\{\s*["}]',
    "pajek": _COMMENTS + r"\*(vertices|network|partition|vector|permutation|cluster)\b",
    "dimacs": r"\s*(?:c\b.*\n\s*)*+p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+",
    "gml": _COMMENTS + r'(?:\w+[ \t]+(?:"[^"]*"|[\d.]+)\s+){0,9}graph\s*\[',
}
_FOREIGN = {
    "NEXUS": r"\s*#NEXUS",
    "RDF": _COMMENTS + r"(@prefix |@base |<\w+:\S+> <)",
    "XML other than GraphML and GEXF": r"\s*<[?!a-z][^\n,;]*>",
    "JSON other than node-link": r'\s*\[\s*[\[{"]',
    "Graphviz DOT": r"\s*((/\*(?s:.*?)\*/|//.*)\s*)*+(strict\s+)?(di)?graph\b[^\n{,;]*\s*\{",
    "PHYLIP": r"\s*\d+([ \t]+\d+[ \t]*\n\s*\S+[ \t]+[-A-Z?]{10}|[ \t]*\n\s*[^\s\d]\S*[ \t]*[\d\n])",
    "a DL, GDF or LEDA file": _COMMENTS + r"(dl[\s,]+n ?=|nodedef>|LEDA\.GRAPH)",
    "TSPLIB or SteinLib": r"\s*(NAME ?:.*\n(COMMENT|TYPE) ?:|33D32945 )",
    "a Markdown table": r".*\n\|? ?:?---+:? ?\|",
    "graph6 or sparse6": r">>(graph|sparse)6<<",
    "a multi-line adjacency list": _COMMENTS + r"(\S+ 0\n)*+\S+ \d+\n\S+ \{",
}
_PAIRS = re.compile(r"((?!# )\S+[ \t]\S+\n)*+")  # an edge list, whatever the file is called
_FOREIGN_SUFFIXES = {".hgr": "a hypergraph", ".lgl": "LGL", ".tgf": "TGF"}


class Graph(NamedTuple):
    """A graph and its nodes' names. On ``data`` they would break PyG's loaders.

    >>> from torch_geometric.data import Data
    >>> edge = Data(edge_index=torch.tensor([[0], [1]]), num_nodes=2)
    >>> Graph(edge, ["Bern", "Thun"]).names[1]
    'Thun'
    """

    data: Data
    names: list[str]


class Guess(NamedTuple):
    """What is needed to take back a guess at the direction of a table that stated none."""

    edge_index: torch.Tensor  # as it was read
    directed: bool
    is_doubtful: bool
    is_listed: np.ndarray  # [E]: the arcs that the table itself had


class ReadGraph(Graph):
    """A result of `read_graph`, which also remembers what its ``data`` cannot say."""

    guess: Guess | None = None
    weight_heading: str | None = None  # of numbers that were taken as weights unasked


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
        path = {key: x.cpu().numpy() for key, x in path.to_dict().items() if x.dim() == 1}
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
        decimal: As in `read_graph`.
        encoding: As in `read_graph`.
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
        return binary.read_parquet_folder(path, options)
    file = Source(path, options)
    if file.container == "xlsx":
        binary.sheet_as_text(file)
    format = format or detect_format(file)
    if format is None:
        square = read_square(file, None)
        return file, read_edge_list(file) if square is None else square
    if options.source is not None and format not in ("edges", "parquet"):
        file.fail(f"--source and --target are for edge lists, and this is read as {format}")
    return file, _READERS[format](file)


def build(origin: Origin, records: Records) -> ReadGraph:
    """A simple graph, with every edge both ways unless it is directed."""
    graph = records.graph(origin)
    _note_odd_weights(origin, records)
    for name in ("raw", "data"):  # no later message needs a line, and the arcs need the memory
        vars(origin).pop(name, None)
    tails, heads, count = graph.tails, graph.heads, graph.num_nodes
    directed, doubt = origin.options.directed, None
    index, is_listed = distinct_arcs(tails, heads, count, torch.get_num_threads())
    edges = index.shape[1] // 2
    two_way = np.count_nonzero(is_listed) - edges
    if directed is None and not graph.declared[0] and graph.lengths is None:  # spares a sort
        directed = False if is_listed_once(two_way / max(edges, 1)) else None
    if directed is None:
        directed, doubt = judge_direction(graph, graph.declared[0])
    if directed:
        index, is_listed = index.compress(is_listed, 1), is_listed[is_listed]
    data = Data(edge_index=torch.from_numpy(index), num_nodes=count)
    if graph.lengths is not None:
        shortest = to_csr(tails, heads, graph.lengths, count, not directed)[2]
        if doubt:  # each listed arc keeps its own length, until the direction is settled
            shortest[is_listed] = to_csr(tails, heads, graph.lengths, count, False)[2]
        data.edge_length = torch.from_numpy(shortest)
    if graph.weights is not None and index.size:
        data.edge_weight = torch.from_numpy(summed_weights(graph, directed)[tuple(index)]).float()
    if graph.is_zone is not None:
        data.is_zone = torch.from_numpy(graph.is_zone)
    data.directed = bool(directed)  # always, as a batch's graphs need the same attributes

    loops = np.count_nonzero(tails == heads)
    if repeats := len(tails) - loops - np.count_nonzero(is_listed):
        how = ", keeping the shortest" * ("edge_length" in data)
        how += ", and their weights add up" * ("edge_weight" in data)
        origin.note(f"{repeats} repeated edges are merged{how}")
    if loops:
        origin.note(f"{loops} self-loops are left out")
    _note_look_alikes(origin, records.names)
    if doubt:
        origin.note(f"{doubt}, so distances need --directed or --undirected")
    result = ReadGraph(data, Names.of(graph.names or []))
    result.weight_heading = records.weight_heading(origin)
    if origin.options.directed is None and graph.declared[0] is None:
        result.guess = Guess(data.edge_index, directed, doubt is not None, is_listed)
    return result


def summary(records: Records, graph: Graph) -> str:
    """What was read, in words."""
    data, prefixes = graph.data, list(Names.of(graph.names).id_types)
    edges = data.num_edges if data.directed else data.num_edges // 2
    text = f"{data.num_nodes:,} nodes and {edges:,} {'un' * (not data.directed)}directed edges"
    if records.end_labels:
        text += f", between the columns {records.end_labels}"
    if len(prefixes) > 1:
        text += f". The two sides' names start with {' and '.join(map(repr, prefixes))}"
    length, weight = (records.column(is_length) for is_length in (True, False))
    if length and "edge_length" in data:
        where = f" in {length.label!r}" if length.label else ""
        return f"{text}. Distances add up the lengths{where}."
    hint = f", as {weight.label or '3'!r} holds weights (see --length)" if weight else ""
    return f"{text}. Distances count hops{hint}."


def _note_look_alikes(origin: Origin, names: list[str]) -> None:
    joined = "\0".join(names) + "\0"
    plain = folded(joined).replace(".\0", "\0")
    first: dict[str, str] = {}
    for name, key in zip(names, plain.split("\0") if plain != joined else [], strict=False):
        if first.setdefault(key, name) != name:
            origin.note(f"names such as {first[key]!a} and {name!a} look alike, and stay two nodes")
            return


def _note_odd_weights(origin: Origin, records: Records) -> None:
    if (weight := records.column(is_length=False)) is None:
        return
    if len(records.columns) == 1 and (zeros := np.count_nonzero(weight.values == 0)):
        origin.note(f"{zeros} edges of weight 0 are kept; remove any that mean no edge")
    if (missing := np.isnan(weight.values) & (records.ends[0] != records.ends[1])).any():
        line = weight.line_of(int(missing.argmax()))
        origin.note(f"{missing.sum()} edges have no number for a weight, and get NaN", line)


def detect_format(source: Source) -> str | None:
    """The format's name, or None for a table that may be an edge list or a matrix."""
    if binary := next((name for name in _BINARY if re.match(_BINARY[name], source.raw)), None):
        if binary not in ("parquet", "mat"):
            source.fail(f"this is {binary}, which is not read; save its edges as CSV or Parquet")
        return binary
    if source.container == "npz":
        return "npz"
    head = source.head
    if signed := _first_match(_SIGNATURES, head):
        return signed
    if re.match(r"\s*(?:\[[^\]]*\]\s*)*+\(", head):
        is_tree = source.data[-4096:].rstrip().endswith(b";")
        is_tree |= source.suffix in (".nwk", ".newick")
        if is_tree or re.match(r"[^\n]*[:)]\S*,|\s*\(\s*\(", head):
            return "newick"
    if KONECT.match(head):
        return "edges"
    if source.suffix == ".sif" and not _PAIRS.fullmatch(head):
        return "sif"
    foreign = _first_match(_FOREIGN, head)
    if source.suffix in _FOREIGN_SUFFIXES and not _PAIRS.fullmatch(head):
        foreign = foreign or _FOREIGN_SUFFIXES[source.suffix]
    if foreign or _is_metis(source):
        cure = "convert it to an edge list, or use --format edges if it is one"
        source.fail(f"this looks like {foreign or 'METIS'}, which is not read; {cure}")
    if source.options.source is not None:
        return "edges"
    return "adjlist" if is_adjacency_list(source) else None


def _first_match(patterns: dict[str, str], head: str) -> str | None:
    return next((name for name in patterns if re.match(patterns[name], head, re.IGNORECASE)), None)


def _is_metis(source: Source) -> bool:
    """A line 'nodes edges [flags [weights]]', then a line of neighbours for each node."""
    pattern = rb"(?:%.*\n)*+ *(\d{1,18})[ \t]+(\d{1,18})([ \t]+[01]{1,3}(?!\S).*)? *\n"
    top = re.match(pattern, source.data)
    if top is None or not 0 <= source.data.count(b"\n", top.end()) - int(top[1]) <= 2:
        return False
    nodes, edges = int(top[1]), int(top[2])
    widths = [len(line.split()) for line in source.data[top.end() :].split(b"\n")[:-1]]
    if source.suffix in (".graph", ".metis") and len(set(widths[:nodes])) > 1:
        return True
    flags, *rest = (top[3] or b"0").split()
    has_size, has_weights, has_lengths = map(int, f"{int(flags):03}")
    num_weights = int(rest[0]) if rest and rest[0].isdigit() else 1
    expected = 2 * edges * (1 + has_lengths) + nodes * (has_size + has_weights * num_weights)
    adds_up = sum(widths) == expected and not any(widths[nodes:])
    return adds_up and (len(set(widths)) > 1 or not top[3] or len(flags) > 1)
