"""The container of all saved files, which docs/formats.md describes.

It is safetensors with a kind, a version, a checksum and a JSON header. Nothing is unpickled.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from pyg_gmembed._support import _migrate
from pyg_gmembed._support.files import replacing


def _checksum(kind: str, version: int, header: str, tensors: dict[str, Tensor]) -> str:
    total = zlib.crc32(header.encode())
    if _migrate.checksum_covers_layout(kind, version):
        layout = [[name, str(t.dtype), list(t.shape)] for name, t in sorted(tensors.items())]
        total = zlib.crc32(json.dumps(layout).encode(), total)
    for name in sorted(tensors):
        if tensors[name].numel():
            total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def write(path: str | PathLike[str], kind: str, header: Any, tensors: dict[str, Tensor]) -> None:
    version = _migrate.current_version(kind)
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
            save_file(own, draft, {**metadata, "crc32": _checksum(kind, version, text, own)})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error


def is_saved(path: str | PathLike[str]) -> bool:
    """Whether a file is named as ours are, or starts as they do. A pipe is left unread."""
    if Path(path).suffix == ".gmembed":
        return True
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(9)[5:] == b"\0\0\0{"


def holds(path: str | PathLike[str], kind: str) -> bool:
    """Whether a file says that it is of this kind."""
    with suppress(OSError, SafetensorError), safe_open(path, "pt", backend="pread") as file:
        return (file.metadata() or {}).get("format") == f"pyg_gmembed {kind}"
    return False


def read(path: str | PathLike[str], kind: str) -> tuple[Any, dict[str, Tensor]]:
    """The header and tensors in today's format."""
    version = _migrate.current_version(kind)
    Path(path).open("rb").close()  # the library's own errors name no file
    try:
        # Through one descriptor, as another process may replace the file.
        with safe_open(path, "pt", backend="pread") as file:
            metadata = file.metadata() or {}
            # A clone lies in torch's own, aligned memory.
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    except SafetensorError as error:
        raise ValueError(f"{path} is cut off, or is not a pyg_gmembed file ({error}).") from None
    if metadata.get("format") != f"pyg_gmembed {kind}":
        raise ValueError(f"{path} is not a pyg_gmembed {kind}, but another safetensors file.")
    if (found := metadata.get("version")) not in [str(v + 1) for v in range(version)]:
        raise ValueError(
            f"{path} has format version {found}, and this release reads up to {version}. "
            "Upgrade pyg_gmembed."
        )
    if metadata.get("crc32") != _checksum(kind, int(found), metadata.get("header", ""), tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match.")
    with expecting(path, kind):
        return _migrate.upgraded(kind, int(found), json.loads(metadata["header"]), tensors)


@contextmanager
def expecting(path: str | PathLike[str], kind: str) -> Iterator[None]:
    """Blame the file for a part that is missing, or has the wrong type or shape."""
    try:
        yield
    except (LookupError, TypeError, RuntimeError, UnicodeError, AttributeError) as error:
        raise ValueError(f"{path} does not hold a whole {kind} ({error!r}).") from None


def plain(value: Any) -> Any:
    """A value as it comes back from a header."""
    return json.loads(json.dumps(value))
