from ._embedding import Embedding as Embedding, load as load
from ._fit import fit as fit
from ._pretrain import pretrain as pretrain
from ._pretrained_encoder import (
    PretrainedEncoder as PretrainedEncoder,
    load_encoder as load_encoder,
    pretrain_encoder as pretrain_encoder,
)
from ._transform import AddMixtureEmbedding as AddMixtureEmbedding
