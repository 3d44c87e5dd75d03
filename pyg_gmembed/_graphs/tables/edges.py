"""The edges that a table lists."""

from typing import Any

import numpy as np

from pyg_gmembed._graphs import headings
from pyg_gmembed._graphs.names import Names
from pyg_gmembed._graphs.tables.columns import find_ends, find_values
from pyg_gmembed._graphs.tables.names import number_names
from pyg_gmembed._graphs.tables.numbers import Cells
from pyg_gmembed._graphs.tables.records import Records
from pyg_gmembed._graphs.tables.table import MAX_COLUMNS, Table


def edge_records(
    table: Table, ends: tuple[int, int] | None = None, has_values: bool = True
) -> Records:
    origin = table.origin
    if len(table.columns) > MAX_COLUMNS:
        origin.fail(f"there are {len(table.columns)} columns, and the limit is {MAX_COLUMNS}")
    if not table.columns or len(table.columns[0]) == 0:
        origin.fail("there are no edges")
    ends = ends or find_ends(table)
    texts, types = zip(*(_as_text(table, k) for k in ends), strict=True)
    names, index = number_names(origin, texts, is_typed=table.delimiter is None)
    labels = [table.label(k) for k in ends]
    records = Records(Names(names, {"": types[0] if types[0] == types[1] else "string"}), index)
    records.columns = find_values(table, ends) if has_values else []
    records.end_labels = " and ".join(map(repr, labels) if table.headings else labels)

    sides = headings.side_names(labels)
    has_relation = any(map(headings.is_relation, table.headings or ()))  # triples share their ids
    is_numbered = any("int" in (own or "") for own in types)  # such ids may overlap tomorrow
    is_needed = sides and not has_relation and (is_numbered or np.isin(*index, kind="table").any())
    if origin.options.bipartite or (origin.options.bipartite is None and is_needed):
        is_usable = table.headings and labels[0] != labels[1] and not any(map(str.isdigit, labels))
        sides = sides or (labels if is_usable else ["left", "right"])
        part_sides(records, dict(zip((f"{side}:" for side in sides), types, strict=True)))
    return records


def part_sides(records: Records, id_types: dict[str, Any]) -> None:
    """Tell apart two sides that are numbered separately, by the prefixes in ``id_types``."""
    names: list[str] = []
    for side, prefix in zip(records.ends, id_types, strict=True):
        used, index = np.unique(side, return_inverse=True)
        side[:] = index + len(names)
        names += [prefix + records.names[node] for node in used]
    records.names = Names(names, id_types)


def _as_text(table: Table, column: int) -> tuple[Cells, str | None]:
    """A column of ends, and the type of its ids. In a text file, they have none."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells, types = table.columns[column], pa.types
    if types.is_floating(cells.type):  # one missing id makes pandas turn whole numbers into floats
        values = cells.to_numpy()
        cells = pa.chunked_array([pa.array(values, from_pandas=True)])
        if (values == values.round()).all() and (abs(values) < 2**63).all():
            cells = cells.cast(pa.int64(), safe=False)
    is_plain = (
        types.is_integer(cells.type) or types.is_floating(cells.type) or types.is_date(cells.type)
    )
    id_type = str(cells.type) if is_plain else "string"
    if is_plain or "string" in str(cells.type).split("<")[0]:
        cells = cells.cast(pa.large_string()) if cells.type != pa.string() else cells
    else:
        texts = [None if cell is None else str(cell) for cell in cells.to_pylist()]
        cells = pa.chunked_array([texts], pa.large_string())
    if cells.null_count or pc.min(pc.binary_length(cells)).as_py() == 0:
        row = pc.index(cells.fill_null(""), "").as_py()
        table.origin.fail("an edge needs two names, and one is missing", table.line_of(row))
    return cells, id_type if table.delimiter is None else None
