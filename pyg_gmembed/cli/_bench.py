"""``gmembed bench``."""

import os
import pkgutil
import sys
from argparse import Namespace
from typing import Any

from pyg_gmembed import benchmark
from pyg_gmembed._support.export import to_json
from pyg_gmembed.benchmark import named_graph
from pyg_gmembed.cli._shared import TRAINING, picked, reading_options


def run(arguments: Namespace) -> None:
    reading = reading_options(arguments)
    results = benchmark.compare(
        {name: named_graph(name, arguments.local, **reading) for name in arguments.graphs},
        arguments.spaces,
        methods={name: _imported(name) for name in arguments.methods or ()},
        seeds=range(arguments.seeds),
        pairs="all" if arguments.all_pairs else "held out",
        search=not arguments.no_search,
        progress=True,
        **picked(arguments, (*TRAINING, "floats", "output", "directed")),
    )
    print(to_json(results.summary()) if arguments.json else results)
    if failed := sorted({row["space"] for row in results.rows if row.get("error")}):
        raise ValueError(f"These methods failed, so their scores are missing: {', '.join(failed)}.")


def _imported(name: str) -> Any:
    """The module may lie in the current folder, as for ``python -m``."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        method = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"The method {name!r} is no MODULE:FUNCTION that exists: {error}."
        ) from None
    if not callable(method):
        raise ValueError(f"The method {name!r} is no function. Write it as MODULE:FUNCTION.")
    return method
