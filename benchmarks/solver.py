"""Exact MW2 against a loop over POT and against GeomLoss's Sinkhorn.

Ours is timed through the public calls: building both batches from leaf tensors, `mw2` and
``backward``. POT's forward loop gets NumPy arrays that are ready, which is its fastest way.
"""

import ot
import torch
from common import arguments, best_time, heading, row
from geomloss import SamplesLoss

from pyg_gmembed import GaussianMixture, mw2


def problem(pairs, components, dim=None, device="cpu"):
    """Weights, means and spreads for both sides of some random pairs."""
    shape = (2, pairs, components, *([dim] if dim else []))
    spread = torch.randn(*shape, dim) if dim else torch.rand(shape) + 0.1
    parts = torch.randn(shape[:3]).softmax(-1), torch.randn(shape), spread
    return [[part[side].to(device).requires_grad_() for part in parts] for side in range(2)]


def ours(sides):
    def run():
        p, q = (
            GaussianMixture(w, m, scale=s) if s.dim() == 4 else GaussianMixture(w, m, s)
            for w, m, s in sides
        )
        return mw2(p, q, squared=True)

    return run


def pot_arguments(sides, k):
    (a, x, s), (b, y, t) = ([part[k].double() for part in side] for side in sides)
    x, y = x.view(len(a), -1), y.view(len(b), -1)
    s, t = (f.view(*x.shape, -1) for f in (s, t))
    return x, y, s @ s.mT, t @ t.mT, a / a.sum(), b / b.sum()


def pot(sides):
    pairs = range(len(sides[0][0]))
    return lambda: torch.stack([ot.gmm.gmm_ot_loss(*pot_arguments(sides, k)) for k in pairs])


def pot_forward_only(sides):
    ready = [[t.detach().numpy() for t in pot_arguments(sides, k)] for k in range(len(sides[0][0]))]
    return lambda: torch.tensor([ot.gmm.gmm_ot_loss(*arrays) for arrays in ready])


def sinkhorn(sides):
    (a, x, s), (b, y, t) = sides
    loss = SamplesLoss("sinkhorn", backend="tensorized")  # its cost is half the squared distance
    return lambda: 2 * loss(a, torch.stack([x, s], -1), b, torch.stack([y, t], -1))


def rate(solver, pairs, *shape, repeats=7):
    sides = problem(pairs, *shape)
    run = solver(sides)

    def work():
        for leaf in (*sides[0], *sides[1]):
            leaf.grad = None
        total = run().sum()
        if total.requires_grad:
            total.backward()
            total = sides[0][0].grad[0, 0]
        return total.item()  # waits for a GPU

    return pairs / best_time(work, repeats)


if __name__ == "__main__":
    args = arguments(__doc__, data=False, dtype="float64", rows=5)
    threads = args.threads
    torch.set_default_dtype(getattr(torch, args.dtype))
    torch.manual_seed(0)
    both = {pot: 50, pot_forward_only: 100}
    heading("Mixtures", "Our pairs a second", "Peer", "Its pairs a second", "Ratio", "Its error")
    for label, shape, pairs, peers in [
        ("K = 5", (5,), 32_768, {**both, sinkhorn: 4096}),
        ("K = 16", (16,), 16_384, both),
        ("K = 32", (32,), 2048, both),
        ("K = 64", (64,), 100, both),
        ("K = 5, D = 3, full", (5, 3), 8192, both),
    ][: args.rows]:
        own = rate(ours, pairs, *shape, repeats=30)
        for peer, count in peers.items():
            sides = problem(100, *shape)
            gap = (peer(sides)() / ours(sides)() - 1).abs().mean().item()
            theirs = rate(peer, count, *shape)
            figures = f"{theirs:,.0f}", f"{own / theirs:,.1f}", f"{gap:.0e}"
            row(label, f"{own:,.0f}", peer.__name__, *figures)

    rates = {1: 0.0, threads: 0.0}
    for count in [*rates] * 5:
        torch.set_num_threads(count)
        rates[count] = max(rates[count], rate(ours, 32_768, 5))
    print(f"\nAt K = 5, {threads} threads give {rates[threads] / rates[1]:.2f} times one.")
    if torch.cuda.is_available():
        on_gpu = rate(ours, 1 << 22, 5, None, "cuda")
        print(f"{torch.cuda.get_device_name()}: {on_gpu:,.0f} pairs a second.")
