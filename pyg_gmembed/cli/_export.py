"""``gmembed export``."""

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
from pyg_gmembed._storage.state import arrays_of
from pyg_gmembed._support.atomic import replacing
from pyg_gmembed._support.export import write_csv
from pyg_gmembed._support.feedback import warn
from pyg_gmembed.cli._shared import check_output, shortest_decimals

_WORD2VEC = (".emb", ".txt", ".vec", ".w2v")


def run(arguments: Namespace) -> None:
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
    texts = [name for prefix in saved.names.id_types for name in saved.names.bare(prefix)]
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
