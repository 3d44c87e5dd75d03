"""A transform that attaches features made from mixtures."""

import copy
import hashlib
import warnings

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed._graphs.attach import attach, batch_of, device_of
from pyg_gmembed._graphs.edges import read_edges
from pyg_gmembed._graphs.hetero import homogeneous, node_counts
from pyg_gmembed._graphs.neighborhoods import Neighborhoods
from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed._support.indices import as_nodes
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.embedding._embedding import Embedding
from pyg_gmembed.embedding._hub_averse import distinct_edges
from pyg_gmembed.embedding._pretrained_encoder import NUM_LANDMARKS, PretrainedEncoder
from pyg_gmembed.mixture import GaussianMixture, quantile_features
from pyg_gmembed.nn import LandmarkEncoder, LandmarkSetEncoder
from pyg_gmembed.transforms import AddLandmarkDistances

_SAMPLED_EDGES = 1024
_MAX_NEW_EDGES = 1 / 3
_CHECKED_LANDMARKS = 8
_ADD_LANDMARKS = AddLandmarkDistances(NUM_LANDMARKS)
_DIFFERS = (
    "This graph's edges or lengths differ from those that were embedded. Its features are right "
    "only if it has the same nodes, in the same order."
)


@functional_transform("add_mixture_embedding")
class AddMixtureEmbedding(BaseTransform):
    """Add each node's `quantile_features`, from an embedding or from a pretrained encoder.

    A result of `pretrain` gives its `Embedding.features` instead. Graphs that are embedded one by
    one share no frame, so for many graphs, use `pretrain_encoder`. In a ``HeteroData``, each node
    type gets its own rows.

    The ``repr`` holds a hash of the weights, so PyG notices a stale ``pre_transform`` cache.

    Args:
        embedding: An `Embedding` of the graph to transform, whose sampled batches work too, through
            ``n_id``. Changed edges get a warning, and it is an error if many have been replaced.
            Or an encoder that returns mixtures: one of ours reads ``landmark_dist``, which is
            searched for a `LandmarkSetEncoder` if it is absent. Any other module is called with
            the graph.
        attr_name: Where the features go. None appends them to ``x``.
        num_quantiles: The number of features, for each dimension of the mixtures.

    >>> from pyg_gmembed import pretrain
    >>> from pyg_gmembed.datasets import WheelGraph
    >>> data = WheelGraph(9)[0]
    >>> AddMixtureEmbedding(pretrain(data))(data).mixture_pe.shape
    torch.Size([9, 62])
    """

    def __init__(
        self,
        embedding: Embedding | nn.Module,
        attr_name: str | None = "mixture_pe",
        num_quantiles: int = 32,
    ) -> None:
        check_sizes(num_quantiles=num_quantiles)
        self.attr_name = attr_name
        self.num_quantiles = num_quantiles
        if isinstance(embedding, Embedding):
            self._contents = embedding._contents
            if self._contents.edges is None:
                self._features = self._vectors(embedding.points)
            else:
                self._features = embedding._node_features
            self._encoder = None
            weights = [embedding._contents.raw]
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

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        if not data.node_stores:  # a HeteroData without node types
            return data
        if self._encoder is not None:
            features = self._vectors(self._encode(self._encoder, copy.copy(data).cpu()))
        elif isinstance(data, HeteroData):
            features = self._typed_features(data)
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

    def _typed_features(self, data: HeteroData) -> Tensor:
        counts = self._contents.node_types or {}
        given = node_counts(data)
        if not given.keys() <= counts.keys():
            raise ValueError(f"The embedding has the node types {list(counts)}, not {list(given)}.")
        own = torch.arange(len(self._features)).split(list(counts.values()))
        nodes = dict(zip(counts, own, strict=True))
        for node_type, store in data.node_items():
            if "n_id" in store:
                nodes[node_type] = nodes[node_type][as_nodes(store.n_id, counts[node_type], "n_id")]
            elif store.num_nodes != counts[node_type]:
                raise ValueError(
                    f"The embedding has {counts[node_type]} nodes of type {node_type!r}, and this "
                    f"graph {store.num_nodes}."
                )
        if "n_id" not in data and list(given) == list(counts):
            attr = self._contents.length_attr
            has_lengths = all(attr in store for store in data.edge_stores)
            self._check_whole_graph(homogeneous(data, attr if has_lengths else None))
        return self._features[torch.cat([nodes[node_type] for node_type in given])]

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
        if not data.num_edges or (data.edge_index is None and "adj_t" not in data):
            return False
        tails, heads, lengths, _ = read_edges(data, self._length_attr(data))
        sample = slice(None, None, len(tails) // _SAMPLED_EDGES + 1)
        ends = nodes[torch.from_numpy(np.stack([tails[sample], heads[sample]]))]
        if (embedded := self._contents.neighborhoods) is not None:
            is_new = ~embedded.has_edge(ends) & (ends[0] != ends[1])
            return bool(is_new.float().mean() > _MAX_NEW_EDGES)
        table = self._contents.table
        if table is None or table.is_floating_point() != (lengths is not None):
            return False
        longest = 1 if lengths is None else torch.from_numpy(lengths[sample]) * (1 + 1e-5)
        return bool((self._contents.bounds(ends)[0] > longest).float().mean() > _MAX_NEW_EDGES)

    def _has_lost_edges(self, distances: GraphDistances) -> bool:
        """Whether a distance has grown, which none does if a transform has only added edges."""
        if self._contents.edges is not None:
            graph = Neighborhoods(distinct_edges(distances)[0], distances.num_nodes)
            return not graph.has_edge(self._contents.edges).all()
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
    def _encode(encoder: nn.Module, data: Data | HeteroData) -> GaussianMixture:
        if not isinstance(encoder, LandmarkEncoder | LandmarkSetEncoder):
            return encoder(data)
        if "landmark_dist" not in data:
            if isinstance(encoder, LandmarkEncoder):  # its columns stand for particular nodes
                raise ValueError(
                    "The encoder reads 'landmark_dist': apply AddLandmarkDistances first."
                )
            if isinstance(encoder, PretrainedEncoder):
                data = encoder.add_landmarks(data)
            else:
                data = _ADD_LANDMARKS(data)
        table = torch.cat([store.landmark_dist for store in data.node_stores])
        if isinstance(encoder, LandmarkSetEncoder) and isinstance(data, Batch):
            return encoder(table, batch_of(data))
        return encoder(table)

    def _vectors(self, points: GaussianMixture) -> torch.Tensor:
        if not isinstance(points, GaussianMixture):
            raise TypeError("The points are not mixtures. Vectors can be attached as they are.")
        return quantile_features(points, self.num_quantiles)

    def __repr__(self) -> str:
        settings = f"attr_name={self.attr_name!r}, num_quantiles={self.num_quantiles}"
        return f"{type(self).__name__}({self._source}, {settings})"
