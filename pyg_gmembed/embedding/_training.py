"""The training loop, and its state as plain tensors."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from pyg_gmembed.distances._pairs import Pairs, PairSampler, compact
from pyg_gmembed.embedding._close_pairs import damped, settle, strides
from pyg_gmembed.embedding._ranking import Ranking
from pyg_gmembed.embedding._recipe import Recipe
from pyg_gmembed.embedding._soap import BETAS, EPSILON, Soap
from pyg_gmembed.embedding._team import Team
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder

_CHUNK = 1 << 14
_DECODER_RATE = 3e-3
_AGREEING_STEPS = 50


@torch.no_grad()
def encode_rows(encoder: LandmarkEncoder, table: Tensor) -> Tensor:
    """The encoder's raw output for a table of any size."""
    out = torch.empty(len(table), encoder.space.num_floats, device=table.device)
    for rows, part in zip(table.split(_CHUNK), out.split(_CHUNK), strict=True):
        part.copy_(encoder.raw(rows.to(encoder.centre.device)))
    return out


class Training:
    """Trains the encoder on landmark rows, and then a free copy of its output."""

    def __init__(
        self,
        encoder: LandmarkEncoder,
        decoder: DistanceDecoder,
        criterion: Callable[[Tensor, Tensor], Tensor],
        table: Tensor,
        sampler: PairSampler,
        recipe: Recipe,
        team: Team,
    ) -> None:
        self.encoder, self.decoder, self.recipe, self.team = encoder, decoder, recipe, team
        self._criterion, self._table, self._sampler = criterion, table, sampler
        self._model, self._device = nn.ModuleList([encoder, decoder]), encoder.centre.device
        self.step, self.losses = 0, torch.zeros(recipe.steps)
        self._free: Tensor | None = None  # each node's own numbers, in units of `_stride`
        self._ranking: Ranking | None = None
        self._optimizer: torch.optim.Optimizer = Soap(
            [{"params": list(self._model.parameters()), "full_rate": recipe.encoder_rate}]
        )

    def result(self) -> Tensor:
        """Each node's raw numbers, on the CPU. Every rank must call it."""
        if self._free is None:
            return encode_rows(self.encoder, self._table)
        raw = self._free.detach() * self._stride
        if self._edges is not None:
            raw = settle(self.decoder, raw, self._sampler, self._edges, self._far_error)
        return raw.cpu()

    def advance(self) -> None:
        """Take one step."""
        if self.step == self.recipe.encoder_steps and self._free is None:
            self._begin_refining()
        for group in self._optimizer.param_groups:
            group["lr"] = group["full_rate"] * self.recipe.schedule(self.step)
        self._optimizer.zero_grad()
        raw = None if self._free is None else self._free * self._stride
        error, loss = self._encoder_loss() if raw is None else self._refinement_loss(raw)
        loss.backward()
        parameters = [p for group in self._optimizer.param_groups for p in group["params"]]
        gradients = [p.grad for p in parameters if p.grad is not None]
        error = error.detach().clone()
        self.team.average([error, *gradients])
        if not math.isfinite(error) or not math.isfinite(sum(g.sum() for g in gradients)):
            raise FloatingPointError(
                f"Training stopped at step {self.step + 1}: {self._fault(error)}."
            )
        self._optimizer.step()
        self.losses[self.step] = error
        self.step += 1
        if raw is None and (self.recipe.encoder_steps - self.step) % _AGREEING_STEPS == 0:
            # Unlike machines may find unlike eigenvectors, and their encoders would drift apart.
            self.team.average([parameter.detach() for parameter in parameters])

    def _share(self, batch_size: int) -> int:
        return -(-batch_size // self.team.size)

    def _error(self, estimate: Tensor, batch: Pairs) -> Tensor:
        return self._criterion(estimate, batch.dist.to(self._device))

    def _encoder_loss(self) -> tuple[Tensor, Tensor]:
        size = self._share(self.recipe.encoder_batch)
        batch = self._sampler.gathered(self.step, size, self.recipe.encoder_near)
        nodes, ends = compact(batch.ends)
        z = self.encoder(self._table.index_select(0, nodes).to(self._device))
        self._estimate = self.decoder(z, ends.to(self._device))
        error = self._error(self._estimate, batch)
        return error, error

    def _refinement_loss(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        step, size = self.step - self.recipe.encoder_steps, self._share(self.recipe.refine_batch)
        batch = self._sampler.scattered(step, size, self.recipe.refine_near)
        ends, count = batch.ends, len(batch.dist)
        if self._sampler.has_few_sources:
            # Sources that moved too would draw apart from the rest, as a class. That suits the
            # pairs between the two classes, and ruins the unseen pairs within each.
            sources, place = compact(ends[:1])
            ends = torch.stack([len(raw) + place[0], ends[1]])
            raw = torch.cat([raw, raw.detach()[sources]])
        if self._ranking:
            ends = torch.cat([ends, self._ranking.draw(step, size)], 1)
        self._estimate = self.decoder(self.decoder.space.project(raw), ends.to(self._device))
        estimate, ranked = self._estimate.split([count, len(self._estimate) - count])
        estimate = damped(self.decoder, estimate, batch.dist)
        ranked = damped(self.decoder, ranked, ranked.detach())
        error = self._error(estimate, batch)
        if not self._ranking:
            return error, error
        return error, error + self.recipe.ranking_weight * self._ranking.loss(
            ranked, batch, estimate
        )

    def _far_error(self, raw: Tensor) -> float:
        """The loss on one batch of uniform pairs, which is the same each time."""
        step, size = self.recipe.refine_steps - 1, self._share(self.recipe.refine_batch)
        batch = self._sampler.scattered(step, size, near=0)
        estimate = self.decoder(self.decoder.space.project(raw), batch.ends.to(self._device))
        error = self._error(estimate, batch)
        self.team.average([error])
        return float(error)

    def _begin_refining(self) -> None:
        start = encode_rows(self.encoder, self._table).to(self._device)
        self._edges, rate = self._sampler.distances.edges(), self.recipe.refine_rate
        self._stride = strides(self.decoder, start, self._sampler.near_distance, rate)
        self._free = (start / self._stride).requires_grad_()
        groups = [
            {"params": [self._free], "full_rate": 1.0},
            {"params": list(self.decoder.parameters()), "full_rate": _DECODER_RATE * rate},
        ]
        fused = self._device.type in ("cpu", "cuda")
        self._optimizer = torch.optim.Adam(groups, betas=BETAS, eps=EPSILON, fused=fused)
        if self.recipe.ranking_weight and self._edges is not None:
            self._ranking = Ranking(self._sampler, self._edges)

    def _fault(self, error: Tensor) -> str:
        name = type(self.decoder.space).__name__
        if not self._estimate.isfinite().all():
            return f"the space {name} gave a distance that is not finite; check_space tests a space"
        if not error.isfinite():
            return "the loss is not finite, though the estimates are; are some lengths extreme?"
        return f"a gradient is not finite; check_space tests those of the space {name}"

    def state(self) -> dict[str, Tensor]:
        """All that the next step depends on. Every rank must call it."""
        state = {"step": torch.tensor(self.step), "losses": self.losses}
        state |= {f"model.{name}": value for name, value in self._model.state_dict().items()}
        for k, moments in self._optimizer.state_dict()["state"].items():
            state |= {f"optimizer.{k}.{name}": value for name, value in moments.items()}
        if self._free is not None:
            state |= {"free": self._free, "stride": self._stride}
        if self._ranking:
            for name in ("intruder", "closeness"):
                state[name] = torch.stack(self.team.gather(getattr(self._ranking, name)))
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go on from what `state` gave."""
        self.step, self.losses = int(state["step"]), state["losses"].clone()
        self._model.load_state_dict(
            {name: state[f"model.{name}"] for name in self._model.state_dict()}
        )
        if "free" in state:
            self._begin_refining()
        if self._free is not None:
            self._free.detach().copy_(state["free"])
            self._stride.copy_(state["stride"])
        if self._ranking:
            for name in ("intruder", "closeness"):
                getattr(self._ranking, name).copy_(state[name][self.team.rank])
        saved = self._optimizer.state_dict()
        for key, value in state.items():
            if key.startswith("optimizer."):
                _, k, name = key.split(".")
                saved["state"].setdefault(int(k), {})[name] = value.clone()
        self._optimizer.load_state_dict(saved)
