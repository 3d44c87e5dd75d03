"""From the names of nodes to their indices."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any
from unicodedata import normalize

import torch
from torch import Tensor

from pyg_gmembed._support.feedback import warn

_MAX_SUGGESTED_FROM = 50_000


class NodeNames:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._indices = {name: k for k, name in enumerate(names)}
        if len(self._indices) < len(names):
            name = next(name for k, name in enumerate(names) if self._indices[name] != k)
            warn(f"Names such as {name!r} repeat, and give their last node.")

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._indices

    def index(self, names: Any) -> Tensor:
        if isinstance(names, Tensor):
            names = names.tolist()
        is_one = isinstance(names, tuple | frozenset) and str(names) in self
        if is_one or isinstance(names, str) or not isinstance(names, Iterable):
            return self.index([names])[0]
        return torch.tensor([self._find(str(name)) for name in names], dtype=torch.long)

    def _find(self, name: str) -> int:
        if name in self._indices:
            return self._indices[name]
        for form in (normalize("NFC", name), normalize("NFD", name)):  # two ways to type an accent
            if form in self._indices:
                return self._indices[form]
        raise KeyError(self._unknown(name))

    def _unknown(self, name: str) -> str:
        key = name.casefold().strip()
        names = self._names
        if len(names) > _MAX_SUGGESTED_FROM:
            alike = [other for other in names if other[:2].casefold() == key[:2]]
            names = alike[:_MAX_SUGGESTED_FROM]
        folded = {other.casefold(): other for other in names}
        close = difflib.get_close_matches(key, folded, n=3, cutoff=0.5)
        if not close:
            return f"There is no node {name!r}. Names look like {self._names[0]!r}."
        guesses = " or ".join(repr(folded[c]) for c in close)
        return f"There is no node {name!r}. Did you mean {guesses}?"
