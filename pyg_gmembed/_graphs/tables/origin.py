"""Where a table came from, what the user said about it, and how to report on it."""

import warnings
from dataclasses import dataclass
from typing import NoReturn


class ReadError(ValueError):
    """An input cannot be read, or is ambiguous. The message says where, why and what settles it."""


class ReadWarning(UserWarning):
    """Something in an input was left out or assumed."""


@dataclass(frozen=True)
class Options:
    """The arguments of `read_graph`."""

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

    def __post_init__(self) -> None:
        mark = self.delimiter
        if mark is not None and (len(mark.encode()) != 1 or mark in '"\n\r\0'):
            raise ValueError(f"'delimiter' must be one ASCII character, not {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"'decimal' must be '.' or ',', not {self.decimal!r}.")
        if (self.source is None) != (self.target is None):
            raise ReadError("--source and --target go together.")
        if self.hops and self.length is not None:
            raise ValueError("'hops' ignores lengths, so it cannot go with 'length'.")


class Origin:
    """A table in memory, whose rows count from 0. A file's subclass counts lines."""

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
