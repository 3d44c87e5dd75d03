"""A transform that attaches features made from mixtures, to a graph or to a sampled batch."""

import copy
import hashlib

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed._support.checks import as_count, as_nodes
from pyg_gmembed._support.feedback import warn
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.io.convert import from_pyg, is_two_sided, node_counts
from pyg_gmembed.io.graph import InputGraph
from pyg_gmembed.mixture import GaussianMixture, quantile_features
from pyg_gmembed.pretraining._encoder import PretrainedEncoder
from pyg_gmembed.pretraining._result import Pretrained
from pyg_gmembed.spaces import Points
from pyg_gmembed.transforms import AddDistanceProfile
from pyg_gmembed.transforms.attach import attach, attached, batch_of, device_of

_SAMPLED_EDGES = 1024
_MAX_NEW_EDGES = 1 / 3  # link prediction hides only a few
_CHECKED_LANDMARKS = 8
_CURE = "For several graphs, pass one encoder that was pretrained on them."


@functional_transform("add_mixture_embedding")
class AddMixtureEmbedding(BaseTransform):
    """Add each node's `Pretrained.features`, or the `quantile_features` of its mixture.

    Features of graphs that are embedded one by one are not comparable, so for many graphs, use
    `pretrain_encoder`. In a ``HeteroData``, each node type gets its own rows.

    The ``repr`` holds a hash of the weights, so PyG notices a stale ``pre_transform`` cache.

    Args:
        embedding: What `pretrain` or `fit` gave for the graph to transform, whose sampled batches
            work too, through ``n_id``. Changed edges get a warning, and it is an error if many
            have been replaced. Or what `pretrain_encoder` gave, which reads ``landmark_dist``, and
            searches for it if it is absent.
        attr_name: Where the features go. None appends them to ``x``. Pretrained features are then
            scaled up beside the ``x`` that `pretrain` saw, which would drown them.
        num_quantiles: The number of features, for each dimension of the mixtures. With an encoder,
            up to three quarters of them are the node's `AddDistanceProfile` instead.

    >>> from pyg_gmembed import pretrain
    >>> from pyg_gmembed.datasets import WheelGraph
    >>> data = WheelGraph(9)[0]
    >>> AddMixtureEmbedding(pretrain(data))(data).mixture_pe.shape
    torch.Size([9, 128])
    """

    def __init__(
        self,
        embedding: Pretrained | Embedding | PretrainedEncoder,
        attr_name: str | None = "mixture_pe",
        num_quantiles: int = 32,
    ) -> None:
        self.attr_name = attr_name
        self.num_quantiles = as_count(num_quantiles, "num_quantiles")
        self._source = embedding
        if isinstance(embedding, Pretrained):
            scale = 1 if attr_name else embedding._record.appended_scale
            self._features = embedding._features * scale
            weights = [self._features]
        elif isinstance(embedding, Embedding):
            self._features = _quantiles(embedding.points, self.num_quantiles)
            weights = [embedding.state.raw]
        elif isinstance(embedding, PretrainedEncoder):
            self._source = copy.deepcopy(embedding).cpu().eval()  # later training changes nothing
            weights = list(self._source.state_dict().values())
        else:
            kind = type(embedding).__name__
            raise TypeError(
                f"Expected a result of pretrain, fit or pretrain_encoder, not a {kind}."
            )
        digest = hashlib.sha256(repr(embedding).encode())
        for weight in weights:
            digest.update(weight.detach().double().contiguous().numpy().tobytes())
        self._label = f"{type(embedding).__name__} {digest.hexdigest()[:16]}"

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        if not data.node_stores:  # a HeteroData without node types
            return data
        if isinstance(self._source, PretrainedEncoder):
            features = self._encoded(self._source, copy.copy(data).cpu())
        else:
            features = self._features[rows_for(data, self._source)]
        return attach(data, features.to(device_of(data)), self.attr_name)

    @torch.no_grad()
    def _encoded(self, encoder: PretrainedEncoder, data: Data | HeteroData) -> Tensor:
        if "landmark_dist" not in data:
            data = encoder.add_landmarks(data)
        batch = batch_of(data) if isinstance(data, Batch) else None
        points = encoder(attached(data, "landmark_dist"), batch)
        quantiles = _quantiles(points, self.num_quantiles)
        num_hops = min(encoder.num_hops, self.num_quantiles // 4)
        if num_hops == 0:
            return quantiles
        width = quantiles.size(1) - 3 * num_hops
        spaced = (2 * torch.arange(width) + 1) * quantiles.size(1) // (2 * width)
        profile = attached(AddDistanceProfile(num_hops)(data), "distance_profile")
        return torch.cat([profile.to(quantiles.dtype), quantiles[:, spaced]], 1)

    def __repr__(self) -> str:
        settings = f"attr_name={self.attr_name!r}, num_quantiles={self.num_quantiles}"
        return f"{type(self).__name__}({self._label}, {settings})"


def _quantiles(points: Points, count: int) -> Tensor:
    if not isinstance(points, GaussianMixture):
        raise TypeError("The points are not mixtures. Vectors can be attached as they are.")
    return quantile_features(points, count)


def rows_for(data: Data | HeteroData, source: Embedding | Pretrained) -> Tensor:
    """Changed edges get a warning, and it is an error if many have been replaced."""
    state = (source.embedding if isinstance(source, Pretrained) else source).state
    count = len(data.x_s) + len(data.x_t) if is_two_sided(data) else data.num_nodes
    if isinstance(data, HeteroData):
        nodes = _typed_rows(data, state.graph.node_types or {})
        if "n_id" in data or list(node_counts(data)) != list(state.graph.node_types or {}):
            return nodes
    elif "n_id" in data:
        nodes = as_nodes(data.n_id, source.num_nodes, "n_id")
    elif count == source.num_nodes:
        nodes = torch.arange(source.num_nodes)
    else:
        raise ValueError(
            f"The embedding has {source.num_nodes} nodes, and this graph {count}. {_CURE}"
        )
    if "edge_index" not in data and "adj_t" not in data:
        return nodes

    graph = from_pyg(data, _length_attr(data, state.graph.length_attr))
    if "n_id" in data:  # a sampled batch cannot show what it has lost
        differs = _has_many_new_edges(graph, nodes, source)
    else:
        distances = GraphDistances(graph, directed=state.landmarks.directed)
        differs = distances.fingerprint() != state.graph.fingerprint
        if (
            differs
            and _has_many_new_edges(graph, nodes, source)
            and _has_lost_edges(distances, source)
        ):
            raise ValueError(
                f"This is not the embedding's graph: many of its edges are new. {_CURE}"
            )
    if differs:
        warn(
            "This graph's edges or lengths differ from those that were embedded. Its features are "
            "right only if it has the same nodes, in the same order."
        )
    return nodes


def _typed_rows(data: HeteroData, counts: dict[str, int]) -> Tensor:
    given = node_counts(data)
    if not given.keys() <= counts.keys():
        raise ValueError(f"The embedding has the node types {list(counts)}, not {list(given)}.")
    own = torch.arange(sum(counts.values())).split(list(counts.values()))
    nodes = dict(zip(counts, own, strict=True))
    for node_type, store in data.node_items():
        if "n_id" in store:
            nodes[node_type] = nodes[node_type][as_nodes(store.n_id, counts[node_type], "n_id")]
        elif store.num_nodes != counts[node_type]:
            raise ValueError(
                f"The embedding has {counts[node_type]} nodes of type {node_type!r}, and this "
                f"graph {store.num_nodes}."
            )
    return torch.cat([nodes[node_type] for node_type in given])


def _length_attr(data: Data | HeteroData, attr: str | None) -> str | None:
    """The embedding's own, unless a transform has dropped it or added edges without it."""
    has_lengths = all(
        attr in store and (attr == "adj_t" or len(store[attr]) == store.num_edges)
        for store in data.edge_stores
    )
    return attr if has_lengths else None


def _has_many_new_edges(graph: InputGraph, nodes: Tensor, source: Embedding | Pretrained) -> bool:
    """Without the embedded edges, one is new if it is shorter than its lower bound."""
    sample = slice(None, None, len(graph.tails) // _SAMPLED_EDGES + 1)
    ends = torch.stack([nodes[graph.tails[sample]], nodes[graph.heads[sample]]])
    if isinstance(source, Pretrained):
        is_new = ~source._links.network.is_joined(ends) & (ends[0] != ends[1])
    elif (landmarks := source.state.landmarks).dist is None or landmarks.counts_hops != (
        graph.lengths is None
    ):
        return False
    else:
        longest = 1 if graph.lengths is None else torch.tensor(graph.lengths[sample]) * (1 + 1e-5)
        is_new = source.state.bounds(ends)[0] > longest
    return bool(is_new.float().mean() > _MAX_NEW_EDGES)


def _has_lost_edges(distances: GraphDistances, source: Embedding | Pretrained) -> bool:
    """Whether a distance has grown, which none does if a transform has only added edges."""
    if isinstance(source, Pretrained):
        return not distances.neighborhoods.has_edge(source._record.edges).all()
    largest = source.component.bincount().argmax()
    members = (source.component == largest).nonzero().view(-1)
    landmarks = source.landmarks[largest]
    columns = (landmarks >= 0).nonzero().view(-1)[:: 1 + source.directed][:_CHECKED_LANDMARKS]
    before = source.state.landmarks.require_dist()[:, columns][members].T
    before = before.float().masked_fill(before < 0, torch.inf)
    return bool((distances.between(landmarks[columns], members) > before * (1 + 1e-5)).any())
