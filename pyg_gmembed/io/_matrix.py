"""Distance matrices with labels along the top and down the side."""

import numpy as np

from pyg_gmembed.distances import MatrixDistances
from pyg_gmembed.io._graph import folded
from pyg_gmembed.io._layout import Layout, find_layout
from pyg_gmembed.io._rows import Numbers, Row, Rows, is_number
from pyg_gmembed.io._source import Options, Source


def _top_rows(layout: Layout) -> list[Row]:
    rows = [*layout.title, *filter(None, [layout.header]), *layout.body]
    start = next((k for k, row in enumerate(rows) if sum(map(bool, row.fields)) > 1), 0)
    return rows[start:]


def looks_like_matrix(layout: Layout) -> bool:
    """Whether the first column repeats the top row, with zeros where the two meet."""
    top, *rest = _top_rows(layout)
    top = top._replace(fields=list(map(folded, top.fields)))
    side = [folded(row.fields[0]) for row in rest[: len(top.fields) - 1] if row.fields]
    if len(side) < 2 or not all(
        is_number(f) or f in ("", "-") or f.isalpha() for r in rest for f in r.fields[1:3]
    ):
        return False
    if top.fields[0] == "" and set(side) <= set(top.fields) and len(set(side)) == len(side):
        return len(rest) < len(top.fields)
    has_corner = len(top.fields) == len(rest[0].fields) or top.fields[0] not in side
    labels = top.fields[1:] if has_corner else top.fields
    if not set(side) <= set(labels) or len(set(side)) < len(side) or len(rest) > len(top.fields):
        return False
    cells = (
        row.fields[1 + labels.index(name) :][:1] for name, row in zip(side, rest, strict=False)
    )
    return not "".join(map("".join, cells)).strip("0.,-eE+")


def lacks_row_labels(layout: Layout) -> bool:
    """Whether the rows are a bare square of numbers, symmetric, with zeros on its diagonal."""
    cells = [[field for field in row.fields if field] for row in _top_rows(layout)]
    size = len(cells[-1])
    cells = cells[1:] if len(cells) == size + 1 else cells
    if size < 3 or len(cells) != size or any(len(row) != size for row in cells):
        return False
    is_symmetric = cells == [list(column) for column in zip(*cells, strict=True)]
    return is_symmetric and not "".join(cells[k][k] for k in range(size)).strip("0.,eE+")


def read_labelled_matrix(source: Source, options: Options) -> MatrixDistances:
    layout = find_layout(source, options)
    top = _top_rows(layout)[0]
    start = source.data.rfind(b"\n", 0, top.offset) + 1
    end = source.data.index(b"\n", start) + 1
    labels = Rows(source.data[start:end], layout.delimiter).listed(end - start + 1)[0].fields

    rows, side, lines = Rows(source.data, layout.delimiter, options.comments or ""), [], []
    numbers, filled = Numbers(rows, source, options.decimal, layout.delimiter), []
    for chunk in rows.chunks(len(labels) + 1, end, top.line + 1):
        side += rows.strings(chunk.spans[:, 0])
        lines += chunk.lines.tolist()
        if (wrong := (chunk.widths < 0) | (chunk.widths > len(labels) + 1)).any():
            source.fail("this row does not match the labels above", chunk.lines[wrong.argmax()])
        cells = chunk.spans[:, 1:].reshape(-1, 2)
        numbers.add(cells, chunk.lines.repeat(len(labels)))
        dash = (cells[:, 1] - cells[:, 0] == 1) & (rows.text[cells[:, 0]] == ord("-"))
        filled.append((cells[:, 1] > cells[:, 0]) & ~dash)
    names = labels if len(labels) == len(side) else labels[1:]
    if len(names) != len(side) or not side:
        source.fail(
            f"there are {len(labels) - 1} labels along the top, but {len(side)} rows", top.line
        )
    if set(names) != set(side) and len(spelling := {folded(s): s for s in side}) == len(side):
        names = [spelling.get(folded(name), name) for name in names]
    row_of = {name: r for r, name in enumerate(side)}
    if len(row_of) < len(side) or set(names) != set(side):
        r = next(r for r, name in enumerate(side) if name not in names or row_of[name] != r)
        source.fail(f"the label {side[r]!r} repeats, or is not along the top", lines[r])

    order = [row_of[name] for name in names]
    matrix = numbers.finish(strict=True)[0].reshape(len(side), -1)[order]
    given = np.concatenate(filled).reshape(len(side), -1)[order]
    if given[:, len(names) :].any():
        source.fail(
            "a row has more entries than there are labels", lines[order[given[:, -1].argmax()]]
        )
    matrix, given = matrix[:, : len(names)], given[:, : len(names)]
    np.fill_diagonal(matrix, np.where(given.diagonal(), matrix.diagonal(), 0))
    matrix = np.where(given, matrix, matrix.T)  # one triangle is enough
    if np.isnan(matrix).any():
        i, j = np.argwhere(np.isnan(matrix))[0]
        source.fail(f"there is no number from {names[i]!r} to {names[j]!r}", lines[order[i]])
    if np.isin(matrix, (0, 1)).all() and (matrix == 0).sum() > len(names):
        source.fail("with only 0 and 1, this is an adjacency matrix; list its edges instead")
    try:
        return MatrixDistances(matrix, names)
    except ValueError as error:
        source.fail(str(error).rstrip("."))
