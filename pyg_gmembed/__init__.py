"""Embed a graph's nodes as Gaussian mixtures whose transport distance reproduces shortest paths.

Names are imported on first use, so that ``gmembed --help`` answers without loading torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyg_gmembed import _process  # noqa: F401

__version__ = "0.1.0"

if TYPE_CHECKING:
    from pyg_gmembed.embedding import (
        AddMixtureEmbedding,
        Embedding,
        fit,
        load,
        load_encoder,
        pretrain,
        pretrain_encoder,
    )
    from pyg_gmembed.io import read_graph, read_matrix
    from pyg_gmembed.mixture import GaussianMixture, mw2, mw2_matrix

__all__ = [
    "AddMixtureEmbedding",
    "Embedding",
    "GaussianMixture",
    "fit",
    "load",
    "load_encoder",
    "mw2",
    "mw2_matrix",
    "pretrain",
    "pretrain_encoder",
    "read_graph",
    "read_matrix",
]

_EXPORTS = {
    "benchmark": (),
    "constructions": (),
    "datasets": (),
    "distances": (),
    "embedding": (
        "AddMixtureEmbedding",
        "Embedding",
        "fit",
        "load",
        "load_encoder",
        "pretrain",
        "pretrain_encoder",
    ),
    "io": ("read_graph", "read_matrix"),
    "loader": (),
    "metrics": (),
    "mixture": ("GaussianMixture", "mw2", "mw2_matrix"),
    "nn": (),
    "plot": (),
    "spaces": (),
    "training": (),
    "transforms": (),
}


def __getattr__(name: str) -> Any:
    for package, names in _EXPORTS.items():
        if name == package or name in names:
            module = import_module(f"{__name__}.{package}")
            return module if name == package else getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_EXPORTS])
