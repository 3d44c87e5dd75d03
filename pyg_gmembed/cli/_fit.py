"""``gmembed fit``."""

import sys
import warnings
from argparse import Namespace
from pathlib import Path

from pyg_gmembed import fit, load
from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._graphs.names import node_names
from pyg_gmembed._support.export import to_json
from pyg_gmembed.cli import _reports
from pyg_gmembed.cli._shared import TRAINING, check_output, pairs_in, picked, read_input
from pyg_gmembed.distances import as_distances
from pyg_gmembed.training import ProcessGroup

_FITTING = ("space", "floats", "landmarks", "checkpoint", "seed", "device")


def run(arguments: Namespace) -> None:
    output = arguments.output or Path(arguments.graph).name.split(".")[0] + ".gmembed"
    if arguments.output is None and Path(output).exists():
        raise FileExistsError(f"{output} exists already. To replace it, name it with -o.")
    check_output(output, arguments.graph, arguments.checkpoint, arguments.pairs)
    init = None if arguments.init is None else load(arguments.init)
    group = ProcessGroup(distributed=True)
    is_leader = group.rank == 0
    if not is_leader:
        warnings.simplefilter("ignore")
    graph = as_distances(read_input(arguments, init), LENGTH_ATTR, arguments.directed)
    settings = picked(arguments, (*TRAINING, *_FITTING))
    if arguments.pairs:
        names = node_names(graph.names, graph.num_nodes)
        settings["pairs"] = pairs_in(arguments.pairs, names)
    result = fit(graph, init=init, **settings, distributed=True, progress=arguments.progress)
    if is_leader:
        result.save(output, bounds=not arguments.no_bounds)
    if is_leader and not arguments.quiet:
        if arguments.space == "auto":
            print(f"Chose {result.space}.", file=sys.stderr)
        print(f"Wrote {result.num_nodes:,} points to {output}.", file=sys.stderr)
    report = result.evaluate(group.sharing_searches(graph), ranking=arguments.json and is_leader)
    if not is_leader:
        return
    if report["pairs"] != "held out" and arguments.objective != "worst":
        cause = "The graph is too small or too dense"
        if init is not None and result.state.history.holdout != init.state.history.holdout:
            cause = "The nodes have new indices, which makes it impossible"
        elif result.component.any():
            cause = "The components are too small or too dense"
        warnings.warn(f"{cause} to keep pairs out of training.", stacklevel=1)
    describe = _reports.evaluation if arguments.objective == "worst" else _reports.summary
    print(to_json(report) if arguments.json else describe(report))
