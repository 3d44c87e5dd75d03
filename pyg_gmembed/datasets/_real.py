"""The literature's real graphs, downloaded from pinned addresses."""

import hashlib
import tomllib
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import remove_self_loops, to_undirected

from pyg_gmembed._support.atomic import replacing
from pyg_gmembed.datasets._generated import GeneratedGraph, Transform


@cache
def catalogue() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("catalogue.toml").read_text("utf-8"))


class RealGraph(GeneratedGraph):
    """A real graph, checked against its SHA-256 each time it is read.

    The names are phylo_tree, csphd, diseasome, power, facebook, grqc, wla6, usca312, wordnet,
    github-social, jinan, road-california, NY and FLA. Some carry no licence or a restrictive one:
    see ``credit`` and ``licence``. Only the download is cached, so ``pre_transform`` runs each
    time.

    Args:
        root: The folder that keeps downloads.
        name: Which graph.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.
        force_reload: Whether to download the file again.
        local: A folder that has the file somewhere below it. Nothing is then fetched or written.

    >>> RealGraph("data", "power")[0].num_nodes  # doctest: +SKIP
    4941
    """

    def __init__(
        self,
        root: str | PathLike[str],
        name: str,
        transform: Transform = None,
        pre_transform: Transform = None,
        force_reload: bool = False,
        *,
        local: str | PathLike[str] | None = None,
    ) -> None:
        if name not in catalogue():
            raise ValueError(f"There is no graph {name!r}. There are: {', '.join(catalogue())}.")
        entry = catalogue()[name]
        file_name = entry["url"].rsplit("/", 1)[1]
        if local is not None:
            path = _find(Path(local).expanduser(), file_name, entry)
        else:
            path = _fetch(Path(root).expanduser() / name / "raw", file_name, entry, force_reload)
        data, self.names = _parse(path, entry)
        super().__init__(data, transform, pre_transform, name=name)
        self.root = str(Path(root).expanduser())
        self.name = name
        self.credit: str = entry["credit"]
        self.licence: str = entry["licence"]


def _parse(path: Path, entry: dict[str, Any]) -> tuple[Data, list[str]]:
    """The checksum fixes the layout: two columns of whole numbers, then perhaps a length."""
    table = np.loadtxt(path, **entry.get("layout", {}))
    ids, index = np.unique(table[:, :2].T.astype(np.int64), return_inverse=True)
    lengths = torch.from_numpy(table[:, 2]) if table.shape[1] > 2 else None
    edges = remove_self_loops(torch.from_numpy(index).view(2, -1), lengths)
    edge_index, lengths = to_undirected(*edges, num_nodes=len(ids), reduce="min")
    data = Data(edge_index=edge_index, edge_length=lengths, num_nodes=len(ids))
    return data, list(map(str, ids.tolist()))


def _find(folder: Path, file_name: str, entry: dict[str, Any]) -> Path:
    found = sorted(folder.rglob(file_name))
    if not found:
        raise FileNotFoundError(f"There is no {file_name} under {folder}. It is at {entry['url']}.")
    for path in found:
        if hashlib.sha256(path.read_bytes()).hexdigest() == entry["sha256"]:
            return path
    raise ValueError(f"{found[0]} is not the published file: its SHA-256 differs.")


def _fetch(folder: Path, file_name: str, entry: dict[str, Any], again: bool) -> Path:
    import pooch

    url = entry["url"]
    store = pooch.Pooch(
        folder, "", {file_name: entry["sha256"]}, {file_name: url}, retry_if_failed=1
    )
    try:
        if again and (folder / file_name).exists():  # the old file stays until the new one is whole
            with replacing(folder / file_name) as draft:
                pooch.retrieve(url, entry["sha256"], draft.name, draft.parent)
        return Path(store.fetch(file_name))
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not download {url} ({error}). Try again, or name a local folder that has it."
        ) from error
