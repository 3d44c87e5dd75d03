"""The state of an unfinished `fit`, whose format docs/formats.md describes."""

import math
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from pyg_gmembed._storage import container
from pyg_gmembed._support.state import prefixed, under
from pyg_gmembed._support.team import Team
from pyg_gmembed.embedding._recipe import ENCODER_RATE, Recipe
from pyg_gmembed.training import Training

VERSION = 3

_PERIOD = 200  # steps

Header = dict[str, Any]
State = dict[str, Tensor]


class Checkpoint:
    """A file that only the run with this ``identity`` may go on from. No path means no file.

    A saved run keeps its own recipe, in place of the one given.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None, identity: Header, recipe: Recipe, team: Team
    ) -> None:
        self.recipe = recipe
        self._path = path
        self._identity = container.plain(identity | {"ranks": team.size})
        self._team = team
        self._state: State | None = None
        if path is None:
            return

        exists = team.rank == 0 and Path(path).exists()
        saved = team.broadcast(container.read(path, "checkpoint", VERSION) if exists else None)
        if saved is None:
            return
        header, self._state = saved
        if "recipe" not in header:
            header, self._state = _from_version_1(header, saved[1], self._identity, recipe)
        if differing := [k for k, value in self._identity.items() if header.get(k) != value]:
            raise ValueError(
                f"{path} is from a run that differs in {', '.join(differing)}. "
                "Repeat that run's settings, or name another file."
            )
        self.recipe = Recipe(**header["recipe"])

    def restore(self, training: Training) -> None:
        if self._state is not None:
            training.load_state_dict(self._state)
            self._state = None

    def save_if_due(self, training: Training) -> None:
        """Every rank must call it."""
        if self._path is None or training.step % _PERIOD:
            return
        state = training.state_dict()
        if self._team.rank == 0:
            header = self._identity | {"recipe": asdict(self.recipe)}
            container.write(self._path, "checkpoint", VERSION, header, state)


def _from_version_1(
    header: Header, old: State, identity: Header, fresh: Recipe
) -> tuple[Header, State]:
    """The run keeps its number of steps, and its mixtures keep their layout."""
    rounds = header["refine_steps"]
    recipe = replace(
        fresh,
        encoder_steps=header["encoder_steps"],
        rounds=rounds,
        # It has more steps than a new run has rounds, and they need the general solver.
        round_size=header["refine_batch"],
        separates=False,
        encoder_trains_decoder=True,
    )

    alpha, seed, init_scale, _ = header["run"]  # any number of ranks can go on from it
    header = header | {"alpha": alpha, "seed": seed, "init_scale": init_scale, "init": None}
    header |= {name: identity[name] for name in ("ranks", "loss_values", "initial_weights")}

    # It did not record these arguments, but only what followed from them.
    near = header["refine_near"] if rounds else header["encoder_near"]
    lr_scale = header["encoder_rate"] / ENCODER_RATE
    agrees = {
        "steps": identity["steps"] in (None, recipe.steps),
        "near": identity["near"] in (None, near),
        "refine": identity["refine"] in ("auto", rounds > 0),
        "lr_scale": math.isclose(identity["lr_scale"], lr_scale),
    }
    header = header | {name: identity[name] if same else "other" for name, same in agrees.items()}

    state = {"step": old["step"], "losses": old["losses"]}
    state |= prefixed("0.points", under("model.0", old))
    for stage in ("0", "1"):
        state |= prefixed(f"{stage}.decoder", under("model.1", old))
    if "free" in old:  # its optimizer has no counterpart
        state["1.points.raw"] = old["free"] * old["stride"]
    else:
        state |= prefixed("learner.optimizer", under("optimizer", old))
    return header | {"recipe": asdict(recipe)}, state
