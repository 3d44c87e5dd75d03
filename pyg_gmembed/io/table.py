"""The one kind of table that files and DataFrames become, and the numbers in its cells."""

import re
import unicodedata
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, NoReturn, Self

import numpy as np

from pyg_gmembed.io.graph import check_directed
from pyg_gmembed.io.headings import is_weight, length_rank
from pyg_gmembed.io.names import LITERAL, Names

Cells = Any  # a pyarrow array

MAX_COLUMNS = 256
SPACING = r"[ '’](\d{3})\b"  # as in 1 234 or 1'234

_SAMPLE = 200
_NUMBER = re.compile(r"^[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?$", re.ASCII)
_FLOAT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}([%s]\d{3})+"


class _Deferred:
    """A module that is imported on first use, so that only reading a table loads pyarrow."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)


pa, pc = _Deferred("pyarrow"), _Deferred("pyarrow.compute")
pq, arrow_csv = _Deferred("pyarrow.parquet"), _Deferred("pyarrow.csv")


class ReadError(ValueError):
    """An input cannot be read, or is ambiguous. The message says where, why and what settles it."""


class ReadWarning(UserWarning):
    """Something in an input was left out or assumed."""


@dataclass(frozen=True)
class Options:
    """The arguments of `read_graph`."""

    format: str | None = None
    source: str | int | None = None
    target: str | int | None = None
    length: str | int | None = None
    weight: str | int | None = None
    hops: bool = False
    directed: bool | None = None
    bipartite: bool | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    comments: str | None = None
    encoding: str | None = None
    usual_ends: list[str] | None = None  # the headings that an earlier form of the table had

    def __post_init__(self) -> None:
        check_directed(self.directed)
        mark = self.delimiter
        if mark is not None and (len(mark.encode()) != 1 or mark in '"\n\r\0'):
            raise ValueError(f"'delimiter' must be one ASCII character, not {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"'decimal' must be '.' or ',', not {self.decimal!r}.")
        if (self.source is None) != (self.target is None):
            raise ReadError("--source and --target go together.")
        if self.hops and self.length is not None:
            raise ValueError("'hops' ignores lengths, so it cannot go with 'length'.")

    def following(self, names: Names | None) -> Self:
        """The options for a later form of the table that had these ``names``."""
        if names is None:
            return self
        has_sides = self.bipartite is None and names.is_two_sided
        return replace(self, bipartite=has_sides or self.bipartite, usual_ends=names.headings)


class Origin:
    """Where a table came from, and how to report on it. A file's subclass counts lines."""

    name = "The table"
    unit = "row"
    flags = " Such flags are arguments of read_graph, whose result fit and pretrain take."

    def __init__(self, options: Options) -> None:
        self.options = options

    def fail(self, cause: str, line: int | None = None) -> NoReturn:
        raise ReadError(self._located(cause, line)) from None

    def note(self, what: str, line: int | None = None) -> None:
        warnings.warn(self._located(what, line), ReadWarning, stacklevel=2)

    def _located(self, text: str, line: int | None) -> str:
        place = "" if line is None else f", {self.unit} {line}"
        return f"{self.name}{place}: {text}.{self.flags * ('--' in text)}"


def is_table(given: Any) -> bool:
    """Whether it speaks Arrow's interchange, as pandas and Polars do, or is a ``LazyFrame``."""
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "collect_schema")


@dataclass
class Table:
    origin: Origin
    headings: list[str] | None
    columns: list[Cells]
    line_of: Callable[[int], int] = int  # from a row's index to its place in the origin
    delimiter: str | None = None  # of the text that it was parsed from. Otherwise it has types.
    python_types: dict[int, str | None] | None = None  # of columns that Arrow holds as their text

    @classmethod
    def of(cls, origin: Origin, frame: Any) -> Self:
        if hasattr(frame, "reset_index"):
            return cls._of_pandas(origin, frame)
        try:
            table = pa.table(frame.collect() if hasattr(frame, "collect") else frame)
        except pa.ArrowException as error:
            origin.fail(f"a column has a type that Arrow lacks ({error})")
        return cls(origin, table.column_names, list(map(_decoded, table.columns)))

    @classmethod
    def _of_pandas(cls, origin: Origin, frame: Any) -> Self:
        """A pandas table, whose index comes first if it may hold an end, and otherwise last."""
        frame = frame.to_frame(frame.name or "weight") if frame.ndim == 1 else frame
        own = [(str(label), column) for label, column in frame.items()]
        levels = map(frame.index.get_level_values, range(frame.index.nlevels))
        index = [(str(level.name or f"Unnamed: {k}"), level) for k, level in enumerate(levels)]
        if frame.index.names == [None] and hasattr(frame.index, "step"):
            index = []
        num_ends = sum(not (is_weight(label) or length_rank(label)) for label, _ in own)
        labelled = index + own if len(index) > 1 or num_ends < 2 else own + index
        columns, python_types = [], {}
        for k, (_, column) in enumerate(labelled):
            kinds = set(map(type, column.dropna())) if column.dtype == object else set()
            cells = None
            with suppress(pa.ArrowException, OverflowError):
                cells = None if tuple in kinds else pa.array(column, from_pandas=True)
            if cells is None:
                python_types[k] = LITERAL if kinds in ({tuple}, {int}) else None
                cells = pa.array(list(map(str, column)), mask=np.array(column.isna()))
            columns.append(
                _decoded(pa.chunked_array(getattr(cells, "chunks", [cells]), cells.type))
            )
        return cls(origin, [label for label, _ in labelled], columns, python_types=python_types)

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
        """The cells' values, or else NaN. ``strict`` refuses a doubtful decimal mark."""
        cells, is_text = self.columns[column], self.columns[column].type in ("string", "large_utf8")
        if pa.types.is_duration(cells.type):
            return cells.to_numpy() / np.timedelta64(1, "s")
        if not is_text or (self.origin.options.decimal != "," and self.delimiter != ";"):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return np.array(cells.cast(pa.float64(), safe=False))
        if not is_text:
            return np.full(len(cells), np.nan)
        cells = cells.cast(pa.large_string()).fill_null("")
        if pc.all(pc.match_substring_regex(cells, r"^\d+:\d\d(:\d\d)?$")).as_py():
            parts = pc.split_pattern(cells, ":").to_pylist()  # in the unit of the last part
            return np.array([np.polyval(list(map(float, own)), 60) for own in parts])
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
        cells = self._with_decimal_points(pc.replace_substring_regex(cells, SPACING, r"\1"), strict)
        return np.array(
            pc.if_else(pc.match_substring_regex(cells, _FLOAT), cells, "nan").cast("f8")
        )

    def _with_decimal_points(self, cells: Cells, strict: bool) -> Cells:
        """Numbers that may have a decimal comma, or groups of thousands, as Python writes them."""
        matches, decimal = pc.match_substring_regex, self.origin.options.decimal
        for group, mark in (",.", ".,"):  # 1,234.5 leaves no doubt
            if not decimal and pc.any(matches(cells, _GROUPED % group + f"[{mark}]")).as_py():
                decimal = mark
        if decimal:
            group = "." if decimal == "," else ","
            is_grouped = matches(cells, _GROUPED % group + f"([{decimal}]|$)")
            ungrouped = pc.replace_substring(cells, group, "")
            cells = pc.if_else(is_grouped, ungrouped, pc.replace_substring(cells, group, "?"))
            return pc.replace_substring(cells, ",", ".")
        numbers = cells.filter(matches(cells, _NUMBER.pattern))
        marked = {mark: numbers.filter(pc.match_substring(numbers, mark)) for mark in ",."}
        for mark in ",." if self.delimiter == ";" else ",":
            may_group = pc.all(matches(marked[mark], _GROUPED % mark + "$")).as_py()
            if may_group or all(map(len, marked.values())):
                doubt = f"the {mark!r} in {marked[mark][0]} may mark decimals or thousands"
                cure = "say which marks decimals with --decimal . or --decimal ,"
                line = self.line_of(pc.index(cells, marked[mark][0]).as_py())
                if strict:
                    self.origin.fail(f"{doubt}; {cure}", line)
                self.origin.note(f"{doubt}, and is read as decimals; {cure}", line)
        return pc.replace_substring(cells, ",", ".")

    def picked(self, flag: str) -> int:
        """The column that an option names, by its heading or by its number from 1."""
        choice = getattr(self.origin.options, flag)
        headings, width = self.headings or [], len(self.columns)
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
    is_coded = pa.types.is_dictionary(cells.type)
    kind = cells.type.value_type if is_coded else cells.type
    kind = pa.large_string() if pa.types.is_string_view(kind) else kind
    if not is_coded:
        return cells.cast(kind)
    return pa.chunked_array([c.dictionary.cast(kind).take(c.indices) for c in cells.chunks], kind)


def folded(text: str) -> str:
    """Text without the differences of letter case and of Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold()


def is_number(field: str) -> bool:
    return bool(_NUMBER.match(field))


def to_number(value: object) -> float:
    """The value as a float, or NaN. Boost writes floats in hexadecimal."""
    text = str(value)
    with suppress(ValueError):
        return float.fromhex(text) if "0x" in text and "p" in text else float(text)
    return np.nan
