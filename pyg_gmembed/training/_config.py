"""What the user asked `fit` for."""

import math
import operator
import os
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import torch

from pyg_gmembed._support.checks import Nodes, as_count
from pyg_gmembed._support.devices import on_cpu
from pyg_gmembed._support.files import check_writable
from pyg_gmembed.distances.ladder import check_near
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.nn import LandmarkEncoder
from pyg_gmembed.spaces import BUILT_IN, Space, candidates, named_space
from pyg_gmembed.training._objective import Loss, step_kind

NUM_FLOATS = 15
OBJECTIVES = ("balanced", "uniform", "worst")
LOSSES = ("relative", "squared", "absolute")

_DEFAULT = {False: "mixture", True: "mixture-directed"}

# A checkpoint and the other ranks must agree with each option's value, but for two kinds: those
# that leave the result alone, and those whose results `identity_of` compares.
_WITHOUT_EFFECT = {"checkpoint", "device", "distributed", "progress"}

_COMPARED_BY_RESULT = {"space", "floats", "num_landmarks", "landmarks", "encoder", "init"}
_COMPARED_BY_RESULT |= {"objective", "pairs", "loss", "train_nodes", "length_attr", "directed"}


@dataclass(frozen=True, eq=False)
class FitConfig:
    """The options of `fit`, which describes them."""

    space: Space | str | None
    floats: int | None
    num_landmarks: int | None
    landmarks: str | Nodes
    encoder: LandmarkEncoder | None
    init: Embedding | None
    objective: str
    pairs: Nodes | None
    loss: str | Loss
    alpha: float | str
    refine: bool
    near: float | None
    train_nodes: Nodes | None
    length_attr: str | None
    directed: bool | None
    steps: int | None
    lr_scale: float
    init_scale: float
    checkpoint: str | os.PathLike[str] | None
    seed: int
    device: torch.device
    distributed: bool | str
    progress: bool | None

    @classmethod
    @on_cpu()
    def checked(cls, **options: Any) -> Self:
        """Validate the options, and fill in what one implies for another."""
        given = cls(**options)
        given._check_values()
        given._check_objective()
        given._check_model()
        fixes_alpha = given.is_worst_case and given.alpha == "learn" and given.init is None
        return replace(
            given,
            alpha=1.0 if fixes_alpha else given.alpha,
            refine=bool(given.refine),
            near=0.0 if given.objective == "uniform" else given.near,
            steps=None if given.steps is None else as_count(given.steps, "steps"),
            seed=operator.index(given.seed),
            device=_usable_device(given.device),
        )

    @property
    def is_worst_case(self) -> bool:
        return self.objective == "worst"

    @property
    def given_encoder(self) -> LandmarkEncoder | None:
        """The encoder that training starts from, if it is not a new one."""
        return self.encoder if self.init is None else self.init.encoder

    @property
    def runs_users_code(self) -> bool:
        has_own_space = isinstance(self.space, Space) and type(self.space) not in BUILT_IN
        return has_own_space or self.given_encoder is not None or not isinstance(self.loss, str)

    def spaces(self, directed: bool) -> list[Space]:
        """The spaces to choose among, for a graph that is ``directed`` or not."""
        if self.given_encoder is not None:
            return [self.given_encoder.space]
        return self._named_spaces(directed) or [named_space(_DEFAULT[directed], NUM_FLOATS)]

    @cached_property
    def landmark_count(self) -> int | None:
        """The number of landmarks, if an argument gives it."""
        listed = None if isinstance(self.landmarks, str) else len(self.landmarks)  # type: ignore[arg-type]
        trained = None if self.given_encoder is None else self.given_encoder.num_landmarks
        counts = {n for n in (self.num_landmarks, listed, trained) if n is not None}
        if len(counts) > 1:
            raise ValueError(
                f"The arguments disagree on the number of landmarks: {sorted(counts)}."
            )
        return as_count(counts.pop(), "num_landmarks") if counts else None

    def plain_values(self) -> dict[str, Any]:
        skipped = _WITHOUT_EFFECT | _COMPARED_BY_RESULT
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in skipped}

    def _named_spaces(self, directed: bool) -> list[Space]:
        """The spaces that ``space`` and ``floats`` ask for."""
        space = _DEFAULT[directed] if self.space is None and self.floats is not None else self.space
        budget = NUM_FLOATS if self.floats is None else as_count(self.floats, "floats")
        if isinstance(space, str):
            return (
                [*candidates(budget, directed)] if space == "auto" else [named_space(space, budget)]
            )
        if not isinstance(space, Space | None):
            raise TypeError(
                f"'space' must be a Space, such as Mixture(5), or a name, not {space!r}."
            )
        if space is not None and self.floats is not None and space.num_floats > budget:
            raise ValueError(f"{space} takes {space.num_floats} floats, and 'floats' is {budget}.")
        return [] if space is None else [space]

    def _check_values(self) -> None:
        if self.refine not in (True, False):
            raise ValueError(f"'refine' must be True or False, not {self.refine!r}.")
        if self.distributed not in (True, False, "auto"):
            raise ValueError(
                f"'distributed' must be True, False or 'auto', not {self.distributed!r}."
            )
        if self.near is not None:
            check_near(self.near)
        if not (0 < self.lr_scale < math.inf and 0 < self.init_scale < math.inf):
            raise ValueError("'lr_scale' and 'init_scale' must be positive and finite.")
        if self.checkpoint is not None:
            check_writable(self.checkpoint)

    def _check_objective(self) -> None:
        if self.objective not in OBJECTIVES:
            raise ValueError(f"'objective' must be one of {OBJECTIVES}, not {self.objective!r}.")
        if self.objective == "uniform" and self.near:
            raise ValueError(f"The uniform objective has no near pairs, but 'near' is {self.near}.")
        if step_kind(self.loss) == "worst" or (self.loss not in LOSSES and not callable(self.loss)):
            raise ValueError(
                f"'loss' must be a mean: one of {LOSSES} or a function, not {self.loss!r}."
            )
        if self.is_worst_case and self.loss != "relative":
            raise ValueError("The worst-case objective brings its own loss: leave out 'loss'.")
        if self.is_worst_case and self.pairs is not None:
            raise ValueError("The worst case is over all pairs, so it cannot favour 'pairs'.")
        if self.loss in ("squared", "absolute") and isinstance(self.alpha, str):
            raise ValueError(
                f"The {self.loss} loss needs a fixed exponent: give alpha=1.0 or another number."
            )

    def _check_model(self) -> None:
        """Other arguments may repeat what ``encoder`` or ``init`` brings, but not contradict it."""
        if not isinstance(self.encoder, LandmarkEncoder | None):
            raise TypeError(
                f"'encoder' must be a LandmarkEncoder, not a {type(self.encoder).__name__}. "
                "Train any other in a loop of your own."
            )
        if not isinstance(self.init, Embedding | None):
            kind = type(self.init).__name__
            raise TypeError(f"'init' must be an Embedding from fit, as load gives, not a {kind}.")
        if (encoder := self.given_encoder) is None:
            return
        named = self._named_spaces(encoder.space.directed)
        agrees = {"space": all(repr(space) == repr(encoder.space) for space in named)}
        if self.init is not None:
            alpha = self.init.decoder.alpha.item()
            agrees |= {
                "encoder": self.encoder is None,
                "num_landmarks": self.num_landmarks in (None, encoder.num_landmarks),
                "landmarks": isinstance(self.landmarks, str) and self.landmarks == "auto",
                "alpha": isinstance(self.alpha, str)
                or math.isclose(self.alpha, alpha, rel_tol=1e-5),
            }
        if differing := " and ".join(name for name, same in agrees.items() if not same):
            bringer = "encoder" if self.init is None else "init"
            raise ValueError(f"'{bringer}' brings its own {differing}: leave that out.")


def _usable_device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            current = torch.cuda.current_device()  # torchrun leaves every rank on the first
            rank = int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count()
            device = torch.device("cuda", current or rank)
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"The device '{name}' cannot be used: {cause}") from None
