"""Telling one run of `fit` from another: to resume it, or to share it among ranks.

docs/formats.md describes a checkpoint's file.
"""

import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pyg_gmembed._support import container
from pyg_gmembed._support.devices import seeded_globally
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._support.state import checksum
from pyg_gmembed.distances import Distances
from pyg_gmembed.embedding.files import describe_model, describe_space
from pyg_gmembed.spaces import Space
from pyg_gmembed.training._config import FitConfig
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._objective import step_kind
from pyg_gmembed.training._problem import FEW_LANDMARKS, Problem
from pyg_gmembed.training._recipes import Model, StagePlan
from pyg_gmembed.training._stages import Training

_PERIOD = 200  # steps

_PROBES = 64


class Checkpoint:
    """A file that only the run which wrote it may go on from. No path means no file."""

    def __init__(self, path: str | os.PathLike[str] | None, group: ProcessGroup) -> None:
        self._path = path
        self._group = group
        self._header: dict[str, Any] = {"tailors_landmarks": True, "few_landmarks": FEW_LANDMARKS}
        self._state = None
        if path is not None:
            exists = group.rank == 0 and Path(path).exists()
            if saved := group.broadcast(container.read(path, "checkpoint") if exists else None):
                self._header, self._state = saved

    @property
    def earlier_landmarks(self) -> tuple[bool, int] | None:
        """For `Problem.of`: how an earlier release chose them, if one began the run."""
        choice = not self._header["tailors_landmarks"], self._header["few_landmarks"]
        return None if choice == (False, FEW_LANDMARKS) else choice

    def spaces_among(self, spaces: list[Space]) -> list[Space]:
        """The space that a saved run has chosen, or else all."""
        saved = self._header.get("identity", {}).items()
        return [s for s in spaces if container.plain(describe_space(s)).items() <= saved] or spaces

    def plans(self, identity: dict[str, Any], fresh: list[StagePlan]) -> list[StagePlan]:
        """The stages to run. A saved run keeps its own, so any later release can finish it."""
        identity = container.plain(identity | {"ranks": self._group.size})
        saved = self._header.get("identity", {})
        others = self._header.get("also_accepts", {})
        recorded = [name for name in identity if name in saved]
        if differing := [
            k for k in recorded if identity[k] not in (saved[k], others.get(k, saved[k]))
        ]:
            raise ValueError(
                f"{self._path} is from a run that differs in {', '.join(differing)}. "
                "Repeat that run's settings, or name another file."
            )
        stages = self._header.get("stages") or [plan._asdict() for plan in fresh]
        self._header |= {"identity": identity, "also_accepts": {}, "stages": stages}
        return [StagePlan(**stage) for stage in stages]

    def restore(self, training: Training) -> None:
        if self._state is not None:
            training.load_state_dict(self._state)
            self._state = None

    def save_if_due(self, training: Training) -> None:
        """Write the state of training, once a period. Every rank must call it."""
        if self._path is None or training.step % _PERIOD:
            return
        state = training.state_dict()
        if self._group.rank == 0:
            container.write(self._path, "checkpoint", self._header, state)


def identity_of(problem: Problem, model: Model) -> dict[str, Any]:
    """What a checkpoint must agree with, as values that JSON can hold."""
    return _job(problem) | describe_model(*model)


def searching_group(distances: Distances, config: FitConfig) -> ProcessGroup:
    """The ranks that choose landmarks together, if they would all choose the same ones."""
    group = ProcessGroup(config.distributed)
    if group.size == 1:
        return group
    is_plain = config.init is None and config.train_nodes is None and distances.compressed
    job = {
        "graph": distances.fingerprint(torch.empty(0)) if is_plain else group.rank,
        "landmarks": config.landmarks if isinstance(config.landmarks, str) else group.rank,
        "choice": (config.landmark_count, config.seed, config.is_worst_case),
    }
    return ProcessGroup() if group.disagreements(job) else group


def agreeing_group(problem: Problem) -> ProcessGroup:
    """The ranks that train together. They must all have been given the same job."""
    config = problem.config
    group = ProcessGroup(config.distributed)
    if group.size == 1:
        return group
    setting = {"device": config.device.type, "checkpoint": config.checkpoint is not None}
    job = _job(problem) | setting | {"space": repr(problem.spaces)}
    if not (differing := ", ".join(group.disagreements(job))):
        return group
    if config.distributed != "auto":
        raise ValueError(f"The ranks cannot train together, as they differ in {differing}.")
    warn(
        f"The ranks differ in {differing}, so each trains alone. "
        "Pass distributed=False if that is meant."
    )
    return ProcessGroup()


def _job(problem: Problem) -> dict[str, Any]:
    """The plain options, and what the others led to."""
    config, distances = problem.config, problem.distances
    everyone = torch.ones(distances.num_nodes, dtype=torch.bool)
    # A new encoder's weights follow from the seed, so only given ones tell runs apart.
    given = config.given_encoder or problem.spaces[0]
    return config.plain_values() | {
        "graph": distances.fingerprint(problem.landmarks.nodes),
        "landmarks": checksum([problem.landmarks.nodes]),
        "train_nodes": checksum([everyone if problem.allowed is None else problem.allowed]),
        "pairs": None if problem.pairs is None else checksum([problem.pairs]),
        "objective": "worst" if config.is_worst_case else None,  # the others differ only in `near`
        "loss": repr(problem.loss) if isinstance(problem.loss, nn.Module) else "a function",
        "loss_values": _probe_loss(problem),
        "init": None if config.init is None else checksum([config.init.state.raw]),
        "initial_weights": checksum(weight.float() for weight in given.parameters()),
    }


def _probe_loss(problem: Problem) -> list[str]:
    """A loss is known by its values, as two lambdas have one name. Four digits suit any machine."""
    if step_kind(problem.loss) is not None:
        return []
    true = problem.unit * torch.logspace(-2, 0.5, _PROBES, device=problem.config.device)
    wobble = torch.arange(_PROBES, device=true.device).sin()
    with seeded_globally(0), torch.no_grad():
        return [f"{float(problem.loss(true * spread**wobble, true)):.3e}" for spread in (1.05, 3.0)]
