from ._bias import DistanceBias as DistanceBias
from ._decoder import DistanceDecoder as DistanceDecoder
from ._encoder import (
    LandmarkEncoder as LandmarkEncoder,
    ProbabilisticTransformer as ProbabilisticTransformer,
    encode_rows as encode_rows,
)
from ._loss import DistortionLoss as DistortionLoss
from ._mixture_layers import (
    GaussianMixtureHead as GaussianMixtureHead,
    MixtureReadout as MixtureReadout,
)
from ._set_encoder import LandmarkSetEncoder as LandmarkSetEncoder
