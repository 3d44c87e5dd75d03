"""What several subcommands do with their arguments."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyg_gmembed import Embedding, io, load
from pyg_gmembed._graphs.lookup import NodeLookup
from pyg_gmembed._graphs.names import NodeNames
from pyg_gmembed._support.atomic import check_writable
from pyg_gmembed._support.export import escaped
from pyg_gmembed.cli._parser import READING

TRAINING = ("num_landmarks", "alpha", "refine", "near", "steps", "objective")


def picked(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `read_either`. Unless it is to be quiet, it says what it has read."""
    reading = picked(arguments, READING)
    if not getattr(arguments, "quiet", False) and os.environ.get("RANK", "0") == "0":
        reading["report"] = lambda text: print(escaped(text), file=sys.stderr)
    return reading


def read_input(arguments: Namespace, saved: Any = None) -> Any:
    """The graph, with the columns and sides that a ``saved`` result had."""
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
    tables = [io.read_attributes(path, names) for path in arguments.attributes]
    for path, table in zip(arguments.attributes, tables, strict=True):
        if not arguments.quiet:
            print(escaped(f"Read {path}: {table.summary}"), file=sys.stderr)
    return graph, tables


def load_embedding(path: str) -> Embedding:
    """That of `fit`, or the one behind pretrained features."""
    saved = load(path)
    return saved if isinstance(saved, Embedding) else saved.embedding


def check_output(output: str, *others: str | None) -> None:
    check_writable(output)
    if any(other and Path(other).resolve() == Path(output).resolve() for other in others):
        raise ValueError(f"The output {output} would overwrite a file that this command uses.")


def pairs_in(path: str, names: NodeNames) -> torch.Tensor:
    """``[2, P]``: the nodes in a file of pairs."""
    return io.read_pairs(path, NodeLookup(names, len(names)))


def among_mask(
    path: str | None, lookup: NodeLookup, side: str | None = None
) -> torch.Tensor | None:
    """``[N]``: the nodes in a file with a name on each line."""
    if path is None:
        return None
    listed = io.read_names(path, lookup, side)
    return torch.zeros(lookup.num_nodes, dtype=torch.bool).index_fill_(0, listed, True)


def shortest_decimals(values: np.ndarray) -> Any:
    """Python floats with the shortest digits that give the same number back."""
    return values.astype(str).astype(np.float64).tolist()
