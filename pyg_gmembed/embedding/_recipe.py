"""How long and how hard to train. It follows from a graph's size and from nothing else."""

from dataclasses import dataclass

MAX_REFINED_NODES = 100_000
DEFAULT_NEAR = 0.02
KNOB = {
"floor": 0, "rfloor": 0,
    "elr": 5e-3,
    "rlr": 0.02,
    "rank": 2.5,
    "dlr": 3e-3,
    "eb": 4096,
    "rb": 16384,
    "share": 0.2,
    "b2": 0.99,
    "H": 128,
    "NL": 2,
    "shape": 1,
    "b1": 0.9,
}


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
    refine_rate: float  # for the points, as a share of the decoder's scale
    decoder_rate: float
    ranking_weight: float

    @property
    def steps(self) -> int:
        return self.encoder_steps + self.refine_steps

    def schedule(self, step: int) -> float:
        """The share of the full rate: in each stage a short rise, then a straight fall to 0."""
        done, total = step, self.encoder_steps
        if step >= total:
            done, total = step - total, self.refine_steps
        return min(1.0, (done + 1) / (0.03 * total)) * (1 - done / total) ** KNOB["shape"]


def choose_recipe(
    num_nodes: int, refine: bool, near: float | None, steps: int | None, rate_scale: float
) -> Recipe:
    pairs = num_nodes * (num_nodes - 1) // 2
    if steps is None:
        steps = min(max(1000, int(90 * num_nodes**0.5)), 6000)
    encoder_steps = max(1, round(KNOB["share"] * steps)) if refine else steps
    refine_near = DEFAULT_NEAR if near is None else near
    return Recipe(
        encoder_steps=encoder_steps,
        encoder_batch=min(KNOB["eb"], max(256, 2 * pairs)),
        # An encoder cannot resolve near pairs, and their large errors would swamp the rest.
        encoder_near=0.0 if refine or near is None else near,
        encoder_rate=KNOB["elr"] * rate_scale,
        refine_steps=steps - encoder_steps,
        refine_batch=max(min(KNOB["rb"], max(256, 16 * num_nodes)), num_nodes),
        refine_near=refine_near,
        refine_rate=KNOB["rlr"] * rate_scale,
        decoder_rate=KNOB["dlr"] * rate_scale,
        ranking_weight=KNOB["rank"] * refine_near,
    )
