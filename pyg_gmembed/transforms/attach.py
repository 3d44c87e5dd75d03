"""Attaching node features to a whole graph or a batch of them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from pyg_gmembed.io.convert import is_two_sided

_MARKS_OF_SAMPLING = ("input_id", "e_id", "num_sampled_nodes", "node_norm", "root_n_id")


def check_attr_name(attr_name: str | None) -> None:
    if attr_name is not None and ("index" in attr_name or "batch" in attr_name):
        raise ValueError(f"PyG would add offsets to '{attr_name}' in a batch: rename it.")


def attach(data: Data | HeteroData, value: Tensor, attr_name: str | None) -> Data | HeteroData:
    """Store ``value`` under ``attr_name``, or append it to ``x`` if that is None.

    The node types of a `HeteroData` take its rows in turn. So do the sides of a graph with ``x_s``
    and ``x_t``, under names with those endings.
    """
    if is_two_sided(data):
        parts = value.split([len(data.x_s), len(data.x_t)])
        for side, rows in zip(("_s", "_t"), parts, strict=True):
            name = (attr_name or "x") + side
            data[name] = rows if attr_name else _appended(data[name], rows)
            mark_slices_like(data, None, name, "x" + side)
        return data
    stores = data.node_stores
    parts = [value] if len(stores) == 1 else value.split([store.num_nodes for store in stores])
    node_types = data.node_types if isinstance(data, HeteroData) else [None]
    for node_type, store, rows in zip(node_types, stores, parts, strict=True):
        store[attr_name or "x"] = rows if attr_name else _appended(store.get("x"), rows)
        if _can_split(data):
            mark_slices(data, node_type, attr_name or "x", store.ptr)
    return data


def attached(data: Data | HeteroData, name: str) -> Tensor:
    """What `attach` stored, as one tensor."""
    if is_two_sided(data):
        return torch.cat([data[name + "_s"], data[name + "_t"]])
    return torch.cat([store[name] for store in data.node_stores])


def _can_split(data: Any) -> bool:
    return isinstance(data, Batch) and hasattr(data, "_slice_dict")


def mark_slices_like(data: Any, kind: Any, name: str, model: str) -> None:
    """`mark_slices` for an attribute that has a row for each entry of a ``model``."""
    if _can_split(data):
        known = data._slice_dict if kind is None else data._slice_dict[kind]
        if model in known:
            mark_slices(data, kind, name, known[model])


def mark_slices(
    data: Any, node_type: str | None, name: str, limits: Tensor, offsets: Tensor | None = None
) -> None:
    """Tell a `Batch` each graph's part of a new attribute, so that it splits up again.

    PyG has no public way to do so. Without this, ``to_data_list`` drops the attribute in silence,
    and splitting the batch to collate it anew takes up to ten times as long as a transform.
    """
    if _can_split(data):
        offsets = torch.zeros(len(limits) - 1, dtype=torch.long) if offsets is None else offsets
        data._slice_dict = _with(data._slice_dict, node_type, name, limits.cpu())
        data._inc_dict = _with(data._inc_dict, node_type, name, offsets.cpu())


def _appended(x: Tensor | None, value: Tensor) -> Tensor:
    if x is None:
        return value
    x = x.to_dense() if x.layout != torch.strided else x
    if x.dim() > 2:
        raise ValueError(f"Nothing can be appended to an 'x' of shape {list(x.shape)}: flatten it.")
    dtype = torch.promote_types(x.dtype, value.dtype)
    x = x.unsqueeze(-1) if x.dim() == 1 else x
    return torch.cat([x.to(dtype), value.to(x.device, dtype)], -1)


def _with(entries: dict[Any, Any], node_type: str | None, name: str, value: Tensor) -> Any:
    """A copy of ``entries`` with one more, as a transform's input shares the original."""
    if node_type is None:
        return {**entries, name: value}
    return {**entries, node_type: {**entries.get(node_type, {}), name: value}}


def batch_of(data: Batch) -> Tensor:
    """Each node's graph, on the CPU."""
    if is_two_sided(data):
        sizes = (data._slice_dict[name].diff() for name in ("x_s", "x_t"))
        return torch.cat([torch.repeat_interleave(own) for own in sizes])
    return torch.cat([store.batch for store in data.node_stores]).cpu()


def full_repr(transform: object, settings: Iterable[tuple[str, Any]]) -> str:
    """PyG notices a stale ``pre_transform`` cache only by a ``repr`` that has every setting."""
    listed = ", ".join(f"{name}={value!r}" for name, value in settings)
    return f"{type(transform).__name__}({listed})"


def device_of(data: Data | HeteroData) -> torch.device:
    values = (value for store in data.stores for value in store.values())
    return next((v.device for v in values if isinstance(v, Tensor)), torch.device("cpu"))


def has_marks_of_sampling(data: Any) -> bool:
    return any(mark in store for store in data.stores for mark in _MARKS_OF_SAMPLING)


def is_sampled(data: Any) -> bool:
    """Also for the loaders that leave no marks, as far as other attributes tell."""
    if has_marks_of_sampling(data):
        return True
    if isinstance(data, HeteroData):
        return False
    if (table := data.get("landmark_dist")) is not None:  # a whole graph holds its own landmarks
        lacks_landmark = (table > 0).any(0) & ~(table == 0).any(0)
        if lacks_landmark.any():
            return True
    if "n_id" not in data:
        return False
    whole = torch.arange(len(data.n_id), device=data.n_id.device)
    return not torch.equal(data.n_id, whole - data.ptr[data.batch] if "ptr" in data else whole)


def require_whole(data: Any, transform: object) -> None:
    if has_marks_of_sampling(data):
        raise ValueError(
            "This is a sampled batch, whose own paths are not the graph's. Apply "
            f"{type(transform).__name__} to the whole graph, before making the loader."
        )
