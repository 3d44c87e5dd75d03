"""``gmembed bench``."""

from argparse import Namespace

from pyg_gmembed import benchmark
from pyg_gmembed._support.export import to_json
from pyg_gmembed.benchmark import named_graph
from pyg_gmembed.cli._shared import TRAINING, picked, reading_options


def run(arguments: Namespace) -> None:
    reading = reading_options(arguments)
    results = benchmark.compare(
        {name: named_graph(name, arguments.local, **reading) for name in arguments.graphs},
        arguments.spaces,
        seeds=range(arguments.seeds),
        pairs="all" if arguments.all_pairs else "held out",
        search=not arguments.no_search,
        progress=True,
        **picked(arguments, (*TRAINING, "floats", "output", "directed")),
    )
    print(to_json(results.summary()) if arguments.json else results)
