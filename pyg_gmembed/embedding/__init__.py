"""One call from a graph to an embedding, and what to do with the result."""

from pyg_gmembed.embedding._embedding import Embedding, load
from pyg_gmembed.embedding._fit import fit
from pyg_gmembed.embedding._pretrain import pretrain
from pyg_gmembed.embedding._pretrained_encoder import (
    PretrainedEncoder,
    load_encoder,
    pretrain_encoder,
)
from pyg_gmembed.embedding._transform import AddMixtureEmbedding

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
