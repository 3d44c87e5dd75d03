"""Numbering the names in an edge list's two columns of ends."""

import re
from decimal import Decimal

import numpy as np
import torch

from pyg_gmembed._kernels.threads import run_parts
from pyg_gmembed.io._numbers import is_number
from pyg_gmembed.io._source import Source
from pyg_gmembed.io._table import Cells

_NUMERAL = re.compile(r"[-+]?(0|[1-9]\d{0,17})(\.\d*)?([eE][-+]?\d\d?)?")  # 007 is a code instead


def number_names(source: Source, sides: list[Cells]) -> tuple[list[str], np.ndarray]:
    """The names, by value if all are whole numbers or else as they come, and ``[2, E]`` indices."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if len(sides[0]) == 0:
        source.fail("there are no edges")
    if numbered := _number_integers(sides):
        return numbered
    encoded = pa.chunked_array(sides[0].chunks + sides[1].chunks).dictionary_encode()
    codes = np.concatenate([chunk.indices for chunk in encoded.chunks])
    names = encoded.chunk(0).dictionary
    del sides[:], encoded  # these take most of the memory
    words = names.filter(pc.invert(pc.match_substring_regex(names, r"^[-+\d.eE]*\d\.?$")))
    if 0 < len(words) <= 2 < len(names) - len(words):
        listed = " and ".join(map(repr, words.to_pylist()))
        source.note(f"all names are numbers but {listed}; remove any rows that are not edges")
    if pc.any(pc.match_substring_regex(names, r"^\+|^-?\d+[.eE]")).as_py():
        merged = pa.array(_merge_spellings(source, names.to_pylist())).dictionary_encode()
        codes = np.array(merged.indices)[codes]
        names = merged.dictionary
    codes = codes.reshape(2, -1)
    order = np.array(pc.unique(codes.T.ravel()))
    if pc.all(pc.match_substring_regex(names, r"^-?\d{1,15}(\.0*)?$")).as_py():
        order = order[np.array(names.cast(pa.float64()))[order].argsort(kind="stable")]
    return names.take(order).to_pylist(), order.argsort().astype(np.int32)[codes]


def _number_integers(sides: list[Cells]) -> tuple[list[str], np.ndarray] | None:
    """The same without hashing, if the names are small whole numbers in their usual spelling."""
    import pyarrow as pa
    import pyarrow.compute as pc

    chunks = sides[0].chunks + sides[1].chunks
    ends = np.empty((2, len(sides[0])), np.int32)
    parts = np.split(ends.ravel(), np.cumsum([len(chunk) for chunk in chunks]))
    is_used = np.zeros(min(4 * ends.size, 2**31), bool)

    def convert(k: int) -> None:
        values = chunks[k].cast(pa.uint32()).to_numpy()
        leading_zeros = pc.starts_with(chunks[k], "0").true_count
        if leading_zeros and leading_zeros > pc.equal(chunks[k], "0").true_count:
            raise ValueError("pyarrow also takes 007 and 0x7 for numbers")
        is_used[values] = True
        parts[k][:] = values

    try:
        run_parts(convert, len(chunks), torch.get_num_threads())
    except (ValueError, IndexError):
        return None
    used = np.flatnonzero(is_used)
    if len(used) <= used[-1]:
        rank = is_used[: used[-1] + 1].cumsum(dtype=np.int32) - 1
        run_parts(lambda k: rank.take(parts[k], out=parts[k]), len(chunks), torch.get_num_threads())
    return pa.array(used).cast(pa.string()).to_pylist(), ends


def _merge_spellings(source: Source, names: list[str]) -> list[str]:
    """Where all names are whole numbers, 2 and 2.0 are one. Elsewhere 1.1 need not be 1.10."""
    values = {name: Decimal(name) for name in names if _NUMERAL.fullmatch(name)}
    spelling = {value: name for name, value in values.items()}
    if len(spelling) == len(values):
        return names
    name = next(name for name in values if spelling[values[name]] != name)
    alike = f"names such as {name!r} and {spelling[values[name]]!r} look alike"
    if all(map(is_number, names)) and all(value == int(value) for value in spelling):
        source.note(f"{alike}, and are taken as one whole number")
        return [str(int(values[name])) if name in values else name for name in names]
    source.note(f"{alike}, and stay two nodes")
    return names
