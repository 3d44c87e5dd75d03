"""Which format a file has, by its content."""

import re

from pyg_gmembed.io._edge_list import KONECT
from pyg_gmembed.io._neighbor_lists import is_adjacency_list
from pyg_gmembed.io._source import Source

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
_PAIRS = re.compile(r"(\S+[ \t]\S+\n)*+")  # an edge list, whatever the file is called
_FOREIGN_SUFFIXES = {".hgr": "a hypergraph", ".lgl": "LGL"}


def detect_format(source: Source) -> str | None:
    """The format's name, or None for a table that may be an edge list or a matrix."""
    if binary := next((name for name in _BINARY if re.match(_BINARY[name], source.raw)), None):
        if binary not in ("parquet", "mat"):
            source.fail(f"this is {binary}, which is not read; save its edges as CSV or Parquet")
        return binary
    if source.container == "npz":
        return "npz"
    head = source.head
    for name, pattern in _SIGNATURES.items():
        if re.match(pattern, head, re.IGNORECASE):
            return name
    if re.match(r"\s*(?:\[[^\]]*\]\s*)*+\(", head):
        is_tree = source.data[-4096:].rstrip().endswith(b";")
        is_tree |= source.suffix in (".nwk", ".newick")
        if is_tree or re.match(r"[^\n]*[:)]\S*,|\s*\(\s*\(", head):
            return "newick"
    if KONECT.match(head):
        return "edges"
    if source.suffix == ".sif" and not _PAIRS.fullmatch(head):
        return "sif"
    if foreign := _foreign_format(source, head):
        cure = "convert it to an edge list, or use --format edges if it is one"
        source.fail(f"this looks like {foreign}, which is not read; {cure}")
    if source.options.source is not None:
        return "edges"
    return "adjlist" if is_adjacency_list(source) else None


def _foreign_format(source: Source, head: str) -> str | None:
    for name, pattern in _FOREIGN.items():
        if re.match(pattern, head, re.IGNORECASE):
            return name
    if source.suffix in _FOREIGN_SUFFIXES and not _PAIRS.fullmatch(head):
        return _FOREIGN_SUFFIXES[source.suffix]
    above, bar, below = head.partition("\n#\n")  # TGF lists each node once, and then the edges
    nodes = re.findall(r"(?m)^\S+", above) if bar else []
    used = {name for edge in re.findall(r"(?m)^(\S+) (\S+)", below) for name in edge}
    if used and used <= set(nodes) and len(set(nodes)) == len(nodes):
        return "TGF"
    if re.fullmatch(r"(# \S+\n([^#\s]+( [-+.\de]+)?\n)*+){2,}+", head):  # a node, its neighbours
        hubs = set(re.findall(r"(?m)^# (\S+)", head))
        if hubs & set(re.findall(r"(?m)^\S+", head)):
            return "LGL"
    return "METIS" if _is_metis(source) else None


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
