"""A ReLU probabilistic transformer that takes given values at given points."""

import math

import torch
from torch import Tensor, nn

from pyg_gmembed.constructions._layers import linear
from pyg_gmembed.mixture import GaussianMixture

_DIRECTIONS = 256
_LOG_OF_ZERO = -50.0  # a weight of e^−50 is below every rounding, and keeps the slopes small


class Memorizer(nn.Module):
    """Map n distinct rows of ``inputs`` ``[n, L]`` to the n ``targets`` (Lemmas 17 and 20).

    The rows are projected on a line that keeps them apart. Two ReLU layers then raise a plateau of
    height 1 around each row, and a linear layer reads off that row's logits, means and spreads.
    The plateaus are flat, so rounding in the input does not reach the output.

    Args:
        inputs: ``[n, L]``, with distinct rows.
        targets: The ``[n]`` mixtures that those rows are to give.

    >>> targets = GaussianMixture([[1.0], [1.0]], [[5.0], [7.0]], [[1.0], [2.0]])
    >>> Memorizer(torch.eye(2), targets)(torch.eye(2)).mean.round().tolist()
    [[5.0], [7.0]]
    """

    def __init__(self, inputs: Tensor, targets: GaussianMixture) -> None:
        super().__init__()
        inputs = inputs.detach().double()
        targets = targets.detach().to(torch.float64)
        if inputs.dim() != 2 or targets.shape != inputs.shape[:1] or len(inputs) < 2:
            raise ValueError(
                f"Expected [n, L] inputs and [n] targets, with n ≥ 2, not {list(inputs.shape)} and "
                f"{list(targets.shape)}."
            )
        generator = torch.Generator().manual_seed(0)
        directions = torch.randn(_DIRECTIONS, inputs.size(1), generator=generator).double()
        gaps = (directions @ inputs.T).sort(-1).values.diff(dim=-1).amin(-1)
        if not gaps.max() > 1e-12 * inputs.abs().max():
            raise ValueError(
                "Two inputs are equal or not finite, so no network can tell them apart."
            )
        direction = directions[gaps.argmax()] * 2 / gaps.max()
        place = inputs @ direction
        n = len(inputs)

        # How far the projection lies beyond either side of each plateau, then 1 less that.
        eye = torch.eye(n)
        sides = torch.tensor([[1.0], [-1.0]]).repeat_interleave(n, 0).double()
        logit = targets.shares.log().clamp(min=_LOG_OF_ZERO)
        atom = targets.atoms(full=targets.scale is not None)
        self.network = nn.Sequential(
            linear(direction[None]),
            linear(sides, torch.cat([-place, place]) - 0.5),
            nn.ReLU(),
            linear(-torch.cat([eye, eye], 1), 1.0),
            nn.ReLU(),
            linear(torch.cat([logit, atom.flatten(1)], 1).T),
        )
        self._kind = targets[0]
        spacing = torch.pdist(inputs)
        self._aspect = float(spacing.max() / spacing.min())

    def forward(self, x: Tensor) -> GaussianMixture:
        """A mixture for each row of ``x`` ``[..., L]``."""
        out = self.network(x.double())
        count = self._kind.num_components
        atom = out[..., count:].unflatten(-1, (count, -1))
        return self._kind.with_atoms(out[..., :count].softmax(-1), atom)

    def complexity(self) -> dict[str, float]:
        """The network's width, depth and non-zero parameters, beside the paper's bounds.

        ``paper_width`` is Lemma 17's. The paper gives the other two as orders of growth, which are
        evaluated here with their constants and logarithmic factors taken as 1: n·(1 + log(n^2.5 ·
        aspect ratio)) for the depth, as in its Table 1, and Lemma 20's leading term, 11/4 ·
        max(L, D)·n³, for the parameters.
        """
        layers = [layer for layer in self.network if isinstance(layer, nn.Linear)]
        n = layers[-1].in_features
        inputs = layers[0].in_features
        count, dim = self._kind.num_components, self._kind.dim
        return {
            "width": max(layer.out_features for layer in layers),
            "depth": len(layers),
            "parameters": sum(int(p.count_nonzero()) for p in self.parameters()),
            "paper_width": max(n, count, dim * dim, n * (n - 1) + max(dim, 12)),
            "paper_depth": n * (1 + math.log(n**2.5 * self._aspect)),
            "paper_parameters": 11 / 4 * max(inputs, dim) * n**3,
        }
