"""``gmembed evaluate``."""

from argparse import Namespace
from typing import Any

from pyg_gmembed._support.export import to_json
from pyg_gmembed.cli import _reports
from pyg_gmembed.cli._shared import among_mask, load_embedding, pairs_in, read_input


def run(arguments: Namespace) -> None:
    saved = load_embedding(arguments.embedding)
    pairs: Any = "all" if arguments.all_pairs else "held out"
    if arguments.pairs:
        pairs = pairs_in(arguments.pairs, saved.names)
    among = among_mask(arguments.among, saved.lookup)
    report = saved.evaluate(read_input(arguments, saved), pairs, among=among, clamp=arguments.clamp)
    print(to_json(report) if arguments.json else _reports.evaluation(report))
