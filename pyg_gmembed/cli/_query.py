"""``gmembed query``."""

import sys
from argparse import Namespace
from typing import Any

from pyg_gmembed import Embedding, io, load
from pyg_gmembed._graphs.lookup import NodeLookup
from pyg_gmembed._support.export import aligned, to_json, write_csv
from pyg_gmembed.cli._shared import among_mask, picked, shortest_decimals


def _listed(arguments: Namespace, result: Any, lookup: NodeLookup, nodes: list[str]) -> Any:
    """The sources, targets and values of ``--nearest`` or ``--recommend``."""
    count = min(arguments.nearest or arguments.recommend, result.num_nodes)
    strangers: dict[str, int] | None = {} if arguments.unknown == "popular" else None
    if arguments.recommend:
        sides = list(lookup.names.id_types) if lookup.names.is_two_sided else [None, None]
        asking = lookup.find(nodes, sides[0], strangers)
        is_second = sides[1] and int(asking[0]) in lookup.names.sides[sides[1]]
        among = among_mask(arguments.among, lookup, sides[not is_second])
        values, found = result.recommend(nodes, count, among=among, unknown=arguments.unknown)
    else:
        asking, among = lookup.find(nodes), among_mask(arguments.among, lookup)
        options = picked(arguments, ("clamp", "incoming")) if isinstance(result, Embedding) else {}
        options |= {"among": among, "include_self": arguments.include_self}
        values, found = result.nearest(asking, count, **options)
    ends = asking[:, None].expand_as(found)[found >= 0], found[found >= 0]
    return *(reversed(ends) if arguments.incoming else ends), values[found >= 0], strangers


def _check(arguments: Namespace, has_distances: bool, names: list[str]) -> None:
    lists = arguments.nearest or arguments.recommend
    if arguments.recommend and (has_distances or arguments.nearest):
        raise ValueError("--recommend needs a file from 'gmembed pretrain', and no --nearest.")
    if not (has_distances or lists):
        raise ValueError(
            f"{arguments.embedding} holds pretrained features, so give --nearest K or "
            "--recommend K. For distances, use 'gmembed fit'."
        )
    if not names or (len(names) % 2 and not lists):
        raise ValueError(
            "Name two nodes for each pair, or give --pairs FILE, or name some and --nearest K."
        )
    needs_nearest = arguments.include_self or arguments.incoming
    if (arguments.among and not lists) or (needs_nearest and not arguments.nearest):
        raise ValueError(
            "--among, --incoming and --include-self go with --nearest, so give that too."
        )


def run(arguments: Namespace) -> None:
    result = load(arguments.embedding)
    saved = result if isinstance(result, Embedding) else result.embedding
    names, strangers = arguments.names, None
    if arguments.pairs:
        pairs = io.read_pairs(arguments.pairs, saved.lookup)
        names = names + [saved.names[k] for k in pairs.T.flatten().tolist()]
    if not arguments.recommend:
        nodes = saved.index(names)
    _check(arguments, saved is result, names)
    if arguments.nearest or arguments.recommend:
        u, v, values, strangers = _listed(arguments, result, saved.lookup, names)
    else:
        u, v = nodes.view(-1, 2).T
        values = saved.distance(u, v, arguments.clamp)

    numbers = {"score" if arguments.recommend else "distance": values}
    if saved is result and saved.state.landmarks.dist is not None:
        numbers["lower"], numbers["upper"] = saved.bounds(u, v)
    ends = {"source": u, "target": v}
    labels = [*saved.names.shortest(), *(strangers or ())]
    columns = {key: [labels[k] for k in side.tolist()] for key, side in ends.items()}
    columns |= {key: shortest_decimals(values.numpy()) for key, values in numbers.items()}
    rows = list(zip(*columns.values(), strict=True))
    if arguments.json:
        print(to_json([dict(zip(columns, row, strict=True)) for row in rows]))
    elif arguments.csv:
        write_csv(sys.stdout, [list(columns), *rows])
    else:
        print(aligned([list(columns), *rows]))
