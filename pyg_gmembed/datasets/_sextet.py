"""The sextet graphs of Biggs and Hoare."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from torch_geometric.data import Data

from pyg_gmembed.datasets._generated import (
    GeneratedGraph,
    Transform,
    as_odd_prime,
    check_fits,
    explore,
)

Point = tuple[int, int]  # homogeneous coordinates on the projective line
Map = tuple[int, int, int, int]  # t ↦ (at + b) / (ct + d)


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
        p = as_odd_prime(p, "p")
        nodes = sextet_size(p)
        check_fits(nodes, 3 * nodes // 2)
        data = _sextet_graph(p)
        super().__init__(data, transform, pre_transform, p=p)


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
    """With σ⁴ = −1 and i = σ², the base vertex is {0, ∞}, {1, −1}, {i, −i}.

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

    return explore(sextet((1, 0, 0, 1)), neighbours)
