"""Edge lists: SNAP, KONECT and networkx files, and CSV or TSV with or without a header."""

import ast
import re
from collections.abc import Iterator

import numpy as np

from pyg_gmembed._kernels.text import UNCLOSED
from pyg_gmembed.io._graph import LENGTH_WORDS, Column, Records, is_length_label
from pyg_gmembed.io._layout import MAX_COLUMNS, Layout, end_columns, find_layout, is_comment
from pyg_gmembed.io._networkx import attribute_columns
from pyg_gmembed.io._rows import Chunk, Names, Numbers, Row, Rows, is_number
from pyg_gmembed.io._source import Options, Source

_COUNTER = re.compile(r"(edge.?)?id|index|row|no\.?|#|", re.IGNORECASE)
_PICK = "pick them with --source and --target, by heading or by number from 1"


def read_edge_list(source: Source, options: Options) -> Records:
    layout = find_layout(source, options)
    if not layout.body:
        source.fail("there are no edges below the header")
    for row in layout.title:
        source.note(f"{' '.join(row.fields).strip()[:60]!r} is taken as a title", row.line)
    konect = re.match(rb"% *(sym|asym|bip)\b", source.head)
    ends = _find_ends(source, layout, options, konect is not None)
    has_dicts = layout.delimiter == " " and "".join(layout.body[0].fields[2:3]).startswith("{")
    valued = {} if has_dicts else _find_values(source, layout, options, ends)

    rows = Rows(_without_quoted_comments(source, options), layout.delimiter, options.comments or "")
    names, codes, attributes = Names(rows), [], []
    numbers = {k: Numbers(rows, source, options.decimal, layout.delimiter) for k in valued}
    width = 1 + max(*ends, *valued, 2 * has_dicts)
    for chunk in _checked_chunks(source, rows, layout, options, ends, width):
        codes.append(names.number(chunk.spans.take(ends, 1).reshape(-1, 2)))
        for k, column in numbers.items():
            column.add(chunk.spans[:, k], chunk.lines)
        if has_dicts:
            fields = zip(rows.strings(chunk.spans[:, 2]), chunk.lines, strict=True)
            attributes += [_parse_dict(source, field, line) for field, line in fields]

    labels, index = names.finish()
    tails, heads = (np.concatenate([index.take(c[side::2]) for c in codes]) for side in range(2))
    columns = attribute_columns(source, attributes, options) if has_dicts else []
    for k, (label, is_length) in valued.items():
        values, lines = numbers[k].finish(strict=is_length)
        columns.append(Column(label, values, is_length, lines))
    directed = re.match(rb"% *asym\b|# *Directed", source.head) is not None
    records = Records(labels, tails, heads, columns, directed)
    if options.header is None:
        _question_first_row(source, layout, records, ends)
    return _part_sides(source, records) if konect and konect[1] == b"bip" else records


def _without_quoted_comments(source: Source, options: Options) -> bytes:
    """A stray quote in a comment must not open a field."""
    if options.comments is not None or b'"' not in source.data:
        return source.data
    return re.sub(rb"(?m)^[#%] .*", lambda comment: comment[0].replace(b'"', b"'"), source.data)


def _column(source: Source, layout: Layout, choice: str | int, flag: str) -> int:
    labels = layout.header.fields if layout.header else []
    width = max(len(labels), *(len(row.fields) for row in layout.body))
    lowered = [label.casefold() for label in labels]
    if isinstance(choice, str) and choice.casefold() in lowered:
        return labels.index(choice) if choice in labels else lowered.index(choice.casefold())
    if str(choice).isdecimal() and 1 <= int(choice) <= width:
        return int(choice) - 1
    known = f"the headings are {', '.join(labels)}" if labels else "there is no header"
    source.fail(f"--{flag} {choice} is no column; {known}, and the numbers run from 1 to {width}")


def _find_ends(
    source: Source, layout: Layout, options: Options, is_konect: bool
) -> tuple[int, int]:
    if (options.source is None) != (options.target is None):
        source.fail("--source and --target go together")
    if options.source is not None and options.target is not None:
        tail = _column(source, layout, options.source, "source")
        head = _column(source, layout, options.target, "target")
        if tail == head:
            source.fail("--source and --target are the same column")
        return tail, head
    if layout.header and (ends := end_columns(layout.header.fields)):
        return ends

    first = layout.header or layout.body[0]
    filled = [k for k in range(MAX_COLUMNS) if any(_field(row, k) for row in layout.body[:20])]
    if not first.fields:
        source.fail("a quote does not close", first.line)
    if len(filled) < 2:
        source.fail("an edge needs two names; if they are there, name the --delimiter", first.line)
    counted = layout.header and _COUNTER.fullmatch(_field(first, filled[0]))
    if (len(filled) > 3 and not is_konect) or (len(filled) == 3 and counted):
        source.fail(f"of the {len(filled)} columns, any two may be the ends; {_PICK}", first.line)
    for k in filled[:2]:
        fields = [_field(row, k) for row in layout.body]
        fractions = [f for f in fields if re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", f)]
        others = [_field(row, sum(filled[:2]) - k) for row in layout.body]
        is_headed = layout.header and _field(first, k).lower() in LENGTH_WORDS
        is_mostly = len(fractions) > len(fields) / 2
        example = (fractions or fields)[0]
        if is_headed or (is_mostly and not any(re.search("[.,]", f) for f in others)):
            source.fail(
                f"column {k + 1} holds measurements such as {example}, not node names; if "
                f"this file lists edges, {_PICK}",
                first.line,
            )
    return filled[0], filled[1]


def _field(row: Row, k: int) -> str:
    return row.fields[k] if k < len(row.fields) else ""


def _find_values(
    source: Source, layout: Layout, options: Options, ends: tuple[int, int]
) -> dict[int, tuple[str, bool]]:
    """The number columns to read: each one's label, and whether it holds lengths."""
    width = len((layout.header or layout.body[0]).fields)
    labels = {
        k: (layout.header and _field(layout.header, k)) or str(k + 1)
        for k in range(width)
        if k not in ends
    }
    if options.length is None:
        lengths = [k for k, label in labels.items() if is_length_label(label)]
        exact = [k for k in lengths if labels[k].lower() in ("length", "distance", "cost")]
        lengths = [] if options.hops else exact or lengths
    else:
        lengths = [_column(source, layout, options.length, "length")]
        if lengths[0] in ends:
            source.fail(f"--length {options.length} is one of the edges' ends")

    def holds_numbers(k: int) -> bool:
        fields = [field for row in layout.body if (field := _field(row, k))]
        return bool(fields) and all(map(is_number, fields))

    weights = [k for k in labels if labels[k].lower() in ("weight", "value")]
    if not lengths:
        others = (k for k in labels if not is_length_label(labels[k]))
        weights += sorted(others, key=lambda k: k < max(ends))
    weights = [k for k in weights if k not in lengths and holds_numbers(k)]
    return {k: (labels.get(k, str(k + 1)), k in lengths) for k in lengths + weights[:1]}


def _checked_chunks(
    source: Source,
    rows: Rows,
    layout: Layout,
    options: Options,
    ends: tuple[int, int],
    columns: int,
) -> Iterator[Chunk]:
    """The rows that are edges. Any other must be a comment."""
    first = layout.body[0]
    width = len((layout.header or first).fields)
    may_be_short = layout.delimiter != " " and layout.header is not None
    line_start = source.data.rfind(b"\n", 0, first.offset) + 1
    for chunk in rows.chunks(columns, line_start, first.line):
        opening = rows.text[chunk.offsets]
        if options.comments is None and (marked := (opening == 35) | (opening == 37)).any():
            for r in np.flatnonzero(marked).tolist():
                fields = rows.strings(chunk.spans[r, :1]) * max(1, int(chunk.widths[r]))
                if not is_comment(Row(0, 0, fields), width):
                    source.fail(
                        f"{fields[0]!r} may start a comment or be a name; say which with "
                        f"--comments '{fields[0][0]}' or --comments ''",
                        chunk.lines[r],
                    )
            chunk = Chunk(*(part[~marked] for part in chunk))

        fits = (chunk.widths == width) | (may_be_short & (chunk.widths < width))
        if layout.header is None and options.source is not None:
            fits = chunk.widths != UNCLOSED
        for k in ends:
            fits &= (chunk.spans[:, k, 0] < chunk.spans[:, k, 1]) & (chunk.widths > k)
        if not fits.all():
            r = int(fits.argmin())
            source.fail(_misfit(int(chunk.widths[r]), width, layout, ends), chunk.lines[r])
        if len(chunk.lines):
            yield chunk


def _misfit(found: int, width: int, layout: Layout, ends: tuple[int, int]) -> str:
    if found == UNCLOSED:
        return "a quote does not close at the end of its field"
    if found == width or found <= max(ends):
        return "an edge needs two names, and one is missing"
    model = (layout.header or layout.body[0]).line
    return (
        f"there are {found} fields, but line {model} has {width}; quote names that hold the "
        f"delimiter, or name the right one with --delimiter"
    )


def _parse_dict(source: Source, field: str, line: int) -> dict[str, object]:
    if field == "{}":
        return {}
    try:
        value = ast.literal_eval(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", field))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        value = None
    if not isinstance(value, dict):
        source.fail(f"{field[:40]!r} is not a dictionary of plain attributes", line)
    return value


def _question_first_row(
    source: Source, layout: Layout, records: Records, ends: tuple[int, int]
) -> None:
    """Speak up where the whole file casts doubt on what the first row was taken for."""
    names, tails, heads = records.names, records.tails, records.heads
    if layout.header:
        labels = [_field(layout.header, k) for k in ends]
        if all(label in names for label in labels):
            source.fail(
                f"the headings {labels[0]!r} and {labels[1]!r} come again as names; remove any "
                "repeated header, or settle it with --header or --no-header",
                layout.header.line,
            )
        if not end_columns(layout.header.fields):
            source.note(
                "this is taken as a header; --no-header makes it an edge", layout.header.line
            )
        return

    line, (a, b) = layout.body[0].line, (names[tails[0]], names[heads[0]])
    if b == str(len(tails) - 1) and a.isdecimal() and len(tails) > 3:
        used = np.union1d(tails[1:], heads[1:])
        if len(used) == int(a):
            source.fail(
                f"'{a} {b}' may count the nodes and edges, or be an edge; say which with --header "
                "or --no-header",
                line,
            )
    elif not (is_number(a) or is_number(b)) and len(tails) > 1:
        recur = any(np.isin(side[1:], [tails[0], heads[0]]).any() for side in (tails, heads))
        if not recur:
            source.note(f"{a!r} and {b!r} are taken as nodes; --header makes them headings", line)


def _part_sides(source: Source, records: Records) -> Records:
    """KONECT numbers the two sides of a bipartite graph separately."""
    source.note("the graph is bipartite, so its two sides' names get the prefixes L and R")
    (left, tails), (right, heads) = (
        np.unique(side, return_inverse=True) for side in (records.tails, records.heads)
    )
    names = [f"L{records.names[k]}" for k in left] + [f"R{records.names[k]}" for k in right]
    return Records(names, tails, heads + len(left), records.columns)
