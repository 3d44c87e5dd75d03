"""Finding an embedding's rows for a graph, or for a batch that was sampled from it."""

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_gmembed._graphs.edges import is_two_sided
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.hetero import from_pyg, node_counts
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.indices import as_nodes
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.pretraining._result import Pretrained

_SAMPLED_EDGES = 1024
_MAX_NEW_EDGES = 1 / 3  # link prediction hides only a few
_CHECKED_LANDMARKS = 8
_CURE = "For several graphs, pass one encoder that was pretrained on them."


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
