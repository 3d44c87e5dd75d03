"""Tables and JSON for people and for other programs."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")  # a spreadsheet would drop a leading +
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
    finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return json.dumps(finite, indent=1, ensure_ascii=False)


def aligned(rows: Iterable[Sequence[Any]]) -> str:
    """Columns for a terminal, on which control characters must not act."""
    from tabulate import tabulate  # not at the top, as ``gmembed --help`` imports this module

    def text(value: Any) -> str:
        shown = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
        return shown if shown.isprintable() else repr(shown)[1:-1]

    cells = [[text(value) for value in row] for row in rows]
    return tabulate(cells, tablefmt="plain", disable_numparse=True, preserve_whitespace=True)
