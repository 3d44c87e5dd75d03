"""Features for another model: from one graph, or from an encoder that serves many."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

__all__ = [
    "AddMixtureEmbedding",
    "Pretrained",
    "PretrainedEncoder",
    "load_encoder",
    "pretrain",
    "pretrain_encoder",
]
