"""The time of `fit`: against another version, after a change to the graph, and on two ranks."""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import networkx as nx
import torch
from common import arguments, heading, real_graph, row, timed
from torch_geometric.data import Data

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.spaces import Mixture, Normed

CHANGED_SHARE = 0.01  # of the edges


def versions(args):
    """Each version's default fits, in processes of their own, one after the other."""
    if not args.peer:
        raise SystemExit("Give --peer, a checkout of the version to compare with.")
    here = Path(__file__).parent
    heading("Graph", "Space", "Error / edges", "Seconds", "The peer's", "Its seconds", "Speed-up")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.graphs:
            torch.save(real_graph(args.data, name).to_dict(), f"{scratch}/graph.pt")
            command = [
                sys.executable,
                here / "run_fit.py",
                f"{scratch}/graph.pt",
                str(args.threads),
            ]
            reports = []
            for checkout in (here.parent, args.peer):
                env = os.environ | {"PYTHONPATH": str(checkout)}
                reports.append(json.loads(subprocess.check_output(command, env=env)))
            own, peer = reports
            for space in own:
                cells = []
                for error, edges, seconds in (own[space], peer[space]):
                    cells += [f"{error:.4f} / {edges:.3f}", f"{seconds:.1f}"]
                row(name, space, *cells, f"{peer[space][-1] / own[space][-1]:.1f}")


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


def ranks(args):
    data = real_graph(args.data, args.graphs[0])
    heading("Ranks", "Held-out error", "Seconds")
    with tempfile.TemporaryDirectory() as scratch:
        nx.write_edgelist(nx.Graph(data.edge_index.T.tolist()), f"{scratch}/graph", data=False)
        for count in (1, 2):
            command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}"]
            command += ["--master-addr=127.0.0.1", "-m", "pyg_gmembed", "fit", f"{scratch}/graph"]
            command += ["-o", f"{scratch}/embedding", "--json", "-q"]
            seconds, report = timed(lambda c=command: subprocess.check_output(c))
            row(count, f"{json.loads(report)['points_distortion']:.4f}", f"{seconds:.0f}")


if __name__ == "__main__":
    sections = {"versions": versions, "changed": changed, "ranks": ranks}
    args = arguments(__doc__, sections, graphs=["csphd", "power", "jinan"], peer="")
    for name in args.only:
        sections[name](args)
