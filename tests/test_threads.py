"""Which threads do the work."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pyg_gmembed._kernels import threads

pytestmark = pytest.mark.skipif(threads._openmp_parallel() is None, reason="needs GNU OpenMP")


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr(threads, "may_be_forked", lambda: False)
    torch.set_num_threads(2)


def meet():
    """Raises unless two threads work at once."""
    barrier = threading.Barrier(2, timeout=30)
    threads.run_parts(lambda _: barrier.wait(), 2)


def test_work_stays_on_one_thread_and_spreads_again_after_an_error():
    workers = []

    def work(_):
        time.sleep(0.02)  # so that another thread would get its turn
        workers.append(threading.get_ident())

    with pytest.raises(KeyError), threads.on_one_thread(2):
        threads.run_parts(work, 4)
        raise KeyError
    assert workers == [threading.get_ident()] * 4
    meet()


def test_a_thread_that_starts_meanwhile_keeps_all_its_own():
    with threads.on_one_thread(2), ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == 2
        pool.submit(meet).result()
