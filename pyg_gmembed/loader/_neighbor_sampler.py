"""Neighbour sampling on a plain install."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.sampler import (
    BaseSampler,
    EdgeSamplerInput,
    NegativeSampling,
    NodeSamplerInput,
    SamplerOutput,
)
from torch_geometric.sampler.neighbor_sampler import edge_sample, node_sample

from pyg_gmembed._graphs.edges import from_data
from pyg_gmembed._kernels.neighbors import sample_arcs
from pyg_gmembed._support.indices import as_nodes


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
