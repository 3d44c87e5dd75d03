"""The former names of three scores."""

from pyg_gmembed import metrics

DistortionCurve = metrics.DistortionCurveScore
MeanDistortion = metrics.MeanDistortionScore
WorstCaseDistortion = metrics.WorstCaseDistortionScore
