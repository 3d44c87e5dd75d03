"""Ranking possible links, as learned from the graph's own edges."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from pyg_gmembed._graphs.neighborhoods import Neighborhoods
from pyg_gmembed._support.isolation import training_settings
from pyg_gmembed.pretraining._links import LinkScores
from pyg_gmembed.pretraining._network import Network

_HIDDEN_SHARE = 0.1  # of the edges, in each trial
_NEWCOMER_SHARE = 0.01  # of the nodes, which lose all their edges
_SOURCES = 2000  # whose hidden links are learned from
_MAX_TRIALS = 10
_HIDDEN_UNITS = 32
_STEPS = 300
_BATCH = 64  # sources
_RATE = 0.01
_WALKS, _LIKENESS, _TARGET_DEGREE = slice(3, 7), 7, -1  # columns of `LinkScores.candidates`
_CANDIDATES = 1 << 18  # held at once

# A ranker is one vector: the columns' centres and spreads, then its first layer, bias and last one.
_COLUMNS = 16
_RANKER_PARTS = (_COLUMNS, _COLUMNS, _COLUMNS * _HIDDEN_UNITS, _HIDDEN_UNITS, _HIDDEN_UNITS)
RANKER_SIZE = sum(_RANKER_PARTS)


class Recommender:
    """``counts`` has the number of nodes on each side. Without a ``ranker``, it trains one."""

    def __init__(self, links: LinkScores, counts: list[int], ranker: Tensor | None) -> None:
        self._links = links
        self._given_ranker = ranker
        self._type = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))

    @torch.no_grad()
    def best(
        self, nodes: Tensor, k: int, is_allowed: Tensor, known: Neighborhoods
    ) -> tuple[Tensor, Tensor]:
        """Scores and indices, each ``[len(nodes), k]``, padded with −infinity and −1."""
        scores = torch.full((len(nodes), k), -torch.inf)
        indices = torch.full((len(nodes), k), -1)
        for places, found, columns in self._candidates(self._links, nodes, k, is_allowed, known):
            score = _scores(self.ranker, columns).masked_fill(found < 0, -torch.inf)
            score, order = score.topk(min(k, found.size(1)))
            scores[places, : score.size(1)] = score
            indices[places, : score.size(1)] = found.gather(1, order)
        return scores, indices

    def popular(self, node_type: int, k: int, is_allowed: Tensor) -> tuple[Tensor, Tensor]:
        """What `best` gives a node without any link: log(1 + the links) of the k most popular."""
        is_wanted = is_allowed & self._linked_types[node_type][self._type]
        score = self._links.popularity.float().log1p().masked_fill(~is_wanted, -torch.inf)
        score, index = pad(score, (0, k), value=-torch.inf).sort(descending=True, stable=True)
        return score[:k], index[:k].masked_fill(score[:k].isinf(), -1)

    def _candidates(
        self,
        links: LinkScores,
        nodes: Tensor,
        k: int,
        is_allowed: Tensor,
        known: Neighborhoods | None = None,
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Some places in ``nodes``, and their candidates of the types that they link to."""
        k = min(k, len(is_allowed))
        for node_type in self._type[nodes].unique():
            is_wanted = is_allowed & self._linked_types[node_type][self._type]
            places = (self._type[nodes] == node_type).nonzero().view(-1)
            for part in places.split(_CANDIDATES // (4 * k + 128) + 1):
                yield (
                    part,
                    *links.candidates(nodes[part], k, is_wanted, known or links.network.arcs),
                )

    @cached_property
    def _linked_types(self) -> Tensor:
        """``[T, T]``: whether any arc leads from one node type to another."""
        count = int(self._type.max()) + 1
        ends = self._type[np.stack(self._links.network.arcs.matrix.nonzero())]
        return (ends[0] * count + ends[1]).bincount(minlength=count**2).view(count, count) > 0

    @cached_property
    @training_settings()
    def ranker(self) -> Tensor:
        """The weights of the network that scores candidates."""
        if self._given_ranker is not None:
            return self._given_ranker
        generator = torch.Generator().manual_seed(0)
        examples: list[tuple[Tensor, ...]] = []
        for _ in range(_MAX_TRIALS):
            if (missing := _SOURCES - sum(len(found) for found, _, _ in examples)) > 0:
                examples += self._trial(missing, generator)
        return _trained(examples, generator)

    def _trial(self, count: int, generator: torch.Generator) -> Iterator[tuple[Tensor, ...]]:
        """Hide some edges. Gives their sources' candidates, with columns and answers."""
        whole = self._links.network
        edges, weights = whole.edges()
        is_hidden = torch.rand(edges.size(1), generator=generator) < _HIDDEN_SHARE
        is_newcomer = torch.rand(whole.num_nodes, generator=generator) < _NEWCOMER_SHARE
        is_hidden |= is_newcomer[edges].any(0)
        kept = edges[:, ~is_hidden], None if weights is None else weights[~is_hidden]
        links = LinkScores(
            Network.of_edges(*kept, whole.num_nodes, whole.directed), self._links.attributes
        )
        hidden = edges[:, is_hidden].long()
        sources = (hidden[0] if whole.directed else hidden).unique()
        sources = sources[torch.randperm(len(sources), generator=generator)[:count]]
        everyone = torch.ones(whole.num_nodes, dtype=torch.bool)
        for places, found, columns in self._candidates(links, sources, 20, everyone):
            ends = torch.stack([sources[places, None].expand_as(found), found.clamp(min=0)])
            is_link = (whole.arcs.weight(ends.flatten(1)).view_as(found) > 0) & (found >= 0)
            useful = is_link.any(1)
            yield found[useful], columns[useful], is_link[useful]


def _scores(ranker: Tensor, columns: Tensor) -> Tensor:
    """The prior plus a small network."""
    centre, spread, first, bias, last = ranker.split(_RANKER_PARTS)
    hidden = ((columns - centre) / spread @ first.view(_COLUMNS, -1) + bias).relu()
    return _prior(columns) + hidden @ last


def _prior(columns: Tensor) -> Tensor:
    """About the logarithm of personalised PageRank, plus the likeness of the attributes."""
    pagerank = columns[..., _WALKS].logsumexp(-1) + columns[..., _TARGET_DEGREE]
    return pagerank + 2 * columns[..., _LIKENESS]


def _trained(examples: list[tuple[Tensor, ...]], generator: torch.Generator) -> Tensor:
    """It learns to pick out each source's hidden links among its candidates, by a softmax."""
    if sum(len(found) for found, _, _ in examples) < _BATCH:
        return torch.cat([torch.ones(2 * _COLUMNS), torch.zeros(RANKER_SIZE - 2 * _COLUMNS)])
    found, columns, is_link = (
        nn.utils.rnn.pad_sequence([row for part in parts for row in part], True, padding)
        for parts, padding in zip(zip(*examples, strict=True), (-1, 0, 0), strict=True)
    )
    sample = columns[found >= 0]
    spread = sample.std(0, correction=0)
    scaling = torch.cat([sample.mean(0), spread.where(spread > 1e-4, torch.inf)])
    first = torch.randn(_COLUMNS, _HIDDEN_UNITS, generator=generator) / _COLUMNS**0.5
    layers = torch.cat([first.flatten(), torch.zeros(2 * _HIDDEN_UNITS)]).requires_grad_()
    optimizer = torch.optim.AdamW([layers], _RATE, weight_decay=0.1)
    for step in range(_STEPS):
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
        batch = torch.randint(len(found), (_BATCH,), generator=generator)
        score = _scores(torch.cat([scaling, layers]), columns[batch])
        chance = score.masked_fill(found[batch] < 0, -1e4).log_softmax(1)
        loss = -((chance * is_link[batch]).sum(1) / is_link[batch].sum(1).sqrt()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return torch.cat([scaling, layers.detach()])
