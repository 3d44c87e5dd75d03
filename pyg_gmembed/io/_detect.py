"""Which format a file has, by its content."""

import re

from pyg_gmembed.io._layout import find_layout
from pyg_gmembed.io._matrix import lacks_row_labels, looks_like_matrix
from pyg_gmembed.io._source import Options, Source

_COMMENTS = r"\s*(?:[#%].*\n\s*)*+"
_SIGNATURES = {
    "mtx": r"\s*%+ ?MatrixMarket",
    "graphml": r"\s*<(?s:.*?)<?graphml",
    "pajek": _COMMENTS + r"\*(vertices|network)\b",
    "dimacs": r"\s*(?:c\b.*\n\s*)*+p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+",
    "gml": _COMMENTS + r'(?:\w+[ \t]+(?:"[^"]*"|[\d.]+)\s+){0,9}graph\s*\[',
}
_FOREIGN = {
    "NEXUS": r"\s*#NEXUS",
    "XML other than GraphML": r"\s*<[?!a-z][^\n,;]*>",
    "JSON": r'\s*(\{\s*["}]|\[\s*[\[{"])',
    "Graphviz DOT": r"\s*(strict\s+)?(di)?graph\b[^\n{,;]*\s*\{",
    "PHYLIP": r"\s*\d+([ \t]+\d+[ \t]*\n\s*\S+[ \t]+[-A-Z?]{10}|[ \t]*\n\s*[^\s\d]\S*[ \t]*[\d\n])",
    "a DL, GDF or LEDA file": r"\s*(dl[ ,]+n ?=|nodedef>|LEDA\.GRAPH)",
}


def detect_format(source: Source, options: Options) -> str:
    head = source.head.decode()
    for name, pattern in _SIGNATURES.items():
        if re.match(pattern, head, re.IGNORECASE):
            return name
    is_tree = source.data[-4096:].rstrip().endswith(b";") or re.match(
        r"[^\n]*[:)]\S*,|\s*\(\s*\(", head
    )
    if re.match(r"\s*(?:\[[^\]]*\]\s*)*+\(", head) and (
        is_tree or source.suffix in (".nwk", ".newick")
    ):
        return "newick"
    foreign = [name for name, pattern in _FOREIGN.items() if re.match(pattern, head, re.IGNORECASE)]
    if foreign or _is_metis(source):
        source.fail(
            f"this looks like {foreign[0] if foreign else 'METIS'}, which is not read; convert it "
            "to an edge list, or use --format edges if it is one"
        )
    layout = find_layout(source, options)
    if lacks_row_labels(layout):
        source.fail(
            "this looks like a distance matrix, which needs labels along the top and down the "
            "side; use --format edges if it is an edge list"
        )
    return "matrix" if looks_like_matrix(layout) else "edges"


def _is_metis(source: Source) -> bool:
    """A line 'nodes edges [kind]', then a line of neighbours for each node."""
    top = re.match(
        rb"(?:%.*\n)*+ *(\d{1,18})[ \t]+(\d{1,18})([ \t]+[01]{1,3}\b.*)? *\n", source.data
    )
    if top is None or re.match(rb"% *(sym|asym|bip)\b", source.data):  # KONECT says what it is
        return False
    nodes, edges = int(top[1]), int(top[2])
    if not nodes <= source.data.count(b"\n", top.end()) <= nodes + 2:
        return False
    widths = [len(line.split()) for line in source.data[top.end() :].split(b"\n")[:-1]]
    if source.suffix in (".graph", ".metis") and len(set(widths[:nodes])) > 1:
        return True
    kind = f"{int(top[3].split()[0]) if top[3] else 0:03}"
    expected = 2 * edges * (1 + int(kind[2])) + nodes * (int(kind[0]) + int(kind[1]))
    return (
        sum(widths) == expected and not any(widths[nodes:]) and (len(set(widths)) > 1 or not top[3])
    )
