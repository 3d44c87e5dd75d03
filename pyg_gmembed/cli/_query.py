"""``gmembed query`` and ``export``, which need only a saved file, and so do not wait for PyG."""

import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyg_gmembed import Embedding, load
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.files import aligned, replacing, to_json, write_csv
from pyg_gmembed.cli._shared import among_mask, check_output, picked, read_pairs, shortest_decimals
from pyg_gmembed.distances.lookup import NodeLookup
from pyg_gmembed.embedding.state import arrays_of

_WORD2VEC = (".emb", ".txt", ".vec", ".w2v")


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


def run_query(arguments: Namespace) -> None:
    result = load(arguments.embedding)
    saved = result if isinstance(result, Embedding) else result.embedding
    names, strangers = arguments.names, None
    if arguments.pairs:
        pairs = read_pairs(arguments.pairs, saved.lookup)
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


def run_export(arguments: Namespace) -> None:
    result = load(arguments.embedding)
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
