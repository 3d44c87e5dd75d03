"""Attaching node features to a graph."""

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data


def attach(data: Data, value: Tensor, attr_name: str | None) -> Data:
    """Store ``value`` under ``attr_name``, or append it to ``x`` if that is None."""
    if attr_name is None:
        attr_name = "x"
        if data.x is not None:
            x = data.x.to_dense() if data.x.layout != torch.strided else data.x
            dtype = torch.promote_types(x.dtype, value.dtype)
            x = x.unsqueeze(-1) if x.dim() == 1 else x
            value = torch.cat([x.to(dtype), value.to(x.device, dtype)], -1)
    data[attr_name] = value
    if isinstance(data, Batch) and hasattr(data, "_slice_dict"):  # so that it splits up again
        data._slice_dict = {**data._slice_dict, attr_name: data.ptr.cpu()}
        data._inc_dict = {**data._inc_dict, attr_name: torch.zeros(data.num_graphs).long()}
    return data


def device_of(data: Data) -> torch.device:
    tensors = (value for value in data.to_dict().values() if isinstance(value, Tensor))
    return next((tensor.device for tensor in tensors), torch.device("cpu"))
