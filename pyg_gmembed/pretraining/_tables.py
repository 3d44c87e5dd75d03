"""Tables with a row for each node: an id, and numbers, vectors, categories or text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from pyg_gmembed.distances.lookup import NodeLookup
from pyg_gmembed.io.binary import parquet_table, sheet_as_text
from pyg_gmembed.io.edge_list import find_layout
from pyg_gmembed.io.edge_table import ids_as_text
from pyg_gmembed.io.headings import is_id, is_row_names
from pyg_gmembed.io.names import plain_spelling, without_point
from pyg_gmembed.io.table import Options, Origin, Table, folded, is_number, is_table, pa, to_number
from pyg_gmembed.io.text import Source

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_ROW_NUMBERS = "#"  # the heading of a column that numbers a DataFrame's rows


class NodeTable(NamedTuple):
    names: list[str]  # of its rows: the graph's nodes in their order, and then any others
    x: csr_array
    summary: str


def read_attributes(
    given: str | PathLike[str] | Any, names: Sequence[str], side: str | None = None
) -> NodeTable:
    """A file or a DataFrame, for the nodes called ``names``, or for those with the prefix ``side``.

    The names settle which column has the ids, and whether a file has a header.
    """
    lookup = NodeLookup(names, len(names))
    table = _frame_table(given) if is_table(given) else _file_table(Source(given, Options()))
    key = _id_column(table, lookup, side)
    first = table.sample(key)[0]
    if not (table.headings or first in lookup or is_number(first)) and len(table.columns[key]) > 1:
        if not _says_id(first):
            table.origin.note(f"{first!r} is no node of the graph, so its row is taken as a header")
        table = _below_first_row(table)
    labels = [table.heading(k) for k in range(len(table.columns))]
    others = [k for k, label in enumerate(labels) if k != key and not is_row_names(label)]
    if not others:
        table.origin.fail("there are no attributes beside the ids")

    nodes, own = _nodes_of(table, key, lookup, side or lookup.side_of(labels[key]))
    x = hstack([_encoded(table, k, own) for k in others], "csr")
    listed = ", ".join(repr(labels[k]) for k in others[:8]) + ", …" * (len(others) > 8)
    summary = f"ids in column {labels[key]!r}, and attributes in {listed}."
    if extra := np.count_nonzero(nodes >= len(names)):
        summary += f" {extra:,} of its nodes have no edges."
    sides = (own for own in lookup.names.sides.values() if np.isin(nodes, own).any())
    if lacking := sum(map(len, sides)) + extra - len(nodes):
        remark = f"{lacking:,} nodes have no row, and get the mean"
        summary += f" {remark}."
        if lacking > len(nodes) - extra:
            table.origin.note(f"with the ids in column {labels[key]!r}, {remark}")
    order = nodes.argsort()
    return NodeTable([own[k] for k in order], x[order], summary)


def _frame_table(frame: Any) -> Table:
    """A DataFrame's columns, and its index or else the numbers of its rows."""
    frame = frame.to_frame() if hasattr(frame, "to_frame") else frame
    table = Table.of(Origin(Options()), frame)
    if hasattr(frame, "index") and len(table.columns) > frame.shape[1]:  # it has the index
        return table
    rows = pa.chunked_array([np.array(getattr(frame, "index", range(len(table.columns[0]))))])
    headings = [*(table.headings or ()), _ROW_NUMBERS]
    return replace(table, headings=headings, columns=[*table.columns, rows])


def _file_table(file: Source) -> Table:
    if file.raw.startswith(b"PAR1"):
        return parquet_table(file)
    if file.container == "xlsx":
        sheet_as_text(file)
    text, _, header, body = find_layout(file)
    text.width = max(len(row.fields) for row in (header or body[0], *body))
    text.widths = range(1, text.width + 1)
    headings = [header.field(k) for k in range(text.width)] if header else None
    return Table(file, headings, text.columns(range(text.width)), text.line_of, text.delimiter)


def _below_first_row(table: Table) -> Table:
    headings = [column[0].as_py() for column in table.columns]
    columns = [column[1:] for column in table.columns]
    return replace(
        table, headings=headings, columns=columns, line_of=lambda k: table.line_of(k + 1)
    )


def _says_id(label: str) -> bool:
    return is_id(label) or label.lower() in ("node", "name")


def _id_column(table: Table, lookup: NodeLookup, side: str | None) -> int:
    """The column of ids: the one that is headed so, or else that names the most nodes.

    Numbers may do so by chance. So they must come first, or be headed as ids, or name every node.
    """
    names = lookup.names
    ids = names.bare(side) if side else names.all_bare()
    num_ids = len(set(ids))
    known = {plain_spelling(without_point(name)) for name in [*ids, *names]}
    merits = {}
    for k, cells in enumerate(table.columns):
        if pa.types.is_nested(cells.type):
            continue
        label = table.heading(k)
        texts = {plain_spelling(without_point(str(cell))) for cell in cells.unique().to_pylist()}
        count = len(known & texts)
        is_side = bool(lookup.side_of(label)) or label in (names.headings or ())
        is_headed = is_side or _says_id(label)
        is_text = not all(map(is_number, table.sample(k)))
        is_likely = label != _ROW_NUMBERS and (is_headed or is_text or k == 0)
        if count >= num_ids or (count and is_likely and len(texts) > len(cells) / 2):
            is_sure = is_headed and not is_row_names(label) and 2 * count >= len(texts)
            merits[k] = label != _ROW_NUMBERS, is_side, is_sure, count, not is_row_names(label)
    if not merits:
        table.origin.fail(f"no column has the ids of the graph's nodes, such as {ids[0]!r}")
    return max(merits, key=merits.__getitem__)


def _nodes_of(
    table: Table, column: int, lookup: NodeLookup, side: str | None
) -> tuple[np.ndarray, list[str]]:
    """Each row's node and its name. Those that the graph lacks are numbered on from its last."""
    fail, label = table.origin.fail, table.heading(column)
    if table.columns[column].null_count or "" in table.columns[column].unique().to_pylist():
        fail(f"a row has no id in column {label!r}")
    ids = ids_as_text(table, column)[0].to_pylist()
    unknown: dict[str, int] = {}
    names = lookup.names
    try:
        nodes = lookup.find(ids, side, unknown).numpy()
    except ValueError:
        sides = " or ".join(repr(prefix.removesuffix(":")) for prefix in names.id_types)
        fail(f"the ids in column {label!r} are on several sides; head it {sides}")
    used = [prefix for prefix, own in names.sides.items() if np.isin(nodes, own).any()]
    bare = [name for name in unknown if side or not name.startswith(tuple(names.id_types))]
    if bare and len(used) != 1:
        fail(f"{bare[0]!r} has no edges, and nothing says its side; give each side a table")
    spelled = names.spelled(used[0], bare) if bare else []
    whole = {name: used[0] + own for name, own in zip(bare, spelled, strict=True)}
    everyone = [*names, *(whole.get(name, name) for name in unknown)]
    own = [everyone[k] for k in nodes]
    name, count = Counter(own).most_common(1)[0]
    if count > 1:
        fail(f"{name!r} has {count} rows in column {label!r}, and a node may have one")
    return nodes, own


def _encoded(table: Table, column: int, names: list[str]) -> csr_array:
    """A column's numbers or vectors, or its categories, or its words where most texts differ."""
    cells, label = table.columns[column], table.heading(column)
    if pa.types.is_nested(cells.type):
        return _of_lists(table, label, cells.to_pylist())
    numbers = table.numbers(column)
    if np.isfinite(numbers).all():
        return csr_array(numbers[:, None])
    texts = ["" if cell is None else str(cell) for cell in cells.to_pylist()]
    is_missing = np.array([text.lower() in _MISSING for text in texts])
    filled = [text for text, lacks in zip(texts, is_missing, strict=True) if not lacks]
    if np.isfinite(numbers).sum() > 0.8 * len(filled):
        for row in np.flatnonzero(~(np.isfinite(numbers) | is_missing))[:1]:
            fault = (
                f"node {names[row]!r} has {texts[row]!r} in column {label!r}, which holds numbers"
            )
            table.origin.fail(f"{fault}; mend it, or leave it blank", table.line_of(row))
        return _with_means(numbers[:, None])
    if all(re.fullmatch(r"\[[-+\d\s.,eE]+\]", text) for text in filled):  # vectors, saved as text
        vectors = [list(map(to_number, re.findall(r"[-+\d.eE]+", text))) for text in texts]
        return _of_lists(table, label, vectors)
    is_prose = len(set(filled)) > len(filled) / 2
    return _counts(
        [re.findall(r"\w+", text) if is_prose else [text] for text in map(folded, texts)]
    )


def _of_lists(table: Table, label: str, lists: list[Any]) -> csr_array:
    """Vectors of one size, or tags."""
    filled = [own for own in lists if own]
    if not all(isinstance(x, int | float | None) for own in filled[:1] for x in own):
        return _counts([[folded(str(tag)) for tag in own or ()] for own in lists])
    if len(sizes := sorted({len(own) for own in filled}) or [0]) > 1:
        table.origin.fail(f"the vectors in column {label!r} have {sizes[0]} to {sizes[-1]} numbers")
    return _with_means(np.array([own or [None] * sizes[0] for own in lists], np.float64))


def _with_means(x: np.ndarray) -> csr_array:
    """A matrix with its column's mean in place of each NaN."""
    is_given = ~np.isnan(x)
    return csr_array(np.where(is_given, x, np.nansum(x, 0) / is_given.sum(0).clip(1)))


def _counts(tokens: list[list[str]]) -> csr_array:
    index: dict[str, int] = {}
    places = [index.setdefault(token, len(index)) for own in tokens for token in own]
    rows = np.arange(len(tokens)).repeat([len(own) for own in tokens])
    return csr_array((np.ones(len(places)), (rows, places)), (len(tokens), len(index)))
