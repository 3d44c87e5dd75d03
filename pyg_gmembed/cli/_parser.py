"""The command's arguments. Nothing here may import torch."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from typing import Any

from pyg_gmembed import __version__

COMPARED = ("mixture", "mixture8", "euclidean", "l1", "linf", "hyperbolic")
DIRECTED = ("mixture-directed", "linf-directed", "l1-directed")
SPACES = (*COMPARED, "mixture1", "mixture2", "mixtureinf", "sphere", "product", *DIRECTED, "auto")
PLOTS = (
    "densities",
    "estimates",
    "error-by-distance",
    "node-errors",
    "distortion-curve",
    "training-curve",
)
STRATEGIES = ("auto", "farthest", "degree", "random")

_ALL_PAIRS = "include pairs that training saw"
_CLAMP = "use the landmark table (the default), or the points alone"
_PAIRS_FILE = "a file with a pair of names on each line"
_NODES_FILE = "the nodes in a file with a name on each line"
_FILES = {
    "graph": "a graph file or a distance matrix",
    "embedding": "a file from 'gmembed fit' or 'gmembed pretrain'",
    "file": "a graph file or a saved index, for exact answers, or an embedding",
}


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
_radius = _number(float, lambda x: x >= 0, "a number of at least 0")
_exponent = _number(float, lambda x: 0 < x < math.inf, "'learn' or a positive number")


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


def _alpha(text: str) -> Any:
    return text if text == "learn" else _exponent(text)


def _delimiter(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the graph").add_argument
    add("--format", help="such as edges, matrix or adjlist (default: judged from the content)")
    add("--source", metavar="COLUMN", help="the column of first ends: its heading or number from 1")
    add("--target", metavar="COLUMN", help="the column of second ends")
    add("--length", metavar="COLUMN", help="the column or attribute that holds lengths")
    add("--weight", metavar="COLUMN", help="the one that holds weights, which are strengths")
    add("--bipartite", action=BooleanOptionalAction, help="whether the two columns' ids are apart")
    add("--hops", action="store_true", help="ignore any lengths")
    either = parser.add_argument_group("direction, which the graph decides by default")
    way = either.add_mutually_exclusive_group().add_argument
    way("--directed", action="store_const", const=True, help="each edge leads one way")
    way("--undirected", action="store_const", const=False, dest="directed", help="or both ways")
    add("--header", action=BooleanOptionalAction, help="whether the first row is a header")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="one character, 'tab' or 'space'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--comments", metavar="CHARS", help="what starts a comment line; '' for nothing")
    add("--encoding", help="if it is not UTF-8, UTF-16 or Windows-1252")


def _add_training(parser: ArgumentParser) -> Callable[..., Any]:
    add = parser.add_argument_group("training").add_argument
    add("--num-landmarks", type=_count, default=64, metavar="N", help="default: mostly 64")
    add("--alpha", type=_alpha, default="learn", help="the distances' exponent (default: learn)")
    add(
        "--refine",
        action=BooleanOptionalAction,
        default=True,
        help="adjust each node's own point (the default)",
    )
    add(
        "--near",
        type=_share,
        metavar="SHARE",
        help="how much close pairs count; more has a higher mean error (default: 0.05)",
    )
    add("--steps", type=_count, metavar="N", help="default: by the graph's size")
    add(
        "--objective",
        choices=("balanced", "uniform", "worst"),
        default="balanced",
        help="serve every distance (the default), the mean over all pairs, or the worst pair",
    )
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
        description = f"{summary[0].upper()}{summary[1:]}."
        sub = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        for file in files:
            sub.add_argument(file, help=_FILES[file])
        if as_json:
            sub.add_argument("--json", action="store_true", help="print the result as JSON")
        if "graph" in files or "file" in files:
            _add_reading(sub)
        return sub

    _add_fit(command("fit", "embed a graph, and report the error on unseen pairs", "graph"))
    _add_query(command("query", "give distances, routes, nearest nodes or links", "file"))
    add = command("index", "index a graph's exact distances", "graph", as_json=False).add_argument
    add("-o", "--output", metavar="FILE", help="default: the graph's name with .index.gmembed")
    add("--seconds", type=_count, default=600, metavar="N", help="its budget (default: 600)")
    add("-q", "--quiet", action="store_true", help="show no progress")

    evaluate = command("evaluate", "score an embedding against its graph", "embedding", "graph")
    add = evaluate.add_mutually_exclusive_group().add_argument
    add("--all-pairs", action="store_true", help=_ALL_PAIRS)
    add("--pairs", metavar="FILE", help=f"score only the pairs in {_PAIRS_FILE}")
    evaluate.add_argument("--clamp", action=BooleanOptionalAction, default=True, help=_CLAMP)
    evaluate.add_argument("--among", metavar="FILE", help=f"score only pairs of {_NODES_FILE}")

    add = command("export", "write the points as a table", "embedding", as_json=False).add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help=".csv, .parquet, .npz, or word2vec text as .emb or .txt",
    )
    add("--features", action="store_true", help="write each node's features instead")

    _add_pretrain(command("pretrain", "learn features for nodes", "graph", as_json=False))
    summary = "add a grown graph's new nodes, and keep the old ones as they are"
    _add_featuring(command("extend", summary, "embedding", "graph", as_json=False))

    add = command("plot", "draw an embedding", "embedding", "graph", as_json=False).add_argument
    add("-o", "--output", required=True, metavar="FILE", help="a .png, .svg or .pdf file")
    add("--kind", nargs="+", choices=PLOTS, metavar="KIND", help=_all_of(PLOTS))
    add("--path", nargs=2, metavar="NAME", help="the ends of the path whose densities are drawn")

    info = command("info", "describe a graph", "graph")
    info.add_argument("--num-landmarks", type=_count, default=64, metavar="N", help="default: 64")

    _add_bench(command("bench", "compare spaces and your own methods on some graphs"))
    return parser


def parse(argv: Sequence[str] | None) -> Namespace:
    """argparse takes a list of names only before the flags, and leaves later ones over."""
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    dashes = rest.index("--") if "--" in rest else len(rest)
    has_flags = any(re.match(r"-\D", word) for word in rest[:dashes])
    if rest and (has_flags or arguments.command != "query"):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        arguments.names = [*arguments.names, *rest[:dashes], *rest[dashes + 1 :]]
    return arguments


def _add_fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="default: the graph's name with .gmembed, here")
    add("--no-bounds", action="store_true", help="leave the landmark table and the edges out")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add = _add_training(parser)
    add("--space", choices=SPACES, help="default: mixture or mixture-directed; 'auto' tries more")
    add("--floats", type=_count, metavar="N", help="the most for a node (default: 15)")
    add("--pairs", metavar="FILE", help=f"give more weight to the pairs in {_PAIRS_FILE}")
    add("--landmarks", choices=STRATEGIES, default="auto", help="default: auto")
    add("--init", metavar="FILE", help="an embedding of an earlier form of the graph to go on from")
    add("--checkpoint", metavar="FILE", help="keep the state of training here, and resume from it")
    add("--seed", type=int, default=0, help="default: 0")
    add("--device", default="cpu", help="default: cpu")
    parser.set_defaults(num_landmarks=None)  # --init brings its own


def _add_featuring(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FILE", help="where the result is saved")
    add(
        "--attributes",
        action="append",
        metavar="FILE",
        help="a table with each node's id and attributes; give it once for each side",
    )
    add("--append", action=BooleanOptionalAction, help="whether the graph has only the new rows")
    add("-q", "--quiet", action="store_true", help="show no progress")


def _add_pretrain(parser: ArgumentParser) -> None:
    _add_featuring(parser)
    add = parser.add_argument
    add("--dim", type=_count, metavar="N", help="the number of features (default: 128)")
    add("--init", metavar="FILE", help="an earlier result, whose columns keep their meaning")
    add("--steps", type=_count, default=20, metavar="N", help="default: 20")
    add("--seed", type=int, default=0, help="default: 0")


def _add_query(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="nodes, two for each pair")
    add("--pairs", metavar="FILE", help=_PAIRS_FILE)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--path", action="store_true", help="list the nodes of each pair's shortest path instead")
    add("--within", type=_radius, metavar="RADIUS", help="list the nodes this close to each one")
    add("--nearest", type=_count, metavar="K", help="list each named node's K nearest instead")
    add("--recommend", type=_count, metavar="K", help="after pretrain, list K likely new links")
    add = parser.add_argument
    add(
        "--unknown",
        choices=("error", "popular"),
        default="error",
        help="what --recommend gives a name that the graph lacks (default: error)",
    )
    add("--among", metavar="FILE", help=f"keep a list to {_NODES_FILE}")
    add("--include-self", action="store_true", help="let a list have the node itself")
    add("--incoming", action="store_true", help="let a list measure to each node, not from it")
    add("--clamp", action=BooleanOptionalAction, default=True, help=_CLAMP)
    add("--csv", action="store_true", help="print the result as CSV")


def _add_bench(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("graphs", nargs="+", metavar="GRAPH", help="files, or names such as power and tree:2,6")
    spaces = f"{_all_of(COMPARED)}; there are also {', '.join(SPACES[len(COMPARED) :])}"
    add(
        "--methods",
        "--method",
        nargs="+",
        action="extend",
        metavar="MODULE:FUNCTION",
        help="your own",
    )
    add("--spaces", nargs="*", choices=SPACES, metavar="NAME", help=spaces)
    add("--floats", type=_counts, default=[15], metavar="N[,N…]", help="budgets (default: 15)")
    add("--seeds", type=_count, default=3, metavar="N", help="default: 3")
    add("--all-pairs", action="store_true", help=_ALL_PAIRS)
    add("--no-search", action="store_true", help="skip the search over learning rate and scale")
    add("--local", metavar="FOLDER", help="take the real graphs from here, without downloading")
    add("-o", "--output", metavar="FOLDER", help="for tables and figures; a stopped run resumes")
    _add_training(parser)
    _add_reading(parser)


def _all_of(choices: tuple[str, ...]) -> str:
    return f"default: all of {', '.join(choices)}"
