"""Tables and JSON for people and for other programs."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def escaped(text: str) -> str:
    """Text with escapes for the characters that act on a terminal, or that XML cannot hold."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    risky = isinstance(value, str) and value.lstrip("'").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if risky and not _PLAIN_NUMBER.fullmatch(value) else value


def write_csv(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    if isinstance(file, io.TextIOWrapper):
        file.reconfigure(newline="")  # or else Windows doubles the CR that ends each row
    csv.writer(file).writerows(map(as_cell, row) for row in rows)


def to_json(value: Any) -> str:
    """Strict JSON, in which infinity and NaN are null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [finite(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=1, ensure_ascii=False)


def aligned(rows: Iterable[Sequence[Any]]) -> str:
    """Columns for a terminal, on which control characters must not act."""

    def text(value: Any) -> str:
        shown = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
        return shown if shown.isprintable() else repr(shown)[1:-1]

    cells = [[text(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
