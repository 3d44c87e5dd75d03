"""Numbers as people write them: with a decimal point or comma, and perhaps grouped."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from pyg_gmembed._graphs.tables.origin import Origin

Cells = Any  # a pyarrow array; pyarrow is imported only when a table is read

SPACING = r"[ '’](\d{3})\b"  # as in 1 234 or 1'234
_NUMBER = re.compile(r"^[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?$", re.ASCII)
_FLOAT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}([%s]\d{3})+"


def folded(text: str) -> str:
    """Text without the differences of letter case and of Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold()


def is_number(field: str) -> bool:
    return bool(_NUMBER.match(field))


def to_number(value: object) -> float:
    """The value as a float, or NaN."""
    with suppress(ValueError):
        return float(str(value))
    return np.nan


def parse_numbers(
    origin: Origin, cells: Cells, line_of: Callable[[int], int], delimiter: str | None, strict: bool
) -> np.ndarray:
    """The cells' values, NaN where there is none. ``strict`` refuses a doubtful decimal mark."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_duration(cells.type):
        return cells.to_numpy() / np.timedelta64(1, "s")
    decimal = origin.options.decimal
    if (decimal != "," and delimiter != ";") or "string" not in str(cells.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return np.array(cells.cast(pa.float64(), safe=False))
    if "string" not in str(cells.type).split("<")[0]:
        return np.full(len(cells), np.nan)
    cells = cells.cast(pa.large_string()).fill_null("")
    matches = pc.match_substring_regex
    if pc.all(matches(cells, r"^\d+:\d\d(:\d\d)?$")).as_py():  # in the unit of the last part
        parts = pc.split_pattern(cells, ":").to_pylist()
        return np.array([np.polyval(list(map(float, own)), 60) for own in parts])
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    cells = pc.replace_substring_regex(cells, SPACING, r"\1")
    for group, mark in (",.", ".,"):  # 1,234.5 leaves no doubt
        if not decimal and pc.any(matches(cells, _GROUPED % group + f"[{mark}]")).as_py():
            decimal = mark
    usual = decimal or ("," if delimiter == ";" else ".")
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
                origin.fail(f"{doubt}; {cure}", line)
            origin.note(f"{doubt}, and is read as decimals; {cure}", line)
    cells = pc.replace_substring(cells, ",", ".")
    return np.array(pc.if_else(matches(cells, _FLOAT), cells, "nan").cast(pa.float64()))
