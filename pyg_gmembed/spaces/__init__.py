"""Where points live: mixtures, normed and hyperbolic spaces, or a `Space` of your own."""

from pyg_gmembed.spaces._check import check_space
from pyg_gmembed.spaces._hyperbolic import Hyperbolic
from pyg_gmembed.spaces._mixture import Mixture
from pyg_gmembed.spaces._normed import Normed
from pyg_gmembed.spaces._space import Space

__all__ = ["Hyperbolic", "Mixture", "Normed", "Space", "check_space"]
