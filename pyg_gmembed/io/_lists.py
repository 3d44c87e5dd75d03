"""Formats that list each node's neighbours or children: adjacency lists, SIF and Newick."""

import re
from collections import Counter

import numpy as np

from pyg_gmembed.io._records import Column, Records, number_names, sole_column
from pyg_gmembed.io.table import is_number, pa
from pyg_gmembed.io.text import Delimited, Source

_SAMPLE = 2000  # lines

_TOKEN = re.compile(r"\s*(?:\[[^\]]*\]|'((?:[^']|'')*+)'|([^(),:;\[\]'\s][^(),:;\[\]\n]*)|(\S))")


def is_adjacency_list(source: Source) -> bool:
    """Each row starts with another node, and their lengths vary or their edges come both ways."""
    lines = re.findall(r"(?m)^[^\S\n]*[^#%\s].*", source.head)[:_SAMPLE]  # no blanks or comments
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
    usual = "\t" if b"\t" in source.data else " "
    return _read_rows(source, source.options.delimiter or usual, 2)


def _read_rows(source: Source, delimiter: str, first_neighbour: int) -> Records:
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


def read_newick(source: Source) -> Records:
    text = source.data.decode().rstrip()
    parent, label, length, offset = _parse(source, text)
    lengths = np.array(length[1:])
    if not source.options.hops and (negative := np.count_nonzero(lengths < 0)):
        source.note(f"{negative} negative branch lengths, as neighbour joining gives, become 0")
    column = Column("", lengths.clip(0), True, lambda edge: _line_at(text, offset[edge + 1]))
    ends = np.array([parent[1:], range(1, len(parent))])
    return Records(_names(source, label, set(parent)), ends, sole_column(source, column), False)


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _parse(source: Source, text: str) -> tuple[list[int], list[str], list[float], list[int]]:
    """Each node's parent, its label, its branch's length, and where that stands in the text."""
    parent = [-1]
    label = [""]
    length = [np.nan]
    offset = [0]
    node = 0
    in_length = False
    has_children = set()

    for token in _TOKEN.finditer(text):
        quoted, word, mark = token.groups()
        is_bare = not (label[node] or in_length) and np.isnan(length[node])
        if (mark == "(" and is_bare and node not in has_children) or (mark == "," and node):
            above = node if mark == "(" else parent[node]
            has_children.add(above)
            node = len(parent)
            in_length = False
            parent.append(above)
            label.append("")
            length.append(np.nan)
            offset.append(token.end())
        elif mark == ")" and node:
            node = parent[node]
            in_length = False
        elif mark == ":" and np.isnan(length[node]):
            in_length = True
        elif mark == ";" and not node:
            if re.sub(r"\[[^\]]*\]", "", text[token.end() :]).strip():
                source.note("there are several trees, and only the first is read")
            break
        elif word and in_length:
            try:
                length[node] = float(word)
                offset[node] = token.end()
                in_length = False
            except ValueError:
                fault = f"the branch length {word!r} is not a number"
                source.fail(fault, _line_at(text, token.end()))
        elif (word or quoted is not None) and is_bare:
            label[node] = word.strip() if word else quoted.replace("''", "'")
        elif word or mark or quoted:
            fault = f"{token[0].strip()[:30]!r} is out of place in a Newick tree"
            source.fail(fault, _line_at(text, token.end()))
    if node:
        source.fail("a bracket does not close; the file may be cut off", _line_at(text, len(text)))
    return parent, label, length, offset


def _names(source: Source, label: list[str], inner: set[int]) -> list[str]:
    """Inner labels are often support values, so only a distinct word names an inner node."""
    leaves = Counter(name for k, name in enumerate(label) if name and k not in inner)
    if leaves and (most := leaves.most_common(1)[0])[1] > 1:
        source.fail(f"{most[1]} leaves are called {most[0]!r}")
    uses = Counter(label)
    prefix = "node"
    while any(name.startswith(prefix) for name in uses):
        prefix = "_" + prefix
    named = [
        bool(name) and (k not in inner or (uses[name] == 1 and not is_number(name)))
        for k, name in enumerate(label)
    ]
    if lost := sum(bool(name) and not kept for name, kept in zip(label, named, strict=True)):
        source.note(f"{lost} inner labels are numbers or repeat, so their nodes are {prefix}K")
    return [name if named[k] else f"{prefix}{k}" for k, name in enumerate(label)]
