"""The state of an unfinished `fit`, whose format docs/formats.md describes."""

import os
from pathlib import Path
from typing import Any

from pyg_gmembed._storage import container
from pyg_gmembed.fitting._recipes import StagePlan
from pyg_gmembed.training import ProcessGroup, Training

_PERIOD = 200  # steps


class Checkpoint:
    """A file that only the run which wrote it may go on from. No path means no file."""

    def __init__(self, path: str | os.PathLike[str] | None, group: ProcessGroup) -> None:
        self._path = path
        self._group = group
        self._header: dict[str, Any] = {"tailors_landmarks": True}
        self._state = None
        if path is not None:
            exists = group.rank == 0 and Path(path).exists()
            if saved := group.broadcast(container.read(path, "checkpoint") if exists else None):
                self._header, self._state = saved

    @property
    def tailors_landmarks(self) -> bool:
        """What the run gave to `Problem.of`."""
        return bool(self._header["tailors_landmarks"])

    def plans(self, identity: dict[str, Any], fresh: list[StagePlan]) -> list[StagePlan]:
        """A saved run keeps its own stages, so a release with other recipes can finish it."""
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
        """Every rank must call it."""
        if self._path is None or training.step % _PERIOD:
            return
        state = training.state_dict()
        if self._group.rank == 0:
            container.write(self._path, "checkpoint", self._header, state)
