"""Attaching node features to a graph."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData


def attach(data: Data | HeteroData, value: Tensor, attr_name: str | None) -> Data | HeteroData:
    """Store ``value`` under ``attr_name``, or append it to ``x`` if that is None.

    The node types of a `HeteroData` take its rows in turn.
    """
    stores = data.node_stores
    parts = [value] if len(stores) == 1 else value.split([store.num_nodes for store in stores])
    for store, rows in zip(stores, parts, strict=True):
        store[attr_name or "x"] = rows if attr_name else _appended(store.get("x"), rows)
        if isinstance(data, Batch) and hasattr(data, "_slice_dict"):  # so that it splits up again
            place = store._key, attr_name or "x"
            data._slice_dict = _with(data._slice_dict, *place, store.ptr.cpu())
            data._inc_dict = _with(data._inc_dict, *place, torch.zeros(data.num_graphs).long())
    return data


def _appended(x: Tensor | None, value: Tensor) -> Tensor:
    if x is None:
        return value
    x = x.to_dense() if x.layout != torch.strided else x
    dtype = torch.promote_types(x.dtype, value.dtype)
    x = x.unsqueeze(-1) if x.dim() == 1 else x
    return torch.cat([x.to(dtype), value.to(x.device, dtype)], -1)


def _with(entries: dict[Any, Any], node_type: str | None, name: str, value: Tensor) -> Any:
    """A copy, as a transform's input shares the original."""
    if node_type is None:
        return {**entries, name: value}
    return {**entries, node_type: {**entries.get(node_type, {}), name: value}}


def batch_of(data: Batch) -> Tensor:
    """Each node's graph, on the CPU."""
    return torch.cat([store.batch for store in data.node_stores]).cpu()


def device_of(data: Data | HeteroData) -> torch.device:
    values = (value for store in data.stores for value in store.values())
    return next((v.device for v in values if isinstance(v, Tensor)), torch.device("cpu"))
