"""Batches of pairs with exact distances, and a neighbour sampler that needs no extension."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from torch_geometric.data import Data
from torch_geometric.sampler import (
    BaseSampler,
    EdgeSamplerInput,
    NegativeSampling,
    NodeSamplerInput,
    SamplerOutput,
)
from torch_geometric.sampler.neighbor_sampler import edge_sample, node_sample

from pyg_gmembed._kernels.neighborhoods import sample_arcs
from pyg_gmembed._support.checks import as_count, as_nodes
from pyg_gmembed.distances import Distances, GraphDistances
from pyg_gmembed.distances.ladder import Ladder, PairSource
from pyg_gmembed.distances.levels import compact
from pyg_gmembed.io.convert import from_data
from pyg_gmembed.io.graph import LENGTH_ATTR

__all__ = ["DistancePairLoader", "UniformNeighborSampler"]


class DistancePairLoader(DataLoader[Data]):
    """Batches of node pairs with their exact distances, for an encoder that takes nodes one by one.

    A batch is a `Data` with the pairs' nodes (``n_id`` and their rows of every node attribute),
    ``pair_index`` into those, and ``pair_dist``, which is positive and finite. Its pairs share few
    nodes, so that it is cheap to encode. Each epoch has new batches, and they do not depend on the
    number of threads or workers. In a process group, each rank gets ``num_batches`` of its own.

    Above 8,192 nodes, uniform pairs come from the index of `GraphDistances`, which is built now if
    it pays for one epoch. Without one, they start from at most 2,048 nodes at a time.

    Args:
        data: The graph.
        batch_size: The number of pairs in a batch.
        num_batches: The number of batches in an epoch.
        near: The share of pairs from the lower levels of a `pyg_gmembed.training.Ladder`: edges,
            and pairs at every scale above them. The others are uniform within their components.
            More lowers the error on edges, and raises the mean error.
        nodes: A mask or the indices of the nodes to use. By default, all.
        distances: The true distances. By default, ``GraphDistances(data, length_attr)``.
        length_attr: The edges' lengths, where ``distances`` are not given.
        directed: Whether edges are one-way, as in `GraphDistances`, where ``distances`` are not
            given. A pair's distance runs from its first node.
        holdout: Leave out the one pair in 64 that a hash with this seed reserves, unless it is an
            edge. `fit` does so with its own seed.
        seed: By default it is drawn from torch's generator.
        kwargs: More arguments of torch's `DataLoader`, such as ``num_workers``.

    >>> edge = Data(edge_index=torch.tensor([[0], [1]]), num_nodes=2)
    >>> next(iter(DistancePairLoader(edge, batch_size=3))).pair_dist
    tensor([1., 1., 1.])
    """

    def __init__(
        self,
        data: Data,
        batch_size: int = 4096,
        *,
        num_batches: int = 1000,
        near: float = 0.06,
        nodes: Tensor | None = None,
        distances: Distances | None = None,
        length_attr: str | None = LENGTH_ATTR,
        directed: bool | None = None,
        holdout: int | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.data = data  # Lightning copies a loader from its attributes, with another sampler
        if "dataset" in kwargs:
            super().__init__(batch_size=None, **kwargs)
            return
        batch_size = as_count(batch_size, "batch_size")
        num_batches = as_count(num_batches, "num_batches")
        if distances is None:
            distances = GraphDistances(from_data(data, length_attr), directed=directed)
        if distances.num_nodes != data.num_nodes:
            raise ValueError(f"The graph has {data.num_nodes} nodes, unlike {distances}.")
        seed = int(torch.randint(2**62, ())) if seed is None else seed
        ladder = Ladder(distances, nodes=nodes, holdout=holdout, seed=seed)
        pairs = ladder.for_loader(near, batch_size * num_batches)
        batches = _Batches(data, pairs, batch_size, num_batches)
        batches[0]  # searches now, once, and not in every worker
        kwargs.setdefault("sampler", _Steps(num_batches))
        super().__init__(batches, batch_size=None, **kwargs)


class _Steps(DistributedSampler[int]):
    """A sampler of steps that counts on across epochs, and deals them out among any ranks.

    Lightning replaces a sampler of any other class. The ranks are read late, as a loader is often
    made before its process group.
    """

    def __init__(self, length: int) -> None:
        super().__init__(range(length), num_replicas=1, rank=0)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        if dist.is_available() and dist.is_initialized():
            self.rank = dist.get_rank()
            self.num_replicas = dist.get_world_size()
        per_epoch = len(self) * self.num_replicas
        first = self.epoch * per_epoch
        self.epoch += 1
        yield from range(first + self.rank, first + per_epoch, self.num_replicas)


class _Batches(Dataset[Data]):
    def __init__(self, data: Data, pairs: PairSource, size: int, length: int) -> None:
        self._length = length
        self._pairs = pairs
        self._size = size
        self._attributes = {
            key: value
            for key, value in data.items()
            if isinstance(value, Tensor)
            and value.shape[:1] == (data.num_nodes,)
            and not key.startswith(("edge_", "pair_", "adj"))
        }

    def __len__(self) -> int:
        """The number of batches in an epoch. Later steps have batches too."""
        return self._length

    def __getitem__(self, step: int) -> Data:
        (pairs,) = self._pairs.draw(step, self._size)
        nodes, index = compact(pairs.pair_index)
        rows = {k: v.index_select(0, nodes.to(v.device)) for k, v in self._attributes.items()}
        return Data(
            **{"n_id": nodes, **rows},
            pair_index=index,
            pair_dist=pairs.pair_dist,
            num_nodes=len(nodes),
        )


class UniformNeighborSampler(BaseSampler):
    """Sample as PyG's ``NeighborLoader`` does by default, without pyg-lib or torch-sparse.

    It serves ``NodeLoader`` and ``LinkLoader``, and draws from torch's generator.

    Args:
        data: The graph, with ``edge_index``.
        num_neighbors: For each hop, how many of its incoming edges a new node keeps, or −1 for all.

    >>> from torch_geometric.loader import NodeLoader
    >>> data = Data(edge_index=torch.tensor([[1, 2, 3], [0, 0, 0]]), num_nodes=4)
    >>> next(iter(NodeLoader(data, UniformNeighborSampler(data, [2])))).num_nodes
    3
    """

    def __init__(self, data: Data, num_neighbors: Sequence[int]) -> None:
        graph = from_data(data, None)
        tails, heads, self.num_nodes = graph.tails, graph.heads, graph.num_nodes
        if data.edge_index is None:
            raise ValueError("Sampling needs 'edge_index'.")
        self.num_neighbors = [int(count) for count in num_neighbors]
        order = heads.argsort(kind="stable")
        offsets = np.concatenate([[0], np.bincount(heads, minlength=self.num_nodes).cumsum()])
        self._order, self._tails, self._offsets = map(
            torch.from_numpy, (order, tails[order], offsets)
        )

    @property
    def edge_permutation(self) -> Tensor:
        """The graph's own number for each edge that a sample names."""
        return self._order

    def sample_from_nodes(self, index: NodeSamplerInput) -> SamplerOutput:
        """The neighbourhood of some seed nodes, which come first."""
        return node_sample(index, self._sample)

    def sample_from_edges(
        self, index: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> SamplerOutput:
        """The neighbourhood of the ends of some seed edges."""
        return edge_sample(index, self._sample, self.num_nodes, False, None, neg_sampling)

    def _sample(self, seeds: Tensor, seed_time: Tensor | None = None) -> SamplerOutput:
        if seed_time is not None:
            raise ValueError("UniformNeighborSampler does not sample by time.")
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        nodes = as_nodes(seeds, self.num_nodes, "input_nodes").numpy()
        arcs = [np.empty(0, np.int64)]
        columns = [np.empty(0, np.int64)]
        counts = [len(nodes)]
        for limit in self.num_neighbors:
            done = len(nodes) - counts[-1]
            found, owner = sample_arcs(self._offsets.numpy(), nodes[done:], limit, rng)
            new = np.setdiff1d(self._tails.numpy()[found], nodes)
            nodes = np.concatenate([nodes, new])
            arcs.append(found)
            columns.append(done + owner)
            counts.append(len(new))

        edge = np.concatenate(arcs)
        order = nodes.argsort(kind="stable")
        row = order[nodes.searchsorted(self._tails.numpy()[edge], sorter=order)]
        return SamplerOutput(
            *map(torch.from_numpy, (nodes, row, np.concatenate(columns), edge)),
            num_sampled_nodes=counts,
            num_sampled_edges=[len(found) for found in arcs[1:]],
        )
