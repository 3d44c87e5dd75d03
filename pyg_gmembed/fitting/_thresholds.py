"""Every number by which `fit` suits its training to a graph. docs/training.md gives the reasons."""

from typing import NamedTuple

from pyg_gmembed._warm_start.placing import LARGE as LARGE  # nodes


class Schedule(NamedTuple):
    rounds: int
    rate: float
    final_rate: float


# The encoder. Its steps grow with the graph, between these limits.
ENCODER_RATE = 1.5e-2
ENCODER_BATCH = (256, 4096)
ENCODER_STEPS = (150, 1500)  # one for every 20 nodes
OUTLIER_ENCODER_STEPS = (600, 1500)
LARGE_ENCODER_STEPS = 2000
PURE_ENCODER_STEPS = (1000, 3000)  # 48 √N
IMITATION_STEPS = (60, 400)  # one for every 50 nodes

# Refinement, by where the points start.
FROM_LANDMARKS = Schedule(400, 0.3, 2e-4)
FROM_ENCODER = Schedule(400, 3e-2, 3e-4)
FROM_LARGE_ENCODER = Schedule(200, 3e-3, 3e-5)
START_NOISE = 0.05  # added to landmark distances
MOST_RANKED = 20_000  # nodes of a graph with hubs

# Uniform pairs for each node, in all rounds together.
PAIRS = 4000
UNCOMPILED_PAIRS = 1500
UNIFORM_PAIRS = 24_000  # on a small graph, without near pairs
WEIGHTED_PAIRS = (10_000, 20_000)  # on a small graph, for mixtures with learned weights
WEIGHTED_PAIRS_IN_ALL = 20_000_000
MOST_PAIRS_IN_ALL = 200_000_000
LEAST_BATCH = 256

# The longest landmark distance over the median one.
OUTLIER = 8  # a step shrinks as 1 / d, so such a node must start in about its place
EXTREME_OUTLIER = 30  # such a node could not even follow a change in α

# The worst case. A pair that is never drawn may be the worst, so each is drawn often.
LEADING_SHARE = 0.25  # of the usual rounds, which run on the mean loss first
BAND = Schedule(400, 1.9, 1.0)  # going past the band's edge escapes poor arrangements
BAND_DRAWS = (30, 1000)  # for each pair
BAND_DRAWS_IN_ALL = 60_000_000
UNCOMPILED_BAND_DIVISOR = 20
WORST_CASE_NEAR = 0.5  # for a pure encoder, as the worst pairs are mostly near ones

# A warm start, and a trial of a space.
LARGE_CHANGE = 0.1  # from here on, it trains for as long as a cold one
LEAST_EFFORT = 0.15
SOURCES_AT_FULL_EFFORT = 3000
TRIAL_SHARE = 0.2
