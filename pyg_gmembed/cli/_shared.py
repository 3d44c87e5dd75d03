"""What several subcommands do with their arguments."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyg_gmembed import Embedding, io, load
from pyg_gmembed._graphs.names import NodeNames
from pyg_gmembed._support.atomic import check_writable
from pyg_gmembed._support.export import escaped
from pyg_gmembed._support.team import Team
from pyg_gmembed.cli._parser import READING

TRAINING = ("num_landmarks", "alpha", "refine", "near", "steps", "objective")


def picked(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `read_either`. Unless it is to be quiet, it says what it has read."""
    reading = picked(arguments, READING)
    if not getattr(arguments, "quiet", False) and Team(distributed=True).rank == 0:
        reading["report"] = lambda text: print(escaped(text), file=sys.stderr)
    return reading


def read_input(arguments: Namespace, saved: Any = None) -> Any:
    """The graph. That of a ``saved`` result is directed if it was before."""
    reading = reading_options(arguments)
    if arguments.directed is None and getattr(saved, "directed", False):
        reading["directed"] = True
    return io.read_either(arguments.graph, **reading)


def read_with_attributes(arguments: Namespace, saved: Any) -> tuple[Any, Any]:
    """The graph, with any nodes that only the table of ``--attributes`` has, and that table."""
    graph = read_input(arguments, saved)
    if arguments.attributes is None or not isinstance(graph, io.Graph):
        return graph, True
    table = io.read_attributes(arguments.attributes, graph.names)
    if not arguments.quiet:
        print(escaped(f"Read {arguments.attributes}: {table.summary}"), file=sys.stderr)
    graph.data.num_nodes = len(table.names)
    return io.Graph(graph.data, table.names), table.x


def load_embedding(path: str) -> Embedding:
    """That of `fit`, or the one behind pretrained features."""
    saved = load(path)
    return saved if isinstance(saved, Embedding) else saved.embedding


def check_output(output: str, *others: str | None) -> None:
    check_writable(output)
    if any(other and Path(other).resolve() == Path(output).resolve() for other in others):
        raise ValueError(f"The output {output} would overwrite a file that this command uses.")


def pairs_in(path: str, names: NodeNames) -> torch.Tensor:
    return names.find(io.read_pairs(path, names)).view(-1, 2).T


def among_mask(arguments: Namespace, names: NodeNames) -> torch.Tensor | None:
    if arguments.among is None:
        return None
    listed = names.find(io.read_names(arguments.among, names))
    return torch.zeros(len(names), dtype=torch.bool).index_fill_(0, listed, True)


def shortest_decimals(values: np.ndarray) -> Any:
    """Python floats with the shortest digits that give the same number back."""
    return values.astype(str).astype(np.float64).tolist()
