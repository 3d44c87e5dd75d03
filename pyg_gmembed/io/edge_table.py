"""The edges that a table lists: which columns hold their ends, numbers and direction."""

import re
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pyg_gmembed.io import headings
from pyg_gmembed.io._records import Column, Records, choose_length, choose_weight, number_names
from pyg_gmembed.io.names import Names
from pyg_gmembed.io.table import (
    MAX_COLUMNS,
    SPACING,
    Cells,
    Options,
    Origin,
    Table,
    folded,
    is_number,
    pa,
    pc,
    to_number,
)

_PICK = "pick them with --source and --target, by heading or by number from 1"
_MOST_UNHEADED = 5  # columns
_COMPARED_ROWS = 100_000
_SURE_ROWS, _SURE_OVERLAP = 30, 0.6  # with fewer or less, a tree's lengths may look like names

# What a column of direction may say. "F", "T" and "B" are those of OpenStreetMap's shapefiles.
_FORWARD, _BACKWARD, _BOTH, _CLOSED = (True, False), (False, True), (True, True), (False, False)
_YES, _NO = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0", "")
_WAYS = (
    dict.fromkeys(("directed", "forward", "oneway", "unidirectional", "->", "ft"), _FORWARD)
    | dict.fromkeys(("reverse", "backward", "<-", "tf"), _BACKWARD)
    | dict.fromkeys(("undirected", "mutual", "both", "twoway", "bidirectional", "b"), _BOTH)
    | dict.fromkeys(("bothways", "<->", "reversible", "alternating"), _BOTH)
)


def edge_records(
    table: Table, ends: tuple[int, int] | None = None, has_values: bool = True
) -> Records:
    """The edges between the two columns ``ends``, which by default are looked for."""
    origin = table.origin
    if len(table.columns) > MAX_COLUMNS:
        origin.fail(f"there are {len(table.columns)} columns, and the limit is {MAX_COLUMNS}")
    if not table.columns or len(table.columns[0]) == 0:
        origin.fail("there are no edges")
    ends = ends or find_ends(table)
    texts, types = zip(*(ids_as_text(table, k) for k in ends), strict=True)
    names, index = number_names(origin, texts, is_typed=table.delimiter is None)
    labels = [table.label(k) for k in ends]
    records = Records(Names(names, {"": _common_type(*types)}, labels), index)
    records.end_labels = " and ".join(map(repr, labels) if table.headings else labels)

    share_no_id = any(map(headings.is_kind, labels)) and not np.isin(*index, kind="table").any()
    sides = headings.side_names(labels, share_no_id)
    has_relation = any(map(headings.is_relation, table.headings or ()))  # triples share their ids
    if origin.options.bipartite or (
        origin.options.bipartite is None and sides and not has_relation
    ):
        is_usable = table.headings and labels[0] != labels[1] and not any(map(str.isdigit, labels))
        sides = sides or (labels if is_usable else ["left", "right"])
        records.part_sides(dict(zip((f"{side}:" for side in sides), types, strict=True)), labels)

    ways_back, stated = _reverse_lengths(table), _find_direction(table, ends)
    if has_values:
        skipped = {*ends, *ways_back.values(), *(stated or ())[:1]}
        records.columns = _find_values(table, ends, skipped)
    if ways_back or stated:
        return _by_direction(table, records, ways_back, stated and stated[1])
    records.directed = True if headings.are_one_way(labels) else None
    return records


def pair_columns(frame: Any, usual_ends: list[str] | None) -> list[tuple[str, np.ndarray]]:
    """The heading and the ids of both ends, in a table of pairs."""
    table = Table.of(Origin(Options(usual_ends=usual_ends)), frame)
    found = []
    for k in find_ends(table):
        texts, id_type = ids_as_text(table, k)
        found.append((table.heading(k), Names(texts.to_pylist(), {"": id_type}).ids[""]))
    return found


def ids_as_text(table: Table, column: int) -> tuple[Cells, str | None]:
    """A column of ids, and their type. In a text file, they have none."""
    cells, kinds, label = table.columns[column], pa.types, table.label(column)
    kind = cells.type
    is_list = [re.fullmatch(r"\[.*\]|\{.*\}", cell) for cell in table.sample(column)]
    has_several = any(found and re.search("[, ']", found[0]) for found in is_list)
    has_tuples = "neighbo" in label.lower() and column in (table.python_types or {})
    if kinds.is_nested(kind) or has_tuples or (has_several and all(is_list)):
        table.origin.fail(f"column {label!r} holds lists; give each edge a row, as explode does")
    is_plain = kinds.is_integer(kind) or kinds.is_floating(kind) or kinds.is_date(kind)
    id_type: str | None = str(kind) if is_plain or str(kind).endswith("s]") else "string"
    if column in (table.python_types or {}):
        if (id_type := (table.python_types or {})[column]) is None:
            table.origin.fail(f"the ids need one type of value, unlike those in {label!r}")
    elif kinds.is_decimal(kind) or table.delimiter is not None:
        id_type = None
    if kinds.is_floating(kind):  # 2.0 is the node 2 of the other column
        values = cells.to_numpy()
        cells = pa.chunked_array([pa.array(values, from_pandas=True)])
        if (values == values.round()).all() and (abs(values) < 2**63).all():
            cells = cells.cast(pa.int64(), safe=False)
    if not (is_plain or "string" in str(kind)):
        cells = pa.chunked_array(
            [[x if x is None else str(x) for x in cells.to_pylist()]], "string"
        )
    cells = cells.cast(pa.large_string())
    if cells.null_count or pc.min(pc.binary_length(cells)).as_py() == 0:
        row = pc.index(cells.fill_null(""), "").as_py()
        table.origin.fail("an edge needs two names, and one is missing", table.line_of(row))
    return cells, id_type


def _common_type(first: str | None, second: str | None) -> str | None:
    """None leaves two kinds of number to be judged by their text."""
    if first == second:
        return first
    return "string" if "string" in (first, second) else None


def find_ends(table: Table) -> tuple[int, int]:
    """The flags decide, and then known headings. Otherwise the ends are the first two columns."""
    origin, labels = table.origin, table.headings or []
    if origin.options.source is not None:
        if (source := table.picked("source")) == (target := table.picked("target")):
            origin.fail("--source and --target are the same column")
        return source, target
    if (usual := origin.options.usual_ends) and len({*usual} & {*labels}) == 2:
        return labels.index(usual[0]), labels.index(usual[1])

    columns = _candidates(table)
    if len(columns) < 2:
        origin.fail("an edge needs two names; if they are there, name the --delimiter")
    plain = columns[0], columns[1]
    has_sides = headings.side_names([table.heading(k) for k in plain])
    for pair in headings.end_pairs(labels):
        if pair.columns == (0, 1) or not any(_has_fractions(table, k) for k in pair.columns):
            return _plain_or_paired(table, plain, pair)
    if has_sides and headings.is_id(labels[plain[0]]) and not headings.is_id(labels[plain[1]]):
        for k in columns[2:]:  # as in visitorid, event, itemid
            if headings.is_id(labels[k]) and headings.is_kind(labels[k]):
                _fail_between(table, plain, (plain[0], k))

    ends = plain
    if len(columns) > 2 and not has_sides and not _is_value(table, columns[2]):
        ends = _beside_third(table, *columns[:3])
    is_wide = len(columns) > (3 if labels else _MOST_UNHEADED)
    if is_wide and not has_sides and not (labels and _overlap(table, *ends)):
        fault = f"of the {len(columns)} columns, any two may be the ends"
        origin.fail(f"{fault}; {_PICK}, or use --format adjacency for a matrix")
    for k, other in (ends, ends[::-1]):
        differs = not re.search("[.,]", "".join(table.sample(other)))
        if _is_value(table, k) or (differs and _has_fractions(table, k)):
            fault = f"column {k + 1} holds measurements such as {table.sample(k)[0]}"
            origin.fail(f"{fault}, not node names; if this lists edges, {_PICK}")
    return ends


def _plain_or_paired(
    table: Table, plain: tuple[int, int], pair: headings.EndPair
) -> tuple[int, int]:
    """A pair of headings overrides the first two columns, unless those may be the ends too."""
    first = [table.heading(k) for k in plain]
    if {*plain} & {*pair.columns} or headings.end_pairs(first):
        return pair.columns
    has_sides = headings.side_names(first) and all(map(headings.is_kind, first))
    is_text = not any(map(is_number, table.sample(plain[0])))
    plain_fits = has_sides or ((is_text or pair.is_weak) and _overlap(table, *plain))
    pair_fits = _overlap(table, *pair.columns)
    if plain_fits and not pair_fits and (has_sides or pair.is_vague):
        return plain
    if plain_fits or (pair.is_weak and pair.is_vague and not pair_fits):
        _fail_between(table, plain, pair.columns)
    return pair.columns


def _fail_between(table: Table, *readings: tuple[int, int]) -> None:
    either = ", or ".join(" and ".join(map(table.label, ends)) for ends in readings)
    table.origin.fail(f"the ends may be the columns {either}; {_PICK}")


def _is_value(table: Table, column: int) -> bool:
    heading, options = table.heading(column), table.origin.options
    flags = [flag for flag in ("length", "weight") if getattr(options, flag) is not None]
    is_headed = headings.is_weight(heading) or headings.length_rank(heading) > 0
    return is_headed or column in map(table.picked, flags)


def _has_fractions(table: Table, column: int) -> bool:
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
    if len(names) > 2 and _names_rows(table, *names[:3]):
        kept.remove(names.pop(0))
    if len(names) > 1:
        return names[:2] + [k for k in kept if k not in names[:2]]
    return filled


def _names_rows(table: Table, column: int, *others: int) -> bool:
    """Whether a column is the rows' own id, as review_id is before user_id and business_id."""
    heading, cells = table.heading(column), table.sample(column)
    after = [table.heading(k) for k in others]
    has_sides = headings.side_names(after) and any(map(headings.is_person, after))
    return bool(has_sides and headings.is_id(heading) and len(set(cells)) == len(cells))


def _beside_third(table: Table, a: int, b: int, c: int) -> tuple[int, int]:
    """Columns a and b, unless a numbers the rows. It is an error if c is the likelier end."""
    is_text = [not any(map(is_number, table.sample(k))) for k in (a, b, c)]
    counts = np.array(list(map(to_number, table.sample(a))))
    counts_rows = len(counts) > 2 and (np.diff(counts) == 1).all()
    if not any(is_text):
        return (b, c) if counts_rows and _numbers_edges(table, a, b, c) else (a, b)
    if _overlap(table, a, b):
        return a, b
    if is_text[1] and is_text[2] and _overlap(table, b, c) and counts_rows:
        return b, c
    has_few_words = is_text[1] and len({*table.sample(b)}) < len({*table.sample(c)})
    if _overlap(table, a, c) and (is_text[2] or has_few_words):
        _fail_between(table, (a, b), (a, c))
    if is_text[1] and is_text[2] and (_overlap(table, b, c) or counts_rows):
        _fail_between(table, (a, b), (b, c))
    return a, b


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


def _find_values(table: Table, ends: tuple[int, int], skipped: set[int]) -> list[Column]:
    """The lengths and the weights, as far as there are any."""
    origin, options = table.origin, table.origin.options
    others = set(range(len(table.columns))) - skipped
    in_order = sorted(others, key=lambda k: (k < max(ends), k))
    column_of = {table.label(k): k for k in in_order if table.heading(k) or k > min(ends)}
    samples = {label: _sampled_numbers(table, k) for label, k in column_of.items()}
    numeric = {label: values for label, values in samples.items() if values is not None}
    # A fault in a column that plainly holds lengths is an error, and no reason to pass it over.
    plain = {label: np.empty(0) for label in column_of if headings.length_rank(label) > 1}
    if options.length is not None:
        length: int | None = table.picked("length")
    else:
        length = column_of.get(choose_length(origin, plain | numeric) or "")
        if length is None and not options.hops:
            length = _only_duration(table, in_order)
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
        Column(table.label(k), table.numbers(k, strict=True), is_length, table.line_of)
        for k, is_length in ((length, True), (weight, False))
        if k is not None
    ]


def _only_duration(table: Table, columns: list[int]) -> int | None:
    """The one column whose type says that it holds durations, unless they date the edges."""
    spans = [k for k in columns if pa.types.is_duration(table.columns[k].type)]
    spans = [k for k in spans if not headings.is_timestamp(table.heading(k), table.numbers(k))]
    return spans[0] if len(spans) == 1 else None


def _sampled_numbers(table: Table, column: int) -> np.ndarray | None:
    """The numbers in a column's first cells, or None if most are not numbers."""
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


def _reverse_lengths(table: Table) -> dict[int, int]:
    """For columns of lengths, those of the way back, as pgRouting's reverse_cost is for cost."""
    labels = table.headings or []
    plain = ["".join(headings.words(label)) for label in labels]
    found = {}
    for k, ahead in enumerate(plain):
        names = rf"r(ev(erse)?)?{ahead}|{ahead}rev(erse)?|{('reverse' + ahead)[:9]}"
        for back, name in enumerate(plain if headings.length_rank(labels[k]) else ()):
            if back != k and re.fullmatch(names, name):
                found[k] = back
    return found


def _find_direction(table: Table, ends: tuple[int, int]) -> tuple[int, np.ndarray] | None:
    """The column that states each row's direction, and ``[2, E]``: if it leads ahead, and back."""
    for k, heading in enumerate(table.headings or ()):
        label = "".join(headings.words(heading))
        flag = re.fullmatch(r"(?:is)?(?:(oneway|directed)|twoway|bidirectional|undirected)", label)
        is_plain = re.match("(large_)?string|bool|u?int|double|float", str(table.columns[k].type))
        if (
            k in ends
            or not is_plain
            or not (flag or re.fullmatch("(edge)?type|dir(ection)?", label))
        ):
            continue
        coded = table.columns[k].cast("string").fill_null("").dictionary_encode().combine_chunks()
        cells = coded.dictionary.to_pylist()
        texts = [re.sub(r"\.0$|(?<=\w)[-_ ](?=\w)", "", cell.strip().lower()) for cell in cells]
        ways = _WAYS | {"": _BOTH}
        if flag:
            yes, no = (_FORWARD, _BOTH) if flag[1] else (_BOTH, _FORWARD)
            ways |= dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, no) | {"-1": _BACKWARD}
            ways |= {"f": _FORWARD, "t": _BACKWARD} if "b" in texts else {}
            ways |= {"n": _CLOSED} if {"ft", "tf"} & {*texts} else {}
        elif label.startswith("dir") and "-1" in texts:
            ways |= {"1": _FORWARD, "0": _BOTH, "-1": _BACKWARD}
        unknown = [cell for cell, text in zip(cells, texts, strict=True) if text not in ways]
        is_about_it = flag or any(text in ways and len(text) > 1 for text in texts)
        if is_about_it and not unknown:
            return k, np.array([ways[text] for text in texts])[np.array(coded.indices)].T
        is_plainly_so = flag or any(
            "directed" in text or "way" in text for text in ways.keys() & texts
        )
        if is_plainly_so and table.origin.options.directed is None:
            fault = f"{unknown[0]!r} in column {heading!r} is no direction"
            table.origin.fail(f"{fault}; mend it, or use --directed or --undirected")
    return None


def _by_direction(
    table: Table, records: Records, ways_back: dict[int, int], leads: np.ndarray | None
) -> Records:
    """An arc for each way in which a row leads. A two-way row may be listed from both ends."""
    values = {own.is_length: np.stack([own.values] * 2) for own in records.columns}
    if ways_back:  # a negative length closes its way
        length = records.column(is_length=True)
        chosen = [k for k in ways_back if length and table.label(k) == length.label]
        ahead = (chosen or list(ways_back))[0]
        costs = np.stack([table.numbers(k, strict=True) for k in (ahead, ways_back[ahead])])
        leads = ~(costs < 0) & (True if leads is None else leads)
        values |= {True: costs} if chosen else {}
    assert leads is not None
    ends = np.stack([records.ends, records.ends[::-1]], 1).astype(np.int64)
    arcs = ends[0] * len(records.names) + ends[1] + 1j * values.get(True, 0)
    is_repeat = np.isin(arcs[1], arcs[0, leads.all(0)]) & leads[0]
    way, rows = np.stack([leads[0], leads[1] & ~is_repeat]).nonzero()

    def line_of(arc: int) -> int:
        return table.line_of(int(rows[arc]))

    records.ends, records.directed = ends[:, way, rows], np.ones(len(rows), bool)
    records.columns = [
        own._replace(values=values[own.is_length][way, rows], line_of=line_of)
        for own in records.columns
    ]
    return records
