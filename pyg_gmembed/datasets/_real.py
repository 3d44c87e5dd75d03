"""The literature's real graphs, downloaded from pinned addresses."""

import hashlib
import tomllib
import zipfile
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, remove_self_loops, to_undirected

from pyg_gmembed._support.files import replacing
from pyg_gmembed.datasets._generated import GeneratedGraph, Transform


@cache
def catalogue() -> dict[str, dict[str, Any]]:
    """The real graphs by name: their addresses, checksums, layouts, direction and credit."""
    return tomllib.loads(files(__package__).joinpath("catalogue.toml").read_text("utf-8"))


class RealGraph(GeneratedGraph):
    """A real graph, checked against its SHA-256 each time it is read.

    The names are phylo_tree, csphd, diseasome, power, facebook, grqc, wla6, usca312, wordnet,
    github-social, jinan, road-california, NY and FLA, and the directed manhattan, berlin,
    wikispeedia, cit-hepth and email-eu-core. Some carry no licence or a restrictive one:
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
        folder = Path(root).expanduser() / name / "raw"

        def read(part: dict[str, Any]) -> np.ndarray:
            file_name = part["url"].rsplit("/", 1)[1]
            if local is not None:
                return _table(_find(Path(local).expanduser(), file_name, part), part)
            return _table(_fetch(folder, file_name, part, force_reload), part)

        table = read(entry)
        if "lengths" in entry:  # several measurements of each edge
            table = np.column_stack([table, read(entry["lengths"])[:, 1:].mean(1)])
        data, self.names = _graph(table, entry)
        super().__init__(data, transform, pre_transform, name=name)
        self.root = str(Path(root).expanduser())
        self.name = name
        self.credit: str = entry["credit"]
        self.licence: str = entry["licence"]


def _table(path: Path, part: dict[str, Any]) -> np.ndarray:
    """A file's numbers, in the layout that the catalogue gives and its checksum guarantees."""
    if "member" not in part:
        return np.loadtxt(path, **part.get("layout", {}))
    with zipfile.ZipFile(path) as archive, archive.open(part["member"]) as file:
        return np.loadtxt(file, **part["layout"])


def _graph(table: np.ndarray, entry: dict[str, Any]) -> tuple[Data, list[str]]:
    """A graph and its nodes' names, from two columns of ends and perhaps one of lengths."""
    ends = table[:, :2].T
    ids, index = np.unique(
        ends.astype(np.int64) if ends.dtype == float else ends, return_inverse=True
    )
    lengths = torch.from_numpy(table[:, 2]) if table.shape[1] > 2 else None
    edges = remove_self_loops(torch.from_numpy(index).view(2, -1), lengths)
    merge = coalesce if entry.get("directed") else to_undirected
    edge_index, lengths = merge(*edges, num_nodes=len(ids), reduce="min")
    data = Data(edge_index=edge_index, edge_length=lengths, num_nodes=len(ids))
    data.directed = entry.get("directed")
    if "zones" in entry:
        data.is_zone = torch.from_numpy(ids <= entry["zones"])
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
