"""Exact distances: the index, the search from both ends, and the transforms that use them.

The peer *rows* is one search from each source, which stops at its last target: what
`GraphDistances` does for pairs without the other two methods.
"""

import re
import resource
import subprocess
import sys
import tempfile
import time
from itertools import islice, takewhile
from pathlib import Path
from unittest import mock

import networkx as nx
import torch
from common import arguments, best_time, heading, real_graph, row, side_by_side, timed
from labelled import load
from torch_geometric.data import Data
from torch_geometric.loader import LinkLoader
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import to_networkx

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances, _searches
from pyg_gmembed.loader import DistancePairLoader, UniformNeighborSampler
from pyg_gmembed.transforms import AddDistancePairs, AddDistanceProfile, AddLinkDistances

EXAMPLES = Path(__file__).parents[1] / "examples"
NUM_PAIRS, FEW_PAIRS = 100_000, 200


def compile_kernels():
    for lengths in (None, "length"):
        grid = nx.grid_2d_graph(30, 30)
        nx.set_edge_attributes(grid, 1.0, "length")
        exact, ends = GraphDistances(grid, lengths), torch.randint(900, (2, 9))
        by_rows(exact, ends)
        exact.build_index().paired(ends)


def by_rows(exact, pairs):
    """Seconds a pair, and the distances. No two sources share a pass."""
    with mock.patch.object(_searches, "shares_passes", lambda *_: False):
        seconds, found = timed(lambda: _searches.by_rows(exact.compressed, *pairs.numpy()))
    return seconds / pairs.size(1), torch.from_numpy(found)


def pairs(args):
    heading("Graph", "Build", "µs a pair", "Times as fast as rows", "Times `emb.distance`'s time")
    for name in ("power", "jinan", "manhattan", "github-social", "NY"):
        exact = GraphDistances(real_graph(args.data, name))
        ends = torch.randint(exact.num_nodes, (2, NUM_PAIRS))
        embedding = gm.fit(exact, steps=40)  # the speed of its answers does not depend on steps
        rows, true = by_rows(exact, ends[:, :FEW_PAIRS])
        build = timed(exact.build_index)[0]
        torch.testing.assert_close(exact.paired(ends[:, :FEW_PAIRS]), true, rtol=1e-12, atol=0)
        own = best_time(lambda: exact.paired(ends)) / NUM_PAIRS  # noqa: B023
        answers = best_time(lambda: embedding.distance(*ends)) / NUM_PAIRS  # noqa: B023
        row(name, f"{build:.2g} s", f"{1e6 * own:.2f}", f"{rows / own:.0f}", f"{own / answers:.2f}")


def measured_build(folder, name):
    compile_kernels()
    exact = GraphDistances(real_graph(folder, name))
    search = best_time(lambda: exact.between(torch.tensor([0])))
    seconds = timed(exact.build_index)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    with tempfile.TemporaryDirectory() as scratch:
        exact.save(file := Path(scratch, "index"))
        size = file.stat().st_size / exact.num_nodes
    return name, f"{seconds:.1f} s", f"{seconds / search:.0f}", f"{size:.0f}", f"{peak:.1f} GB"


def build(args):
    heading("Graph", "Build", "In whole searches", "Bytes a node", "The process's peak")
    for name in ("NY", "FLA"):
        row(*next(side_by_side(measured_build, [(args.data, name)], 1)))


def small_worlds(args):
    heading("Graph", "µs a pair", "Times as fast as rows", "Lost on an index")
    for name, graph in [
        ("A random 6-regular graph", nx.random_regular_graph(6, 100_000, seed=0)),
        ("Preferential attachment", nx.barabasi_albert_graph(100_000, 5, seed=0)),
    ]:
        exact, ends = GraphDistances(graph), torch.randint(100_000, (2, NUM_PAIRS))
        rows = by_rows(exact, ends[:, :FEW_PAIRS])[0]
        own = best_time(lambda: exact.paired(ends), 3) / NUM_PAIRS  # noqa: B023
        lost = timed(exact.build_index)[0]
        assert not exact.has_index
        row(name, f"{1e6 * own:.1f}", f"{rows / own:.0f}", f"{lost:.1f} s")


def jobs(args):
    """Calls of 200 pairs until the index is there. A job could end after any of them."""
    heading("Graph", "Pairs until the index", "The worst job, in times that of rows")
    for name in ("jinan", "berlin", "wordnet", "NY"):
        exact = GraphDistances(real_graph(args.data, name))
        own = theirs = worst = count = 0
        while not exact.has_index:
            ends = torch.randint(exact.num_nodes, (2, FEW_PAIRS))
            own += timed(lambda: exact.paired(ends))[0]  # noqa: B023
            theirs += by_rows(exact, ends)[0] * FEW_PAIRS
            worst, count = max(worst, own / theirs), count + FEW_PAIRS
        row(name, count, f"{worst:.2f}")


def sampled_loop(args):
    """The example for two minutes, with the build. Its first steps tell how many more fit in."""
    sys.path.append(str(EXAMPLES))
    import road_graphsage as example

    data, start = example.with_features(real_graph(args.data, "NY")), time.perf_counter()
    exact = GraphDistances(data)
    batches, network = example.batches(data, exact), example.Network(data)
    step = 2048 / max(example.train(example.Network(data), batches, 150) for _ in range(2))
    steps = int((start + 120 - time.perf_counter()) / step)
    example.train(network, takewhile(lambda _: time.perf_counter() < start + 120, batches), steps)
    heading("Seconds", "Steps", "Error", "On edges")
    seconds = time.perf_counter() - start
    row(f"{seconds:.0f}", steps, *(f"{x:.3f}" for x in example.errors(network, data, exact)))

    some, add_pairs = [next(batches) for _ in range(200)], AddDistancePairs(2048, exact)
    pairs = best_time(lambda: list(map(add_pairs, some)), 3) / len(some)
    model = best_time(lambda: example.train(network, some, len(some)), 3) / len(some)
    rows = best_time(
        lambda: _searches.table(exact.compressed, *some[0].n_id[:128].view(2, -1).numpy()), 2
    )
    heading("A batch's pairs", "The model's step", "64 searches")
    row(*(f"{1e3 * seconds:.1f} ms" for seconds in (pairs, model, rows)))


def ranks(args):
    def speed(count, seeds):
        launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={count}"]
        flags = ["--graph=NY", f"--folder={args.data}", f"--batch-size={seeds}", "--steps=1000"]
        command = [sys.executable, *launcher, EXAMPLES / "road_graphsage.py", *flags]
        out = subprocess.check_output(["env", "OMP_NUM_THREADS=1", *command], text=True)
        return count * int(re.search(r"each rank: (\d+)", out)[1])

    heading("Seed nodes a batch", "Pairs a second on one rank", "On two", "Ratio")
    for seeds in (128, 512):
        one, two = speed(1, seeds), speed(2, seeds)
        row(seeds, one, two, f"{two / one:.2f}")


def pair_loader(args):
    heading("`DistancePairLoader` on NY", "Set-up", "1,000 batches", "Distinct sources")
    data = real_graph(args.data, "NY")
    for label in ("Without an index", "With it"):
        exact = GraphDistances(data)
        if label != "With it":
            exact.expect = lambda cost: None
        set_up, loader = timed(lambda: DistancePairLoader(data, near=0, distances=exact))  # noqa: B023
        seconds, sources = timed(lambda: [b.n_id[b.pair_index[0]] for b in loader])  # noqa: B023
        row(label, f"{set_up:.1f} s", f"{seconds:.1f} s", len(torch.cat(sources).unique()))


def features(args):
    heading("Work", "Ours", "Peer", "Its time", "Ratio")
    cora = load(args.data, "Cora")
    train = RandomLinkSplit(is_undirected=True)(
        Data(edge_index=cora.edge_index, num_nodes=cora.num_nodes)
    )[0]
    network = to_networkx(train, to_undirected=True)

    def without_edge(u, v):
        if had_edge := network.has_edge(u, v):
            network.remove_edge(u, v)
        try:
            return nx.shortest_path_length(network, u, v)
        except nx.NetworkXNoPath:
            return -1
        finally:
            network.add_edges_from([(u, v)] * had_edge)

    def by_networkx():
        return list(map(without_edge, *train.edge_label_index.tolist()))

    assert AddLinkDistances()(train).edge_label_dist.tolist() == by_networkx()
    times = {
        ("Cora's training links", "networkx"): (lambda: AddLinkDistances()(train), by_networkx)
    }

    data = real_graph(args.data, "github-social")
    sampler, transform = (
        UniformNeighborSampler(data, [10, 10]),
        AddLinkDistances(GraphDistances(data)),
    )
    loader = LinkLoader(data, sampler, batch_size=512, neg_sampling="binary", shuffle=True)
    batches = list(islice(loader, 50))
    times["50 batches of 1,024 links on github-social", "Their sampling"] = (
        lambda: list(map(transform, batches)),
        lambda: list(islice(loader, 50)),
    )
    exact, nodes = GraphDistances(data), torch.arange(data.num_nodes)
    times["`AddDistanceProfile()` there", "Rows from all nodes"] = (
        lambda: AddDistanceProfile()(data),
        lambda: [exact.between(part).shape for part in nodes.split(256)],
    )
    for (work, peer), calls in times.items():
        own, theirs = (best_time(call, 3) for call in calls)
        row(work, f"{own:.3g} s", peer, f"{theirs:.3g} s", f"{theirs / own:.2f}")


if __name__ == "__main__":
    sections = [pairs, build, small_worlds, jobs, sampled_loop, ranks, pair_loader, features]
    sections = {section.__name__.replace("_", "-"): section for section in sections}
    args = arguments(__doc__, sections, threads=1)
    compile_kernels()
    for name in args.only:
        sections[name](args)
