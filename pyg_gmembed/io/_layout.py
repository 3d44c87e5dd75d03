"""How a table is laid out, judged from its first lines: delimiter, title, header and first row."""

import re
from collections import Counter
from typing import NamedTuple

from pyg_gmembed.io._rows import Row, Rows, is_number
from pyg_gmembed.io._source import Options, Source

MAX_COLUMNS = 256
_SAMPLE = 200
_MAX_TITLE = 20
_END_WORDS = [
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("from", "to"),
    ("start", "end"),
    ("origin", "destination"),
    ("origin", "dest"),
    ("parent", "child"),
    ("tail", "head"),
]
_LETTERS = [("u", "v"), ("i", "j")]  # headings or names, so they need other evidence
_NUMBERED = re.compile(r"(node|id|vertex|name|protein|gene|user|person|city)(id)?([12ab])")


class Layout(NamedTuple):
    delimiter: str
    title: list[Row]
    header: Row | None
    body: list[Row]  # its first rows


def end_columns(labels: list[str], letters: bool = True) -> tuple[int, int] | None:
    """The columns whose headings name the two ends of an edge."""
    words = [re.sub("[^a-z0-9]", "", label.lower()) for label in labels]
    stems = [re.sub("^node|(node)?(id|name)?$", "", word) for word in words]
    for pair in _END_WORDS + _LETTERS * letters:
        for known in (words, stems):
            if pair[0] in known and pair[1] in known:
                return known.index(pair[0]), known.index(pair[1])
    numbered = [k for k, word in enumerate(words) if _NUMBERED.fullmatch(word)]
    return (numbered[0], numbered[1]) if len(numbered) == 2 else None


def is_comment(row: Row, width: int) -> bool:
    """Whether a row that starts with # or % cannot be an edge between names such as #tag."""
    first = row.fields[0] if row.fields else ""
    spelled_out = first[1:2] in ("", " ", "#", "%")
    return first.startswith(("#", "%")) and (spelled_out or len(row.fields) != width)


def find_layout(source: Source, options: Options) -> Layout:
    head = source.head
    hint = re.match(rb'"?sep=(.)"?\n', head, re.IGNORECASE)  # as Excel writes
    if hint:
        head = b" " * (hint.end() - 1) + head[hint.end() - 1 :]
    delimiter = options.delimiter or (hint[1].decode() if hint else _find_delimiter(head))
    head = re.sub(rb"(?m)^[#%] .*", lambda comment: comment[0].replace(b'"', b"'"), head)
    rows = Rows(head, delimiter, options.comments or "").listed(MAX_COLUMNS, 10 * _SAMPLE)
    remarks: list[Row] = []
    if options.comments is None:
        width = _usual_width([row for row in rows if not is_comment(row, -1)] or rows)
        remarks = [row for row in rows if is_comment(row, width) or _is_marked_header(row)]
        rows = [row for row in rows if row not in remarks]
    rows = rows[:_SAMPLE]
    if not rows:
        source.fail("there are no edges")

    wanted = [
        str(c).lower() for c in (options.source, options.target, options.length) if _is_label(c)
    ]
    for k, row in enumerate(rows[:_MAX_TITLE] if options.header is not False else []):
        labels = [field.lower() for field in row.fields]
        if _starts_with_numbers(row):
            break
        named = any(label in labels for label in wanted) and len(labels) > 1
        if (named or end_columns(labels, letters=False)) and all(
            _is_title(r, row) for r in rows[:k]
        ):
            return Layout(delimiter, rows[:k], row, rows[k + 1 :])

    typical = next(row for row in rows if len(row.fields) == _usual_width(rows))
    start = 0
    while start < min(_MAX_TITLE, len(rows) - 1) and _is_title(rows[start], typical):
        start += 1
    title, first, rest = rows[:start], rows[start], rows[start + 1 :]
    if options.header or (options.header is None and _looks_like_header(first, rest)):
        return Layout(delimiter, title, first, rest)
    if options.header is None and (header := _header_in(remarks, first)):
        return Layout(delimiter, title, header, [first, *rest])
    return Layout(delimiter, title, None, [first, *rest])


def _is_label(column: str | int | None) -> bool:
    return isinstance(column, str) and not column.isdigit()


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.fields) for row in reversed(rows)).most_common(1)[0][0] if rows else 0


def _starts_with_numbers(row: Row) -> bool:
    return len(row.fields) > 1 and all(map(is_number, row.fields[:2]))


def _is_title(row: Row, below: Row) -> bool:
    if _starts_with_numbers(row) or not row.fields or all(map(is_number, row.fields)):
        return False
    if sum(map(bool, row.fields)) == 1 or row.fields[0].endswith(":"):
        return True
    heads_a_table = bool(end_columns(below.fields, letters=False))
    return len(row.fields) != len(below.fields) and (heads_a_table or _is_prose(row, below))


def _is_prose(row: Row, below: Row) -> bool:
    """Words above numbers, unless they are the labels of a matrix."""
    return _starts_with_numbers(below) and below.fields[0] not in row.fields[:2]


def _is_marked_header(row: Row) -> bool:
    return bool(row.fields and row.fields[0][:1] in ("#", "%") and end_columns(row.fields))


def _header_in(remarks: list[Row], first: Row) -> Row | None:
    """A header written as the last comment above the table."""
    above = [row for row in remarks if row.line < first.line]
    if not above:
        return None
    labels = [above[-1].fields[0].lstrip("#% "), *above[-1].fields[1:]]
    labels = labels if labels[0] else labels[1:]
    fits = len(labels) == len(first.fields) and end_columns(labels)
    return above[-1]._replace(fields=labels) if fits else None


def _looks_like_header(first: Row, rest: list[Row]) -> bool:
    """Whether there are words above a column of numbers, and no number where a name would be."""
    if not rest or any(map(is_number, first.fields[:2])):
        return False
    if {*first.fields[:2]} & {field for row in rest for field in row.fields[:2]}:
        return False
    return any(
        label
        and not is_number(label)
        and all(is_number("".join(r.fields[k : k + 1])) for r in rest)
        for k, label in enumerate(first.fields)
    )


def _find_delimiter(head: bytes) -> str:
    lines = [line for line in head.split(b"\n", 10 * _SAMPLE)[:-1] if line.strip()]
    lines = [line for line in lines if not re.match(rb"\s*[#%]", line)] or lines
    bare = re.sub(rb'"[^"]*"|\{.*\}\s*$', b"q", b"\n".join(lines[:_SAMPLE]), flags=re.MULTILINE)
    lines = bare.split(b"\n")
    lower = lines[len(lines) // 2 :]  # below any title
    if all(re.fullmatch(rb"\s*\d+[ \t]+\d+([ \t]+[-\d.,eE]+)*\s*", line) for line in lower):
        return " " if any(b" " in line.strip() for line in lower) else "\t"
    for delimiter in "\t;|,":
        if sum(delimiter.encode() in line.strip() for line in lower) > 0.7 * len(lower):
            if delimiter == "," and all(
                re.fullmatch(rb"[^\s,]+ +[^\s,]+ +\d+(,\d+)?", x) for x in lower
            ):
                break  # names, then a number with a decimal comma
            return delimiter
    return " "
