"""Where points live: mixtures, the vector spaces that rival them, or a `Space` of your own."""

import math
from collections.abc import Callable

from pyg_gmembed.spaces._curved import Hyperbolic, Product, Sphere
from pyg_gmembed.spaces._mixture import Mixture
from pyg_gmembed.spaces._normed import Normed
from pyg_gmembed.spaces._space import (
    PairDistance as PairDistance,
    Points as Points,
    Space,
    check_space,
)

__all__ = ["Hyperbolic", "Mixture", "Normed", "Product", "Space", "Sphere", "check_space"]


BUILT_IN: tuple[type[Space], ...] = (Mixture, Normed, Hyperbolic, Sphere, Product)


def _product(floats: int) -> Product:
    third = floats // 3
    return Product([Hyperbolic(third), Sphere(third - 1), Normed(floats - 2 * third)])


SPACES: dict[str, Callable[[int], Space]] = {
    "mixture": lambda floats: Mixture(floats // 3),
    "mixture8": lambda floats: Mixture(floats // 2, order=8, weights="uniform"),
    "euclidean": lambda floats: Normed(floats),
    "l1": lambda floats: Normed(floats, p=1),
    "linf": lambda floats: Normed(floats, p=math.inf),
    "hyperbolic": lambda floats: Hyperbolic(floats),
    "mixture1": lambda floats: Mixture(floats // 2, order=1, weights="uniform"),
    "mixture2": lambda floats: Mixture(floats // 2, weights="uniform"),
    "mixtureinf": lambda floats: Mixture(floats // 2, order=math.inf),
    "sphere": lambda floats: Sphere(floats - 1),
    "product": _product,
    "mixture-directed": lambda floats: Mixture(floats // 2, directed=True),
    "linf-directed": lambda floats: Normed(floats, p=math.inf, directed=True),
    "l1-directed": lambda floats: Normed(floats, p=1, directed=True),
}


COMPARED = tuple(SPACES)[:6]
"""The spaces that a comparison takes by default."""

DIRECTED = tuple(SPACES)[-3:]
"""The spaces that a comparison adds for a directed graph. The first is that graph's default."""


def named_space(name: str, floats: int) -> Space:
    """The largest space of a kind that takes at most ``floats`` floats a node."""
    if name not in SPACES:
        raise ValueError(f"There is no space {name!r}. There are: {', '.join(SPACES)}.")
    try:
        return SPACES[name](floats)
    except ValueError:
        raise ValueError(f"{floats} floats a node are too few for the space {name}.") from None


def candidates(floats: int, directed: bool = False) -> list[Mixture]:
    """Mixtures of each kind with as many components as ``floats`` floats hold."""
    if floats < 2:
        raise ValueError(f"A mixture needs at least 2 floats a node, not {floats}.")
    found = [Mixture(floats // 2, order=order, weights="uniform") for order in (math.inf, 4, 2, 1)]
    if directed:
        found.insert(0, Mixture(floats // 2, directed=True))
    return [*found, Mixture(floats // 3)] if floats >= 6 else found
