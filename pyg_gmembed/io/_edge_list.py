"""Edge lists: SNAP, KONECT and networkx files, and CSV or TSV with or without a header."""

import ast
import re
from dataclasses import replace

import numpy as np

from pyg_gmembed._graphs.edge_table import edge_records
from pyg_gmembed._graphs.headings import end_pairs, side_names
from pyg_gmembed._graphs.matrices import table_records
from pyg_gmembed._graphs.names import Names
from pyg_gmembed._graphs.records import Records, attribute_columns
from pyg_gmembed._graphs.table import MAX_COLUMNS, Table, is_number
from pyg_gmembed.io._layout import Layout, find_layout
from pyg_gmembed.io._source import Source

KONECT = re.compile(r"% *(sym|asym|bip)\b *(\w*)")


def read_edge_list(source: Source) -> Records:
    _quote_python_values(source)
    layout = find_layout(source)
    if not layout.body:
        source.fail("there are no edges below the header")
    for row in layout.title:
        source.note(f"{' '.join(row.fields).strip()[:60]!r} is taken as a title", row.line)
    table, konect = edge_table(source, layout), KONECT.match(source.head)
    third = layout.body[0].field(2)
    is_dict = layout.header is None and third.startswith(("{'", "{}"))
    if is_dict or (layout.table.delimiter == " " and third.startswith("{")):
        records = edge_records(replace(table, columns=table.columns[:2]), (0, 1), has_values=False)
        dicts = [_parse_dict(table, *cell) for cell in enumerate(table.columns[2].to_pylist())]
        records.columns = attribute_columns(source, dicts)
    elif konect and source.options.source is None:
        columns = table.columns[:4]
        headings = table.headings or ["from", "to", "weight", "timestamp"][: len(columns)]
        records = edge_records(replace(table, headings=headings, columns=columns), (0, 1))
    else:
        records = table_records(table)
    if declared := re.match(r"% *(asym|sym|bip)\b|# *(Directed|Undirected)", source.head):
        records.directed = declared[0].endswith(("asym", "Directed"))
    if source.options.header is None and records.end_labels and not declared:
        _question_first_row(source, layout, records)
    if konect and konect[1] == "bip" and source.options.bipartite is None:
        records.part_sides({"L": None, "R": None})
    if konect and konect[2] in ("dynamic", "unweighted", "positive") and records.columns:
        _apply_removals(table, records)
    return records


def edge_table(source: Source, layout: Layout) -> Table:
    """Every cell as text."""
    text = layout.table
    text.width = width = len((layout.header or layout.body[0]).fields)
    if width > MAX_COLUMNS:
        source.fail(f"there are {width} columns, and an edge list may have {MAX_COLUMNS}")
    if layout.header and text.delimiter != " ":
        text.widths = range(1, width + 1)
    elif layout.header or source.options.source is None:
        text.widths = range(width, width + 1)
    else:
        width = min(max(len(row.fields) for row in layout.body), MAX_COLUMNS)
    headings = layout.header.fields if layout.header else None
    return Table(source, headings, text.columns(range(width)), text.line_of, text.delimiter)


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
        table.origin.fail(fault, table.line_of(row))
    return value


def _question_first_row(source: Source, layout: Layout, edges: Records) -> None:
    """Speak up where the whole file casts doubt on what the first row was taken for."""
    first = layout.header or layout.body[0]
    settle = "say which with --header or --no-header"
    if layout.header:
        labels = Names.of(edges.names).headings or []
        ids = Names.of(edges.names)
        if (
            not any(map(is_number, labels))
            and labels
            and all(any(prefix + label in ids for prefix in ids.id_types) for label in labels)
        ):
            fault = f"the headings {labels[0]!r} and {labels[1]!r} come again as names"
            source.fail(f"{fault}; remove any repeated header, or {settle}", first.line)
        names = (row.field(k) for row in layout.body for k in (0, 1))
        is_evident = len(first.fields) > 2 or all(map(is_number, names)) or side_names(labels)
        if not (is_evident or end_pairs(first.fields)):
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
        recurs |= re.sub(r"\d+", "0", a) == re.sub(r"\d+", "0", edges.names[rest[0, 0]]) != "0"
        if not recurs or (is_numbering and len(first.fields) > 2 and layout.table.delimiter != " "):
            doubt = f"{a!r} and {b!r} are taken as nodes; --header makes them headings"
            source.note(doubt, first.line)


def _apply_removals(table: Table, records: Records) -> None:
    """In KONECT's changing networks, -1 removes an edge. Each edge's last row decides."""
    changes = records.columns[0].values
    if not (changes == -1).any() or not (abs(changes) == 1).all() or len(table.columns) < 4:
        return
    times = table.numbers(3)
    latest_first = times.argsort(kind="stable")[::-1]
    pairs = records.ends if records.directed else np.sort(records.ends, axis=0)
    last = latest_first[np.unique(pairs[:, latest_first], axis=1, return_index=True)[1]]
    table.origin.note(f"{(changes[last] < 0).sum()} edges are left out, as later rows remove them")
    records.ends = records.ends[:, last[changes[last] > 0]]
    records.columns = []
