"""Possible links: what a graph says about one, which are worth a look, and how they are ranked."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from pyg_gmembed._kernels.neighborhoods import NUM_SCORES, walk_scores
from pyg_gmembed._kernels.threads import run_rounds
from pyg_gmembed._support.devices import training_settings
from pyg_gmembed._support.linalg import CHUNK
from pyg_gmembed.distances.adjacency import Neighborhoods
from pyg_gmembed.pretraining._network import Network
from pyg_gmembed.pretraining._recipe import nearest_rows

_BUDGET = 20_000  # arcs that a walk follows at each hop
_SOURCES_PER_ROUND = 256  # between which Ctrl-C is heard
_LEAST_CHANCE = 1e-7
_WALKED, _POPULAR = 120, 20  # candidates of each kind, at least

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


class LinkScores:
    """``attributes`` are ``[N, A]`` undiffused columns, which no edge has influenced."""

    def __init__(self, network: Network, attributes: Tensor | None) -> None:
        self.network = network
        self.attributes = attributes

    def columns(self, ends: Tensor) -> Tensor:
        """Columns 5 to 18 of `Pretrained.pair_features`, for ``[2, P]`` pairs."""
        # Walking from the same end makes the scores of (u, v) and (v, u) equal.
        rank = self.network.positive.degree[ends] * self.network.num_nodes + ends
        starts, targets = ends.where(rank[0] <= rank[1], ends.flip(0))
        starts, order = starts.sort()
        sources, counts = starts.unique_consecutive(return_counts=True)
        everyone = torch.ones(self.network.num_nodes, dtype=torch.bool)
        chances = self._walked(sources, counts, targets[order], everyone, self.network.arcs)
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
            strangers_first = torch.isin(popular, linked).argsort(stable=True)
            others[row] = popular[strangers_first[: others.size(1)]]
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
        is_allowed: Tensor,
        known: Neighborhoods,
    ) -> Tensor:
        """``[P, 4]`` chances to arrive at the targets. It puts candidates in place of −1."""
        edges, arcs = self.network.positive.matrix, known.matrix
        graph, links = (edges.indptr, edges.indices, self._shares), (arcs.indptr, arcs.indices)
        starts = np.concatenate([[0], counts.cumsum(0).numpy()])
        chances = torch.empty(len(targets), NUM_SCORES)

        def advance(part: int, rest: slice) -> int:
            own = sources[rest][:_SOURCES_PER_ROUND].numpy()
            batch = own, starts[rest.start :], targets.numpy()
            walk_scores(graph, _BUDGET, batch, links, is_allowed.numpy(), chances.numpy())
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


class Recommender:
    """``counts`` has the number of nodes on each side. Without a ``ranker``, it trains one."""

    def __init__(self, links: LinkScores, counts: list[int], ranker: Tensor | None) -> None:
        self._links = links
        self._type = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
        if ranker is not None:
            self.ranker = ranker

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
        self, links: LinkScores, nodes: Tensor, k: int, is_allowed: Tensor, known: Neighborhoods
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Some places in ``nodes``, and their candidates of the types that they link to."""
        k = min(k, len(is_allowed))
        for node_type in self._type[nodes].unique():
            is_wanted = is_allowed & self._linked_types[node_type][self._type]
            places = (self._type[nodes] == node_type).nonzero().view(-1)
            for part in places.split(_CANDIDATES // (4 * k + 128) + 1):
                yield part, *links.candidates(nodes[part], k, is_wanted, known)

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
        kept = edges[:, ~is_hidden], weights[~is_hidden]
        network = Network.of_edges(*kept, whole.num_nodes, whole.directed)
        links = LinkScores(network, self._links.attributes)
        hidden = edges[:, is_hidden].long()
        sources = (hidden[0] if whole.directed else hidden).unique()
        sources = sources[torch.randperm(len(sources), generator=generator)[:count]]
        everyone = torch.ones(whole.num_nodes, dtype=torch.bool)
        for places, found, columns in self._candidates(links, sources, 20, everyone, network.arcs):
            ends = torch.stack([sources[places, None].expand_as(found), found.clamp(min=0)])
            is_link = (whole.arcs.weight(ends.flatten(1)).view_as(found) > 0) & (found >= 0)
            useful = is_link.any(1)
            yield found[useful], columns[useful], is_link[useful]


def _scores(ranker: Tensor, columns: Tensor) -> Tensor:
    """About the logarithm of personalised PageRank, the attributes' likeness, and a network."""
    centre, spread, first, bias, last = ranker.split(_RANKER_PARTS)
    hidden = ((columns - centre) / spread @ first.view(_COLUMNS, -1) + bias).relu()
    pagerank = columns[..., _WALKS].logsumexp(-1) + columns[..., _TARGET_DEGREE]
    return pagerank + 2 * columns[..., _LIKENESS] + hidden @ last


def _trained(examples: list[tuple[Tensor, ...]], generator: torch.Generator) -> Tensor:
    """A ranker that has learned to pick out each source's hidden links among its candidates."""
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
