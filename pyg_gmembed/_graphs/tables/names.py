"""Numbering the names in two columns of ends."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import torch

from pyg_gmembed._graphs.names import plain_spelling
from pyg_gmembed._graphs.tables.numbers import Cells, is_number
from pyg_gmembed._graphs.tables.origin import Origin
from pyg_gmembed._kernels.strings import Numbering, string_keys
from pyg_gmembed._kernels.threads import run_parts, share

_NUMERAL = re.compile(r"[-+]?(0|[1-9]\d{0,17})(\.\d*)?([eE][-+]?\d\d?)?")  # 007 is a code instead
_BATCH, _ROWS_PER_THREAD = 1 << 15, 1 << 16


def number_names(
    origin: Origin, sides: Sequence[Cells], is_typed: bool = False
) -> tuple[list[str], np.ndarray]:
    """The names, by value if all are whole numbers or else as they come, and ``[2, E]`` indices."""
    import pyarrow as pa
    import pyarrow.compute as pc

    names, codes = _distinct(sides)
    spelled = names
    if not pc.all(pc.string_is_ascii(names)).as_py():
        spelled = pa.array(_merge_forms(names.to_pylist()))
    if not is_typed and pc.any(pc.match_substring_regex(names, r"^[-+\d]")).as_py():
        words = names.filter(pc.invert(pc.match_substring_regex(names, r"^[-+\d.eE]*\d\.?$")))
        if 0 < len(words) <= 2 < len(names) - len(words):
            listed = " and ".join(map(repr, words.to_pylist()))
            origin.note(f"all names are numbers but {listed}; remove any rows that are not edges")
        if pc.any(pc.match_substring_regex(names, r"^\+|^-?\d+[.eE]")).as_py():
            spelled = pa.array(_merge_numerals(origin, spelled.to_pylist()))
    if spelled is not names:
        merged = spelled.dictionary_encode()
        names, codes = merged.dictionary, np.array(merged.indices)[codes]
    whole = r"^-?\d{1,15}(\.0*)?$"
    if re.match(whole, names[0].as_py()) and pc.all(pc.match_substring_regex(names, whole)).as_py():
        order = np.array(names.cast(pa.float64())).argsort(kind="stable")
        names, codes = names.take(order), order.argsort().astype(np.int32)[codes]
    return names.to_pylist(), codes


def _distinct(sides: Sequence[Cells]) -> tuple[Cells, np.ndarray]:
    """The names in the order in which they come. Each thread numbers a share of the rows."""
    import pyarrow as pa

    table = pa.table(list(sides), ["tail", "head"])
    codes = np.empty((2, len(table)), np.int32)
    parts = max(1, min(torch.get_num_threads(), len(table) // _ROWS_PER_THREAD))
    spans = [slice(*share(len(table), part, parts)) for part in range(parts)]
    numberings, names = [Numbering() for _ in spans], {}

    def work(part: int) -> None:
        names[part] = _number_rows(table[spans[part]], numberings[part], codes[:, spans[part]])

    run_parts(work, parts)
    for part in range(1, parts):
        numbers, new = numberings[0].numbers(numberings[part].keys())
        for side in codes[:, spans[part]]:
            numbers.take(side, out=side, mode="clip")
        names[part] = names[part].take(new)
    return pa.concat_arrays([names[part] for part in range(parts)]), codes


def _number_rows(table: Any, numbering: Numbering, codes: np.ndarray) -> Cells:
    import pyarrow as pa

    names, done = [], 0
    for batch in filter(len, table.to_batches(_BATCH)):
        size = len(batch)
        both = pa.concat_arrays([cells.cast(pa.large_string()) for cells in batch.columns])
        _, offsets, data = both.buffers()
        keys = string_keys(np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64), size)
        found, new = numbering.numbers(keys)
        codes[:, done : done + size] = found.reshape(size, 2).T
        names.append(both.take(new // 2 + new % 2 * size))
        done += size
    return pa.concat_arrays(names)


def _merge_forms(names: list[str]) -> list[str]:
    """A name that is typed in several Unicode forms gets the plain one. Others stay as they are."""
    plain = list(map(plain_spelling, names))
    uses = Counter(plain)
    return [key if uses[key] > 1 else name for name, key in zip(names, plain, strict=True)]


def _merge_numerals(origin: Origin, names: list[str]) -> list[str]:
    """Where all names are whole numbers, 2 and 2.0 are one. Elsewhere 1.1 need not be 1.10."""
    values = {name: Decimal(name) for name in names if _NUMERAL.fullmatch(name)}
    spelling = {value: name for name, value in values.items()}
    if len(spelling) == len(values):
        return names
    if all(map(is_number, names)) and all(value == int(value) for value in spelling):
        return [str(int(values[name])) if name in values else name for name in names]
    name = next(name for name in values if spelling[values[name]] != name)
    origin.note(
        f"names such as {name!r} and {spelling[values[name]]!r} look alike, and stay two nodes"
    )
    return names
