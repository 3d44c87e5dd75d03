"""The ``pretrain`` subcommand."""

import shlex
import sys
from argparse import Namespace

from pyg_gmembed import embedding
from pyg_gmembed.cli._commands import _check_output, _read


def pretrain(arguments: Namespace) -> None:
    output = arguments.output
    _check_output(output, arguments.graph)
    result = embedding.pretrain(
        _read(arguments), steps=arguments.steps, seed=arguments.seed, progress=not arguments.quiet
    )
    result.save(output)
    if not arguments.quiet:
        print(
            f"Wrote {result.num_nodes:,} points to {output}. Their distances are in hub-averse "
            "lengths, not in hops.\n"
            f"For their features: gmembed export {shlex.quote(output)} --features -o features.csv",
            file=sys.stderr,
        )
