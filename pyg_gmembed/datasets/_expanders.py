"""Expanders: sparse graphs that no small Euclidean space holds well."""

import math
import operator
import random
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeVar

import networkx as nx
import torch
from torch_geometric.data import Data

from pyg_gmembed._support.checks import as_count
from pyg_gmembed.datasets._generated import (
    GeneratedGraph,
    Transform,
    check_fits,
    from_networkx,
    simple_graph,
)

Point = tuple[int, int]  # homogeneous coordinates on the projective line
Map = tuple[int, int, int, int]  # the matrix of t ↦ (at + b) / (ct + d)
Vertex = TypeVar("Vertex", bound=Hashable)


def is_prime(n: int) -> bool:
    """Whether n is prime. Exact from 2 to 10¹², far beyond any graph that fits in memory."""
    return all(n % k for k in range(2, min(math.isqrt(n), 10**6) + 1))


def _as_odd_prime(value: int, name: str) -> int:
    if not is_prime(number := as_count(value, name, least=3)):
        raise ValueError(f"'{name}' must be an odd prime, not {number}.")
    return number


def _explore(start: Vertex, neighbours: Callable[[Vertex], Iterable[Vertex]]) -> Data:
    """The component of ``start``, numbered in the order of a breadth-first search."""
    index = {start: 0}
    queue = [start]
    edges = []
    for k, vertex in enumerate(queue):
        for other in neighbours(vertex):
            if other not in index:
                index[other] = len(queue)
                queue.append(other)
            edges.append((k, index[other]))
    return simple_graph(torch.tensor(edges).T, len(queue))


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
        p, q = _as_odd_prime(p, "p"), _as_odd_prime(q, "q")
        if p == q or p % 4 != 1 or q % 4 != 1 or q * q <= 4 * p:
            raise ValueError(
                f"p and q must differ, be 1 mod 4 and have q > 2√p, unlike {p} and {q}."
            )
        nodes = q * (q * q - 1) // (2 if pow(p, q // 2, q) == 1 else 1)
        check_fits(nodes, nodes * (p + 1) // 2)
        generators = _lps_generators(p, q)
        data = _explore((1, 0, 0, 1), lambda g: (_projective_product(g, s, q) for s in generators))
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
    """A random generator that raises `TimeoutError` once it has shuffled too many items."""

    items_left = 4_000_000

    def shuffle(self, items: Any) -> None:  # type: ignore[override]
        self.items_left -= len(items)
        if self.items_left < 0:
            raise TimeoutError
        super().shuffle(items)


def _regular_graph(num_nodes: int, degree: int, seed: int) -> nx.Graph:
    """A random regular graph, which if it is dense may be the complement of a sparse one.

    networkx starts again at each dead end, which on a dense graph may go on for ever.
    """
    if 2 * degree < num_nodes:
        return nx.random_regular_graph(degree, num_nodes, seed)
    try:
        return nx.random_regular_graph(degree, num_nodes, _LimitedRandom(seed))
    except TimeoutError:
        return nx.complement(nx.random_regular_graph(num_nodes - 1 - degree, num_nodes, seed))


def _lps_generators(p: int, q: int) -> list[Map]:
    """The p + 1 quaternions of norm p with an odd, positive real part, as matrices mod q."""
    i = next(x for x in range(q) if (x * x + 1) % q == 0)
    root = math.isqrt(p)
    even = range(-root + root % 2, root + 1, 2)
    return [
        (a + i * b, c + i * d, -c + i * d, a - i * b)
        for a, b, c, d in product(range(1, root + 1, 2), even, even, even)
        if a * a + b * b + c * c + d * d == p
    ]


def _projective_product(g: Map, s: Map, q: int) -> Map:
    """The product in PGL(2, q), scaled so that its first non-zero entry is 1."""
    a, b = (g[0] * s[0] + g[1] * s[2]) % q, (g[0] * s[1] + g[1] * s[3]) % q
    c, d = g[2] * s[0] + g[3] * s[2], g[2] * s[1] + g[3] * s[3]
    unit = pow(a or b, -1, q)
    return a * unit % q, b * unit % q, c * unit % q, d * unit % q


class SextetGraph(GeneratedGraph):
    """The cubic graph S(p) of large girth, for an odd prime p.

    It has p(p² − 1)/48 nodes for p ≡ ±1 (mod 16), p(p² − 1)/24 for p ≡ ±7, and p²(p⁴ − 1)/24
    otherwise. A size that will not fit in memory is refused.

    Args:
        p: An odd prime.
        transform: Applied to the graph each time that it is taken.
        pre_transform: Applied to the graph once.

    >>> SextetGraph(17)[0].num_nodes
    102
    """

    def __init__(
        self,
        p: int,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        p = _as_odd_prime(p, "p")
        nodes = sextet_size(p)
        check_fits(nodes, 3 * nodes // 2)
        super().__init__(_sextet_graph(p), transform, pre_transform, p=p)


def sextet_size(p: int) -> int:
    """The number of nodes of S(p)."""
    divisor = 48 if p % 16 in (1, 15) else 24
    return (p * (p * p - 1) if p % 8 in (1, 7) else p * p * (p**4 - 1)) // divisor


class _Field:
    """GF(p²). The number a + bp stands for a + b√r, where r is no square mod p."""

    def __init__(self, p: int) -> None:
        self.p = p
        self._r = next(r for r in range(2, p) if pow(r, p // 2, p) != 1)

    def add(self, x: int, y: int) -> int:
        p = self.p
        return (x + y) % p + (x // p + y // p) % p * p

    def times(self, x: int, y: int) -> int:
        p = self.p
        b, a = divmod(x, p)
        d, c = divmod(y, p)
        return (a * c + self._r * b * d) % p + (a * d + b * c) % p * p

    def over(self, x: int, y: int) -> int:
        """x / y, with p² for infinity."""
        p = self.p
        if y == 0:
            return p * p
        b, a = divmod(y, p)
        conjugate = a + -b % p * p
        norm = (a * a - self._r * b * b) % p
        return self.times(self.times(x, conjugate), pow(norm, -1, p))

    def apply(self, g: Map, point: Point) -> Point:
        x, y = point
        times = self.times
        return self.add(times(g[0], x), times(g[1], y)), self.add(times(g[2], x), times(g[3], y))

    def compose(self, g: Map, h: Map) -> Map:
        a, c = self.apply(g, (h[0], h[2]))
        b, d = self.apply(g, (h[1], h[3]))
        return a, b, c, d


@dataclass(frozen=True, slots=True)
class _Sextet:
    """Three pairs of points, and one of the maps that take the base sextet to them."""

    pairs: tuple[int, ...]
    origin: Map = field(compare=False)


def _sextet_graph(p: int) -> Data:
    """S(p), as the component of a base vertex among the sextets of GF(p²).

    With σ⁴ = −1 and i = σ², the base vertex is {0, ∞}, {1, −1}, {i, −i}.
    For R: t ↦ (t + i)/(t − i) and S: t ↦ σt, the neighbours of g(base) are g·Rᵏ·S(base).
    """
    gf = _Field(p)
    minus_one = p - 1
    sigma, i = next(
        (x, square) for x in range(p * p) if gf.times(square := gf.times(x, x), square) == minus_one
    )
    minus_i = gf.times(minus_one, i)
    base = [((0, 1), (1, 0)), ((1, 1), (minus_one, 1)), ((i, 1), (minus_i, 1))]
    moves: list[Map] = [(sigma, 0, 0, 1)]
    for _ in range(2):
        moves.append(gf.compose((1, i, 1, minus_i), moves[-1]))

    def sextet(g: Map) -> _Sextet:
        pairs = [sorted(gf.over(*gf.apply(g, point)) for point in pair) for pair in base]
        return _Sextet(tuple(sorted(low * (p * p + 1) + high for low, high in pairs)), g)

    def neighbours(vertex: _Sextet) -> Iterator[_Sextet]:
        return (sextet(gf.compose(vertex.origin, move)) for move in moves)

    return _explore(sextet((1, 0, 0, 1)), neighbours)
