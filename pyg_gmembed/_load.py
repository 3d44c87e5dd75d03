"""Opening a saved result, of whichever kind."""

from os import PathLike
from typing import Any

from pyg_gmembed import pretraining
from pyg_gmembed._support import container
from pyg_gmembed._support.devices import standard_settings
from pyg_gmembed.distances import read_index
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.embedding.files import read_embedding
from pyg_gmembed.nn import LandmarkEncoder
from pyg_gmembed.spaces import Space


@standard_settings()
def load(
    path: str | PathLike[str],
    space: Space | type[Space] | None = None,
    encoder: LandmarkEncoder | None = None,
) -> Any:
    """Open what ``save`` wrote, in this release or an earlier one. No code in the file is run.

    Args:
        path: The file.
        space: A space of your own, which a file cannot build, as its class or an instance.
        encoder: An instance of your own subclass of `LandmarkEncoder`, which a file cannot build.

    Returns:
        What was saved: an `Embedding`, a `Pretrained`, a `GraphEmbedding` or `GraphDistances`.

    >>> import tempfile, networkx as nx, torch
    >>> line = Embedding.from_points(torch.arange(5.0).view(5, 1), nx.path_graph(5))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     line.save(f"{folder}/line.gmembed")
    ...     load(f"{folder}/line.gmembed").num_nodes
    5
    """
    if container.holds(path, "index"):
        return read_index(path)
    if container.holds(path, "graphs"):
        return pretraining.GraphEmbedding.read(path)
    state, pretrained = read_embedding(path, space, encoder)
    if not pretrained:
        return Embedding(state)
    with container.expecting(path, "embedding"):
        return pretraining.Pretrained.from_parts(state, pretrained)
