"""Edge lists: SNAP, KONECT, networkx and SIF files, and CSV or TSV with or without a header."""

import ast
import re

import numpy as np

from pyg_gmembed.io._columns import find_ends, find_values, label_of
from pyg_gmembed.io._headings import end_columns
from pyg_gmembed.io._layout import Layout, find_layout
from pyg_gmembed.io._names import number_names
from pyg_gmembed.io._numbers import is_number, parse_numbers
from pyg_gmembed.io._records import Column, Records, attribute_columns
from pyg_gmembed.io._source import Source
from pyg_gmembed.io._table import MAX_COLUMNS, Table

KONECT = re.compile(r"% *(sym|asym|bip)\b *(\w*)")


def read_edge_list(source: Source) -> Records:
    _quote_python_values(source)
    layout = find_layout(source)
    if not layout.body:
        source.fail("there are no edges below the header")
    for row in layout.title:
        source.note(f"{' '.join(row.fields).strip()[:60]!r} is taken as a title", row.line)
    konect = KONECT.match(source.head)
    ends = find_ends(source, layout, konect is not None)
    labels = [label_of(layout, k) or str(k + 1) for k in ends]
    records = _read_columns(source, layout, ends)
    records.end_labels = " and ".join(map(repr, labels) if layout.header else labels)
    if declared := re.match(r"% *(asym|sym|bip)\b|# *(Directed|Undirected)", source.head):
        records.directed = declared[0].endswith(("asym", "Directed"))
    if source.options.header is None:
        _question_first_row(source, layout, records, labels)
    spaces = re.findall(r":(?:START|END)_ID\((.+?)\)", " ".join(labels))  # as Neo4j writes
    if konect and konect[1] == "bip":
        _part_sides(source, records, ["L", "R"])
    elif len(set(spaces)) == 2 and np.isin(records.ends[0], records.ends[1]).any():
        _part_sides(source, records, [f"{space}:" for space in spaces])
    if konect and konect[2] in ("dynamic", "unweighted", "positive") and records.columns:
        _apply_removals(layout.table, records)
    return records


def _read_columns(source: Source, layout: Layout, ends: tuple[int, int]) -> Records:
    import pyarrow as pa

    table = layout.table
    table.width = len((layout.header or layout.body[0]).fields)
    if table.width > MAX_COLUMNS:
        source.fail(f"there are {table.width} columns, and an edge list may have {MAX_COLUMNS}")
    if layout.header and table.delimiter != " ":
        table.widths = range(1, table.width + 1)
    elif layout.header or source.options.source is None:
        table.widths = range(table.width, table.width + 1)

    third = layout.body[0].field(2)
    is_dict = layout.header is None and third.startswith(("{'", "{}"))
    has_dicts = is_dict or (table.delimiter == " " and third.startswith("{"))
    valued = {2: False} if has_dicts else find_values(source, layout, ends)
    cells = table.columns(ends, list(valued))
    records = Records(*number_names(source, [cells.pop(0), cells.pop(0)]))
    pa.default_memory_pool().release_unused()
    for (k, is_length), column in zip(valued.items(), cells, strict=True):
        if has_dicts:
            dicts = [_parse_dict(table, row, text) for row, text in enumerate(column.to_pylist())]
            records.columns = attribute_columns(source, dicts)
        else:
            values = parse_numbers(table, column, table.line_of, is_length)
            label = label_of(layout, k) or str(k + 1)
            records.columns.append(Column(label, values, is_length, table.line_of))
    return records


def read_sif(source: Source) -> Records:
    """Cytoscape's rows of a node, a relation and any number of neighbours."""
    delimiter = source.options.delimiter or ("\t" if b"\t" in source.data else " ")
    index: dict[str, int] = {}
    edges = []
    table = Table(source, delimiter, source.options.comments)
    for row in table.rows():
        if table.is_comment(row, len(row.fields)):
            continue
        if len(row.fields) == 2 or not row.fields[0]:
            form = "a node, a relation and its neighbours"
            source.fail(f"a SIF row is {form}; for an edge list, use --format edges", row.line)
        names = filter(None, [row.fields[0], *row.fields[2:]])
        node, *neighbours = (index.setdefault(name, len(index)) for name in names)
        edges += [(node, neighbour) for neighbour in neighbours]
    return Records(list(index), np.array(edges).reshape(-1, 2).T)


def _quote_python_values(source: Source) -> None:
    """networkx writes tuples and dictionaries with their spaces, but without quotes."""

    def quoted(found: re.Match[bytes]) -> bytes:
        return b" ".join(b'"' + part.replace(b'"', b'""') + b'"' for part in found.groups())

    if re.search(r"(?m)^\([^()\n]*,[^()\n]*\) \(.*\)", source.head):
        source.data = re.sub(rb"(?m)^(\([^()\n]*\)) (\([^()\n]*\))", quoted, source.data)
    if re.search(r'(?m)^(("[^"\n]*"|[^\s"]+)[ \t]+){2}(?<!\t)\{.*\} *$', source.head):
        source.data = re.sub(rb"(?m)(?<= )(\{[^}\n].*\}) *$", quoted, source.data)


def _parse_dict(table: Table, row: int, text: str) -> dict[str, object]:
    try:
        value = {} if text == "{}" else ast.literal_eval(re.sub(r"np\.\w+(?=\()", "", text))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        value = None
    if not isinstance(value, dict):
        fault = f"{text[:40]!r} is not a dictionary of plain attributes"
        table.source.fail(fault, table.line_of(row))
    return value


def _question_first_row(source: Source, layout: Layout, edges: Records, labels: list[str]) -> None:
    """Speak up where the whole file casts doubt on what the first row was taken for."""
    first = layout.header or layout.body[0]
    settle = "say which with --header or --no-header"
    if layout.header:
        if not any(map(is_number, labels)) and all(label in edges.names for label in labels):
            fault = f"the headings {labels[0]!r} and {labels[1]!r} come again as names"
            source.fail(f"{fault}; remove any repeated header, or {settle}", first.line)
        if not end_columns(first.fields):
            source.note("this is taken as a header; --no-header makes it an edge", first.line)
        return
    top = edges.ends[:, 0]
    rest = edges.ends[:, 1:]
    a, b = (edges.names[node] for node in top)
    if b == str(rest.shape[1]) and rest.shape[1] > 2 and a == str(len(np.unique(rest))):
        source.fail(f"'{a} {b}' may count the nodes and edges, or be an edge; {settle}", first.line)
    is_numbering = first.fields == [str(k) for k in range(len(first.fields))]  # as pandas writes
    if rest.size and (is_numbering or not (is_number(a) or is_number(b))):
        recurs = any((rest == node).any() for node in top)
        if not recurs or (is_numbering and len(first.fields) > 2 and layout.table.delimiter != " "):
            doubt = f"{a!r} and {b!r} are taken as nodes; --header makes them headings"
            source.note(doubt, first.line)


def _part_sides(source: Source, records: Records, prefixes: list[str]) -> None:
    """Tell apart the two sides of a bipartite graph, which the file numbers separately."""
    source.note(f"the graph is bipartite, so its sides get the prefixes {' and '.join(prefixes)}")
    names: list[str] = []
    for side, prefix in zip(records.ends, prefixes, strict=True):
        used, index = np.unique(side, return_inverse=True)
        side[:] = index + len(names)
        names += [prefix + records.names[node] for node in used]
    records.names = names


def _apply_removals(table: Table, records: Records) -> None:
    """In KONECT's changing networks, -1 removes an edge. Each edge's last row decides."""
    changes = records.columns[0].values
    if not (changes == -1).any() or not (abs(changes) == 1).all():
        return
    times = parse_numbers(table, table.columns([], [3])[0], table.line_of)
    latest_first = times.argsort(kind="stable")[::-1]
    pairs = records.ends if records.directed else np.sort(records.ends, axis=0)
    last = latest_first[np.unique(pairs[:, latest_first], axis=1, return_index=True)[1]]
    table.source.note(f"{(changes[last] < 0).sum()} edges are left out, as later rows remove them")
    records.ends = records.ends[:, last[changes[last] > 0]]
    records.columns = []
