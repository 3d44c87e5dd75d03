from ._bias import DistanceBias as DistanceBias, ShortestPathBias as ShortestPathBias
from ._decoder import DistanceDecoder as DistanceDecoder, DistortionLoss as DistortionLoss
from ._encoder import (
    LandmarkEncoder as LandmarkEncoder,
    LandmarkSetEncoder as LandmarkSetEncoder,
    ProbabilisticTransformer as ProbabilisticTransformer,
    encode_rows as encode_rows,
)
from ._graph_head import GraphMixtureHead as GraphMixtureHead
from ._mixture_layers import (
    GaussianMixtureHead as GaussianMixtureHead,
    MixtureReadout as MixtureReadout,
)
