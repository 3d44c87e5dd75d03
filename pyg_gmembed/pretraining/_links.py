"""What a graph says about a possible link, and which links are worth a look."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._graphs.neighborhoods import Neighborhoods
from pyg_gmembed._kernels.threads import run_rounds
from pyg_gmembed._kernels.walks import NUM_SCORES, walk_scores
from pyg_gmembed._support.linalg import CHUNK
from pyg_gmembed.pretraining._network import Network
from pyg_gmembed.pretraining._similar import nearest_rows

_BUDGET = 20_000  # arcs that a walk follows at each hop
_SOURCES_PER_ROUND = 256  # between which Ctrl-C is heard
_LEAST_CHANCE = 1e-7
_WALKED, _POPULAR = 120, 20  # candidates of each kind, at least


class LinkScores:
    """``attributes`` are ``[N, A]`` undiffused columns, which no edge has influenced."""

    def __init__(self, network: Network, attributes: Tensor | None) -> None:
        self.network = network
        self.attributes = attributes

    def columns(self, ends: Tensor) -> Tensor:
        """Those of `Pretrained.pair_features` from 5 to 18, for ``[2, P]`` pairs."""
        # Walking from the same end makes the scores of (u, v) and (v, u) equal.
        rank = self.network.positive.degree[ends] * self.network.num_nodes + ends
        starts, targets = ends.where(rank[0] <= rank[1], ends.flip(0))
        starts, order = starts.sort()
        sources, counts = starts.unique_consecutive(return_counts=True)
        chances = self._walked(sources, counts, targets[order])
        chances = torch.empty_like(chances).index_copy_(0, order, chances)
        return self._columns(ends, chances / self._strength[targets, None])

    def candidates(
        self, sources: Tensor, k: int, is_allowed: Tensor, known: Neighborhoods
    ) -> tuple[Tensor, Tensor]:
        """``[S, C]`` allowed strangers, padded with −1, and their ``[S, C, F]`` columns.

        A stranger has no ``known`` link from the source. Each source gets at least k, if it can.
        """
        width = max(_WALKED, 2 * k)
        found = torch.full((len(sources), width), -1)
        counts = torch.full_like(sources, width)
        chances = self._walked(sources, counts, found.view(-1), is_allowed, known)
        others = self._unwalked(sources, found, k, is_allowed, known)
        chances = chances.view(len(sources), width, NUM_SCORES)
        chances = torch.cat([chances, torch.zeros(*others.shape, NUM_SCORES)], 1)

        found = torch.cat([found, others], 1)
        ends = torch.stack([sources[:, None].expand_as(found), found.clamp(min=0)]).flatten(1)
        columns = self._columns(ends, chances.flatten(0, 1) / self._strength[ends[1], None])
        own = self.network.positive.degree[ends].log1p().T  # unlike `columns`, tells who is asking
        return found, torch.cat([columns, own], 1).view(*found.shape, -1)

    def _unwalked(
        self, sources: Tensor, walked: Tensor, k: int, is_allowed: Tensor, known: Neighborhoods
    ) -> Tensor:
        """The most popular nodes. And where a walk finds few, those with the closest attributes."""
        count = self.network.num_nodes
        is_short = (walked >= 0).sum(1) < k
        allowed = is_allowed.nonzero().view(-1)
        popular = self._by_popularity[is_allowed[self._by_popularity]]
        others = popular[: k + 1 + _POPULAR].repeat(len(sources), 1)
        others[~is_short, _POPULAR:] = -1
        for row in (is_short & (known.degree[sources] > _POPULAR)).nonzero().view(-1):
            linked = torch.from_numpy(known.matrix[[int(sources[row])]].indices)
            others[row] = popular[torch.isin(popular, linked).argsort(stable=True)][
                : others.size(1)
            ]
        if self.attributes is not None and is_short.any():
            x = self._unit_attributes
            similar = torch.full((len(sources), min(k + 1, len(allowed))), -1)
            similar[is_short] = nearest_rows(x, sources[is_short], allowed, similar.size(1))
            others = torch.cat([others, similar.masked_fill(_is_in(similar, others, count), -1)], 1)

        ends = torch.stack([sources[:, None].expand_as(others), others.clamp(min=0)])
        is_known = known.has_edge(ends.flatten(1)).view_as(others) | (ends[0] == ends[1])
        return others.masked_fill(is_known | _is_in(others, walked, count), -1)

    def _walked(
        self,
        sources: Tensor,
        counts: Tensor,
        targets: Tensor,
        is_allowed: Tensor | None = None,
        known: Neighborhoods | None = None,
    ) -> Tensor:
        """``[P, 4]`` chances to arrive at the targets. It puts candidates in place of −1."""
        edges, arcs = self.network.positive.matrix, (known or self.network.arcs).matrix
        graph, links = (edges.indptr, edges.indices, self._shares), (arcs.indptr, arcs.indices)
        allowed = (
            np.ones(self.network.num_nodes, bool) if is_allowed is None else is_allowed.numpy()
        )
        starts = np.concatenate([[0], counts.cumsum(0).numpy()])
        chances = torch.empty(len(targets), NUM_SCORES)

        def advance(part: int, rest: slice) -> int:
            own = sources[rest][:_SOURCES_PER_ROUND].numpy()
            batch = own, starts[rest.start :], targets.numpy()
            walk_scores(graph, _BUDGET, batch, links, allowed, chances.numpy())
            return len(own)

        run_rounds(advance, len(sources), min(torch.get_num_threads(), len(sources) // 16 + 1))
        return chances

    def _columns(self, ends: Tensor, chances: Tensor) -> Tensor:
        edges = self.network.positive
        degree = edges.degree[ends]
        adamic_adar = edges.common(ends, 1 / edges.degree.clamp(min=2).log()).float()
        counts = torch.stack([degree.amin(0), degree.amax(0), adamic_adar], 1)
        likeness = torch.zeros(ends.size(1))
        if self.attributes is not None:
            x = self._unit_attributes
            likeness = torch.cat([(x[u] * x[v]).sum(1) for u, v in ends.split(CHUNK, 1)])
        parts = [counts.log1p(), (chances / _LEAST_CHANCE).log1p(), likeness[:, None]]
        return torch.cat([*parts, self._direction(ends)], 1)

    def _direction(self, ends: Tensor) -> Tensor:
        if not self.network.directed:
            return torch.zeros(ends.size(1), 6)
        rows, count = self.network.out_and_in, self.network.num_nodes
        degrees = rows.degree[torch.cat([ends, ends + count])]
        paths = rows.common(torch.stack([ends[0], ends[1] + count]), torch.ones(count))
        reverse = self.network.arcs.weight(ends.flip(0)).sign()
        return torch.stack([*degrees.log1p(), paths.float().log1p(), reverse], 1)

    @cached_property
    def _strength(self) -> Tensor:
        return torch.from_numpy(self.network.positive.matrix.sum(1)).clamp(min=1e-20)

    @cached_property
    def _shares(self) -> np.ndarray:
        edges = self.network.positive
        return edges.matrix.data / self._strength.repeat_interleave(edges.degree).numpy()

    @cached_property
    def popularity(self) -> Tensor:
        """``[N]``: how many links of positive weight lead to each node."""
        return torch.from_numpy((self.network.arcs.matrix > 0).sum(0))

    @cached_property
    def _by_popularity(self) -> Tensor:
        return self.popularity.argsort(descending=True, stable=True)

    @cached_property
    def _unit_attributes(self) -> Tensor:
        assert self.attributes is not None
        return torch.nn.functional.normalize(self.attributes.float())


def _is_in(nodes: Tensor, others: Tensor, count: int) -> Tensor:
    """Whether each of ``[S, A]`` nodes is in its own row of ``[S, B]`` others."""
    offset = (count + 1) * torch.arange(len(nodes))[:, None]
    return torch.isin(nodes + offset, others + offset)
