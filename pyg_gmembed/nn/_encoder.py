"""Networks from a node's landmark distances to its point, for one graph or for many."""

import copy
import math
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from pyg_gmembed._support.checks import as_count, check_sizes
from pyg_gmembed._support.devices import standard_settings, to_float64
from pyg_gmembed._support.feedback import warn
from pyg_gmembed.distances.landmarks import classical_scaling, sample_rows, typical_distance
from pyg_gmembed.nn._decoder import Calibrated
from pyg_gmembed.spaces import Mixture, Points, Space

_NO_PATH = 3.0  # how many deviations above the mean distance that counts as

_NETWORK_SCALE = 0.3  # on its input and its output, which keeps Adam's steps from shaking points
_WEIGHT_SCALE = 0.1  # a further one on a mixture's weights, which pull close nodes apart
_FLATTENING = 0.15  # distances to landmarks overstate the longest axes
_LEAST_VARIANCE = 1e-4  # as a share of the largest
_SAMPLE = 1024
_CHUNK = 1 << 12  # rows
_START = ("whitening", "shortcut", "output_scale")  # the linear maps of a start from the landmarks


class Linear(nn.Linear):
    """A linear layer that draws from ``generator`` what torch's own draws from the global one."""

    def __init__(
        self, inputs: int, outputs: int, generator: torch.Generator | None, bias: bool = True
    ) -> None:
        self._generator = generator
        super().__init__(inputs, outputs, bias)
        self._generator = None

    def reset_parameters(self) -> None:
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5), generator=self._generator)
        if self.bias is not None:
            limit = 1 / math.sqrt(self.in_features)
            nn.init.uniform_(self.bias, -limit, limit, generator=self._generator)


def relu_network(sizes: list[int], generator: torch.Generator | None) -> nn.Sequential:
    """A ReLU network whose input, hidden layers and output have the widths ``sizes``."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [Linear(inputs, outputs, generator), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class LandmarkEncoder(Calibrated):
    """A ReLU network from raw ``[N, L]`` landmark distances, −1 included, to points of a space.

    Args:
        num_landmarks: L.
        space: Where the points live.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of hidden layers.
        generator: What the first weights are drawn from. By default, torch's own.

    >>> from pyg_gmembed.spaces import Normed
    >>> landmark_dist = torch.rand(7, 32)
    >>> LandmarkEncoder(32, Normed(3)).calibrate(landmark_dist)(landmark_dist).shape
    torch.Size([7, 3])
    """

    centre: Tensor
    spread: Tensor
    whitening: Tensor | None  # [L, L], in front of the network
    shortcut: Tensor  # [L, F], past it
    output_scale: Tensor  # [F], behind it

    def __init__(
        self,
        num_landmarks: int,
        space: Space,
        hidden_channels: int = 128,
        num_layers: int = 2,
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.num_landmarks = as_count(num_landmarks, "num_landmarks")
        self.space = space
        self.hidden_channels = as_count(hidden_channels, "hidden_channels")
        self.num_layers = as_count(num_layers, "num_layers")
        hidden = [self.hidden_channels] * self.num_layers
        self.network = relu_network([self.num_landmarks, *hidden, space.num_floats], generator)
        self.register_buffer("centre", torch.zeros(num_landmarks))
        self.register_buffer("spread", torch.ones(()))
        for name in _START:
            self.register_buffer(name, None)

    def reset_parameters(self) -> None:
        """Draw new weights, and keep the calibration."""
        for module in self.network.modules():
            if isinstance(module, nn.Linear):
                module.reset_parameters()
        if self.whitening is not None:
            self._silence_network()

    def calibrate(self, landmark_dist: Tensor, from_landmarks: bool = True) -> Self:
        """Set the centre and scale of the input, once, from the whole table or a sample of it.

        Args:
            landmark_dist: ``[N, L]``.
            from_landmarks: Whether the first call also makes the points start from the landmarks.
                For mixtures and norms, the output is then a fixed linear map of the input, plus the
                network, which starts at 0. At order ∞, that map gives the landmarks' lower bound.
        """
        self._check_width(landmark_dist)
        rows = sample_rows(landmark_dist).view(-1, self.num_landmarks)
        known = rows >= 0
        centre = (rows * known).sum(0) / known.sum(0).clamp(min=1)
        spread = float((((rows - centre) * known).square().sum() / known.sum().clamp(min=1)).sqrt())
        self.centre.copy_(centre.to(self.centre.dtype))
        self.spread.fill_(spread or typical_distance(rows))
        if from_landmarks and not self._is_calibrated and self.space.flat_part is not None:
            x = (rows - centre) * known / float(self.spread)
            start = _landmark_start(x, self.space, float(self.spread) / typical_distance(rows))
            for name, value in zip(_START, start, strict=True):
                setattr(self, name, value.to(self.centre))
            self._silence_network()
        self._is_calibrated = True
        return self

    def raw(self, landmark_dist: Tensor) -> Tensor:
        """The ``[N, space.num_floats]`` numbers that the space turns into points."""
        self._check_width(landmark_dist)
        x = landmark_dist.to(self.centre.dtype)
        no_path = _NO_PATH if self.space.directed else 0  # elsewhere, −1 is mere padding
        x = ((x - self.centre) / self.spread).masked_fill(x < 0, no_path)
        if self.whitening is None:
            return self.network(x)
        return x @ self.shortcut + self.output_scale * self.network(x @ self.whitening)

    def forward(self, landmark_dist: Tensor) -> Points:
        """A point for each row of ``landmark_dist``."""
        is_learning = self.training and torch.is_grad_enabled()
        if is_learning and not self._is_calibrated and not torch.compiler.is_compiling():
            warn(
                f"This {type(self).__name__} is not calibrated, so it takes distances to be about "
                "1. Call its calibrate(data.landmark_dist) before training."
            )
        return self.space.project(self.raw(landmark_dist))

    def _silence_network(self) -> None:
        for parameter in self.network[-1].parameters():
            nn.init.zeros_(parameter)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        """A state has the start's buffers only if its encoder had them."""
        width, floats = self.num_landmarks, self.space.num_floats
        shapes = (width, width), (width, floats), (floats,)
        has_start = prefix + "whitening" in state_dict
        if prefix + "centre" in state_dict:
            for name, shape in zip(_START, shapes, strict=True):
                setattr(self, name, self.centre.new_zeros(shape) if has_start else None)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _check_width(self, landmark_dist: Tensor) -> None:
        if landmark_dist.shape[-1:] != (self.num_landmarks,):
            raise ValueError(
                f"The encoder takes {self.num_landmarks} landmark distances for each node, but got "
                f"shape {list(landmark_dist.shape)}."
            )


class ProbabilisticTransformer(LandmarkEncoder):
    """The encoder of Kratsios, Debarnot and Dokmanić (2023): landmark distances to mixtures.

    For other kinds of mixture, pass a `Mixture` to `LandmarkEncoder`.

    Args:
        num_landmarks: The number of columns of the input.
        num_components: How many Gaussians a mixture has.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of hidden layers.

    >>> landmark_dist = torch.rand(7, 32)
    >>> ProbabilisticTransformer(32, num_components=5).calibrate(landmark_dist)(landmark_dist)
    GaussianMixture(shape=[7], num_components=5, dim=1)
    """

    def __init__(
        self,
        num_landmarks: int,
        num_components: int = 5,
        hidden_channels: int = 128,
        num_layers: int = 2,
    ) -> None:
        super().__init__(num_landmarks, Mixture(num_components), hidden_channels, num_layers)


@torch.no_grad()
def _landmark_start(x: Tensor, space: Space, spread_in_units: float) -> tuple[Tensor, ...]:
    """`_START` for ``[N, L]`` landmark distances that are centred and divided by their spread."""
    assert space.flat_part is not None
    count, p = space.flat_part
    x = x.cpu()
    variance, axes = (part.flip(-1) for part in torch.linalg.eigh(x.T @ x / len(x)))
    variance = variance.clamp(min=_LEAST_VARIANCE * float(variance[0]) or 1.0)
    whitening = _NETWORK_SCALE * (axes * variance.rsqrt()) @ axes.T

    shortcut = x.new_zeros(x.size(1), space.num_floats)
    if p == math.inf:  # Fréchet's embedding
        shortcut[:, :count] = spread_in_units * torch.eye(x.size(1), count, device="cpu")
        if space.directed:  # the distance to a landmark falls along a path towards it
            shortcut[1::2] *= -1
    else:  # the principal components, mixed so that every coordinate has a share of each
        generator = torch.Generator().manual_seed(0)
        mixing = torch.linalg.qr(torch.randn(count, count, generator=generator, device="cpu"))[0]
        leading = (axes * variance**-_FLATTENING)[:, :count]
        shortcut[:, :count] = leading @ mixing[: leading.size(1)].to(x)
        rows = x[torch.randint(len(x), (2, _SAMPLE), generator=generator, device="cpu")]
        ends = torch.arange(2 * _SAMPLE, device="cpu").view(2, -1)
        small = 1e-2 * rows.flatten(0, 1) @ shortcut  # so that no components cross
        shortcut *= 1e-2 / (float(space.distance(space.project(small), ends).mean()) or 1.0)

    output_scale = x.new_full([space.num_floats], _NETWORK_SCALE)
    output_scale[count:] *= _WEIGHT_SCALE
    return whitening, shortcut, output_scale


@torch.no_grad()
@standard_settings()
def encode_rows(encoder: LandmarkEncoder, landmark_dist: Tensor) -> Tensor:
    """An encoder's raw numbers on the CPU. Equal rows give equal numbers, in any batch."""
    # A float32 product rounds a row by its place in the batch. A subclass may insist on it.
    exact = copy.deepcopy(encoder).cpu().eval()
    if type(exact).raw is LandmarkEncoder.raw:
        exact.double()
    out = torch.empty(len(landmark_dist), exact.space.num_floats)
    for rows, part in zip(landmark_dist.split(_CHUNK), out.split(_CHUNK), strict=True):
        part.copy_(exact.raw(rows.cpu()))
    return out


class LandmarkSetEncoder(nn.Module):
    """Encode whole graphs from any number of landmarks, in any order.

    Pooling over columns alone would give both ends of a path one point. So each graph first gets
    coordinates for its nodes and landmarks: the first ``num_axes`` axes of classical scaling on its
    landmark table. A network then sees a node's coordinates, and a mean over the landmarks of what
    it makes of each one's coordinates and distance.

    Args:
        space: Where the points live.
        hidden_channels: The width of what each landmark contributes.
        num_axes: The number of those coordinates.
        ties: What turns the axes of a symmetric graph: the numbering of its nodes, or with
            ``"structure"`` the order of its landmarks, so that the numbering does not count.
        generator: What the first weights are drawn from. By default, torch's own.

    >>> from pyg_gmembed.spaces import Mixture
    >>> path = torch.tensor([[0.0, 2.0], [1.0, 1.0], [2.0, 0.0]])
    >>> LandmarkSetEncoder(Mixture(5)).calibrate(path)(path)
    GaussianMixture(shape=[3], num_components=5, dim=1)
    """

    unit: Tensor

    def __init__(
        self,
        space: Space,
        hidden_channels: int = 64,
        num_axes: int = 8,
        *,
        ties: str = "index",
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        check_sizes(hidden_channels=hidden_channels, num_axes=num_axes)
        self.space = space
        self.num_axes = num_axes
        self.ties = ties
        self.landmark = Linear(num_axes + 2, hidden_channels, generator)
        sizes = [num_axes + hidden_channels, *[2 * hidden_channels] * 2, space.num_floats]
        self.network = relu_network(sizes, generator)
        self.shortcut = Linear(num_axes, space.num_floats, generator, bias=False)
        self.register_buffer("unit", torch.ones(()))

    def reset_parameters(self) -> None:
        """Draw new weights, and keep the calibration."""
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.reset_parameters()

    def calibrate(self, landmark_dist: Tensor) -> Self:
        """Set the unit of length, once, from a sample of the dataset's landmark distances."""
        self.unit.fill_(typical_distance(landmark_dist))
        return self

    def forward(self, landmark_dist: Tensor, batch: Tensor | None = None) -> Points:
        """A point for each row of ``landmark_dist``. ``batch`` gives each row's graph."""
        dist = landmark_dist.to(self.unit.dtype) / self.unit
        if dist.size(0) == 0:  # a graph without nodes has no axes
            return self.space.project(dist.new_empty(0, self.space.num_floats))
        known = landmark_dist >= 0
        batch = torch.zeros_like(dist[:, 0], dtype=torch.long) if batch is None else batch
        table, place = _by_graph(to_float64(dist.detach()), batch)
        node, landmark = classical_scaling(
            table, self.num_axes, tie_break=1e-5, by_position=self.ties == "index"
        )
        node = node[place].to(dist.dtype).to(dist.device)
        landmark = landmark.to(dist.dtype).to(dist.device)
        towards = landmark[batch] - node.unsqueeze(1)
        excess = dist - towards.norm(dim=-1)  # what the coordinates miss
        seen = self.landmark(torch.cat([towards, dist[..., None], excess[..., None]], -1)).relu()
        pooled = (seen * known[..., None]).sum(1) / known.sum(1, keepdim=True).clamp(min=1)
        return self.space.project(self.shortcut(node) + self.network(torch.cat([node, pooled], -1)))


def _by_graph(rows: Tensor, batch: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """``[G, N, L]`` padded with −1, and each row's place. ``to_dense_batch`` cannot be exported."""
    batch = batch.to(rows.device)
    graph, order = batch.sort(stable=True)
    rank = torch.arange(graph.size(0), device=rows.device) - torch.searchsorted(graph, graph)
    place = batch, torch.empty_like(rank).index_copy(0, order, rank)
    shape: Any = [(index.max() + 1).item() for index in place]
    for size in shape:
        torch._check(size >= 1)
    return rows.new_full((*shape, rows.size(1)), -1).index_put(place, rows), place
