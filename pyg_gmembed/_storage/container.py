"""safetensors files with a kind, a version, a checksum and a JSON header. Nothing is unpickled."""

import json
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from pyg_gmembed._support.atomic import replacing


def _checksum(version: int, header: str, tensors: dict[str, Tensor]) -> str:
    total = zlib.crc32(header.encode())
    if version > 1:
        layout = [[name, str(t.dtype), list(t.shape)] for name, t in sorted(tensors.items())]
        total = zlib.crc32(json.dumps(layout).encode(), total)
    for name in sorted(tensors):
        if tensors[name].numel():
            total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def write(
    path: str | PathLike[str], kind: str, version: int, header: Any, tensors: dict[str, Tensor]
) -> None:
    own = {}
    seen = set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        address = tensor.untyped_storage().data_ptr()
        own[name] = tensor.clone() if address in seen else tensor  # safetensors refuses shared ones
        seen.add(address)
    text = json.dumps(header)
    metadata = {"format": f"pyg_gmembed {kind}", "version": str(version), "header": text}
    with replacing(path) as draft:
        try:
            save_file(own, draft, {**metadata, "crc32": _checksum(version, text, own)})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error


def read(path: str | PathLike[str], kind: str, version: int) -> tuple[Any, dict[str, Tensor]]:
    Path(path).open("rb").close()  # for Python's own errors about the path
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"pyg_gmembed {kind}":
                raise ValueError(
                    f"{path} is not a pyg_gmembed {kind}, but another safetensors file."
                )
            if (found := metadata.get("version")) not in [str(v + 1) for v in range(version)]:
                raise ValueError(
                    f"{path} has format version {found}, and this release reads up to {version}. "
                    "Upgrade pyg_gmembed."
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is cut off, or is not a pyg_gmembed {kind} ({error}).") from None
    if metadata.get("crc32") != _checksum(int(found), metadata.get("header", ""), tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match.")
    return json.loads(metadata["header"]), tensors


def plain(value: Any) -> Any:
    """A value as it comes back from a header."""
    return json.loads(json.dumps(value))
