"""Edge lists as text: their delimiter, title and header, and the dialects of some programs."""

import ast
import re
from dataclasses import replace
from itertools import islice, takewhile
from statistics import mode
from typing import NamedTuple

import numpy as np

from pyg_gmembed.io._matrices import table_records
from pyg_gmembed.io._records import Records, attribute_columns
from pyg_gmembed.io.edge_table import edge_records
from pyg_gmembed.io.headings import end_pairs, is_relation, names_an_end, side_names
from pyg_gmembed.io.names import Names
from pyg_gmembed.io.table import MAX_COLUMNS, Table, is_number
from pyg_gmembed.io.text import Delimited, Row, Source

_SAMPLE = 200
_MAX_TITLE = 20

KONECT = re.compile(r"% *(sym|asym|bip)\b *(\w*)")


class Layout(NamedTuple):
    table: Delimited
    title: list[Row]
    header: Row | None
    body: list[Row]  # its first rows


def find_layout(source: Source) -> Layout:
    options = source.options
    hint = re.match(r'"?sep=([!#-~\t ])"?\n', source.head, re.IGNORECASE)  # as Excel writes
    delimiter = options.delimiter or (hint[1] if hint else _find_delimiter(source))
    table = Delimited(source, delimiter, options.comments or "", start=2 if hint else 1)
    if options.comments is None:
        table.doubtful = _comment_marks(source.head, delimiter)
    last_line = source.head.count("\n") + 2
    sample = list(takewhile(lambda row: row.line <= last_line, islice(table.rows(), 10 * _SAMPLE)))
    plain = [row for row in sample if not table.is_comment(row, 0)] or sample
    width = mode([len(row.fields) for row in reversed(plain)] or [0])
    rows: list[Row] = []
    remarks: list[Row] = []
    for row in sample:
        is_heading = row.mark in table.doubtful and end_pairs(row.fields)
        (remarks if is_heading or table.is_comment(row, width) else rows).append(row)
    if not rows:
        source.fail("there are no edges")

    start, has_header = _find_start(source, rows[:_SAMPLE], width)
    first, *rest = rows[start : start + _SAMPLE]
    header: Row | None
    if has_header:
        header = first._replace(fields=["", *first.fields]) if _lacks_corner(first, rest) else first
        body = rest
    else:
        above = [row for row in remarks if row.line < first.line]
        header = _header_in(above[-1], first) if above and options.header is None else None
        body = [first, *rest]
    return Layout(replace(table, start=(body or [first])[0].line), rows[:start], header, body)


def _comment_marks(head: str, delimiter: str) -> str:
    """Of # and %, those that the file does not show to start names, as in #tag or %C3%89cole."""
    gap = r"\t " if delimiter == " " else re.escape(delimiter)
    has_tags = re.search(rf"(?m)^[^#%\s{gap}][^\n{gap}]*[{gap}]#\w", head) and delimiter != " "
    has_codes = re.search(r"(?m)^#|^%[0-9A-F]{2}", head) and not re.search(r"(?m)^%[%\s]", head)
    is_kept = not has_tags or re.search(r"(?m)^#[#\s]", head)
    return "#" * bool(is_kept) + "%" * (not has_codes)


def _find_start(source: Source, rows: list[Row], width: int) -> tuple[int, bool]:
    """The first row below any title, and whether it is a header."""
    options = source.options
    choices = (options.source, options.target, options.length)
    wanted = {c.lower() for c in choices if isinstance(c, str) and not c.isdigit()}
    for k, row in enumerate(rows[:_MAX_TITLE] if options.header is not False else []):
        if _starts_with_numbers(row):
            break
        is_wanted = len(row.fields) > 1 and wanted & {field.lower() for field in row.fields}
        if is_wanted or end_pairs(row.fields, weak=False) or _lacks_corner(row, rows[k + 1 :]):
            has_numbers = any(is_number(field) for above in rows[:k] for field in above.fields)
            is_second_header = not has_numbers and _looks_like_header(row, rows[k + 1 :])
            if is_second_header or all(_is_title(above, row) for above in rows[:k]):
                return k, True

    typical = next((row for row in rows if len(row.fields) == width), rows[-1])
    start = 0
    while start < min(_MAX_TITLE, len(rows) - 1) and _is_title(rows[start], typical):
        start += 1
    if options.header is None:
        return start, _looks_like_header(rows[start], rows[start + 1 :])
    return start, options.header


def _starts_with_numbers(row: Row) -> bool:
    return is_number(row.field(0)) and is_number(row.field(1))


def _is_title(row: Row, below: Row) -> bool:
    if _starts_with_numbers(row) or all(map(is_number, row.fields)):
        return False
    if sum(map(bool, row.fields)) == 1 or row.fields[0].endswith(":"):
        return True
    is_prose = (
        row.size != below.size
        and _starts_with_numbers(below)
        and below.fields[0] not in row.fields[:2]
    )
    heads_a_table = bool(end_pairs(below.fields, weak=False))
    return len(row.fields) != len(below.fields) and (heads_a_table or is_prose)


def _lacks_corner(header: Row, rest: list[Row]) -> bool:
    """Whether these are headings as R writes them, with none above the rows' distinct names."""
    is_short = {len(row.fields) for row in rest} == {len(header.fields) + 1} != {2}
    is_headings = header.mark == '"' or bool(end_pairs(header.fields))
    return is_short and is_headings and len({row.fields[0] for row in rest}) == len(rest)


def _header_in(remark: Row, first: Row) -> Row | None:
    """A header written as a comment."""
    labels = [remark.fields[0].lstrip("#% "), *remark.fields[1:]]
    if not labels[0] and len(labels) > len(first.fields):
        labels = labels[1:]
    fits = len(labels) == len(first.fields) and end_pairs(labels)
    return remark._replace(fields=labels) if fits else None


def _looks_like_header(first: Row, rest: list[Row]) -> bool:
    """Whether it has a blank corner, known headings that are no names, or words above numbers."""
    if rest and not first.fields[0] and all(row.fields[0] for row in rest):
        return True
    names = {field for row in rest for field in row.fields[:2]}
    if len(first.fields) > 3 and names_an_end(first.fields[0]) and first.fields[0] not in names:
        return True  # the corner of a pivot table, whose other headings may be numbers
    if len(first.fields) < 2 or any(is_number(k) or k in names for k in first.fields[:2]):
        return False
    if side_names(first.fields[:2]) or (rest and any(map(names_an_end, first.fields[:2]))):
        return True
    if not rest:
        return False
    words = [k for k, label in enumerate(first.fields) if label and not is_number(label)]
    for pair in end_pairs(first.fields)[:1]:  # airport1 above AAA, but not n1 above n7
        stems = {re.sub(r"\d+", "", first.fields[k]) for k in pair.columns}
        is_unlike = not stems & {re.sub(r"\d+", "", name) for name in names}
        is_compound = re.search(r"(?i)[\W_\d]|node|gene|protein", first.fields[pair.columns[0]])
        if is_unlike and is_compound and min(map(len, stems)) > 1:
            return True
    is_triple = len(first.fields) > 2 and is_relation(first.fields[1])
    return is_triple or any(all(is_number(row.field(k)) for row in rest) for k in words)


def _find_delimiter(source: Source) -> str:
    """The one that gives every row the same width, and leaves the first two cells whole."""
    head = "\n".join(source.head.split("\n", 10 * _SAMPLE)[:-1])
    plain = re.sub(r'(?m)^[ \t]*[#%].*|("[^"]*")', lambda found: "q" * bool(found[1]), head)
    filled = [line for line in (plain if plain.strip() else head).split("\n") if line.strip()]
    unquoted = "\n".join(filled[:_SAMPLE])
    lines = re.sub(r"(?m)^([^{\n]*+)\{.*\} *$", r"\1q", unquoted).split("\n")  # without dicts
    lower = [line.strip() for line in lines[len(lines) // 2 :]]  # below any title
    if all(re.fullmatch(r"\d+[ \t]+\d+([ \t]+[-\d.,eE]+)*", line) for line in lower):
        return " " if any(" " in line for line in lower) else "\t"
    if all(re.fullmatch(r"[^\s,;|]+ +[^\s,;|]+ +\d+(,\d+)?", line) for line in lower):
        return " "  # names, then a number with a decimal comma
    found = [mark for mark in "\t;|," if sum(mark in line for line in lower) > 0.7 * len(lower)]
    if len(found) < 2 or "\t" in found:
        return next(iter(found), " ")

    def plainness(mark: str) -> tuple[int, bool, bool]:
        counts = [line.count(mark) for line in lines]
        ends = "".join(cell for line in lower for cell in line.split(mark)[:2])
        is_prose = all(f"{mark} " in line for line in lower)  # as in "Smith, J"
        return counts.count(mode(counts[::-1])), not {*ends} & {*found}, not is_prose

    best, second = sorted(found, key=plainness, reverse=True)[:2]
    if plainness(best) == plainness(second):
        source.fail(f"the delimiter may be {best!r} or {second!r}; say which with --delimiter")
    return best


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
    declared = re.match(r"% *(asym|sym|bip)\b|# *(Directed|Undirected)", source.head)
    if declared and not isinstance(records.directed, np.ndarray):  # a column says it row by row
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
        ids = Names.of(edges.names)
        labels = ids.headings or []
        recurring = [label for label in labels if any(side + label in ids for side in ids.id_types)]
        if len(recurring) == 2 and not any(map(is_number, labels)):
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
    pairs = records.ends if np.any(records.directed) else np.sort(records.ends, axis=0)
    last = latest_first[np.unique(pairs[:, latest_first], axis=1, return_index=True)[1]]
    table.origin.note(f"{(changes[last] < 0).sum()} edges are left out, as later rows remove them")
    records.ends = records.ends[:, last[changes[last] > 0]]
    records.columns = []
