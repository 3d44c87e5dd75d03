"""``gmembed query``."""

import sys
from argparse import Namespace

from pyg_gmembed import Embedding, io, load
from pyg_gmembed._support.export import aligned, to_json, write_csv
from pyg_gmembed.cli._shared import among_mask, shortest_decimals


def run(arguments: Namespace) -> None:
    saved = load(arguments.embedding)
    if not isinstance(saved, Embedding):
        raise ValueError(
            f"{arguments.embedding} holds pretrained features. For distances, use 'gmembed fit'."
        )
    listed = io.read_pairs(arguments.pairs, saved.node_names) if arguments.pairs else []
    names = arguments.names + listed
    nodes = saved.index(names)
    if not names or (len(names) % 2 and not arguments.nearest):
        raise ValueError(
            "Name two nodes for each pair, or give --pairs FILE, or name some and --nearest K."
        )
    if (arguments.among or arguments.include_self) and not arguments.nearest:
        raise ValueError("--among and --include-self go with --nearest, so give that too.")
    if arguments.nearest:
        count = min(arguments.nearest, saved.num_nodes)
        among = among_mask(arguments, saved.node_names)
        options = {"include_self": arguments.include_self, "clamp": arguments.clamp}
        found = saved.nearest(nodes, count, among=among, **options)[1]
        u = nodes[:, None].expand_as(found)[found >= 0]
        v = found[found >= 0]
    else:
        u, v = nodes.view(-1, 2).T

    numbers = {"distance": saved.distance(u, v, arguments.clamp)}
    if saved.state.landmarks.dist is not None:
        numbers["lower"], numbers["upper"] = saved.bounds(u, v)
    ends = {"source": u, "target": v}
    columns = {key: [saved.names[k] for k in side.tolist()] for key, side in ends.items()}
    columns |= {key: shortest_decimals(values.numpy()) for key, values in numbers.items()}
    rows = list(zip(*columns.values(), strict=True))
    if arguments.json:
        print(to_json([dict(zip(columns, row, strict=True)) for row in rows]))
    elif arguments.csv:
        write_csv(sys.stdout, [list(columns), *rows])
    else:
        print(aligned([list(columns), *rows]))
