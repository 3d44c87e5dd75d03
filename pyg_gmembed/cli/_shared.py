"""What several subcommands do with their arguments, such as reading files of names."""

import csv
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields, replace
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed import Embedding, io, load, pretraining
from pyg_gmembed._support.container import holds, is_saved
from pyg_gmembed._support.files import as_cell, check_writable, escaped
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.distances.lookup import NodeLookup
from pyg_gmembed.io.edge_list import edge_table, find_layout
from pyg_gmembed.io.edge_table import find_ends
from pyg_gmembed.io.headings import end_pairs
from pyg_gmembed.io.table import Options
from pyg_gmembed.io.text import Source

TRAINING = ("num_landmarks", "alpha", "refine", "near", "steps", "objective")


def picked(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `read_either`. Unless it is to be quiet, it says what it has read."""
    reading = picked(arguments, (own.name for own in fields(Options) if own.name in arguments))
    if not getattr(arguments, "quiet", False) and os.environ.get("RANK", "0") == "0":
        reading["report"] = lambda text: print(escaped(text), file=sys.stderr)
    return reading


def read_input(arguments: Namespace, saved: Any = None) -> Any:
    """The graph, with the columns and sides that a ``saved`` result had."""
    if is_saved(arguments.graph):
        raise ValueError(f"{arguments.graph} is a saved result, and this needs the graph's file.")
    reading = reading_options(arguments)
    if saved is not None:
        reading |= {"like": saved.names, "usual_direction": saved.directed}
    return io.read_either(arguments.graph, **reading)


def read_with_attributes(arguments: Namespace, saved: Any) -> tuple[Any, Any]:
    """The graph, and the tables of ``--attributes``."""
    graph = read_input(arguments, saved)
    if arguments.attributes is None or not isinstance(graph, io.Graph):
        return graph, True
    names = saved.names if arguments.append and saved is not None else graph.names
    tables = [pretraining.read_attributes(path, names) for path in arguments.attributes]
    for path, table in zip(arguments.attributes, tables, strict=True):
        if not arguments.quiet:
            print(escaped(f"Read {path}: {table.summary}"), file=sys.stderr)
    return graph, tables


def load_saved(path: str) -> Any:
    """What the command's own `fit`, `pretrain` or `index` saved."""
    if holds(path, "graphs"):
        raise ValueError(f"{path} is a result of fit_graphs. Open it in Python, with gm.load.")
    return load(path)


def load_result(path: str) -> Any:
    """What `fit` or `pretrain` saved."""
    if isinstance(saved := load_saved(path), GraphDistances):
        raise ValueError(f"{path} is an index of exact distances, which only 'query' takes.")
    return saved


def load_embedding(path: str) -> Embedding:
    """The embedding that `fit` saved, or the one behind pretrained features."""
    saved = load_result(path)
    return saved if isinstance(saved, Embedding) else saved.embedding


def output_for(arguments: Namespace, suffix: str) -> str:
    """The file of ``-o``, or a new one here that is named after the graph."""
    output = arguments.output or Path(arguments.graph).name.split(".")[0] + suffix
    if arguments.output is None and Path(output).exists():
        raise FileExistsError(f"{output} exists already. To replace it, name it with -o.")
    return output


def check_output(output: str, *others: str | None) -> None:
    check_writable(output)
    if any(other and Path(other).resolve() == Path(output).resolve() for other in others):
        raise ValueError(f"The output {output} would overwrite a file that this command uses.")


def among_mask(
    path: str | None, lookup: NodeLookup, side: str | None = None
) -> torch.Tensor | None:
    """``[N]``: the nodes in a file with a name on each line."""
    if path is None:
        return None
    listed = _read_names(path, lookup, side)
    return torch.zeros(lookup.num_nodes, dtype=torch.bool).index_fill_(0, listed, True)


def shortest_decimals(values: np.ndarray) -> Any:
    """Python floats with the shortest digits that give the same number back."""
    return values.astype(str).astype(np.float64).tolist()


def read_pairs(path: str | PathLike[str], known: NodeLookup) -> Tensor:
    """``[2, P]``: the nodes in a file of pairs. The known names settle whether it has a header."""
    file = Source(path, Options(hops=True, usual_ends=known.names.headings))
    if file.head.startswith(("source,target,distance", "source,target,score")):
        with suppress(csv.Error):  # what `query --csv` wrote is taken to the letter
            text = StringIO(file.raw.decode(errors="replace"), newline="")
            names = [_unguarded(name, known) for row in csv.reader(text) for name in row[:2]][2:]
            if all(name in known for name in names):
                return known.find(names).view(-1, 2).T
    layout = find_layout(file)
    top = (layout.header or layout.body[0]).fields
    is_unknown = not any(name in known or name.removeprefix("'") in known for name in top[:2])
    has_header = is_unknown and (layout.header is not None or len(layout.body) > 1)
    has_header |= bool(layout.header and end_pairs(top, weak=False))
    file.options = replace(file.options, header=has_header)
    table = edge_table(file, find_layout(file))
    if has_header and not (end_pairs(top) or known.side_of(top[0])):
        file.note(f"{' and '.join(map(repr, top[:2]))} are no nodes, so they are taken as headings")
    ends = []
    for k in find_ends(table):
        names = [_unguarded(name, known) for name in table.columns[k].to_pylist()]
        ends.append(known.find(names, known.side_of(table.heading(k))))
    return torch.stack(ends)


def _read_names(path: str | PathLike[str], known: NodeLookup, side: str | None = None) -> Tensor:
    """The nodes in a file with one on each line. Its heading's side overrides ``side``."""
    file = Source(path, Options())
    names = []
    for line in map(str.strip, file.data.decode().split("\n")):
        if line in known:
            names.append(line)
        elif (cell := line.rstrip(",;\t ")) and not line.startswith("#"):
            is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
            names.append(_unguarded(cell[1:-1].replace('""', '"') if is_quoted else cell, known))
    if len(names) > 1 and names[0] not in known:
        heading = names.pop(0)
        side = known.side_of(heading) or side
        file.note(f"{heading!r} is no node, so it is taken as a heading")
    return known.find(names, side)


def _unguarded(name: str, known: NodeLookup) -> str:
    """`query --csv` puts an apostrophe before a name that looks like a formula."""
    return name[1:] if as_cell(name[1:]) == name and name[1:] in known else name
