"""The saved embedding, whose format docs/formats.md describes."""

import copy
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyg_gmembed._storage import container
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed._support.state import prefixed, under
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder, ProbabilisticTransformer
from pyg_gmembed.spaces import BUILT_IN, Space

VERSION = 3
_SPACES = {f"pyg_gmembed.{kind.__name__}": kind for kind in BUILT_IN}
_ENCODERS = (LandmarkEncoder, ProbabilisticTransformer)
_ARRAYS = ("raw", "landmarks", "component", "refined", "losses")
_SETTINGS = ("fingerprint", "length_attr", "reserve", "encoder_steps")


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
        "shared": getattr(encoder, "shared", True),
        "hidden_channels": encoder.hidden_channels,
        "num_layers": encoder.num_layers,
    }


def save_contents(contents: Contents, path: str | PathLike[str], bounds: bool) -> None:
    if type(contents.decoder) is not DistanceDecoder:
        name = type(contents.decoder).__name__
        raise TypeError(f"A file can hold a DistanceDecoder, but not its subclass {name}.")
    header = describe_model(contents.encoder, contents.decoder)
    header["point_shapes"] = contents.point_shapes
    header["node_types"] = contents.node_types
    header |= {name: getattr(contents, name) for name in _SETTINGS}
    tensors = {name: getattr(contents, name) for name in _ARRAYS}
    tensors["component"] = contents.component.int()
    for part, module in (("encoder", contents.encoder), ("decoder", contents.decoder)):
        if module is not None:
            tensors |= prefixed(part, module.state_dict())
    if bounds and contents.table is not None:
        tensors["table"] = contents.table
    if contents.edges is not None:
        tensors["edges"] = contents.edges
    if contents.slack:
        tensors["slack"] = torch.tensor(contents.slack, dtype=torch.float64)
    if contents.names is not None:  # in tensors, as the header holds at most 100 MB
        encoded = [name.encode(errors="surrogatepass") for name in contents.names]
        tensors["name_bytes"] = torch.from_numpy(np.frombuffer(b"".join(encoded), np.uint8).copy())
        tensors["name_lengths"] = torch.tensor(list(map(len, encoded)), dtype=torch.int32)
    container.write(path, "embedding", VERSION, header, tensors)


def load_contents(
    path: str | PathLike[str], space: Space | type[Space] | None, encoder: LandmarkEncoder | None
) -> Contents:
    header, tensors = container.read(path, "embedding", VERSION)
    try:
        _check_arrays(tensors)
        # Sizes from the file are tried without memory first, against the weights that it holds.
        with torch.device("meta"):
            _load_model(header, tensors, space, encoder)
        with torch.random.fork_rng(devices=[]):
            model = _load_model(header, tensors, space, encoder)
        fields = {name: header[name] for name in _SETTINGS}
        fields |= {name: tensors[name] for name in _ARRAYS if name != "component"}
        contents = Contents(
            **fields,
            component=tensors["component"].long(),
            encoder=model[0],
            decoder=model[1],
            table=tensors.get("table"),
            names=_names(tensors),
            slack=float(tensors.get("slack", 0)),
            point_shapes=header.get("point_shapes"),
            node_types=header.get("node_types"),
            edges=tensors.get("edges"),
        )
        if contents.node_types is not None:
            contents.raw.split(list(contents.node_types.values()))  # fails unless they add up
        if contents.point_shapes is not None:
            _ = contents.points  # fails unless the shapes fill a row
        return contents
    except (LookupError, TypeError, RuntimeError, UnicodeError, AttributeError) as error:
        raise ValueError(
            f"{path} does not hold a whole embedding of this kind ({error!r})."
        ) from None


def _check_arrays(tensors: dict[str, Tensor]) -> None:
    """The checksum of version 1 covers only the tensors' bytes."""
    count = len(tensors["raw"])
    components, width = tensors["landmarks"].shape
    layouts: dict[str, tuple[Any, tuple[int, ...]]] = {
        "raw": ("float", (count, tensors["raw"].size(1))),
        "landmarks": ("int64", (components, width)),
        "component": ("int32", (count,)),
        "refined": ("bool", (count,)),
        "losses": ("float", (tensors["losses"].numel(),)),
        "table": (("int", "float32"), (count, width)),
        "slack": ("float64", ()),
    }
    if (edges := tensors.get("edges")) is not None:
        layouts["edges"] = ("int32", (2, edges.size(-1)))
        if edges.min() < 0 or edges.max() >= count:
            raise IndexError("an edge is out of range")
    if "name_bytes" in tensors:
        layouts["name_bytes"] = ("uint8", (int(tensors["name_lengths"].sum()),))
        layouts["name_lengths"] = ("int32", (count,))
    for name, tensor in tensors.items():
        if name.startswith(("encoder.", "decoder.")):
            continue
        dtype, shape = layouts[name]
        if not str(tensor.dtype).removeprefix("torch.").startswith(dtype) or tensor.shape != shape:
            raise TypeError(f"'{name}' has the wrong type or shape")

    component = tensors["component"]
    if component.min() < 0 or component.max() >= components or tensors["landmarks"].max() >= count:
        raise IndexError("a component or a landmark is out of range")
    table = tensors.get("table")
    if (
        table is not None
        and table.dtype == torch.int32
        and not -1 <= table.min() <= table.max() < count
    ):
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
    same_config = container.plain(space.config()) == config
    if type(space).__name__ != name.removeprefix("pyg_gmembed.") or not same_config:
        raise ValueError(f"The points lie in {name} with {config}, not in {space}.")
    return space


def _load_model(
    header: dict[str, Any],
    tensors: dict[str, Tensor],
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
    tensors: dict[str, Tensor],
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
    if layout["shared"]:
        return LandmarkEncoder(width, space, *sizes)
    return ProbabilisticTransformer(width, space.num_floats // 3, *sizes, shared=False)


def _load_weights(module: nn.Module, state: dict[str, Tensor]) -> None:
    for name, own in module.state_dict().items():
        if name in state and state[name].is_floating_point() != own.is_floating_point():
            raise TypeError(f"the weight '{name}' has the wrong type")
    module.load_state_dict(state, assign=True)  # the file's types, whatever the default is
    module.eval()


def _names(tensors: dict[str, Tensor]) -> list[str] | None:
    if "name_bytes" not in tensors:
        return None
    data = tensors["name_bytes"].numpy().tobytes()
    ends = tensors["name_lengths"].cumsum(0).tolist()
    return [data[a:b].decode(errors="surrogatepass") for a, b in pairwise([0, *ends])]
