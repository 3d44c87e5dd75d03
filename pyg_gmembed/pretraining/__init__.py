"""Features for another model: from one graph, or from encoders that serve many."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

__all__ = [
    "AddMixtureEmbedding",
    "GraphEmbedding",
    "Pretrained",
    "PretrainedEncoder",
    "fit_graphs",
    "load_encoder",
    "pretrain",
    "pretrain_encoder",
]
