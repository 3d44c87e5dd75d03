"""Training pairs with exact distances, for the trainer and the loaders alike."""

from pyg_gmembed._sampling.ladder import DEFAULT_NEAR, Ladder, PairSource, check_near
from pyg_gmembed._sampling.levels import BLOCK_ENTRIES, MAX_SIDE, Pairs, compact, joined, picked

__all__ = [
    "BLOCK_ENTRIES",
    "DEFAULT_NEAR",
    "MAX_SIDE",
    "Ladder",
    "PairSource",
    "Pairs",
    "check_near",
    "compact",
    "joined",
    "picked",
]
