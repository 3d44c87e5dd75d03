"""What tells one run of `fit` from another, for a checkpoint and for the other ranks."""

import warnings
import zlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pyg_gmembed._storage.embedding_file import describe_model
from pyg_gmembed._storage.graph_fields import fingerprint
from pyg_gmembed._support.team import Team, has_foreign_group
from pyg_gmembed.distances import Distances
from pyg_gmembed.embedding._start import Start
from pyg_gmembed.nn import DistortionLoss
from pyg_gmembed.training import Loss

_PROBES = 64


def checksum(tensors: Iterable[Tensor]) -> int:
    total = 0
    for tensor in tensors:
        flat = tensor.detach().cpu().contiguous().view(-1)
        total = zlib.crc32(flat.view(torch.uint8).numpy().data, total)
    return total


def identity_of(
    distances: Distances,
    start: Start,
    loss: Loss | None,
    device: torch.device,
    has_given_weights: bool,
) -> dict[str, Any]:
    """The graph, the model and the loss, as values that JSON can hold."""
    # A new encoder's weights follow from the seed, so only given ones tell runs apart.
    given = start.encoder if has_given_weights else start.encoder.space
    return {
        "graph": fingerprint(distances, start.landmarks),
        "landmarks": checksum([start.landmarks]),
        "loss": _describe_loss(loss),
        "loss_values": _probe_loss(loss, float(start.decoder.unit), device),
        "initial_weights": checksum(given.parameters()),
        **describe_model(start.encoder, start.decoder),
    }


def _describe_loss(loss: Loss | None) -> str:
    loss = DistortionLoss() if loss is None else loss
    return repr(loss) if isinstance(loss, nn.Module) else "a function"


def _probe_loss(loss: Loss | None, unit: float, device: torch.device) -> list[str]:
    """A loss is known by its values, as two lambdas have one name. Four digits suit any machine."""
    if loss is None:
        return []
    true = unit * torch.logspace(-2, 0.5, _PROBES, device=device)
    wobble = torch.arange(_PROBES, device=device).sin()
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        return [f"{float(loss(true * spread**wobble, true)):.3e}" for spread in (1.05, 3.0)]


def agreeing_team(distributed: bool | str, identity: dict[str, Any]) -> Team:
    """The ranks that train together. They must all have been given the same job."""
    team = Team(not has_foreign_group() if distributed == "auto" else bool(distributed))
    differing = ", ".join(team.disagreements(identity))
    if not differing:
        return team
    if distributed != "auto":
        raise ValueError(f"The ranks cannot train together, as they differ in {differing}.")
    warnings.warn(
        f"The ranks differ in {differing}, so each trains alone. "
        "Pass distributed=False if that is meant.",
        stacklevel=3,
    )
    return Team()
