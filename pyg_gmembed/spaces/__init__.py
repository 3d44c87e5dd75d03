"""Where points live: mixtures, the vector spaces that rival them, or a `Space` of your own."""

from pyg_gmembed.spaces._curved import Hyperbolic, Product, Sphere
from pyg_gmembed.spaces._mixture import Mixture
from pyg_gmembed.spaces._names import (
    BUILT_IN as BUILT_IN,
    COMPARED as COMPARED,
    DIRECTED as DIRECTED,
    candidates as candidates,
    named_space as named_space,
)
from pyg_gmembed.spaces._normed import Normed
from pyg_gmembed.spaces._space import (
    PairDistance as PairDistance,
    Points as Points,
    Space,
    check_space,
)

__all__ = ["Hyperbolic", "Mixture", "Normed", "Product", "Space", "Sphere", "check_space"]
