"""One default fit in a process of its own, or under torchrun, for fit_speed.py."""

import json
import os
import resource
import sys

import psutil
from common import real_graph, timed

import pyg_gmembed as gm
from pyg_gmembed.datasets import RandomTree


def sent_between_ranks():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


data = real_graph(*sys.argv[1:])
gm.fit(RandomTree(300)[0], steps=20)  # loads the kernels, and lets the ranks meet
before = sent_between_ranks()
seconds, embedding = timed(lambda: gm.fit(data))
report = {"seconds": seconds, "sent": sent_between_ranks() - before}
report["peak"] = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
if os.environ.get("RANK", "0") == "0":
    report["error"] = embedding.evaluate(data, ranking=False)["mean_distortion"]
    points = embedding.evaluate(data, ranking=False, clamp=False)
    report |= {"points": points["mean_distortion"], "edges": points["edge_distortion"]}
    print(json.dumps(report))
