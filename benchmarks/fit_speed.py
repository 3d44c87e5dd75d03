"""The time of a default mixture fit against a Euclidean one, and of two ranks against one."""

import json
import subprocess
import sys
import tempfile

import networkx as nx
from common import arguments, heading, real_graph, row, timed

import pyg_gmembed as gm
from pyg_gmembed.spaces import Mixture, Normed


def spaces(args):
    gm.fit(nx.path_graph(200), steps=5)  # compiles
    heading("Graph", "Mixture(5)", "Euclidean, 15", "Ratio")
    for name in args.graphs:
        data = real_graph(args.data, name)
        own, peer = (timed(lambda s=s, d=data: gm.fit(d, s))[0] for s in (Mixture(5), Normed(15)))
        row(name, f"{own:.1f} s", f"{peer:.1f} s", f"{own / peer:.2f}")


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
            row(count, f"{json.loads(report)['mean_distortion']:.4f}", f"{seconds:.0f}")


if __name__ == "__main__":
    sections = {"spaces": spaces, "ranks": ranks}
    args = arguments(__doc__, sections, graphs=["csphd", "power"])
    for name in args.only:
        sections[name](args)
