"""A transform that attaches features made from mixtures."""

import copy
import hashlib
import warnings

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.distances._distances import as_nodes
from pyg_gmembed.distances._edges import read_edges
from pyg_gmembed.embedding._embedding import Embedding
from pyg_gmembed.mixture import GaussianMixture, quantile_features
from pyg_gmembed.nn import LandmarkEncoder, LandmarkSetEncoder
from pyg_gmembed.spaces._space import check_sizes
from pyg_gmembed.transforms._attach import attach, device_of

_SAMPLED_EDGES = 1024
_MAX_NEW_EDGES = 1 / 3
_CHECKED_LANDMARKS = 8
_DIFFERS = (
    "This graph's edges or lengths differ from those that were embedded. Its features are right "
    "only if it has the same nodes, in the same order."
)


@functional_transform("add_mixture_embedding")
class AddMixtureEmbedding(BaseTransform):
    """Add each node's `quantile_features`, from an embedding or from a pretrained encoder.

    Graphs that are fitted one by one share no frame, so for many graphs, pretrain one encoder.
    The ``repr`` holds a hash of the weights, so PyG notices a stale ``pre_transform`` cache.

    Args:
        embedding: An `Embedding` of the graph to transform, whose sampled batches work too, through
            ``n_id``. Changed edges get a warning, and it is an error if many have been replaced.
            Or an encoder that returns mixtures: one of ours reads ``landmark_dist``, and any other
            module is called with the graph.
        attr_name: Where the features go. None appends them to ``x``.
        num_quantiles: The number of features, for each dimension of the mixtures.
    """

    def __init__(
        self,
        embedding: Embedding | nn.Module,
        attr_name: str | None = "mixture_pe",
        num_quantiles: int = 32,
    ) -> None:
        check_sizes(num_quantiles=num_quantiles)
        self.attr_name, self.num_quantiles = attr_name, num_quantiles
        if isinstance(embedding, Embedding):
            self._features = self._vectors(embedding.points)
            self._contents = embedding._contents
            self._encoder, weights = None, [embedding._contents.raw]
        elif isinstance(embedding, nn.Module):
            self._encoder = copy.deepcopy(embedding).cpu().eval()  # later training changes nothing
            weights = list(self._encoder.state_dict().values())
        else:
            raise TypeError(
                f"Expected an Embedding or an encoder, not a {type(embedding).__name__}."
            )
        digest = hashlib.sha256(repr(embedding).encode())
        for weight in weights:
            digest.update(weight.detach().double().contiguous().numpy().tobytes())
        self._source = f"{type(embedding).__name__} {digest.hexdigest()[:16]}"

    def forward(self, data: Data) -> Data:
        if self._encoder is not None:
            features = self._vectors(self._encode(self._encoder, copy.copy(data).cpu()))
        elif "n_id" in data:
            nodes = as_nodes(data.n_id, len(self._features), "n_id")
            if self._has_many_new_edges(data, nodes):
                warnings.warn(_DIFFERS, stacklevel=3)
            features = self._features[nodes]
        elif data.num_nodes == len(self._features):
            self._check_whole_graph(data)
            features = self._features.clone()
        else:
            raise ValueError(
                f"The embedding has {len(self._features)} nodes, and this graph {data.num_nodes}. "
                "For several graphs, pass one encoder that was pretrained on them."
            )
        return attach(data, features.to(device_of(data)), self.attr_name)

    def _check_whole_graph(self, data: Data) -> None:
        if data.edge_index is None and "adj_t" not in data:
            return
        distances = GraphDistances(data, self._length_attr(data))
        if distances._fingerprint() == self._contents.fingerprint:
            return
        everyone = torch.arange(len(self._features))
        if self._has_many_new_edges(data, everyone) and self._has_lost_edges(distances):
            raise ValueError(
                "This is not the embedding's graph: many of its edges are not in that one. "
                "For several graphs, pass one encoder that was pretrained on them."
            )
        warnings.warn(_DIFFERS, stacklevel=4)

    def _has_many_new_edges(self, data: Data, nodes: Tensor) -> bool:
        """Whether many are shorter than their lower bounds. Link prediction hides only a few."""
        table = self._contents.table
        if table is None or not data.num_edges or (data.edge_index is None and "adj_t" not in data):
            return False
        tails, heads, lengths, _ = read_edges(data, self._length_attr(data))
        if table.is_floating_point() != (lengths is not None):
            return False
        sample = slice(None, None, len(tails) // _SAMPLED_EDGES + 1)
        ends = nodes[torch.from_numpy(np.stack([tails[sample], heads[sample]]))]
        longest = 1 if lengths is None else torch.from_numpy(lengths[sample]) * (1 + 1e-5)
        return bool((self._contents.bounds(ends)[0] > longest).float().mean() > _MAX_NEW_EDGES)

    def _has_lost_edges(self, distances: GraphDistances) -> bool:
        """Whether a distance has grown, which none does if a transform has only added edges."""
        largest = self._contents.component.bincount().argmax()
        members = (self._contents.component == largest).nonzero().view(-1)
        landmarks = self._contents.landmarks[largest]
        columns = (landmarks >= 0).nonzero().view(-1)[:_CHECKED_LANDMARKS]
        before = self._contents.require_table()[:, columns][members].T
        return bool((distances.between(landmarks[columns], members) > before * (1 + 1e-5)).any())

    def _length_attr(self, data: Data) -> str | None:
        """The embedding's own, unless a transform has dropped it or added edges without it."""
        attr = self._contents.length_attr
        has_lengths = attr is not None and attr in data
        return (
            attr if has_lengths and (attr == "adj_t" or len(data[attr]) == data.num_edges) else None
        )

    @staticmethod
    @torch.no_grad()
    def _encode(encoder: nn.Module, data: Data) -> GaussianMixture:
        if not isinstance(encoder, LandmarkEncoder | LandmarkSetEncoder):
            return encoder(data)
        if "landmark_dist" not in data:
            raise ValueError("The encoder reads 'landmark_dist': apply AddLandmarkDistances first.")
        if isinstance(encoder, LandmarkSetEncoder) and isinstance(data, Batch):
            return encoder(data.landmark_dist, data.batch)
        return encoder(data.landmark_dist)

    def _vectors(self, points: GaussianMixture) -> torch.Tensor:
        if not isinstance(points, GaussianMixture):
            raise TypeError("The points are not mixtures. Vectors can be attached as they are.")
        return quantile_features(points, self.num_quantiles)

    def __repr__(self) -> str:
        settings = f"attr_name={self.attr_name!r}, num_quantiles={self.num_quantiles}"
        return f"{type(self).__name__}({self._source}, {settings})"
