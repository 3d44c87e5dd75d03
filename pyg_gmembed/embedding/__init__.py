"""One call from a graph to an embedding, and what to do with the result."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

__all__ = [
    "AddMixtureEmbedding",
    "Embedding",
    "PretrainedEncoder",
    "fit",
    "load",
    "load_encoder",
    "pretrain",
    "pretrain_encoder",
]
