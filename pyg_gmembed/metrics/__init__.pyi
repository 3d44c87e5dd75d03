from ._metrics import (
    DistortionCurve as DistortionCurve,
    MaxRelativeError as MaxRelativeError,
    MeanDistortion as MeanDistortion,
    NeighborMAP as NeighborMAP,
    WorstCaseDistortion as WorstCaseDistortion,
)
from ._scores import (
    DistortionCurveScore as DistortionCurveScore,
    MaxRelativeErrorScore as MaxRelativeErrorScore,
    MeanDistortionScore as MeanDistortionScore,
    NeighborMAPScore as NeighborMAPScore,
    WorstCaseDistortionScore as WorstCaseDistortionScore,
)
