from pyg_gmembed.nn._decoder import DistanceDecoder
from pyg_gmembed.nn._encoder import LandmarkEncoder, ProbabilisticTransformer
from pyg_gmembed.nn._head import GaussianMixtureHead
from pyg_gmembed.nn._loss import DistortionLoss
