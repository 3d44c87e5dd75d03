"""Rows of a node and its neighbours: adjacency lists, and Cytoscape's SIF."""

import re

import numpy as np

from pyg_gmembed._graphs.records import Records, number_names
from pyg_gmembed.io._delimited import Delimited
from pyg_gmembed.io._source import Source

_SAMPLE = 2000  # lines


def is_adjacency_list(source: Source) -> bool:
    """Each row starts with another node, and their lengths vary or their edges come both ways."""
    lines = [
        line for line in source.head.split("\n")[:_SAMPLE] if not re.match(r"\s*([#%]|$)", line)
    ]
    if re.search(r'[{"]|\d\.\d', "\n".join(lines)):
        return False
    if "adjlist" in source.name.lower().rsplit("/")[-1] or re.match(r"#.*\n# GMT ", source.head):
        return True
    rows = [re.findall(r"[^\s,:]+", line) or [""] for line in lines]
    neighbours = {row[0]: set(row[1:]) for row in rows}
    widths = {len(row) for row in rows}
    if len(neighbours) < len(rows) or max(widths, default=0) < 3:
        return False
    if any(len(neighbours[row[0]]) < len(row) - 1 for row in rows):
        return False
    is_numbered = all(name.isdecimal() for row in rows for name in row)
    is_mutual = all(u in neighbours.get(v, ()) for u, own in neighbours.items() for v in own)
    return is_mutual or (is_numbered and len(widths) > 2 and max(widths) > 3)


def read_adjacency_list(source: Source) -> Records:
    """As DeepWalk reads it and networkx writes it. A colon may follow a row's first node."""
    source.data = re.sub(rb"(?m)^([^\s:]+):(?=\s)", rb"\1", source.data)
    is_listed = re.search(r"(?m)^[^#%\n]*,", source.head) and source.suffix != ".adjlist"
    if is_listed and source.options.delimiter is None:
        source.data = source.data.replace(b",", b" ")
    return _read_rows(source, source.options.delimiter or " ", 1)


def read_sif(source: Source) -> Records:
    """A relation stands between the node and its neighbours."""
    return _read_rows(
        source, source.options.delimiter or ("\t" if b"\t" in source.data else " "), 2
    )


def _read_rows(source: Source, delimiter: str, first_neighbour: int) -> Records:
    import pyarrow as pa

    tails: list[str] = []
    heads: list[str] = []
    is_edge: list[bool] = []
    for row in Delimited(source, delimiter, source.options.comments or "#").rows():
        if len(row.fields) == first_neighbour == 2 or not row.fields[0]:
            form = "a node, a relation and its neighbours"
            source.fail(f"a SIF row is {form}; for an edge list, use --format edges", row.line)
        neighbours = list(filter(None, row.fields[first_neighbour:]))
        heads += neighbours or row.fields[:1]  # a node without any is still a node
        is_edge += [True] * len(neighbours) or [False]
        tails += row.fields[:1] * (len(heads) - len(tails))
    if not tails:
        source.fail("there are no edges")
    names, ends = number_names(source, [pa.chunked_array([side]) for side in (tails, heads)])
    return Records(names, ends[:, np.array(is_edge)])
