"""The time of `fit`: after a change, on two threads or ranks, and beside another checkout."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import torch
from common import arguments, heading, real_graph, row, timed
from torch_geometric.data import Data

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.spaces import Mixture, Normed

CHANGED_SHARE = 0.01  # of the edges


def with_roadworks(data):
    """Some streets get up to 4 times longer or shorter, as many close, and as many open."""
    torch.manual_seed(0)
    one_way = data.edge_index[0] < data.edge_index[1]
    ends, lengths = data.edge_index[:, one_way], data.edge_length[one_way]
    chosen = torch.randperm(len(lengths))[: int(CHANGED_SHARE * len(lengths))]
    stretched, closed, beside_new = chosen.tensor_split(3)
    lengths[stretched] *= 4 ** torch.empty(len(stretched)).uniform_(-1, 1)

    # A new street halves the way to a node's thirtieth nearest.
    starts = ends[0, beside_new]
    old_lengths, goals = (found[:, -1] for found in GraphDistances(data).nearest(starts, 30))
    stays = torch.ones(len(lengths), dtype=torch.bool).index_fill_(0, closed, False)
    return Data(
        edge_index=torch.cat([ends[:, stays], torch.stack([starts, goals])], 1),
        edge_length=torch.cat([lengths[stays], old_lengths / 2]),
        num_nodes=data.num_nodes,
    )


def median_move(old, new):
    """How far a node's point has moved, as a share of the mean distance."""
    pairs = torch.arange(2 * old.num_nodes).view(2, -1)
    moves = old.decoder(torch.cat([old.points, new.points]), pairs).detach()
    return float(moves.median() / old.decoder.unit)


def changed(args):
    before = real_graph(args.data, "jinan")
    after = with_roadworks(before)
    heading("Space", "Fresh error", "With init", "Ratio", "Share of the time", "Median move")
    for label, space in {"Mixture(5)": Mixture(5), "ℓ∞, 14": Normed(14, math.inf)}.items():
        old = gm.fit(before, space)
        fresh_seconds, fresh = timed(lambda space=space: gm.fit(after, space))
        warm_seconds, warm = timed(lambda old=old: gm.fit(after, init=old))
        errors = [
            e.evaluate(after, ranking=False, clamp=False)["mean_distortion"] for e in (fresh, warm)
        ]
        ratios = errors[1] / errors[0], warm_seconds / fresh_seconds
        cells = [f"{error:.4f}" for error in errors] + [f"{ratio:.2f}" for ratio in ratios]
        row(label, *cells, f"{median_move(old, warm):.3f}")


def launched(commands, threads=None, checkout=None):
    """Run some of `timed_fit` at once. Gives the report of the slowest."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    env |= {"OMP_NUM_THREADS": str(threads)} if threads else {}
    env |= {"PYTHONPATH": checkout} if checkout else {}
    jobs = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for command in commands]
    return max((json.loads(job.communicate()[0]) for job in jobs), key=lambda r: r["seconds"])


def parallel(args):
    """Two threads and two ranks against one, and two fits at once with default threads."""
    script = [Path(__file__).with_name("timed_fit.py"), args.data]
    large, small = ([sys.executable, *script, name] for name in (args.large, args.small))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", *script, args.large]
    heading("Run", "Error", "Seconds", "Times as fast as the first", "Peak GB", "Sent, MB")
    for runs in [
        {
            f"{args.large}, one thread": ([large], 1),
            "two threads": ([large], 2),
            "two ranks": ([torchrun], 1),
            "one thread, beside another": ([large, large], 1),
        },
        {f"{args.small}, alone": ([small],), "beside another": ([small, small],)},
    ]:
        reports = {label: launched(*run) for label, run in runs.items()}
        first = next(iter(reports.values()))["seconds"]
        for label, report in reports.items():
            times = f"{report['seconds']:.1f}", f"{first / report['seconds']:.2f}"
            sizes = f"{report['peak'] / 1e9:.2f}", f"{report['sent'] / 1e6:,.0f}"
            row(label, f"{report['error']:.4f}", *times, *sizes)


def against(args):
    """``--peer`` is a checkout of another version. Errors are those of the points."""
    script = [sys.executable, Path(__file__).with_name("timed_fit.py"), args.data]
    heading("Graph", "Run", "Error", "On edges", "Answer's error", "Seconds", "Of the peer's", "GB")
    for name in args.graphs:
        runs = {"Peer": (1, args.peer), "Ours": (1,), "Two threads": (2,)}
        reports = {label: launched([[*script, name]], *run) for label, run in runs.items()}
        for label, report in reports.items():
            errors = (f"{report[key]:.4f}" for key in ("points", "edges", "error"))
            seconds = f"{report['seconds']:.1f}"
            share = f"{report['seconds'] / reports['Peer']['seconds']:.2f}"
            row(name, label, *errors, seconds, share, f"{report['peak'] / 1e9:.1f}")


if __name__ == "__main__":
    sections = {"changed": changed, "parallel": parallel, "against": against}
    graphs = ["github-social", "NY", "FLA"]
    args = arguments(__doc__, sections, large="NY", small="power", graphs=graphs, peer="")
    for name in args.only:
        sections[name](args)
