"""The one kind of table that files and DataFrames become."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pyg_gmembed._graphs.tables.numbers import Cells, parse_numbers
from pyg_gmembed._graphs.tables.origin import Origin

MAX_COLUMNS = 256
_SAMPLE = 200


def is_table(given: Any) -> bool:
    """Whether it speaks Arrow's interchange, as the tables of pandas and Polars do."""
    return hasattr(given, "__arrow_c_stream__")


@dataclass
class Table:
    origin: Origin
    headings: list[str] | None
    columns: list[Cells]
    line_of: Callable[[int], int] = int  # from a row's index to its place in the origin
    delimiter: str | None = None  # of the text that it was parsed from. Otherwise it has types.

    @classmethod
    def of(cls, origin: Origin, frame: Any) -> Self:
        import pyarrow as pa

        try:
            table = pa.table(frame)
        except (pa.ArrowException, TypeError, ValueError) as error:
            cause = "; ".join(map(str, error.args))
            origin.fail(f"each column needs one heading and one type ({cause})")
        return cls(origin, table.column_names, list(map(_decoded, table.columns)))

    def heading(self, column: int) -> str:
        return self.headings[column] if self.headings else str(column + 1)

    def label(self, column: int) -> str:
        """What a flag would call the column."""
        return self.heading(column) or str(column + 1)

    def sample(self, column: int) -> list[str]:
        """The first cells as text, without the blank ones."""
        cells = self.columns[column][:_SAMPLE].to_pylist()
        return [str(cell) for cell in cells if cell not in (None, "")]

    def numbers(self, column: int, strict: bool = False) -> np.ndarray:
        """NaN where a cell has none."""
        return parse_numbers(
            self.origin, self.columns[column], self.line_of, self.delimiter, strict
        )

    def picked(self, flag: str) -> int:
        """The column that an option names, by its heading or by its number from 1."""
        choice, headings, width = (
            getattr(self.origin.options, flag),
            self.headings or [],
            len(self.columns),
        )
        lowered = [heading.casefold() for heading in headings]
        is_heading = isinstance(choice, str) or self.delimiter is None  # pandas may have numbers
        if is_heading and (text := str(choice)).casefold() in lowered:
            return headings.index(text) if text in headings else lowered.index(text.casefold())
        if str(choice).isdecimal() and 1 <= int(choice) <= width:
            return int(choice) - 1
        known = f"the headings are {', '.join(headings)}" if headings else "there is no header"
        self.origin.fail(
            f"--{flag} {choice} is no column; {known}, and the numbers run from 1 to {width}"
        )


def _decoded(cells: Cells) -> Cells:
    """Categories as their values. Few of Arrow's functions take the string views of Polars."""
    import pyarrow as pa

    is_coded = pa.types.is_dictionary(cells.type)
    kind = cells.type.value_type if is_coded else cells.type
    kind = pa.large_string() if pa.types.is_string_view(kind) else kind
    if not is_coded:
        return cells.cast(kind)
    return pa.chunked_array([c.dictionary.cast(kind).take(c.indices) for c in cells.chunks], kind)
