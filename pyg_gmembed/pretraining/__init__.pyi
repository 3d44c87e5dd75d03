from ._encoder import (
    PretrainedEncoder as PretrainedEncoder,
    load_encoder as load_encoder,
    pretrain_encoder as pretrain_encoder,
)
from ._fit_graphs import fit_graphs as fit_graphs
from ._graph_embedding import GraphEmbedding as GraphEmbedding
from ._pretrain import pretrain as pretrain
from ._result import Pretrained as Pretrained
from ._tables import read_attributes as read_attributes
from ._transform import AddMixtureEmbedding as AddMixtureEmbedding
