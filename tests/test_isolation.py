"""Results depend on no other thread, process or global setting of torch."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch
from helpers import cycle, grid, path

import pyg_gmembed as gm
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder
from pyg_gmembed.spaces import Mixture
from pyg_gmembed.training import separate

RING = cycle(12)
TRAINERS = {
    "fit": lambda seed: gm.fit(RING, steps=30, seed=seed).points.mean,
    "auto": lambda seed: gm.fit(RING, "auto", steps=5, seed=seed).points.mean,
    "pretrain": lambda seed: gm.pretrain(RING, steps=5, seed=seed).features(),
    "encoder": lambda seed: gm.pretrain_encoder([RING] * 3, steps=3, seed=seed).landmark.weight,
}


@pytest.mark.parametrize("train", TRAINERS.values(), ids=TRAINERS)
def test_a_seed_fixes_the_result_also_in_a_thread_pool(train):
    state = torch.get_rng_state()
    alone = [train(seed) for seed in range(3)]
    assert torch.equal(state, torch.get_rng_state()) and not torch.equal(alone[0], alone[1])
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(train, seed) for seed in range(3)]
        while not all(future.done() for future in futures):
            torch.rand(100_000)
    torch.testing.assert_close([future.result() for future in futures], alone, rtol=0, atol=0)


def test_a_seed_fixes_the_users_own_random_code():
    def noisy(estimate, true):
        return (estimate - true * (1 + torch.rand_like(true))).abs().mean()

    encoder = LandmarkEncoder(4, Mixture(2), 8)
    encoder.network.insert(2, torch.nn.Dropout())
    old = gm.fit(RING, encoder=encoder, steps=5)
    for options in ({"encoder": encoder}, {"init": old, "refine": False}, {"loss": noisy}):
        first, second = (gm.fit(RING, steps=20, **options).losses for _ in range(2))
        assert torch.equal(first, second)


@contextmanager
def setting(change, value, before):
    change(value)
    try:
        yield
    finally:
        change(before)


SETTINGS = {
    "autocast": lambda: torch.autocast("cpu"),
    "float64": lambda: setting(torch.set_default_dtype, torch.float64, torch.float32),
    "device": lambda: setting(torch.set_default_device, "meta", None),
    "device context": lambda: torch.device("meta"),
    "precision": lambda: setting(torch.set_float32_matmul_precision, "medium", "highest"),
    "inference": torch.inference_mode,
}


def global_settings():
    new = torch.empty(0)
    return (
        new.dtype,
        new.device,
        torch.get_float32_matmul_precision(),
        torch.is_autocast_enabled("cpu"),
    )


@pytest.mark.parametrize("changed", SETTINGS.values(), ids=SETTINGS)
def test_the_callers_settings_neither_leak_in_nor_change(changed, tmp_path):
    data, grown = path(9), path(10)
    rows, seen = torch.full((2, 3), 2.5), []

    def loss(estimate, true):
        seen.append(global_settings())
        return (estimate - true).abs().mean()

    def use():
        gm.fit(data, steps=2, loss=loss)
        gm.fit(data, steps=20, num_landmarks=3).save(tmp_path / "e")
        embedding = gm.load(tmp_path / "e").extend(grown)
        answers = embedding.distance(0, 9), embedding.distance([1], [8]), embedding.nearest(4, 2)
        error = embedding.evaluate(grown)["points_distortion"]
        features = gm.pretrain(data, steps=2).features()
        return embedding.points.mean, embedding.encode(rows).mean, answers, error, features

    expected, usual = use(), global_settings()
    with changed():
        before = global_settings()
        found = use()
        assert global_settings() == before
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert set(seen) == {usual}


def test_separating_leaves_the_given_space_as_it_was():
    space = Mixture(3)
    decoder = DistanceDecoder(space)
    separate(decoder, torch.ones(3, 1))
    assert space.gap == 0 < decoder.space.gap


def test_objects_work_in_both_processes_after_going_to_a_spawned_worker(tmp_path):
    """Sending a tensor moves its storage, and frees what a NumPy view of it points at."""
    data = grid(60, 60)
    data.edge_length = 1 + torch.rand(data.num_edges)
    data.num_nodes += 1
    (tmp_path / "graph").write_bytes(pickle.dumps(data))
    (tmp_path / "program.py").write_text("""
import pickle, torch
import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.training import Ladder

def answers(embedding, distances, ladder, component):
    return (
        [embedding.distance(0, k, clamp) for k in (7, 3000) for clamp in (False, True)],
        embedding.nearest([0, 7]),
        distances.nearest([0, 3000], 5),
        distances.between([5]),
        ladder.draw(0, 100, rank=1, world_size=2)[0].pair_dist,
        ladder.draw(0, 100)[0].pair_dist,
        component.clone(),
    )

class Asking(torch.utils.data.Dataset):
    def __init__(self, *objects):
        self.objects = objects

    def __getitem__(self, k):
        return answers(*self.objects)

if __name__ == "__main__":
    distances = GraphDistances(pickle.loads(open("graph", "rb").read()))
    ladder = Ladder(distances, 0, nodes=torch.arange(3601) % 2 == 0, num_sources=8)
    embedding = gm.fit(distances, steps=2, refine=False)
    objects = embedding, pickle.loads(pickle.dumps(distances)), ladder, distances.components()
    before = answers(*objects)
    options = {"num_workers": 1, "multiprocessing_context": "spawn", "batch_size": None}
    (in_worker,) = torch.utils.data.DataLoader(Asking(*objects), sampler=[0], **options)
    litter = [torch.full((2**k,), -1) for k in range(8, 17) for _ in range(20)]
    torch.testing.assert_close([in_worker, answers(*objects)], [before] * 2, rtol=0, atol=0)
    print(gm.fit(distances, steps=2, refine=False).distance(0, 7) == before[0][1])
""")
    done = subprocess.run(
        [sys.executable, "program.py"], cwd=tmp_path, capture_output=True, text=True, timeout=400
    )
    assert done.stdout == "tensor(True)\n", done.stderr
