"""A transform that attaches features made from mixtures."""

import copy
import hashlib

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed._graphs.attach import attach, attached, batch_of, device_of
from pyg_gmembed._support.checks import as_count
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.mixture import GaussianMixture, quantile_features
from pyg_gmembed.pretraining._encoder import PretrainedEncoder
from pyg_gmembed.pretraining._matching import rows_for
from pyg_gmembed.pretraining._result import Pretrained
from pyg_gmembed.spaces import Points
from pyg_gmembed.transforms import AddDistanceProfile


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
