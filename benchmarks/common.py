"""What the benchmarks share: arguments, timing and tables."""

import argparse
import statistics
import time
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

from pyg_gmembed.datasets import RealGraph

warnings.filterwarnings("ignore", message=".*torch.jit.script")
warnings.filterwarnings("ignore", message="Label not .* is present")  # a class too rare to train on


def arguments(doc, sections=None, data=True, **options):
    """Parse the command line. Each of ``options`` is a flag with its default."""
    parser = argparse.ArgumentParser(description=doc)
    if data:
        parser.add_argument("data", help="a folder with the graphs somewhere below it")
    if sections:
        parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    for name, default in {"threads": torch.get_num_threads(), **options}.items():
        kind = {"nargs": "+", "type": type(default[0])} if isinstance(default, list) else {}
        parser.add_argument(
            f"--{name.replace('_', '-')}", default=default, **kind or {"type": type(default)}
        )
    parsed = parser.parse_args()
    torch.set_num_threads(parsed.threads)
    return parsed


def real_graph(folder, name):
    return RealGraph(folder, name, local=folder)[0]


def timed(work):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_time(work, repeats=5):
    """The least of some timings, which also leaves out compiling."""
    return min(timed(work)[0] for _ in range(repeats))


def side_by_side(function, tasks, jobs):
    """``function(*task)`` for each task, in order, on ``jobs`` processes of one thread each."""
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        yield from pool.map(function, *zip(*tasks, strict=True))


def spread(values, digits=4):
    values = list(values)
    mean = f"{statistics.fmean(values):.{digits}f}"
    return f"{mean} ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else mean


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_tables(results, digits=3):
    """``results`` gives a table's title, a row, a column and a value. Repeats get their spread."""
    tables = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for title, label, column, value in results:
        tables[title][label][column].append(float(value))
    for title, table in tables.items():
        columns = list({column: None for cells in table.values() for column in cells})
        heading(title, *columns)
        for label, cells in table.items():
            row(label, *(spread(cells[c], digits) if cells[c] else "" for c in columns))
