"""How many threads do the work, and machines that refuse them."""

import multiprocessing
import os
import sys
import threading

import pytest
import torch
from helpers import cycle, run_python

import pyg_gmembed as gm
from pyg_gmembed._kernels.threads import run_parts


def meet():
    """Raises unless two threads work at once."""
    barrier = threading.Barrier(2, timeout=30)
    run_parts(lambda _: barrier.wait(), 2)


def test_kernels_use_torchs_number_of_threads_or_as_many_as_can_start():
    run_python("""
import threading, torch
import pyg_gmembed as gm

def refuse(_):
    raise RuntimeError("can't start new thread")

p, q = (gm.GaussianMixture(*torch.rand(3, 20_000, 5)) for _ in range(2))
torch.set_num_threads(1)
expected = gm.mw2(p, q)
for count in (1, 2, 3, 3, 4):
    torch.set_num_threads(count)
    if count == 4:
        threading.Thread.start = refuse
    assert torch.equal(gm.mw2(p, q), expected)
    assert threading.active_count() == min(count, 3)
""")


def test_another_threads_error_reaches_the_caller_and_the_thread_works_on():
    barrier, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def work(_):
        barrier.wait()
        if threading.current_thread() is not caller:
            raise KeyError

    with pytest.raises(KeyError):
        run_parts(work, 2)
    meet()


def test_loops_inside_loops_do_every_part_once():
    done = []
    run_parts(lambda outer: run_parts(lambda inner: done.append((outer, inner)), 50, 3), 50, 3)
    assert len(done) == len(set(done)) == 50 * 50


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_gets_threads_of_its_own():
    meet()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(meet).get(60)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_fit_runs_on_192_cores_without_room_for_a_thread_on_each():
    code = """
import os, resource, networkx as nx, psutil, torch
import pyg_gmembed as gm

os.sched_getaffinity = lambda _: set(range(192))
os.cpu_count = lambda: 192
torch.set_num_threads(1)
gm.fit(nx.cycle_graph(12), steps=30)  # imports and compiles

torch.set_num_threads(2)
room = psutil.Process().memory_info().vms + 2**29  # 192 stacks take three times that
resource.setrlimit(resource.RLIMIT_AS, (room, room))
print(len(gm.fit(nx.cycle_graph(12), steps=30).points))
"""
    assert int(run_python(code)) == 12


def test_a_fit_is_silent_without_sched_getaffinity_as_on_macos(monkeypatch):
    errors = []
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(threading, "excepthook", errors.append)
    torch.set_num_threads(2)
    assert len(gm.fit(cycle(12), steps=30).points) == 12 and not errors
