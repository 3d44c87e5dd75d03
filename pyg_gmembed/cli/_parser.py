"""The command's arguments. Nothing here may import torch."""

import math
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from typing import Any

from pyg_gmembed import __version__

SPACES = ("mixture", "mixture8", "euclidean", "l1", "linf", "hyperbolic")
FORMATS = ("edges", "mtx", "dimacs", "graphml", "gml", "pajek", "newick", "matrix")
PLOTS = (
    "densities",
    "estimates",
    "error-by-distance",
    "node-errors",
    "distortion-curve",
    "training-curve",
)
READING = (
    "format",
    "source",
    "target",
    "length",
    "hops",
    "header",
    "delimiter",
    "decimal",
    "comments",
    "encoding",
)


def _number(kind: type, holds: Callable[[Any], bool], wanted: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if holds(value := kind(text)):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"expected {wanted}, not {text!r}")

    return parse


_count = _number(int, lambda n: 0 < n < 2**31, "a whole number above 0")
_share = _number(float, lambda x: 0 <= x <= 1, "a share from 0 to 1")


def _alpha(text: str) -> Any:
    return (
        text
        if text == "learn"
        else _number(float, lambda x: 0 < x < math.inf, "'learn' or a positive number")(text)
    )


def _delimiter(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the graph").add_argument
    add("--format", choices=FORMATS, help="default: judged from the content")
    add(
        "--source",
        metavar="COLUMN",
        help="the column of first ends, by heading or by number from 1",
    )
    add("--target", metavar="COLUMN", help="the column of second ends")
    add("--length", metavar="COLUMN", help="the column or attribute that holds lengths")
    add("--hops", action="store_true", help="ignore any lengths")
    add("--header", action=BooleanOptionalAction, help="whether the first row is a header")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="one character, 'tab' or 'space'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--comments", metavar="CHARS", help="what starts a comment line; '' for nothing")
    add("--encoding", help="if it is not UTF-8, UTF-16 or Windows-1252")


def _add_training(parser: ArgumentParser) -> Callable[..., Any]:
    add = parser.add_argument_group("training").add_argument
    add(
        "--floats",
        type=_count,
        default=15,
        metavar="N",
        help="the most floats for a node (default: 15)",
    )
    add("--num-landmarks", type=_count, default=64, metavar="N", help="default: 64")
    add(
        "--alpha",
        type=_alpha,
        default="learn",
        help="the exponent of the distances (default: learn)",
    )
    add(
        "--refine",
        action=BooleanOptionalAction,
        default="auto",
        help="adjust each node's own point (default: up to 100,000 nodes)",
    )
    add(
        "--near",
        type=_share,
        metavar="SHARE",
        help="more ranks neighbours better, at a higher mean error (default: up to 0.02)",
    )
    add("--steps", type=_count, metavar="N", help="default: by the graph's size")
    return add


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="gmembed",
        description="Embed a graph's nodes as Gaussian mixtures that keep shortest-path distances.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *files: str, as_json: bool = True) -> ArgumentParser:
        sub = commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False
        )
        for file in files:
            sub.add_argument(
                file,
                help="a graph file or a distance matrix"
                if file == "graph"
                else "a file from 'gmembed fit'",
            )
        if as_json:
            sub.add_argument("--json", action="store_true", help="print the result as JSON")
        if "graph" in files:
            _add_reading(sub)
        return sub

    fit = command("fit", "embed a graph, and report the error on unseen pairs", "graph")
    fit.add_argument(
        "-o", "--output", metavar="FILE", help="default: the graph's name with .gmembed, here"
    )
    fit.add_argument(
        "--no-bounds", action="store_true", help="leave the landmark table out of the file"
    )
    fit.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    add = _add_training(fit)
    add("--space", choices=SPACES, default="mixture", help="default: mixture")
    add(
        "--landmarks",
        choices=("auto", "farthest", "degree", "random"),
        default="auto",
        help="default: auto",
    )
    add("--checkpoint", metavar="FILE", help="keep the state of training here, and resume from it")
    add("--seed", type=int, default=0, help="default: 0")
    add("--device", default="cpu", help="default: cpu")

    query = command("query", "give distances with their bounds, or nearest nodes", "embedding")
    query.add_argument("names", nargs="*", metavar="NAME", help="nodes, two for each pair")
    query.add_argument("--pairs", metavar="FILE", help="a file with a pair of names on each line")
    query.add_argument(
        "--nearest", type=_count, metavar="K", help="list each named node's K nearest instead"
    )
    query.add_argument("--clamp", action="store_true", help="confine estimates to the bounds")
    query.add_argument("--csv", action="store_true", help="print the result as CSV")

    evaluate = command("evaluate", "score an embedding against its graph", "embedding", "graph")
    evaluate.add_argument(
        "--all-pairs", action="store_true", help="include pairs that training saw"
    )

    export = command(
        "export", "write the points as CSV or NumPy arrays", "embedding", as_json=False
    )
    export.add_argument(
        "-o", "--output", metavar="FILE", help="a .csv or .npz file (default: CSV on stdout)"
    )

    plot = command("plot", "draw an embedding", "embedding", "graph", as_json=False)
    plot.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="a .png, .svg or .pdf file"
    )
    plot.add_argument(
        "--kind",
        nargs="+",
        choices=PLOTS,
        metavar="KIND",
        help=f"default: all of {', '.join(PLOTS)}",
    )
    plot.add_argument(
        "--path", nargs=2, metavar="NAME", help="the ends of the path whose densities are drawn"
    )

    info = command("info", "describe a graph", "graph")
    info.add_argument("--num-landmarks", type=_count, default=64, metavar="N", help="default: 64")

    bench = command("bench", "compare spaces on some graphs")
    bench.add_argument(
        "graphs",
        nargs="+",
        metavar="GRAPH",
        help="files, or names such as power, tree:2,6 and sextet:17",
    )
    bench.add_argument(
        "--spaces",
        nargs="+",
        choices=SPACES,
        default=SPACES,
        metavar="SPACE",
        help=f"default: all of {', '.join(SPACES)}",
    )
    bench.add_argument("--seeds", type=_count, default=3, metavar="N", help="default: 3")
    bench.add_argument("--all-pairs", action="store_true", help="include pairs that training saw")
    bench.add_argument(
        "--no-search", action="store_true", help="skip the search over learning rate and scale"
    )
    bench.add_argument(
        "--local", metavar="FOLDER", help="take the real graphs from here, without downloading"
    )
    bench.add_argument(
        "-o", "--output", metavar="FOLDER", help="for JSON and CSV; a stopped run resumes from it"
    )
    _add_training(bench)
    _add_reading(bench)
    return parser
