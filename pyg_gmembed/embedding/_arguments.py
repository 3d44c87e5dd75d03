"""From the arguments of `fit` to the objects that it trains."""

import copy
import math
import os
from collections.abc import Sequence

import torch
from torch import Tensor

from pyg_gmembed._sampling import BLOCK_ENTRIES, check_near
from pyg_gmembed._support import memory
from pyg_gmembed._support.atomic import check_writable
from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed._support.indices import Nodes
from pyg_gmembed.embedding._embedding import Embedding
from pyg_gmembed.nn import DistortionLoss, LandmarkEncoder
from pyg_gmembed.spaces import Mixture, Space, candidates, named_space
from pyg_gmembed.training import Loss

NUM_LANDMARKS = 64
NUM_FLOATS = 15
OBJECTIVES = ("balanced", "uniform", "worst")
_BYTES_PER_LANDMARK = 2048  # of the encoder's first layer, with its gradient and moments


def near_for(objective: str, near: float | None) -> float | None:
    if objective not in OBJECTIVES:
        raise ValueError(f"'objective' must be one of {OBJECTIVES}, not {objective!r}.")
    if objective == "uniform" and near:
        raise ValueError(f"The uniform objective has no near pairs, but 'near' is {near}.")
    return 0.0 if objective == "uniform" else near


def spaces_for(space: Space | str | None, floats: int | None) -> Sequence[Space | None]:
    """Those to choose among. None stands for the default, or for what another argument brings."""
    if floats is not None:
        check_sizes(floats=floats)
        space = "mixture" if space is None else space
    budget = NUM_FLOATS if floats is None else int(floats)
    if isinstance(space, str):
        return candidates(budget) if space == "auto" else [named_space(space, budget)]
    if isinstance(space, Space) and floats is not None and space.num_floats > budget:
        raise ValueError(f"{space} takes {space.num_floats} floats, and 'floats' is {floats}.")
    return [space]


def wants_worst_case(objective: str, loss: str | Loss, has_pairs: bool) -> bool:
    """The worst-case loss, by its name or as an object, also asks for that objective."""
    has_worst_loss = (loss.kind if isinstance(loss, DistortionLoss) else loss) == "worst"
    if objective != "worst" and not has_worst_loss:
        return False
    if not has_worst_loss and loss != "relative":
        raise ValueError("The worst-case objective brings its own loss: leave out 'loss'.")
    if has_pairs:
        raise ValueError("The worst case is over all pairs, so it cannot lean on 'pairs'.")
    return True


def check_arguments(
    refine: bool | str,
    near: float | None,
    steps: int | None,
    lr_scale: float,
    init_scale: float,
    checkpoint: str | os.PathLike[str] | None,
    distributed: bool | str,
) -> None:
    for name, value in (("refine", refine), ("distributed", distributed)):
        if value not in (True, False, "auto"):
            raise ValueError(f"'{name}' must be True, False or 'auto', not {value!r}.")
    if near is not None:
        check_near(near)
    if steps is not None:
        check_sizes(steps=steps)
    if not (0 < lr_scale < math.inf and 0 < init_scale < math.inf):
        raise ValueError("'lr_scale' and 'init_scale' must be positive and finite.")
    if checkpoint is not None:
        check_writable(checkpoint)


def check_init(
    init: Embedding,
    space: Space | None,
    encoder: LandmarkEncoder | None,
    num_landmarks: int | None,
    landmarks: str | Nodes,
    alpha: float | str,
) -> None:
    """The other arguments may repeat what ``init`` brings, but not contradict it."""
    if not isinstance(init, Embedding):
        raise TypeError(f"'init' must be an Embedding, as load gives, not {type(init).__name__}.")
    own_alpha = init.decoder.alpha.item()
    agrees = {
        "space": space is None or repr(space) == repr(init.space),
        "encoder": encoder is None,
        "num_landmarks": num_landmarks in (None, init.landmarks.size(1)),
        "landmarks": isinstance(landmarks, str) and landmarks == "auto",
        "alpha": isinstance(alpha, str) or math.isclose(alpha, own_alpha, rel_tol=1e-5),
    }
    if differing := [name for name, same in agrees.items() if not same]:
        raise ValueError(f"'init' brings its own {' and '.join(differing)}: leave that out.")


def usable_device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(
            f"The device '{name}' cannot be used: {str(error).splitlines()[0]}"
        ) from None


def new_encoder(
    space: Space | None,
    given: LandmarkEncoder | None,
    count: int | None,
    landmarks: str | Sequence[int] | Tensor,
    scale: float,
) -> LandmarkEncoder:
    if not isinstance(given, LandmarkEncoder | None):
        raise TypeError(
            f"'encoder' must be a LandmarkEncoder, not a {type(given).__name__}. "
            "Train any other in a loop of your own."
        )
    listed = None if isinstance(landmarks, str) else len(landmarks)
    trained = None if given is None else given.num_landmarks
    if len(counts := {n for n in (count, listed, trained) if n is not None}) > 1:
        raise ValueError(f"The arguments disagree on the number of landmarks: {sorted(counts)}.")
    if given is not None:
        if space is not None and repr(space) != repr(given.space):
            raise ValueError(f"The encoder makes points of {given.space}, not of {space}.")
        return copy.deepcopy(given).to("cpu", torch.float32)
    if not isinstance(space, Space | None):
        raise TypeError(f"'space' must be a Space, such as Mixture(5), or a name, not {space!r}.")
    space = Mixture(5) if space is None else copy.deepcopy(space).to("cpu", torch.float32)
    width = counts.pop() if counts else NUM_LANDMARKS
    check_sizes(num_landmarks=width)
    width = int(width)
    job = f"An encoder for {width:,} landmarks"
    memory.require_memory(width * _BYTES_PER_LANDMARK, job, "Use fewer.")
    encoder = LandmarkEncoder(width, space)
    for parameter in list(encoder.network.children())[-1].parameters():
        parameter.detach().mul_(scale)
    return encoder


def will_refine(refine: bool | str, num_nodes: int, encoder: LandmarkEncoder) -> bool:
    """Whether to refine. A job that cannot fit in memory is refused."""
    floats = encoder.space.num_floats
    per_node = 100 + 13 * encoder.num_landmarks + 12 * floats
    needed = num_nodes * per_node + 6 * min(BLOCK_ENTRIES, num_nodes**2)
    further = num_nodes * (8 * floats + 100) + min(BLOCK_ENTRIES * 4, num_nodes * 2000)
    if refine == "auto":
        refine = needed + further <= memory.available_memory()
    cure = "Use fewer landmarks or floats."
    if refine:
        needed += further
        cure = "Use fewer landmarks or floats, or refine=False."
    memory.require_memory(needed, f"Fitting {num_nodes:,} nodes", cure)
    return bool(refine)


def loss_function(loss: str | Loss, alpha: float | str, diameter: float) -> Loss | None:
    """None stands for the relative loss."""
    if not isinstance(loss, str):
        return loss
    if loss == "relative":
        return None
    criterion = DistortionLoss(
        loss, alpha=1.0 if isinstance(alpha, str) else alpha, diameter=diameter
    )
    if isinstance(alpha, str):
        raise ValueError(
            f"The {loss} loss needs a fixed exponent: give alpha=1.0 or another number."
        )
    return criterion
