"""``gmembed pretrain``."""

import shlex
import sys
from argparse import Namespace

from pyg_gmembed import pretrain
from pyg_gmembed.cli._shared import check_output, read_input


def run(arguments: Namespace) -> None:
    output = arguments.output
    check_output(output, arguments.graph)
    result = pretrain(
        read_input(arguments),
        steps=arguments.steps,
        seed=arguments.seed,
        progress=arguments.progress,
    )
    result.save(output)
    if not arguments.quiet:
        print(
            f"Wrote {result.num_nodes:,} points to {output}.\n"
            f"For their features: gmembed export {shlex.quote(output)} --features -o features.csv",
            file=sys.stderr,
        )
