from ._metrics import (
    DistortionCurve as DistortionCurve,
    MaxRelativeError as MaxRelativeError,
    MeanDistortion as MeanDistortion,
    NeighborMAP as NeighborMAP,
    WorstCaseDistortion as WorstCaseDistortion,
)
