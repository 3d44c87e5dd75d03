"""``gmembed extend``."""

import sys
from argparse import Namespace

from pyg_gmembed import Embedding, load
from pyg_gmembed.cli._shared import check_output, read_input, read_with_attributes


def run(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.graph, *arguments.attributes or ())
    old = load(arguments.embedding)
    if not isinstance(old, Embedding):
        new = old.extend(*read_with_attributes(arguments, old), append=arguments.append)
    elif arguments.attributes or arguments.append:
        raise ValueError("--attributes and --append go with a file from 'gmembed pretrain'.")
    else:
        new = old.extend(read_input(arguments, old))
    new.save(arguments.output)
    if not arguments.quiet:
        added = new.num_nodes - old.num_nodes
        print(f"Added {added:,} nodes, and wrote {arguments.output}.", file=sys.stderr)
