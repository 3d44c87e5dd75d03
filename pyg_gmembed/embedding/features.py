"""Vectors for nodes and pairs, whose columns keep their meaning when the graph changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from pyg_gmembed._kernels import hashing
from pyg_gmembed._support.checks import Nodes
from pyg_gmembed._support.devices import standard_settings
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.linalg import cross_product, normalize_
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances.adjacency import Neighborhoods
from pyg_gmembed.distances.lookup import NodeLookup, is_named, node_index
from pyg_gmembed.embedding.state import EmbeddingState
from pyg_gmembed.io.graph import typed_pairs
from pyg_gmembed.io.names import NodeNames
from pyg_gmembed.mixture import GaussianMixture, quantile_features
from pyg_gmembed.spaces import Mixture

if TYPE_CHECKING:
    import pandas


_FEW_NODES = 0.01  # as a share of all

_FILLING_HOPS = 8
_FITTED_NODES = 1 << 15

_PAIR_COLUMNS = """
estimate mixture_distance mixture_cosine across_components smaller_component lower_degree
higher_degree adamic_adar walk_2 walk_3 walk_4 walk_5_to_10 attribute_cosine source_out_degree
target_out_degree source_in_degree target_in_degree directed_paths reverse_arc feature_cosine
""".split()  # noqa: SIM905

_MAX_COLUMNS = 128
_MAX_QUANTILES = 32
_WHITENING = 1 / 3  # each axis is divided by this power of its variance; ½ would equalise them
_LEAST_VARIANCE = 1e-4  # as a share of the largest
_FLOOR = 0.01  # keeps the logarithm of a distance finite at 0
_CHUNK = 1 << 16


def new_indices(old: EmbeddingState, names: Sequence[str] | None, num_nodes: int) -> Tensor:
    """Each old node's index in the new graph, or −1. Nodes without names go by their indices."""
    indices = torch.arange(len(old.raw))
    if old.graph.names is None and names is None:
        return indices.masked_fill(indices >= num_nodes, -1)
    index = {str(name): k for k, name in enumerate(names or range(num_nodes))}
    found = torch.tensor([index.get(str(name), -1) for name in old.graph.names or indices.tolist()])
    if (found < 0).all():
        new_name, old_name = next(iter(index), ""), (old.graph.names or ["0"])[0]
        raise ValueError(
            "No node of the graph has the name of one in the embedding. The graph's names look "
            f"like {new_name!r}, and the embedding's like {old_name!r}."
        )
    return found


def inverted(new_index: Tensor, num_nodes: int) -> Tensor:
    """Each node's index in the old graph, or −1, from the `new_indices` of the old nodes."""
    kept = (new_index >= 0).nonzero().view(-1)
    return torch.full([num_nodes], -1).index_put_((new_index[kept],), kept)


def require_all(old: EmbeddingState, new_index: Tensor, function: str) -> None:
    """Refuse a graph that lacks an old node, as `extend` keeps them all."""
    if (new_index < 0).any():
        rows = " If it has only the new rows, pass append=True, or --append." * (function != "fit")
        raise ValueError(
            f"{lacking(old, new_index)} Use {advice(function)}, if they are gone.{rows}"
        )


def warn_of_lost_nodes(old: EmbeddingState, new_index: Tensor) -> None:
    """Say so if ``init=`` leaves out more than a few of the old nodes."""
    if (new_index < 0).float().mean() > _FEW_NODES:
        warn(f"{lacking(old, new_index)} They are left out.")


def lacking(old: EmbeddingState, new_index: Tensor) -> str:
    """A sentence on the old nodes that a changed graph does not have."""
    missing = (new_index < 0).nonzero().view(-1).tolist()
    name = old.graph.names[missing[0]] if old.graph.names else str(missing[0])
    return (
        f"The new graph lacks {len(missing)} of the {len(new_index)} old nodes, such as {name!r}."
    )


def advice(function: str) -> str:
    """How to train on from an old result, in Python and with the command."""
    return f"{function}(graph, init=embedding), or 'gmembed {function} --init'"


def aligned(x: Tensor, old: Tensor, old_index: Tensor, graph: Neighborhoods) -> Tensor:
    """Fresh rows ``x``, in the columns of ``old``. ``old_index`` is −1 for new nodes.

    An orthogonal Procrustes fit serves the whole graph. It cannot serve a region whose old rows had
    axes of their own, as another component's did. So each node adds what its neighbours still lack.
    """
    is_known = old_index >= 0
    known = is_known.nonzero().view(-1)
    sample = known[:: len(known) // _FITTED_NODES + 1]
    source, target = x[sample], old[old_index[sample]]
    centre, old_centre = source.mean(0), target.mean(0)
    left, _, right = torch.linalg.svd(cross_product(source - centre, target - old_centre), False)
    rotation = (left @ right).float()
    result = torch.addmm(old_centre - centre @ rotation, x, rotation)

    lack = old[old_index].sub_(result).mul_(is_known[:, None])
    share = graph.mean(is_known[:, None].float())
    is_alone = (graph.degree == 0) & is_known  # no neighbour can correct these
    result[is_alone] = old[old_index[is_alone]]
    return result.add_(graph.mean(lack).div_(share.masked_fill_(share == 0, 1)))


def with_old_rows(x: Tensor, old: Tensor, old_index: Tensor) -> Tensor:
    return old[old_index].where(old_index[:, None] >= 0, x)


def filled(old: Tensor, old_index: Tensor, graph: Neighborhoods, otherwise: Tensor) -> Tensor:
    """New nodes get the mean of their neighbours, for some hops out from the old ones."""
    is_done = old_index >= 0
    x = old[old_index].mul_(is_done[:, None])
    for _ in range(_FILLING_HOPS):
        rest = (~is_done).nonzero().view(-1)
        around = Neighborhoods(graph.matrix[rest.numpy()])
        share = around.mean(is_done[:, None].float())
        is_reached = share.view(-1) > 0
        if not is_reached.any():
            break
        x[rest[is_reached]] = (around.mean(x) / share)[is_reached]
        is_done[rest[is_reached]] = True
    x[~is_done] = otherwise.expand_as(x)[~is_done]
    return x


@standard_settings()
def node_features(
    state: EmbeddingState, smoothed: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """``[N, F]``, in centred columns, and in rows whose mean squared length is 1."""
    if state.features is not None:
        return state.features
    x = _read_out(state)
    sizes = state.component.bincount()
    sums = torch.zeros(len(sizes), x.size(1), dtype=torch.float64)
    for rows, owner in zip(x.split(_CHUNK), state.component.split(_CHUNK), strict=True):
        sums.index_add_(0, owner, rows.double())
    centres = (sums / sizes[:, None]).to(x.dtype)
    x = (x - centres[state.component]).float()

    x = _whitened(x if smoothed is None else smoothed(x))
    normalize_(x)
    if len(sizes) > 1:
        x += _component_centres(sizes, x.size(1))[state.component]
        normalize_(x)
    return x


def with_features_of(
    old: EmbeddingState, state: EmbeddingState, distances: Distances, keeps_rows: bool
) -> EmbeddingState:
    """After a warm start, features whose columns mean what they did."""
    old_index = inverted(new_indices(old, distances.names, len(state.raw)), len(state.raw))
    fresh, before, graph = node_features(state), node_features(old), distances.neighborhoods
    x = aligned(fresh, before, old_index, graph)
    if keeps_rows:  # a placed point is less exact than a trained one, so neighbours have a say
        x = with_old_rows(x.lerp(filled(before, old_index, graph, x), 0.5), before, old_index)
    return replace(state, features=x)


def _read_out(state: EmbeddingState) -> Tensor:
    """Raw numbers, unless they depend on an order of components that the distance ignores."""
    space = state.decoder.space
    if isinstance(space, Mixture) and space.gap and state.point_shapes is None:
        return state.raw[:, :-1] if space.weights == "learned" else state.raw  # one is unused
    if isinstance(points := state.points, GaussianMixture):
        return quantile_features(points, min(max(_MAX_COLUMNS // points.dim, 2), _MAX_QUANTILES))
    return state.raw


def _whitened(x: Tensor) -> Tensor:
    """Shrink the few axes that far pairs stretch, as a regularised model would see only those."""
    covariance = sum(rows.T @ rows for rows in map(Tensor.double, x.split(_CHUNK)))
    variance, axes = torch.linalg.eigh(covariance)
    if not variance[-1] > 0:
        return x[:, :_MAX_COLUMNS].contiguous()
    scaled = axes * (variance / variance[-1]).clamp(min=_LEAST_VARIANCE) ** -_WHITENING
    if x.size(1) <= _MAX_COLUMNS:
        return x @ (scaled @ axes.T).float()  # rotated back, as the axes' signs are arbitrary
    signs = axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return x @ (scaled * signs)[:, -_MAX_COLUMNS:].float()


def _component_centres(sizes: Tensor, width: int) -> Tensor:
    """Components lie anywhere, so each gets a corner of a cube, which tells its nodes apart.

    The largest stays at the origin. So do isolated nodes, about which the graph says nothing.
    """
    bits = hashing.priorities(np.arange(len(sizes) * width), 0) >> 20 & 1
    corners = torch.from_numpy(2 * bits.astype(np.float32) - 1).view(-1, width) / width**0.5
    corners[sizes.argmax()] = 0
    corners[sizes == 1] = 0
    return corners


def by_node_type(state: EmbeddingState, x: Tensor) -> Tensor | dict[str, Tensor]:
    """A copy of ``[N, F]`` rows, which for a ``HeteroData`` is split by node type."""
    counts = state.graph.node_types
    if counts is None:
        return x.clone()
    return dict(zip(counts, x.clone().split(list(counts.values())), strict=True))


def as_frame(names: NodeNames, x: Tensor) -> pandas.DataFrame:
    import pandas

    columns = [f"features_{k + 1}" for k in range(x.size(1))]
    return pandas.DataFrame(x.numpy(), node_index(names), columns, copy=True)


def pairs_of_type(
    state: EmbeddingState, lookup: NodeLookup, pairs: Nodes, edge_type: tuple[str, str, str] | None
) -> Tensor:
    """Checked ``[2, P]`` pairs, in the numbers of the whole graph. Names say their type."""
    ends = lookup.pairs(pairs, "edge_label_index")
    if (edge_type is None and state.graph.node_types is None) or is_named(pairs):
        return ends
    return typed_pairs(ends, edge_type, state.graph.node_types)


@standard_settings()
def pair_features(state: EmbeddingState, x: Tensor, ends: Tensor) -> Tensor:
    """The columns that `Embedding.pair_features` lists, from the node features ``x``."""
    return torch.cat([_columns(state, x, part) for part in ends.split(_CHUNK, 1)])


def pair_frame(x: Tensor, pairs: Nodes) -> pandas.DataFrame:
    """The first columns of `_PAIR_COLUMNS`, on the index of ``pairs`` if that is a table."""
    import pandas

    index = pairs.index if isinstance(pairs, pandas.DataFrame) else None
    return pandas.DataFrame(x.numpy(), index, _PAIR_COLUMNS[: x.size(1)])


def _columns(state: EmbeddingState, x: Tensor, ends: Tensor) -> Tensor:
    share = 1 / (1 + state.decoder.unit / state.estimate(ends))
    first, second = x[ends]
    component = state.component[ends]
    is_split = component[0] != component[1]
    columns = [
        (share + _FLOOR).log(),
        ((first - second).norm(dim=1) + _FLOOR).log(),
        cosine_similarity(first, second),
        is_split,
        is_split * state.component.bincount()[component].amin(0).log(),
    ]
    return torch.stack([column.float() for column in columns], 1)
