"""``gmembed fit``, ``pretrain`` and ``extend``, which write an embedding."""

import shlex
import sys
import warnings
from argparse import Namespace

from pyg_gmembed import Embedding, Pretrained, fit, pretrain
from pyg_gmembed._support.files import to_json
from pyg_gmembed.cli import _reports, _shared
from pyg_gmembed.distances import as_distances
from pyg_gmembed.io.graph import LENGTH_ATTR
from pyg_gmembed.training import ProcessGroup

_FITTING = ("space", "floats", "landmarks", "checkpoint", "seed", "device")


def run_fit(arguments: Namespace) -> None:
    output = _shared.output_for(arguments, ".gmembed")
    _shared.check_output(output, arguments.graph, arguments.checkpoint, arguments.pairs)
    init = None if arguments.init is None else _shared.load_result(arguments.init)
    group = ProcessGroup(distributed=True)
    is_leader = group.rank == 0
    if not is_leader:
        warnings.simplefilter("ignore")
    measure = init.state.graph.later_distances if isinstance(init, Embedding) else as_distances
    graph = measure(_shared.read_input(arguments, init), LENGTH_ATTR, arguments.directed)
    settings = _shared.picked(arguments, (*_shared.TRAINING, *_FITTING))
    if arguments.pairs:
        settings["pairs"] = _shared.read_pairs(arguments.pairs, graph.lookup)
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


def run_pretrain(arguments: Namespace) -> None:
    output = arguments.output
    _shared.check_output(output, arguments.graph, *arguments.attributes or ())
    init = None if arguments.init is None else _shared.load_result(arguments.init)
    if not isinstance(init, Pretrained | None):
        raise ValueError(f"{arguments.init} is from 'gmembed fit', so use 'gmembed fit --init'.")
    graph, attributes = _shared.read_with_attributes(arguments, init)
    settings = _shared.picked(arguments, ("dim", "append", "steps", "seed", "progress"))
    result = pretrain(graph, attributes=attributes, init=init, **settings)
    result.save(output)
    if not arguments.quiet:
        print(
            f"Wrote features for {result.num_nodes:,} nodes to {output}.\n"
            f"For a table of them: gmembed export {shlex.quote(output)} --features -o features.csv",
            file=sys.stderr,
        )


def run_extend(arguments: Namespace) -> None:
    _shared.check_output(arguments.output, arguments.graph, *arguments.attributes or ())
    old = _shared.load_result(arguments.embedding)
    if not isinstance(old, Embedding):
        new = old.extend(*_shared.read_with_attributes(arguments, old), append=arguments.append)
    elif arguments.attributes or arguments.append:
        raise ValueError("--attributes and --append go with a file from 'gmembed pretrain'.")
    else:
        new = old.extend(_shared.read_input(arguments, old))
    new.save(arguments.output)
    if not arguments.quiet:
        added = new.num_nodes - old.num_nodes
        print(f"Added {added:,} nodes, and wrote {arguments.output}.", file=sys.stderr)
