from . import (
    benchmark as benchmark,
    constructions as constructions,
    datasets as datasets,
    distances as distances,
    embedding as embedding,
    io as io,
    loader as loader,
    metrics as metrics,
    mixture as mixture,
    nn as nn,
    plot as plot,
    pretraining as pretraining,
    spaces as spaces,
    training as training,
    transforms as transforms,
)
from ._load import load as load
from .embedding import Embedding as Embedding
from .io import read_graph as read_graph, read_matrix as read_matrix
from .mixture import GaussianMixture as GaussianMixture, mw2 as mw2, mw2_matrix as mw2_matrix
from .pretraining import (
    AddMixtureEmbedding as AddMixtureEmbedding,
    Pretrained as Pretrained,
    fit_graphs as fit_graphs,
    load_encoder as load_encoder,
    pretrain as pretrain,
    pretrain_encoder as pretrain_encoder,
)
from .training import fit as fit

__version__: str
