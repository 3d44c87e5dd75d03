"""Expanders: sparse graphs that no small Euclidean space holds well."""

import math
import operator
import random
from itertools import product
from typing import Any

import networkx as nx

from pyg_gmembed._support.checks import as_count
from pyg_gmembed.datasets._generated import (
    GeneratedGraph,
    Transform,
    as_odd_prime,
    check_fits,
    explore,
    from_networkx,
)

Matrix = tuple[int, int, int, int]


class LPSGraph(GeneratedGraph):
    """The Ramanujan graph X(p, q) of Lubotzky, Phillips and Sarnak, of degree p + 1.

    It has q(q² − 1)/2 nodes if p is a square mod q. Otherwise it has twice as many, and is
    bipartite.

    Args:
        p: A prime that is 1 mod 4.
        q: Another such prime, above 2√p.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> LPSGraph(17, 13)[0].num_nodes
    1092
    """

    def __init__(
        self,
        p: int,
        q: int,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        p, q = as_odd_prime(p, "p"), as_odd_prime(q, "q")
        if p == q or p % 4 != 1 or q % 4 != 1 or q * q <= 4 * p:
            raise ValueError(
                f"p and q must differ, be 1 mod 4 and have q > 2√p, unlike {p} and {q}."
            )
        nodes = q * (q * q - 1) // (2 if pow(p, q // 2, q) == 1 else 1)
        check_fits(nodes, nodes * (p + 1) // 2)
        generators = _generators(p, q)
        data = explore((1, 0, 0, 1), lambda g: (_times(g, s, q) for s in generators))
        super().__init__(data, transform, pre_transform, p=p, q=q)


class MargulisGraph(GeneratedGraph):
    """The Margulis–Gabber–Galil expander, without its loops and repeated edges.

    Args:
        side: The side of the torus, which has side² nodes.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> MargulisGraph(5)[0].num_nodes
    25
    """

    def __init__(
        self,
        side: int,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        side = as_count(side, "side", least=2)
        check_fits(side * side, 4 * side * side)
        data = from_networkx(nx.margulis_gabber_galil_graph(side))
        super().__init__(data, transform, pre_transform, side=side)


class RandomRegularGraph(GeneratedGraph):
    """A random graph in which every node has the same degree.

    Args:
        num_nodes: The number of nodes.
        degree: Below ``num_nodes``. The product of the two must be even.
        seed: Fixes the graph.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> RandomRegularGraph(6, degree=3)[0].edge_index[0].bincount()
    tensor([3, 3, 3, 3, 3, 3])
    """

    def __init__(
        self,
        num_nodes: int,
        degree: int,
        seed: int = 0,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        num_nodes = as_count(num_nodes, "num_nodes")
        degree = as_count(degree, "degree")
        seed = operator.index(seed)
        if degree >= num_nodes or num_nodes * degree % 2:
            raise ValueError(f"No graph has {num_nodes} nodes that all have degree {degree}.")
        check_fits(num_nodes, num_nodes * degree // 2)
        data = from_networkx(_regular_graph(num_nodes, degree, seed))
        super().__init__(
            data, transform, pre_transform, num_nodes=num_nodes, degree=degree, seed=seed
        )


class _LimitedRandom(random.Random):
    """Gives up once it has shuffled so many items."""

    items_left = 4_000_000

    def shuffle(self, items: Any) -> None:  # type: ignore[override]
        self.items_left -= len(items)
        if self.items_left < 0:
            raise TimeoutError
        super().shuffle(items)


def _regular_graph(num_nodes: int, degree: int, seed: int) -> nx.Graph:
    """networkx starts again at each dead end, which on a dense graph may go on for ever."""
    if 2 * degree < num_nodes:
        return nx.random_regular_graph(degree, num_nodes, seed)
    try:
        return nx.random_regular_graph(degree, num_nodes, _LimitedRandom(seed))
    except TimeoutError:
        return nx.complement(nx.random_regular_graph(num_nodes - 1 - degree, num_nodes, seed))


def _generators(p: int, q: int) -> list[Matrix]:
    """The p + 1 quaternions of norm p with an odd, positive real part, as matrices mod q."""
    i = next(x for x in range(q) if (x * x + 1) % q == 0)
    root = math.isqrt(p)
    even = range(-root + root % 2, root + 1, 2)
    return [
        (a + i * b, c + i * d, -c + i * d, a - i * b)
        for a, b, c, d in product(range(1, root + 1, 2), even, even, even)
        if a * a + b * b + c * c + d * d == p
    ]


def _times(g: Matrix, s: Matrix, q: int) -> Matrix:
    """The product in PGL(2, q), scaled so that its first non-zero entry is 1."""
    a, b = (g[0] * s[0] + g[1] * s[2]) % q, (g[0] * s[1] + g[1] * s[3]) % q
    c, d = g[2] * s[0] + g[3] * s[2], g[2] * s[1] + g[3] * s[3]
    unit = pow(a or b, -1, q)
    return a * unit % q, b * unit % q, c * unit % q, d * unit % q
