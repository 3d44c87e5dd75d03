"""Saved files: their container, and the embedding's, which docs/formats.md describes.

Each is safetensors with a kind, a version, a checksum and a JSON header. Nothing is unpickled.
"""

import copy
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from pyg_gmembed._support.devices import on_cpu
from pyg_gmembed._support.files import replacing
from pyg_gmembed._support.state import State, prefixed, under
from pyg_gmembed.distances.bounds import AnswerRule, LandmarkTable
from pyg_gmembed.embedding import _migrate
from pyg_gmembed.embedding.state import EmbeddingState, GraphRecord, History
from pyg_gmembed.io.names import Names
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder, ProbabilisticTransformer
from pyg_gmembed.spaces import BUILT_IN, Space

_SPACES = {f"pyg_gmembed.{kind.__name__}": kind for kind in BUILT_IN}
_ENCODERS = (LandmarkEncoder, ProbabilisticTransformer)


def _checksum(version: int, header: str, tensors: dict[str, Tensor]) -> str:
    total = zlib.crc32(header.encode())
    if _migrate.checksum_covers_layout(version):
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
            save_file(own, draft, {**metadata, "crc32": _checksum(version, text, own)})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error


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
        raise ValueError(f"{path} is cut off, or is not a pyg_gmembed {kind} ({error}).") from None
    if metadata.get("format") != f"pyg_gmembed {kind}":
        raise ValueError(f"{path} is not a pyg_gmembed {kind}, but another safetensors file.")
    if (found := metadata.get("version")) not in [str(v + 1) for v in range(version)]:
        raise ValueError(
            f"{path} has format version {found}, and this release reads up to {version}. "
            "Upgrade pyg_gmembed."
        )
    if metadata.get("crc32") != _checksum(int(found), metadata.get("header", ""), tensors):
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


def describe_space(space: Space) -> dict[str, Any]:
    kind = type(space)
    name = f"pyg_gmembed.{kind.__name__}" if kind in _SPACES.values() else kind.__name__
    return {"space": name, "space_config": space.config()}


def describe_model(encoder: LandmarkEncoder | None, decoder: DistanceDecoder) -> dict[str, Any]:
    return {
        **describe_space(decoder.space),
        "encoder": None if encoder is None else _describe_encoder(encoder),
        "learns_alpha": decoder.log_alpha.requires_grad,
    }


def _describe_encoder(encoder: LandmarkEncoder) -> dict[str, Any]:
    return {
        "own_class": None if type(encoder) in _ENCODERS else type(encoder).__name__,
        "hidden_channels": encoder.hidden_channels,
        "num_layers": encoder.num_layers,
    }


@on_cpu()
def write_embedding(
    state: EmbeddingState,
    path: str | PathLike[str],
    bounds: bool,
    pretrained: dict[str, Any] | None = None,
) -> None:
    """``pretrained`` is what a result of `pretrain` keeps beside its embedding."""
    if type(state.decoder) is not DistanceDecoder:
        name = type(state.decoder).__name__
        raise TypeError(f"A file can hold a DistanceDecoder, but not its subclass {name}.")
    header = describe_model(state.encoder, state.decoder) | {"point_shapes": state.point_shapes}
    tensors = {"raw": state.raw, "rule": torch.tensor(state.rule, dtype=torch.float64)}
    parts: dict[str, Any] = (
        state.graph._asdict() | state.history._asdict() | {"features": state.features}
    )
    for name, value in (parts | prefixed("pretrained", pretrained or {})).items():
        section: dict[str, Any] = tensors if isinstance(value, Tensor) else header
        section[name] = value
    del header["names"]  # they go in tensors, as the header holds at most 100 MB
    if (names := state.graph.names) is not None:
        header |= {"id_types": names.id_types, "headings": names.headings}
        encoded = [name.encode(errors="surrogatepass") for name in names]
        tensors["name_bytes"] = torch.from_numpy(np.frombuffer(b"".join(encoded), np.uint8).copy())
        tensors["name_lengths"] = torch.tensor(list(map(len, encoded)), dtype=torch.int32)
    tensors |= (state.landmarks if bounds else replace(state.landmarks, dist=None)).state_dict()
    tensors |= prefixed("decoder", state.decoder.state_dict())
    tensors |= prefixed("encoder", {} if state.encoder is None else state.encoder.state_dict())
    write(path, "embedding", header, tensors)


def read_embedding(
    path: str | PathLike[str], space: Space | type[Space] | None, encoder: LandmarkEncoder | None
) -> tuple[EmbeddingState, dict[str, Any]]:
    """The reverse of `write_embedding`."""
    header, tensors = read(path, "embedding")
    with expecting(path, "embedding"):
        _check_arrays(tensors)
        # Sizes from the file are tried without memory first, against the weights that it holds.
        with torch.device("meta"):
            _load_model(header, tensors, space, encoder)
        encoder, decoder = _load_model(header, tensors, space, encoder)
        found = header | tensors | {"names": _names(header, tensors)}
        *factors, rounds = tensors["rule"].tolist()
        state = EmbeddingState(
            raw=tensors["raw"],
            decoder=decoder,
            landmarks=LandmarkTable.from_state_dict(tensors),
            graph=GraphRecord(*(found[name] for name in GraphRecord._fields)),
            history=History(*(found[name] for name in History._fields)),
            encoder=encoder,
            rule=AnswerRule(*factors)._replace(rounds=bool(rounds)),
            point_shapes=header["point_shapes"],
            features=tensors.get("features"),
        )
        if state.graph.node_types is not None:
            state.raw.split(list(state.graph.node_types.values()))  # fails unless they add up
        if state.point_shapes is not None:
            _ = state.points  # fails unless the shapes fill a row
    return state, under("pretrained", found)


def _check_arrays(tensors: State) -> None:
    """The kernels trust these types, shapes and indices."""
    count = len(tensors["raw"])
    components, width = tensors["landmarks"].shape
    layouts: dict[str, tuple[Any, tuple[int, ...]]] = {
        "raw": ("float", (count, tensors["raw"].size(1))),
        "landmarks": ("int64", (components, width)),
        "component": ("int32", (count,)),
        "refined": ("bool", (count,)),
        "losses": ("float", (tensors["losses"].numel(),)),
        "table": (("int", "float32"), (count, width)),
        "scale": ("float32", (components,)),
        "least": ("float64", ()),
        "slack": ("float64", ()),
        "directed_table": ("bool", ()),
        "zone_slack": ("float32", (count,)),
        "rule": ("float64", (len(AnswerRule._fields),)),
    }
    if "features" in tensors:
        layouts["features"] = ("float32", (count, tensors["features"].size(1)))
    if "name_bytes" in tensors:
        layouts["name_bytes"] = ("uint8", (int(tensors["name_lengths"].sum()),))
        layouts["name_lengths"] = ("int32", (count,))
    for name, tensor in tensors.items():
        if name.startswith(("encoder.", "decoder.", "pretrained.", "reachability.")):
            continue
        dtype, shape = layouts[name]
        if not str(tensor.dtype).removeprefix("torch.").startswith(dtype) or tensor.shape != shape:
            raise TypeError(f"'{name}' has the wrong type or shape")

    component = tensors["component"]
    if component.min() < 0 or component.max() >= components or tensors["landmarks"].max() >= count:
        raise IndexError("a component or a landmark is out of range")
    table = tensors.get("table", torch.empty(0))
    if table.dtype == torch.int32 and not -1 <= table.min() <= table.max() < count:
        raise TypeError("'table' does not hold hops")


def load_space(
    header: dict[str, Any], given: Space | type[Space] | None, loader: str = "load"
) -> Space:
    name, config = header["space"], header["space_config"]
    given = _SPACES.get(name) if given is None else given
    if given is None:
        raise ValueError(
            f"The points lie in a space of your own: use {loader}(path, space={name})."
        )
    space = given(**config) if isinstance(given, type) else copy.deepcopy(given)
    same_config = plain(space.config()) == config
    if type(space).__name__ != name.removeprefix("pyg_gmembed.") or not same_config:
        raise ValueError(f"The points lie in {name} with {config}, not in {space}.")
    return space


def _load_model(
    header: dict[str, Any],
    tensors: State,
    given_space: Space | type[Space] | None,
    given_encoder: LandmarkEncoder | None,
) -> tuple[LandmarkEncoder | None, DistanceDecoder]:
    encoder = None
    if header["encoder"] is not None:
        encoder = _new_encoder(header, tensors, given_space, given_encoder)
        _load_weights(encoder, under("encoder", tensors))
    space = load_space(header, given_space) if encoder is None else encoder.space
    decoder = DistanceDecoder(space, "learn" if header["learns_alpha"] else 1.0)
    _load_weights(decoder, under("decoder", tensors))
    return encoder, decoder


def _new_encoder(
    header: dict[str, Any],
    tensors: State,
    given_space: Space | type[Space] | None,
    given_encoder: LandmarkEncoder | None,
) -> LandmarkEncoder:
    if given_encoder is not None:
        return copy.deepcopy(given_encoder)
    layout = header["encoder"]
    width = tensors["landmarks"].size(1)
    if layout["own_class"]:
        raise ValueError(
            f"The encoder is your own {layout['own_class']}: use load(path, encoder=...)."
        )
    space = load_space(header, given_space)
    if space.num_floats != tensors["raw"].size(1) or layout["num_layers"] > len(tensors):
        raise TypeError("the header's sizes are not those of the tensors")
    sizes = layout["hidden_channels"], layout["num_layers"]
    return LandmarkEncoder(width, space, *sizes, generator=torch.Generator())


def _load_weights(module: nn.Module, state: State) -> None:
    for name, own in module.state_dict().items():
        if name in state and state[name].is_floating_point() != own.is_floating_point():
            raise TypeError(f"the weight '{name}' has the wrong type")
    module.load_state_dict(state, assign=True)  # the file's types, whatever the default is
    module.eval()


def _names(header: dict[str, Any], tensors: State) -> Names | None:
    if "name_bytes" not in tensors:
        return None
    data = tensors["name_bytes"].numpy().tobytes()
    ends = tensors["name_lengths"].cumsum(0).tolist()
    names = (data[a:b].decode(errors="surrogatepass") for a, b in pairwise([0, *ends]))
    return Names(names, header["id_types"], header["headings"])
