"""``gmembed info``."""

from argparse import Namespace

from pyg_gmembed import benchmark
from pyg_gmembed._support.export import to_json
from pyg_gmembed.cli import _reports
from pyg_gmembed.cli._shared import read_input


def run(arguments: Namespace) -> None:
    found = benchmark.describe(read_input(arguments), num_landmarks=arguments.num_landmarks)
    print(to_json(found) if arguments.json else _reports.facts(found))
