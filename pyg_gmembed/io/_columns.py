"""Which columns of an edge list hold the two ends, the lengths and the weights."""

import re

from pyg_gmembed.io import _headings as headings
from pyg_gmembed.io._graph import folded
from pyg_gmembed.io._layout import Layout
from pyg_gmembed.io._numbers import is_number
from pyg_gmembed.io._source import Source

_PICK = "pick them with --source and --target, by heading or by number from 1"


def label_of(layout: Layout, column: int) -> str:
    return layout.header.field(column) if layout.header else str(column + 1)


def find_ends(source: Source, layout: Layout, is_konect: bool) -> tuple[int, int]:
    """The flags decide, then the headings, and then the first two columns if nothing objects."""
    options = source.options
    if options.source is not None:
        ends = _picked(source, layout, "source"), _picked(source, layout, "target")
        if ends[0] == ends[1]:
            source.fail("--source and --target are the same column")
        return ends
    first = layout.header or layout.body[0]
    if layout.header and (named := headings.end_columns(first.fields)):
        return named

    filled = sorted({k for row in layout.body[:20] for k, field in enumerate(row.fields) if field})
    labels = {k: label_of(layout, k) for k in filled}
    if len(filled) == 3 and headings.is_measure(labels[filled[2]]):
        labels.clear()  # only the other two are left to be the ends
    for k, label in labels.items():
        is_index = (
            k == 0 and headings.is_row_names(label) and all(map(is_number, _sample(layout, k)))
        )
        if len(filled) > 2 and (is_index or headings.is_relation(label)):
            filled.remove(k)
    if len(filled) < 2:
        source.fail("an edge needs two names; if they are there, name the --delimiter", first.line)
    is_counted = re.fullmatch(r"(?i)(edge.?)?id|index|row|no\.?", label_of(layout, filled[0]))
    if (len(filled) > 3 and not is_konect) or (len(filled) == 3 and is_counted):
        fault = f"of the {len(filled)} columns, any two may be the ends"
        source.fail(f"{fault}; {_PICK}, or use --format adjacency for a matrix", first.line)
    for k, other in (filled[:2], filled[1::-1]):
        cells = _sample(layout, k)
        fractions = [cell for cell in cells if re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell)]
        differs = not re.search("[.,]", "".join(_sample(layout, other)))
        is_headed = label_of(layout, k).lower() in ("weight", *headings.LENGTH_WORDS)
        if is_headed or (differs and len(fractions) > len(cells) / 2):
            fault = f"column {k + 1} holds measurements such as {(fractions or cells)[0]}"
            source.fail(f"{fault}, not node names; if this file lists edges, {_PICK}", first.line)
    if len(filled) == 3 and labels and not is_konect and options.length is None:
        _question_third_column(source, layout, *filled)
    return filled[0], filled[1]


def _question_third_column(source: Source, layout: Layout, a: int, b: int, c: int) -> None:
    """The ends of edges share names. Row numbers and relations share none with them."""
    first, second, third = (set(_sample(layout, k)) - {""} for k in (a, b, c))
    is_text = not any(map(is_number, third))
    is_counter = _counts_rows(layout, a)
    is_apart = not first & second
    is_relation = is_text or (len(second) < len(third) and not any(map(is_number, second)))
    if (is_counter and second & third) or (is_apart and is_text and (is_counter or second & third)):
        ends, other, is_likely = (b, c), f"column {a + 1} numbers the rows", is_apart
    elif is_apart and (first & third or (is_text and len(second) < len(third))):
        ends, other, is_likely = (
            (a, c),
            f"column {b + 1} is a relation",
            is_relation and bool(first & third),
        )
    else:
        return
    usual = f"--source {a + 1} --target {b + 1}"
    rival = f"--source {ends[0] + 1} --target {ends[1] + 1} if {other}"
    if is_likely:
        source.fail(f"the ends are in doubt; use {rival}, or else {usual}")
    source.note(f"this is read as {usual}; use {rival}")


def find_values(source: Source, layout: Layout, ends: tuple[int, int]) -> dict[int, bool]:
    """The columns of numbers to read, and whether each holds lengths."""
    width = len((layout.header or layout.body[0]).fields)
    others = sorted(set(range(width)) - set(ends), key=lambda k: (k < max(ends), k))
    labels = {k: label_of(layout, k) or ("" if k < min(ends) else str(k + 1)) for k in others}
    if source.options.length is None:
        label = headings.choose_length(source, list(labels.values()))
        length = next((k for k in others if labels[k] == label), None)
    elif (length := _picked(source, layout, "length")) in ends:
        source.fail(f"--length {source.options.length} is one of the edges' ends")

    numeric = []
    for k in others:
        is_named = labels[k].lower() in headings.WEIGHT_WORDS
        is_index = k < min(ends) and _counts_rows(layout, k)
        if k == length or (not is_named and (length is not None or is_index)):
            continue
        cells = list(filter(None, _sample(layout, k)))
        words = [
            cell for cell in cells if not is_number(re.sub(r"[ '’](?=\d{3}\b)", "", folded(cell)))
        ]
        if cells and not words:
            numeric.append(k)
        elif len(words) < len(cells) / 2 and not headings.is_length(labels[k]):
            source.note(f"column {labels[k]} gives no weights, as {words[0]!r} is no number")
    label = headings.choose_weight(source, [labels[k] for k in numeric])
    weight = next((k for k in numeric if labels[k] == label), None)
    return {k: k == length for k in (length, weight) if k is not None}


def _counts_rows(layout: Layout, column: int) -> bool:
    counts = [str(k) for k in range(len(layout.body) + 1)]
    return len(layout.body) > 2 and _sample(layout, column) in (counts[:-1], counts[1:])


def _sample(layout: Layout, column: int) -> list[str]:
    return [row.field(column) for row in layout.body]


def _picked(source: Source, layout: Layout, flag: str) -> int:
    choice = getattr(source.options, flag)
    labels = layout.header.fields if layout.header else []
    width = max(len(labels), *(len(row.fields) for row in layout.body))
    lowered = [label.casefold() for label in labels]
    if isinstance(choice, str) and choice.casefold() in lowered:
        return labels.index(choice) if choice in labels else lowered.index(choice.casefold())
    if str(choice).isdecimal() and 1 <= int(choice) <= width:
        return int(choice) - 1
    known = f"the headings are {', '.join(labels)}" if labels else "there is no header"
    source.fail(f"--{flag} {choice} is no column; {known}, and the numbers run from 1 to {width}")
