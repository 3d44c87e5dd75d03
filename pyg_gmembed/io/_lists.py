"""Files that list the nodes of a known graph, in pairs or one by one."""

import csv
from contextlib import suppress
from dataclasses import replace
from io import StringIO
from os import PathLike

import torch
from torch import Tensor

from pyg_gmembed._graphs.edge_table import find_ends
from pyg_gmembed._graphs.headings import end_pairs
from pyg_gmembed._graphs.lookup import NodeLookup
from pyg_gmembed._graphs.table import Options
from pyg_gmembed._support.export import as_cell
from pyg_gmembed.io._edge_list import edge_table
from pyg_gmembed.io._layout import find_layout
from pyg_gmembed.io._source import Source


def read_pairs(path: str | PathLike[str], known: NodeLookup) -> Tensor:
    """``[2, P]``: the nodes in a file of pairs. The known names settle whether it has a header."""
    file = Source(path, Options(hops=True, usual_ends=known.names.headings))
    if file.head.startswith(("source,target,distance", "source,target,score")):
        with suppress(csv.Error):  # what `query --csv` wrote is taken to the letter
            text = StringIO(file.raw.decode(errors="replace"), newline="")
            names = [_unguarded(name, known) for row in csv.reader(text) for name in row[:2]][2:]
            if all(name in known for name in names):
                return known.find(names).view(-1, 2).T
    layout = find_layout(file)
    top = (layout.header or layout.body[0]).fields
    is_unknown = not any(name in known or name.removeprefix("'") in known for name in top[:2])
    has_header = is_unknown and (layout.header is not None or len(layout.body) > 1)
    has_header |= bool(layout.header and end_pairs(top, weak=False))
    file.options = replace(file.options, header=has_header)
    table = edge_table(file, find_layout(file))
    if has_header and not (end_pairs(top) or known.side_of(top[0])):
        file.note(f"{' and '.join(map(repr, top[:2]))} are no nodes, so they are taken as headings")
    ends = []
    for k in find_ends(table):
        names = [_unguarded(name, known) for name in table.columns[k].to_pylist()]
        ends.append(known.find(names, known.side_of(table.heading(k))))
    return torch.stack(ends)


def read_names(path: str | PathLike[str], known: NodeLookup, side: str | None = None) -> Tensor:
    """The nodes in a file with one on each line. Its heading's side overrides ``side``."""
    file = Source(path, Options())
    names = []
    for line in map(str.strip, file.data.decode().split("\n")):
        if line in known:
            names.append(line)
        elif (cell := line.rstrip(",;\t ")) and not line.startswith("#"):
            is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
            names.append(_unguarded(cell[1:-1].replace('""', '"') if is_quoted else cell, known))
    if len(names) > 1 and names[0] not in known:
        heading = names.pop(0)
        side = known.side_of(heading) or side
        file.note(f"{heading!r} is no node, so it is taken as a heading")
    return known.find(names, side)


def _unguarded(name: str, known: NodeLookup) -> str:
    """`query --csv` puts an apostrophe before a name that looks like a formula."""
    return name[1:] if as_cell(name[1:]) == name and name[1:] in known else name
