"""``gmembed pretrain``."""

import shlex
import sys
from argparse import Namespace

from pyg_gmembed import Pretrained, load, pretrain
from pyg_gmembed.cli._shared import check_output, picked, read_with_attributes


def run(arguments: Namespace) -> None:
    output = arguments.output
    check_output(output, arguments.graph, *arguments.attributes or ())
    init = None if arguments.init is None else load(arguments.init)
    if not isinstance(init, Pretrained | None):
        raise ValueError(f"{arguments.init} is from 'gmembed fit', so use 'gmembed fit --init'.")
    graph, attributes = read_with_attributes(arguments, init)
    settings = picked(arguments, ("dim", "append", "steps", "seed", "progress"))
    result = pretrain(graph, attributes=attributes, init=init, **settings)
    result.save(output)
    if not arguments.quiet:
        print(
            f"Wrote features for {result.num_nodes:,} nodes to {output}.\n"
            f"For a table of them: gmembed export {shlex.quote(output)} --features -o features.csv",
            file=sys.stderr,
        )
