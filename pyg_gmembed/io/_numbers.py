"""Numbers as people write them: with a decimal point or comma, and perhaps grouped."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pyg_gmembed.io._table import Cells, Table

SPACING = r"[ '’](\d{3})\b"  # as in 1 234 or 1'234
_NUMBER = re.compile(r"^[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?$", re.ASCII)
_FLOAT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}([%s]\d{3})+"


def is_number(field: str) -> bool:
    return bool(_NUMBER.match(field))


def to_number(value: object) -> float:
    """The value as a float, or NaN."""
    with suppress(ValueError):
        return float(str(value))
    return np.nan


def parse_numbers(
    table: Table, cells: Cells, line_of: Callable[[int], int], strict: bool = True
) -> np.ndarray:
    """The cells' values, NaN where there is none. ``strict`` refuses a doubtful decimal mark."""
    import pyarrow as pa
    import pyarrow.compute as pc

    decimal = table.source.options.decimal
    if decimal != "," and table.delimiter != ";":
        with suppress(pa.ArrowInvalid):
            return np.array(cells.cast(pa.float64()))
    matches = pc.match_substring_regex
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    cells = pc.replace_substring_regex(cells, SPACING, r"\1")
    for group, mark in (",.", ".,"):  # 1,234.5 leaves no doubt
        if not decimal and pc.any(matches(cells, _GROUPED % group + f"[{mark}]")).as_py():
            decimal = mark
    usual = decimal or ("," if table.delimiter == ";" else ".")
    other = "." if usual == "," else ","
    if decimal:
        is_grouped = matches(cells, _GROUPED % other + f"([{usual}]|$)")
        ungrouped = pc.replace_substring(cells, other, "")
        cells = pc.if_else(is_grouped, ungrouped, pc.replace_substring(cells, other, "?"))
    else:
        numbers = cells.filter(matches(cells, _NUMBER.pattern))
        marked = numbers.filter(pc.match_substring(numbers, other))
        is_mixed = pc.any(pc.match_substring(numbers, usual)).as_py()
        if len(marked) and (is_mixed or pc.all(matches(marked, _GROUPED % other + "$")).as_py()):
            line = line_of(pc.index(cells, marked[0]).as_py())
            doubt = f"the {other!r} in {marked[0]} may mark decimals or thousands"
            cure = "say which marks decimals with --decimal . or --decimal ,"
            if strict and (is_mixed or other == ","):
                table.source.fail(f"{doubt}; {cure}", line)
            table.source.note(f"{doubt}, and is read as decimals; {cure}", line)
    cells = pc.replace_substring(cells, ",", ".")
    return np.array(pc.if_else(matches(cells, _FLOAT), cells, "nan").cast(pa.float64()))
