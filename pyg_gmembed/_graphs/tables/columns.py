"""Which columns of a table hold the two ends, the lengths and the weights."""

import re

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pyg_gmembed._graphs import headings
from pyg_gmembed._graphs.tables.numbers import SPACING, folded, is_number, to_number
from pyg_gmembed._graphs.tables.records import Column, choose_length, choose_weight
from pyg_gmembed._graphs.tables.table import Table

_PICK = "pick them with --source and --target, by heading or by number from 1"
_MOST_UNHEADED = 5  # columns
_COMPARED_ROWS = 100_000
_SURE_ROWS, _SURE_OVERLAP = 30, 0.6  # with fewer or less, a tree's lengths may look like names


def find_ends(table: Table) -> tuple[int, int]:
    """The flags decide, then the headings, and then the names, which the ends of edges share."""
    origin = table.origin
    if origin.options.source is not None:
        if (source := table.picked("source")) == (target := table.picked("target")):
            origin.fail("--source and --target are the same column")
        return source, target
    for pair in headings.end_pairs(table.headings or []):
        if not any(_fractions(table, k) for k in pair) or pair == (0, 1):
            return pair

    columns = _candidates(table)
    if len(columns) < 2:
        origin.fail("an edge needs two names; if they are there, name the --delimiter")
    ends = columns[0], columns[1]
    is_named = headings.side_names([table.heading(k) for k in ends])
    if len(columns) > 2 and not is_named and not _is_value(table, columns[2]):
        ends = _by_names(table, *columns[:3])
    is_wide = len(columns) > (3 if table.headings else _MOST_UNHEADED)
    if is_wide and not is_named and not (table.headings and _overlap(table, *ends)):
        fault = f"of the {len(columns)} columns, any two may be the ends"
        origin.fail(f"{fault}; {_PICK}, or use --format adjacency for a matrix")
    for k, other in (ends, ends[::-1]):
        differs = not re.search("[.,]", "".join(table.sample(other)))
        if _is_value(table, k) or (differs and _fractions(table, k)):
            fault = f"column {k + 1} holds measurements such as {table.sample(k)[0]}"
            origin.fail(f"{fault}, not node names; if this lists edges, {_PICK}")
    return ends


def _is_value(table: Table, column: int) -> bool:
    heading, options = table.heading(column), table.origin.options
    flags = [flag for flag in ("length", "weight") if getattr(options, flag) is not None]
    is_headed = headings.is_weight(heading) or headings.length_rank(heading) > 0
    return is_headed or column in map(table.picked, flags)


def _fractions(table: Table, column: int) -> bool:
    cells = table.sample(column)
    return sum(bool(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell)) for cell in cells) > len(cells) / 2


def _candidates(table: Table) -> list[int]:
    """The filled columns, without those that are headed as row numbers, relations or times."""
    filled = [k for k in range(len(table.columns)) if table.sample(k)]

    def is_aside(k: int) -> bool:
        heading = table.heading(k)
        is_index = headings.is_row_names(heading) and all(map(is_number, table.sample(k)))
        is_time = headings.is_timestamp(heading, np.empty(0))
        return is_index or is_time or headings.is_relation(heading)

    kept = [k for k in filled if not is_aside(k)]
    names = [k for k in kept if not _is_value(table, k)]
    if len(names) > 1:
        return names[:2] + [k for k in kept if k not in names[:2]]
    return filled


def _by_names(table: Table, a: int, b: int, c: int) -> tuple[int, int]:
    """The first column may number the rows, and the second may be a relation."""
    is_text = [not any(map(is_number, table.sample(k))) for k in (a, b, c)]
    if not any(is_text) and _counts_rows(table, a):
        return (b, c) if _numbers_edges(table, a, b, c) else (a, b)
    if not any(is_text) or _overlap(table, a, b):
        return a, b
    has_few_words = is_text[1] and len({*table.sample(b)}) < len({*table.sample(c)})
    if _overlap(table, a, c) and (is_text[2] or has_few_words):
        return a, c
    is_numbered = is_text[1] and is_text[2] and (_overlap(table, b, c) or _counts_rows(table, a))
    return (b, c) if is_numbered else (a, b)


def _numbers_edges(table: Table, a: int, b: int, c: int) -> bool:
    """Whether three columns are a row's number and two ends, or a child, its parent and a value."""
    counter, second, third = (table.numbers(k) for k in (a, b, c))
    if (third != third.round()).any() or (second == third).mean() > 0.02:
        return False
    if ((counter == second) & (third != 0)).any():  # only a root, of length 0, is its own parent
        return True
    if headings.is_id(table.heading(a)) and not re.search("(?i)parent", table.heading(b)):
        return True
    nodes, ends = np.unique([counter, second], return_inverse=True)
    links = coo_array((np.ones(len(counter)), tuple(ends.reshape(2, -1))), (len(nodes),) * 2)
    num_parts = connected_components(links, directed=False)[0]
    is_forest = np.count_nonzero(counter != second) == len(nodes) - num_parts
    if is_forest and _overlap(table, a, b):
        return len(counter) >= _SURE_ROWS and _overlap(table, b, c) > _SURE_OVERLAP
    return _overlap(table, b, c) > _overlap(table, a, b)


def _overlap(table: Table, a: int, b: int) -> float:
    """The share of two columns' names that stand in both."""
    first, second = (
        set(map(str, table.columns[k][:_COMPARED_ROWS].unique().to_pylist())) for k in (a, b)
    )
    return len(first & second) / len(first | second)


def _counts_rows(table: Table, column: int) -> bool:
    counts = np.array(list(map(to_number, table.sample(column))))
    return len(counts) > 2 and bool((np.diff(counts) == 1).all())


def find_values(table: Table, ends: tuple[int, int]) -> list[Column]:
    """The lengths and the weights, as far as there are any."""
    origin, options = table.origin, table.origin.options
    others = sorted(set(range(len(table.columns))) - set(ends), key=lambda k: (k < max(ends), k))
    column_of = {table.label(k): k for k in others if table.heading(k) or k > min(ends)}
    samples = {label: _sampled_numbers(table, k) for label, k in column_of.items()}
    numeric = {label: values for label, values in samples.items() if values is not None}
    # A fault in a column that plainly holds lengths is an error, and no reason to pass it over.
    plain = {label: np.empty(0) for label in column_of if headings.length_rank(label) > 1}
    if options.length is not None:
        length: int | None = table.picked("length")
    else:
        length = column_of.get(choose_length(origin, plain | numeric) or "")
        if length is None and not options.hops:
            length = _only_duration(table, others)
    if options.weight is not None:
        weight: int | None = table.picked("weight")
    else:
        rest = {
            label: values
            for label, values in numeric.items()
            if column_of[label] != length
            and (column_of[label] > min(ends) or headings.is_weight(label))
        }
        rest |= {h: np.empty(0) for h in column_of if h.lower() == "weight" and h not in numeric}
        weight = column_of.get(choose_weight(origin, rest, length is not None) or "")
    if length in ends or weight in ends:
        origin.fail("the column of --length or --weight is one of the edges' ends")
    return [
        Column(table.label(k), table.numbers(k, strict=is_length), is_length, table.line_of)
        for k, is_length in ((length, True), (weight, False))
        if k is not None
    ]


def _only_duration(table: Table, columns: list[int]) -> int | None:
    """The one column whose type says that it holds durations, unless they date the edges."""
    import pyarrow as pa

    spans = [k for k in columns if pa.types.is_duration(table.columns[k].type)]
    spans = [k for k in spans if not headings.is_timestamp(table.heading(k), table.numbers(k))]
    return spans[0] if len(spans) == 1 else None


def _sampled_numbers(table: Table, column: int) -> np.ndarray | None:
    """Those in the first cells, or None if most are not numbers."""
    import pyarrow as pa

    cells = [re.sub(SPACING, r"\1", folded(cell)) for cell in table.sample(column)]
    numbers = [to_number(cell.replace(",", "")) for cell in cells if is_number(cell)]
    is_duration = pa.types.is_duration(table.columns[column].type)
    if is_duration or (cells and all(re.fullmatch(r"\d+:\d\d(:\d\d)?", cell) for cell in cells)):
        is_span = is_duration or headings.words(table.heading(column)) != ["time"]
        return (
            table.numbers(column)
            if is_span and headings.length_rank(table.heading(column))
            else None
        )
    return np.array(numbers) if 2 * len(numbers) > len(cells) else None
