"""The parts that `fit` is made of.

A `Stage` joins three things: where points come from (`EncodedPoints` or `FreePoints`), what is
minimised (an `Objective`), and where pairs come from (a `Ladder`, or a `PairSource` of your own).
`Training` runs a list of stages.
"""

from pyg_gmembed.distances.ladder import Ladder, PairSource
from pyg_gmembed.distances.levels import Pairs
from pyg_gmembed.training._distributed import ProcessGroup as ProcessGroup
from pyg_gmembed.training._encoded import EncodedPoints, Soap as Soap
from pyg_gmembed.training._fit import fit as fit
from pyg_gmembed.training._free import FreePoints, separate
from pyg_gmembed.training._objective import Loss as Loss, Objective, Ranking, step_kind as step_kind
from pyg_gmembed.training._stages import Stage, Training
from pyg_gmembed.training._steps import has_gpu_step as has_gpu_step

__all__ = [
    "EncodedPoints",
    "FreePoints",
    "Ladder",
    "Objective",
    "PairSource",
    "Pairs",
    "Ranking",
    "Stage",
    "Training",
    "separate",
]
