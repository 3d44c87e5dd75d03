"""Memory limits, full disks, forks and process groups."""

import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from helpers import run_python
from numba.core.caching import IndexDataCacheFile

from pyg_gmembed._kernels.jit import kernel
from pyg_gmembed._support import feedback


@pytest.mark.parametrize(
    ("own", "limited"),
    [
        ("0::/slurm/job_1/step_0", "slurm/job_1/memory.max"),
        ("5:cpu:/a\n4:hugetlb,memory:/slurm/job_1", "memory/slurm/job_1/memory.limit_in_bytes"),
        ("0::/as/the/host/names/it", "memory.max"),
    ],
)
def test_a_limit_on_any_enclosing_cgroup_counts(own, limited, tmp_path, monkeypatch):
    monkeypatch.setattr(feedback, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(feedback, "_CGROUP_ROOT", tmp_path)
    (tmp_path / "own").write_text(own)
    (tmp_path / limited).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / limited).write_text("max\n")
    assert feedback.available_memory() > 10**8
    (tmp_path / limited).write_text(f"{psutil.Process().memory_info().rss + 5 * 10**7}\n")
    assert feedback.available_memory() == pytest.approx(5 * 10**7, rel=0.2)


def test_ranks_on_one_machine_share_its_cgroups_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(feedback, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(feedback, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    (tmp_path / "own").write_text("0::/")
    for_each = psutil.Process().memory_info().rss + 5 * 10**7
    (tmp_path / "memory.max").write_text(f"{2 * for_each}\n")
    assert feedback.available_memory() == pytest.approx(5 * 10**7, rel=0.2)


def test_a_kernel_runs_although_its_cache_cannot_be_written(monkeypatch):
    def disk_full(*_):
        attempts.append(1)
        raise OSError(errno.ENOSPC, "No space left on device")

    attempts = []
    monkeypatch.setattr(IndexDataCacheFile, "save", disk_full)
    assert kernel(lambda x: x + 1)(2) == 3 and attempts


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("first_line", ["import pyg_gmembed", ""])
def test_a_forked_worker_may_be_the_first_to_run_kernels(first_line, file):
    edges = file("".join(f"{k} {k + 1}\n" for k in range(40_000)))
    code = f"""
{first_line}
import multiprocessing, torch
torch.set_num_threads(2)
torch.rand(1_000_000).sin()

def count(path):
    import pyg_gmembed
    return pyg_gmembed.read_graph(path).data.num_nodes

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(count, [{str(edges)!r}]).get(200))
"""
    assert int(run_python(code)) == 40_001


def test_ranks_with_one_seed_draw_different_batches(tmp_path):
    def batches(rank):
        code = f"""
import json, torch
from torch.utils.data import DistributedSampler
from pyg_gmembed.datasets import WheelGraph
from pyg_gmembed.loader import DistancePairLoader

loader = DistancePairLoader(WheelGraph(50)[0], 20, num_batches=2, seed=0)
store = {(tmp_path / "store").as_uri()!r}
torch.distributed.init_process_group("gloo", store, rank={rank}, world_size=2)
assert isinstance(loader.sampler, DistributedSampler)  # or else Lightning replaces it
drawn = [str(batch.n_id[batch.pair_index].tolist()) for _ in range(2) for batch in loader]
loader.sampler.set_epoch(1)
assert drawn[2:] == [str(batch.n_id[batch.pair_index].tolist()) for batch in loader]
torch.distributed.barrier()
torch.distributed.destroy_process_group()
print(json.dumps(drawn))
"""
        return json.loads(run_python(code))

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(batches, range(2))
    assert len({*first, *second}) == 8
