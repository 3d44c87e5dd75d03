"""Pairs of a batch's nodes, with their true distances."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed._kernels import hashing
from pyg_gmembed._support.checks import Groups, as_count, as_nodes, as_seed
from pyg_gmembed.distances import Distances, GraphDistances
from pyg_gmembed.distances.adjacency import Reachability
from pyg_gmembed.distances.ladder import check_near
from pyg_gmembed.io.convert import from_data
from pyg_gmembed.io.graph import LENGTH_ATTR
from pyg_gmembed.transforms.attach import device_of, full_repr, is_sampled, mark_slices

_MIN_DRAWS = 32  # so that some are left after the holdout
_SPARE_DRAWS = 16  # times as many, where some pairs have no path
_EXPECTED_BATCHES = 500  # an index is built if it costs less than their searches


@functional_transform("add_distance_pairs")
class AddDistancePairs(BaseTransform):
    """Add ``pair_index`` ``[2, P]``, local to the input, and the true distances ``pair_dist``.

    A distance inside a sampled subgraph is not the distance in the graph. So for sampled batches,
    pass the full graph's ``distances``, which are looked up through ``n_id``. Without them the
    input must be a whole graph, or a `Batch` of whole graphs.

    Pairs join the seed nodes of a batch that has them, but a near one joins a seed to a neighbour.
    Their distances are positive and finite, so an input with no such pair gets none. They come from
    torch's generator, which `torch.manual_seed` fixes and which differs between workers and epochs.
    They follow their graphs out of a `Batch`. ``subgraph`` cannot renumber them, so a decoder
    refuses its result.

    Args:
        num_pairs: P, or with ``per_graph`` the number for each graph.
        distances: The full graph's distances. Their index is built now, if it pays within 500
            batches, so that loader workers share it.
        near: With ``distances``, the share of pairs that are edges of the batch. Nodes that were
            sampled at random lie far apart, so a model would learn nothing of short distances.
        num_sources: The most searches that one graph's pairs may cost. Where an index or a search
            from both ends is cheaper than that, pairs need not share their sources.
        length_attr: The edges' lengths, where ``distances`` are not given.
        directed: Whether edges are one-way, as in `GraphDistances`, where ``distances`` are not
            given. A pair's distance runs from its first node.
        holdout: Leave out the pairs that this seed reserves, as `DistancePairLoader` does. A
            graph has the same ones alone and anywhere in a `Batch`.
        per_graph: Give every graph of a `Batch` ``num_pairs`` pairs, one graph after another, so
            that all count alike in a loss. Otherwise a graph's share grows with its size.
        generator: In place of torch's own. Loader workers would each repeat its numbers.

    >>> edge = Data(edge_index=torch.tensor([[0], [1]]), num_nodes=3)
    >>> AddDistancePairs(4)(edge).pair_dist
    tensor([1., 1., 1., 1.])
    >>> batch = AddDistancePairs(2, per_graph=True)(Batch.from_data_list([edge, edge]))
    >>> batch.batch[batch.pair_index[0]]
    tensor([0, 0, 1, 1])
    """

    def __init__(
        self,
        num_pairs: int,
        distances: Distances | None = None,
        *,
        near: float = 0.05,
        num_sources: int = 64,
        length_attr: str | None = LENGTH_ATTR,
        directed: bool | None = None,
        holdout: int | None = None,
        per_graph: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        if not isinstance(distances, Distances | None):
            raise TypeError("'distances' must be a Distances, such as GraphDistances(data).")
        self.num_pairs = as_count(num_pairs, "num_pairs")
        self.distances = distances
        check_near(near)
        self.near = near
        self.num_sources = as_count(num_sources, "num_sources")
        self.length_attr = length_attr
        self.directed = directed
        self.holdout = None if holdout is None else as_seed(holdout)
        self.per_graph = per_graph
        self.generator = generator
        if distances is not None:
            distances.expect(_EXPECTED_BATCHES * min(self._costs(distances)))

    def forward(self, data: Data) -> Data:
        distances, ids = self._lookup(data)
        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=self.generator)))
        local = _seed_nodes(data, len(ids))
        nodes, copy = np.unique(ids[local], return_index=True)
        many_graphs = self.distances is None and isinstance(data, Batch)
        quota = np.zeros(len(nodes), np.int64)  # nodes with one label share `num_pairs` pairs
        limit = self.num_sources
        if many_graphs and self.per_graph:
            quota = data.batch.cpu().numpy()[nodes]
        elif many_graphs:
            limit *= data.num_graphs

        index = np.empty((2, 0), np.int64)
        dist = np.empty(0, np.float32)
        count = max(2 * self.num_pairs, _MIN_DRAWS)
        if self.distances is not None:
            independent, shared = self._costs(distances)
            if independent <= shared:
                limit = len(nodes)
                count = max(self.num_pairs + self.num_pairs // 8, _MIN_DRAWS)
        component = distances.components().numpy()[nodes]
        if distances.reachability is None:
            picks = _draw(component, quota, count, limit, rng)
        else:
            picks = _draw(component, quota, _SPARE_DRAWS * count, limit, rng)
            picks = _with_paths(picks, nodes, distances.reachability, quota, count)
        if picks.size:
            dist = distances.paired(torch.from_numpy(nodes[picks])).float().numpy()
            own = nodes[picks]
            if many_graphs and self.holdout is not None:  # each graph reserves by its own numbers
                own = own - data.ptr[data.batch].cpu().numpy()[own]
            order = np.flatnonzero(self._is_usable(distances, nodes[picks], dist, own))
            order = order[_take_from_each(quota[picks[0, order]], self.num_pairs)]
            index = local[copy[picks[:, order]]]
            dist = dist[order]
        if self.distances is not None:
            near_index, near_dist = self._near_pairs(data, distances, ids, local, rng)
            far = slice(self.num_pairs - len(near_dist))
            index, dist = np.hstack([index[:, far], near_index]), np.hstack([dist[far], near_dist])
        return _with_pairs(data, torch.from_numpy(index), torch.from_numpy(dist))

    def _costs(self, distances: Distances) -> tuple[float, float]:
        """Of a batch whose pairs are independent, and of one whose pairs share few sources."""
        return self.num_pairs * distances.pair_cost(), self.num_sources * distances.row_cost()

    def _near_pairs(
        self,
        data: Data,
        distances: Distances,
        ids: np.ndarray,
        seeds: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        edges = from_data(data, None).edge_index.numpy()
        edges = edges[:, np.isin(edges[1], seeds)]
        if edges.size == 0 or not (count := int(self.near * self.num_pairs)):
            return edges[:, :0], np.empty(0, np.float32)
        edges = rng.choice(edges, count, axis=1)
        ends = ids[edges]
        dist = distances.paired(torch.from_numpy(ends)).float().numpy()
        kept = self._is_usable(distances, ends, dist, ends)
        return edges[:, kept], dist[kept]

    def _is_usable(
        self, distances: Distances, ends: np.ndarray, dist: np.ndarray, hashed: np.ndarray
    ) -> np.ndarray:
        """Which pairs have a positive, finite distance, and are not held out as ``hashed``."""
        is_usable = (dist > 0) & (dist < np.inf)
        if self.holdout is not None:
            is_edge = distances.neighborhoods.has_edge(torch.from_numpy(ends)).numpy()
            is_usable &= ~hashing.reserved(*np.ascontiguousarray(hashed), self.holdout) | is_edge
        return is_usable

    def _lookup(self, data: Data) -> tuple[Distances, np.ndarray]:
        """The distances to use, and the number that each of the input's nodes has in them."""
        if self.distances is None:
            distances = GraphDistances(from_data(data, self.length_attr), directed=self.directed)
            if is_sampled(data):
                raise ValueError(
                    "This is a sampled batch, whose own paths are not the graph's. Use "
                    "AddDistancePairs(num_pairs, distances=GraphDistances(full_data))."
                )
            return distances, np.arange(distances.num_nodes)
        if "n_id" not in data:
            raise ValueError(
                "The batch has no 'n_id' to look distances up by. Set data.n_id = "
                "torch.arange(data.num_nodes) on the full graph before making the loader."
            )
        return self.distances, as_nodes(data.n_id, self.distances.num_nodes, "n_id").numpy()

    def __repr__(self) -> str:
        return full_repr(self, vars(self).items())


def _with_pairs(data: Data, index: Tensor, dist: Tensor) -> Data:
    device = device_of(data)
    if isinstance(data, Batch) and "ptr" in data:
        graph = data.batch.cpu()[index]
        if torch.equal(*graph):  # the batches of some samplers have pairs across their graphs
            graph, order = graph[0].sort(stable=True)
            index, dist = index[:, order], dist[order]
            limits = torch.searchsorted(graph, torch.arange(len(data.ptr)))
            mark_slices(data, None, "pair_index", limits, data.ptr[:-1])
            mark_slices(data, None, "pair_dist", limits)
            mark_slices(data, None, "pair_row_index", data.ptr, data.ptr[:-1])
    data.pair_row_index = torch.arange(data.num_nodes, device=device)  # tells if pairs are stale
    data.pair_index, data.pair_dist = index.contiguous().to(device), dist.to(device)
    return data


def _seed_nodes(data: Data, num_nodes: int) -> np.ndarray:
    """The nodes whose neighbourhoods were sampled whole, or all if the loader marks none."""
    seeds: Tensor | None = None
    if "root_n_id" in data:
        seeds = data.root_n_id
    elif "input_id" in data:
        keys = ("edge_label_index", "src_index", "dst_pos_index", "dst_neg_index")
        ends = [data[key].flatten() for key in keys if data.get(key) is not None]
        seeds = torch.cat(ends) if ends else torch.arange(len(data.input_id))
    return np.arange(num_nodes) if seeds is None else seeds.cpu().numpy()


def _take_from_each(label: np.ndarray, count: int, limit: int | None = None) -> np.ndarray:
    """``count`` positions for each label, which go round its first ``limit`` occurrences."""
    groups = Groups.of(np.unique(label, return_inverse=True)[1])
    sizes = groups.sizes if limit is None else groups.sizes.clip(max=limit)
    return groups.members[groups.starts[:-1, None] + np.arange(count) % sizes[:, None]].ravel()


def _draw(
    component: np.ndarray, quota: np.ndarray, count: int, limit: int, rng: np.random.Generator
) -> np.ndarray:
    """Two distinct positions in one component, ``count`` times a quota, from ``limit`` sources."""
    owner = np.unique(component, return_inverse=True)[1]
    groups = Groups.of(owner)
    sorted_owner = owner[groups.members]
    candidates = rng.permutation(np.flatnonzero(groups.sizes[sorted_owner] > 1))
    if len(candidates) == 0:
        return np.empty((2, 0), np.int64)
    source = candidates[_take_from_each(quota[groups.members[candidates]], count, limit)]
    first, size = groups.starts[sorted_owner[source]], groups.sizes[sorted_owner[source]]
    target = first + (source - first + rng.integers(1, size)) % size
    return groups.members[np.stack([source, target])]


def _with_paths(
    picks: np.ndarray, nodes: np.ndarray, reachability: Reachability, quota: np.ndarray, count: int
) -> np.ndarray:
    """Of the pairs of positions that have a path, keep ``count`` for each quota."""
    picks = picks[:, reachability.reaches(*nodes[picks])]
    return picks[:, _take_from_each(quota[picks[0]], count)]
