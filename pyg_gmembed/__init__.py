"""Embed a graph's nodes as Gaussian mixtures whose transport distance reproduces shortest paths.

Names are imported on first use, from the list in ``__init__.pyi``. So ``gmembed --help`` answers
without loading torch, and a query without PyG.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

__all__ = [
    "AddMixtureEmbedding",
    "Embedding",
    "GaussianMixture",
    "Pretrained",
    "fit",
    "fit_graphs",
    "load",
    "load_encoder",
    "mw2",
    "mw2_matrix",
    "pretrain",
    "pretrain_encoder",
    "read_graph",
    "read_matrix",
]
