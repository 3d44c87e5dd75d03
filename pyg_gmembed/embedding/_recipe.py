"""How long and how hard to train. It follows from a graph's size, and whether it has hubs."""

from dataclasses import dataclass

MAX_REFINED_NODES = 100_000
DEFAULT_NEAR = 0.02

_ENCODER_BATCH, _REFINE_BATCH = 4096, 16_384
_FULL_VISITS = 8000  # a node that meets fewer pairs cannot average out the noise of full steps


@dataclass(frozen=True)
class Recipe:
    """First the encoder is trained, and then each node's own point."""

    encoder_steps: int
    encoder_batch: int
    encoder_near: float
    encoder_rate: float
    refine_steps: int
    refine_batch: int
    refine_near: float
    refine_rate: float  # a factor on the points' strides, and on the decoder's rate
    ranking_weight: float

    @property
    def steps(self) -> int:
        return self.encoder_steps + self.refine_steps

    def schedule(self, step: int) -> float:
        """The share of the full rate: in each stage a short rise, then a straight fall to 0."""
        done, total = step, self.encoder_steps
        if step >= total:
            done, total = step - total, self.refine_steps
        return min(1.0, (done + 1) / (0.03 * total)) * (1 - done / total)


def choose_recipe(
    num_nodes: int,
    has_hubs: bool,
    refine: bool,
    near: float | None,
    steps: int | None,
    lr_scale: float,
) -> Recipe:
    if steps is None:
        steps = _clip(int(48 * num_nodes**0.5), 1000, 6000 if refine else 3000)
    # What an encoder learns from a pair serves every node, so large graphs lean on it more.
    largeness = (_clip(num_nodes, 5000, 20_000) - 5000) / 15_000
    share = 0.3 + 0.5 * largeness
    encoder_steps = max(1, round(share * steps)) if refine else steps
    refine_batch = max(_clip(16 * num_nodes, 256, _REFINE_BATCH), num_nodes)
    visits = 2 * refine_batch * (steps - encoder_steps) / num_nodes
    # Around a large graph's hubs, chasing near pairs doubles the error of the rest.
    refine_near = DEFAULT_NEAR * (1 - largeness * has_hubs) if near is None else near
    return Recipe(
        encoder_steps=encoder_steps,
        encoder_batch=_clip(num_nodes * (num_nodes - 1), 256, _ENCODER_BATCH),
        # An encoder cannot resolve near pairs, and their large errors would swamp the rest.
        encoder_near=0.0 if refine or near is None else near,
        encoder_rate=1.5e-2 * lr_scale,
        refine_steps=steps - encoder_steps,
        refine_batch=refine_batch,
        refine_near=refine_near,
        refine_rate=min(1.0, visits / _FULL_VISITS) * lr_scale,
        ranking_weight=2.5 * refine_near,
    )


def _clip(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
