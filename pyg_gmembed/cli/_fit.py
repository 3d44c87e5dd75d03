"""``gmembed fit``."""

import sys
import warnings
from argparse import Namespace
from pathlib import Path

from pyg_gmembed import embedding
from pyg_gmembed._input import as_distances
from pyg_gmembed._storage.names import NodeNames
from pyg_gmembed._support.export import to_json
from pyg_gmembed._support.team import Team
from pyg_gmembed.cli import _reports
from pyg_gmembed.cli._shared import (
    TRAINING,
    check_output,
    pairs_in,
    picked,
    read_input,
)

_FITTING = ("space", "floats", "landmarks", "checkpoint", "seed", "device")


def run(arguments: Namespace) -> None:
    output = arguments.output or Path(arguments.graph).name.split(".")[0] + ".gmembed"
    if arguments.output is None and Path(output).exists():
        raise FileExistsError(f"{output} exists already. To replace it, name it with -o.")
    check_output(output, arguments.graph, arguments.checkpoint, arguments.pairs)
    init = None if arguments.init is None else embedding.load(arguments.init)
    is_leader = Team(distributed=True).rank == 0
    if not is_leader:
        warnings.simplefilter("ignore")
    graph = read_input(arguments)
    settings = picked(arguments, (*TRAINING, *_FITTING))
    if arguments.pairs:
        distances = as_distances(graph, None)
        names = NodeNames([str(name) for name in distances.names or range(distances.num_nodes)])
        settings["pairs"] = pairs_in(arguments.pairs, names)
    result = embedding.fit(
        graph, init=init, **settings, distributed=True, progress=not arguments.quiet
    )
    if not is_leader:
        return
    result.save(output, bounds=not arguments.no_bounds)
    if not arguments.quiet:
        if arguments.space == "auto":
            print(f"Chose {result.space}.", file=sys.stderr)
        print(f"Wrote {result.num_nodes:,} points to {output}.", file=sys.stderr)
    report = result.evaluate(graph)
    if report["pairs"] != "held out" and arguments.objective != "worst":
        is_connected = not result.component.any()
        cause = "The graph is too small" if is_connected else "The components are too small"
        if init is not None and result._contents.reserve != init._contents.reserve:
            cause = "The nodes have new indices, which makes it impossible"
        warnings.warn(f"{cause} to keep pairs out of training.", stacklevel=1)
    print(to_json(report) if arguments.json else _reports.evaluation(report))
