"""The distances of labelled links, each without its own edge."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed._support.checks import as_nodes, as_pairs
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.io.graph import LENGTH_ATTR, typed_pairs
from pyg_gmembed.transforms.attach import check_attr_name, full_repr, is_sampled, mark_slices_like

_PREFIXES = ("", "pos_", "neg_")
_EXPECTED_PAIRS = 500_000  # an index is built if it costs less than their searches


@functional_transform("add_link_distances")
class AddLinkDistances(BaseTransform):
    """Add ``[P]``: the distance of each pair in ``edge_label_index``, with its own edge left out.

    With that edge, every training link would have the distance 1, and no test link would. SEAL and
    distance encoding leave it out too. A pair that no other path joins gets −1. Other labelled
    edges stay in the graph, so it must not have those that you validate or test on.

    The input is a graph, a `Batch`, or with ``distances`` a batch of a link loader. In a
    ``HeteroData``, each edge type with labelled links gets its own. Paths there take edges of every
    type, but none between the pair's own ends.

    Args:
        distances: Those of the graph that a loader samples from, in which ``n_id`` finds the
            nodes. Their index is built now if it pays, so that loader workers share it.
        attr_name: Where the float32 distances go. Those of ``pos_edge_label_index`` and
            ``neg_edge_label_index`` get the same prefix.
        length_attr: The edges' lengths, where ``distances`` are not given.
        directed: Whether edges are one-way, as in `GraphDistances`, where ``distances`` are not
            given. An arc back from a pair's second node is then no part of its own edge.

    >>> ring = Data(edge_index=torch.tensor([[0, 1, 2, 3, 3], [1, 2, 3, 0, 4]]), num_nodes=5)
    >>> ring.edge_label_index = torch.tensor([[0, 0, 3], [1, 2, 4]])
    >>> AddLinkDistances()(ring).edge_label_dist
    tensor([ 3.,  2., -1.])
    """

    def __init__(
        self,
        distances: GraphDistances | None = None,
        attr_name: str = "edge_label_dist",
        *,
        length_attr: str | None = LENGTH_ATTR,
        directed: bool | None = None,
    ) -> None:
        if not isinstance(distances, GraphDistances | None):
            raise TypeError("'distances' must be GraphDistances(data), as an edge is left out.")
        if attr_name is None:
            raise ValueError("'attr_name' cannot be None: a link's distance has no place in 'x'.")
        check_attr_name(attr_name)
        self.distances = distances
        self.attr_name = attr_name
        self.length_attr = length_attr
        self.directed = directed
        if distances is not None:
            distances.expect(_EXPECTED_PAIRS * distances.pair_cost())

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        kinds = data.edge_types if isinstance(data, HeteroData) else [None]
        stores = dict(zip(kinds, data.edge_stores, strict=True))
        labelled = [(k, p) for k in kinds for p in _PREFIXES if p + "edge_label_index" in stores[k]]
        if not labelled:
            raise ValueError("There is no 'edge_label_index'. RandomLinkSplit adds one.")
        if self.distances is None and is_sampled(data):
            raise ValueError(
                "This is a sampled batch, whose own paths are not the graph's. Use "
                "AddLinkDistances(distances=GraphDistances(train_data))."
            )
        exact = self.distances or GraphDistances(data, self.length_attr, self.directed)
        for kind, prefix in labelled:
            links = stores[kind][prefix + "edge_label_index"]
            ends = self._ends(data, kind, links, exact).contiguous().numpy()
            dist = torch.from_numpy(exact.methods.without_own_arc(*ends)).nan_to_num(posinf=-1)
            stores[kind][prefix + self.attr_name] = dist.float().to(links.device)
            mark_slices_like(data, kind, prefix + self.attr_name, prefix + "edge_label_index")
        return data

    def _ends(self, data: Any, kind: Any, links: Tensor, exact: GraphDistances) -> Tensor:
        """The links in the numbers of the graph that is searched."""
        links = as_pairs(links, 2**62, "edge_label_index")
        sides = [data, data] if kind is None else [data[kind[0]], data[kind[2]]]
        if self.distances is not None and all("n_id" in side for side in sides):
            rows = (as_nodes(links[k], sides[k].num_nodes, "edge_label_index") for k in range(2))
            links = torch.stack([s.n_id.cpu()[own] for s, own in zip(sides, rows, strict=True)])
        elif self.distances is not None and data.num_nodes != exact.num_nodes:
            raise ValueError(
                f"There are {data.num_nodes} nodes, unlike in {exact}, and no 'n_id' to find them "
                "by. Set data.n_id = torch.arange(data.num_nodes) before making the loader."
            )
        if kind is None and not exact.node_types:
            return as_pairs(links, exact.num_nodes, "edge_label_index")
        return typed_pairs(links, kind or _two_sides(exact), exact.node_types)

    def __repr__(self) -> str:
        return full_repr(self, vars(self).items())


def _two_sides(exact: GraphDistances) -> tuple[str, str, str]:
    """The links of a graph with ``x_s`` and ``x_t`` lead from one side to the other."""
    sides = list(exact.node_types or ())
    return sides[0], "edge_label_index", sides[-1]
