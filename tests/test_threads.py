"""How many threads do the work, and machines that refuse them."""

import os
import sys
import threading

import pytest
import torch
from helpers import cycle, mixtures, run_python

import pyg_gmembed as gm
from pyg_gmembed._kernels.threads import run_parts


@pytest.fixture
def started(monkeypatch):
    """The threads that have been started."""
    threads, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda own: threads.append(own) or start(own))
    return threads


def many_distances():
    return gm.mw2(mixtures(0, (20_000,), 5), mixtures(1, (20_000,), 5))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_kernels_follow_torchs_number_of_threads_and_leave_none_behind(count, started):
    torch.set_num_threads(count)
    many_distances()
    assert len(started) == count - 1 and not any(thread.is_alive() for thread in started)


def test_parts_run_at_once_and_another_threads_error_reaches_the_caller():
    barrier, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def work(_):
        barrier.wait()
        if threading.current_thread() is not caller:
            raise KeyError

    with pytest.raises(KeyError):
        run_parts(work, 2)
    run_parts(lambda _: barrier.wait(), 2)


def test_the_caller_does_the_work_of_threads_that_cannot_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    torch.set_num_threads(3)
    expected = many_distances()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert torch.equal(many_distances(), expected)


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
