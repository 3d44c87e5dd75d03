"""``gmembed query``, ``index`` and ``export``. With a saved file, they do not wait for PyG."""

import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed import Embedding
from pyg_gmembed._support.container import is_saved
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.files import aligned, replacing, to_json, write_csv
from pyg_gmembed.cli import _shared
from pyg_gmembed.cli._shared import among_mask, check_output, shortest_decimals
from pyg_gmembed.distances import Distances, GraphDistances
from pyg_gmembed.distances.lookup import NodeLookup
from pyg_gmembed.embedding.state import arrays_of

_WORD2VEC = (".emb", ".txt", ".vec", ".w2v")


def run_index(arguments: Namespace) -> None:
    output = _shared.output_for(arguments, ".index.gmembed")
    check_output(output, arguments.graph)
    exact = _read_graph(arguments).build_index(arguments.seconds, progress=arguments.progress)
    exact.save(output)
    if not arguments.quiet:
        what = "and its index" if exact.has_index else "without an index, which does not pay,"
        print(f"Wrote the graph {what} to {output}.", file=sys.stderr)


def _read_graph(arguments: Namespace) -> GraphDistances:
    if isinstance(graph := _shared.read_input(arguments), Distances):
        raise ValueError(f"{arguments.graph} is a matrix of distances, and this needs a graph.")
    return GraphDistances(graph, directed=arguments.directed)


def _opened(arguments: Namespace) -> Any:
    options = _shared.reading_options(arguments) | {"report": None, "hops": arguments.hops or None}
    if given := [name for name, value in options.items() if value is not None]:
        raise ValueError(
            f"{arguments.file} is saved as it was read, so '{given[0]}' cannot change. Leave the "
            "reading flags out, or query the graph's file."
        )
    return _shared.load_saved(arguments.file)


def run_query(arguments: Namespace) -> None:
    arguments.graph = arguments.file
    result = _opened(arguments) if is_saved(arguments.file) else _read_graph(arguments)
    lookup = getattr(result, "embedding", result).lookup
    names = arguments.names
    if arguments.pairs:
        pairs = _shared.read_pairs(arguments.pairs, lookup)
        names = names + [lookup.names[k] for k in pairs.T.flatten().tolist()]
    strangers: dict[str, int] | None = {} if arguments.unknown == "popular" else None
    side = next(iter(lookup.names.id_types)) if lookup.names.is_two_sided else None
    nodes = lookup.find(names, side, strangers) if arguments.recommend else lookup.find(names)
    _check(arguments, result, len(nodes))

    if isinstance(result, Embedding) and (arguments.path or arguments.within is not None):
        result = result.state.exact
    if arguments.path:
        columns = _routes(result, nodes)
    elif arguments.within is not None or arguments.nearest or arguments.recommend:
        columns = _lists(arguments, result, lookup, names, nodes)
    else:
        u, v = nodes.view(-1, 2).T
        options = {"clamp": arguments.clamp} if isinstance(result, Embedding) else {}
        columns = {"source": u, "target": v, "distance": result.distance(u, v, **options)}
    if isinstance(result, Embedding) and result.state.landmarks.dist is not None:
        columns["lower"], columns["upper"] = result.bounds(columns["source"], columns["target"])

    labels = [*lookup.names.shortest(), *(strangers or ()), None]  # the last is for padding
    cells = (
        shortest_decimals(x.numpy()) if x.is_floating_point() else [labels[k] for k in x.tolist()]
        for x in columns.values()
    )
    rows = list(zip(*cells, strict=True))
    if arguments.json:
        print(to_json([dict(zip(columns, row, strict=True)) for row in rows]))
    elif arguments.csv:
        write_csv(sys.stdout, [list(columns), *rows])
    else:
        print(aligned([list(columns), *rows], 12 if isinstance(result, GraphDistances) else 6))


def _check(arguments: Namespace, result: Any, num_names: int) -> None:
    has_distances = isinstance(result, Embedding | GraphDistances)
    is_near = arguments.nearest or arguments.within is not None
    lists = is_near or arguments.recommend
    if arguments.recommend and has_distances:
        raise ValueError("--recommend needs a file from 'gmembed pretrain'.")
    if not (has_distances or arguments.nearest or arguments.recommend):
        raise ValueError(
            f"{arguments.file} holds pretrained features, so give --nearest K or --recommend K. "
            "For distances, query the graph's file."
        )
    lacks_edges = isinstance(result, Embedding) and result.state.exact is None
    if lacks_edges and (arguments.path or arguments.within is not None):
        raise ValueError(f"--path and --within need edges, which {arguments.file} lacks.")
    if not num_names or (num_names % 2 and not lists):
        raise ValueError(
            "Name two nodes for each pair, or give --pairs FILE, or name some and --nearest K."
        )
    needs_near = arguments.include_self or arguments.incoming
    if (arguments.among and not lists) or (needs_near and not is_near):
        raise ValueError(
            "--among, --incoming and --include-self go with --nearest or --within, so give one."
        )


def _routes(exact: GraphDistances, nodes: Tensor) -> dict[str, Tensor]:
    """A row for each node of each pair's path, and one without a node where none leads."""
    pairs = nodes.view(-1, 2)
    routes = [exact.path(u, v) for u, v in pairs]
    along = [exact.between(route[:1], route).view(-1).double() for route in routes]
    u, v = pairs.repeat_interleave(torch.tensor([len(route) or 1 for route in routes]), 0).T
    return {
        "source": u,
        "target": v,
        "node": torch.cat([route if len(route) else torch.tensor([-1]) for route in routes]),
        "distance": torch.cat([own if len(own) else torch.tensor([torch.inf]) for own in along]),
    }


def _lists(
    arguments: Namespace, result: Any, lookup: NodeLookup, names: list[str], asking: Tensor
) -> dict[str, Tensor]:
    """The rows of ``--within``, ``--nearest`` or ``--recommend``."""
    count = min(arguments.nearest or arguments.recommend or 0, result.num_nodes)
    if arguments.recommend:
        sides = list(lookup.names.id_types) if lookup.names.is_two_sided else [None, None]
        is_second = sides[1] and int(asking[0]) in lookup.names.sides[sides[1]]
        among = among_mask(arguments.among, lookup, sides[not is_second])
        values, found = result.recommend(names, count, among=among, unknown=arguments.unknown)
    else:
        among = among_mask(arguments.among, lookup)
        options = {"among": among, "include_self": arguments.include_self}
        if isinstance(result, Embedding | GraphDistances):
            options["incoming"] = arguments.incoming
        if isinstance(result, Embedding):
            options["clamp"] = arguments.clamp
        if arguments.nearest:
            values, found = result.nearest(asking, count, **options)
        else:
            balls = (result.within(node, arguments.within, **options) for node in asking)
            values, found = zip(*balls, strict=True)
    asking = asking.repeat_interleave(torch.tensor(list(map(len, found))))
    values, found = torch.cat(list(values)), torch.cat(list(found))
    ends = asking[found >= 0], found[found >= 0]
    u, v = reversed(ends) if arguments.incoming else ends
    number = "score" if arguments.recommend else "distance"
    return {"source": u, "target": v, number: values[found >= 0]}


def run_export(arguments: Namespace) -> None:
    result = _shared.load_result(arguments.embedding)
    saved = result if isinstance(result, Embedding) else result.embedding
    output = arguments.output
    suffix = Path(output or "-.csv").suffix.lower()
    arrays: dict[str, Any] = {name: t.numpy() for name, t in arrays_of(saved.points).items()}
    if arguments.features or suffix in _WORD2VEC:
        x = result.features()
        arrays = {"features": (torch.cat(list(x.values())) if isinstance(x, dict) else x).numpy()}
    if output is None:
        write_csv(sys.stdout, _rows(saved, arrays))
        return

    check_output(output, arguments.embedding)
    writers = {".csv": _csv, ".parquet": _parquet, ".npz": _npz} | dict.fromkeys(
        _WORD2VEC, _word2vec
    )
    if suffix not in writers:
        raise ValueError(f"The output must end in one of {', '.join(writers)}, unlike {output}.")
    with replacing(output) as draft:
        writers[suffix](saved, arrays, draft)


def _columns(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        f"{name}_{k + 1}": column
        for name, array in arrays.items()
        for k, column in enumerate(array.reshape(len(array), -1).T)
    }


def _rows(saved: Embedding, arrays: dict[str, np.ndarray]) -> Iterator[list[Any]]:
    columns = _columns(arrays)
    yield ["name", "component", *columns]
    table = np.column_stack(list(columns.values()))
    for name, part, numbers in zip(
        saved.names.shortest(), saved.component.tolist(), table, strict=True
    ):
        yield [name, part, *shortest_decimals(numbers)]


def _csv(saved: Embedding, arrays: dict[str, np.ndarray], path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as text:
        write_csv(text, _rows(saved, arrays))


def _parquet(saved: Embedding, arrays: dict[str, np.ndarray], path: Path) -> None:
    """The ids keep their type, unless the two sides have different ones."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    sides = {prefix.removesuffix(":"): ids for prefix, ids in saved.names.ids.items()}
    texts = saved.names.all_bare()
    ids = np.concatenate([own.astype(object) for own in sides.values()])
    kinds = set(map(type, ids))
    is_plain = len(kinds) == 1 and kinds != {tuple} and (kinds != {int} or abs(ids).max() < 2**63)
    labels = {"name": pa.array(np.concatenate(list(sides.values())) if is_plain else texts)}
    if "" not in sides:
        labels["side"] = np.repeat(list(sides), list(map(len, sides.values())))
    pq.write_table(
        pa.table(labels | {"component": saved.component.numpy()} | _columns(arrays)), path
    )


def _word2vec(saved: Embedding, arrays: dict[str, np.ndarray], path: Path) -> None:
    names = saved.names.shortest()
    words = [re.sub(r"\s", "_", name) or "_" for name in names]
    if words != names:
        word, count = Counter(words).most_common(1)[0]
        if count > 1:
            raise ValueError(
                f"word2vec's names have no spaces, so {count} would be {word!r}: use .parquet."
            )
        warn("word2vec's names have no spaces, so underscores take their place.")
    with path.open("w", encoding="utf-8", newline="\n") as text:
        print(*arrays["features"].shape, file=text)
        for word, row in zip(words, arrays["features"], strict=True):
            print(word, " ".join(row.astype(str)), file=text)


def _npz(saved: Embedding, arrays: dict[str, Any], path: Path) -> None:
    for key in ("alpha", "scale", "unit"):
        arrays[f"decoder_{key}"] = getattr(saved.decoder, key).detach().numpy()
    arrays["component_scale"] = saved.component_scale.numpy()
    arrays["directed"] = np.array(saved.state.is_one_sided)
    if (reachability := saved.state.landmarks.reachability) is not None:
        arrays |= {f"reachability_{k}": t.numpy() for k, t in reachability.state_dict().items()}
    with path.open("wb") as file:
        np.savez(
            file, name=np.array(saved.names.shortest()), component=saved.component.numpy(), **arrays
        )
