"""Which columns of an edge list hold the two ends, the lengths and the weights."""

import re

from pyg_gmembed.io import _headings as headings
from pyg_gmembed.io._layout import Layout
from pyg_gmembed.io._numbers import SPACING, is_number
from pyg_gmembed.io._records import folded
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

    columns = _candidates(layout)
    if len(columns) < 2:
        source.fail("an edge needs two names; if they are there, name the --delimiter", first.line)
    is_counted = re.fullmatch(r"(?i)(edge.?)?id|index|row|no\.?", label_of(layout, columns[0]))
    if (len(columns) > 3 and not is_konect) or (len(columns) == 3 and is_counted):
        fault = f"of the {len(columns)} columns, any two may be the ends"
        source.fail(f"{fault}; {_PICK}, or use --format adjacency for a matrix", first.line)
    for k, other in (columns[:2], columns[1::-1]):
        cells = _sample(layout, k)
        fractions = [cell for cell in cells if re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell)]
        differs = not re.search("[.,]", "".join(_sample(layout, other)))
        is_headed = label_of(layout, k).lower() in ("weight", *headings.LENGTH_WORDS)
        if is_headed or (differs and len(fractions) > len(cells) / 2):
            fault = f"column {k + 1} holds measurements such as {(fractions or cells)[0]}"
            source.fail(f"{fault}, not node names; if this file lists edges, {_PICK}", first.line)
    is_settled = is_konect or headings.is_measure(label_of(layout, columns[-1]))
    if len(columns) == 3 and options.length is None and not is_settled:
        _question_third_column(source, layout, *columns)
    return columns[0], columns[1]


def _candidates(layout: Layout) -> list[int]:
    """The filled columns, without those that are headed as row numbers or relations."""
    filled = sorted({k for row in layout.body[:20] for k, field in enumerate(row.fields) if field})
    kept = [k for k in filled if not headings.is_relation(label_of(layout, k))]
    if headings.is_row_names(label_of(layout, 0)) and all(map(is_number, _sample(layout, 0))):
        kept = kept[1:]
    return kept if len(kept) > 1 and not headings.is_measure(label_of(layout, kept[1])) else filled


def _question_third_column(source: Source, layout: Layout, a: int, b: int, c: int) -> None:
    """The ends of edges share names. Row numbers and relations share none with them."""
    first, second, third = (set(_sample(layout, k)) - {""} for k in (a, b, c))
    is_apart = not first & second
    is_text = not any(map(is_number, third))
    is_counter = _counts_rows(layout, a)
    has_few_words = len(second) < len(third) and not any(map(is_number, second))
    has_loops_only = _sample(layout, a) == _sample(layout, b)
    usual = f"--source {a + 1} --target {b + 1}"
    numbered = f"--source {b + 1} --target {c + 1} if column {a + 1} numbers the rows"
    related = f"--source {a + 1} --target {c + 1} if column {b + 1} is a relation"

    if is_apart and first & third and (is_text or has_few_words):
        source.fail(f"the ends are in doubt; use {related}, or else {usual}")
    signs = [is_counter, is_text, bool(second & third)]
    if (is_apart or has_loops_only) and sum(signs) > 1:
        source.fail(f"the ends are in doubt; use {numbered}, or else {usual}")
    if is_apart and (first & third or (is_text and len(second) < len(third))):
        source.note(f"this is read as {usual}; use {related}")
    if is_counter and (second & third or (is_apart and all(map(str.isdecimal, third)))):
        source.note(f"this is read as {usual}; use {numbered}")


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
        words = [cell for cell in cells if not is_number(re.sub(SPACING, r"\1", folded(cell)))]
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
