"""The loaders and metrics with the real Lightning and torchmetrics. Each rank runs this file."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import lightning
import pytest
import torch
from helpers import grid, run_python
from torch_geometric.loader import NodeLoader
from torchmetrics import MeanAbsoluteError, Metric, MetricCollection

from pyg_gmembed import metrics
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.loader import DistancePairLoader, UniformNeighborSampler
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, LandmarkEncoder
from pyg_gmembed.spaces import Normed
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkDistances


def ratio_metrics(**options):
    return MetricCollection(
        [
            metrics.MeanDistortion(**options),
            metrics.MaxRelativeError(**options),
            metrics.WorstCaseDistortion(**options),
        ]
    )


def by_formula(ratio):
    return {
        "MeanDistortion": float((ratio - 1).abs().mean()),
        "MaxRelativeError": float((ratio - 1).abs().max()),
        "WorstCaseDistortion": float(ratio.max() / ratio.min()),
    }


def floats(scores):
    return {name: float(score) for name, score in scores.items()}


def test_a_collection_mixes_ours_with_theirs():
    collection = ratio_metrics()
    collection.add_metrics(MeanAbsoluteError())
    target, ratio = torch.rand(60) + 1, torch.rand(60) + 0.5
    estimate = target * ratio

    def expected(part):
        theirs = {"MeanAbsoluteError": float((estimate - target)[part].abs().mean())}
        return pytest.approx(by_formula(ratio[part]) | theirs, 1e-5)

    collection.update(estimate[:20], target[:20])
    collection.update(estimate=estimate[20:40], preds=estimate[20:40], target=target[20:40])
    copied = pickle.loads(pickle.dumps(collection.clone()))
    assert floats(collection(estimate[40:], target[40:])) == expected(slice(40, 60))
    assert floats(collection.compute()) == expected(slice(60))
    collection.reset()
    assert collection["MeanDistortion"].compute().isnan()
    assert floats(copied.compute()) == expected(slice(40))


def test_they_are_torchmetrics_own_kind():
    metric = metrics.MeanDistortion()
    metric.update(torch.tensor([3.0]), torch.ones(1))
    assert Metric in type(metric).__mro__ and metric.clone().half().compute() == 2
    assert (metric + 1).compute() == 3
    assert not metric.higher_is_better and metrics.NeighborMAP.higher_is_better


def test_they_work_without_torchmetrics_and_the_report_never_imports_it():
    run_python(
        """
import sys, torch, networkx as nx, pyg_gmembed as gm
gm.Embedding.from_points(torch.rand(5, 1), nx.path_graph(5)).evaluate(nx.path_graph(5))
assert "torchmetrics" not in sys.modules
sys.modules["torchmetrics"] = None
metric = gm.metrics.MeanDistortion()
assert metric(torch.tensor([3.0]), torch.ones(1)) == 2 and metric(torch.ones(1), torch.ones(1)) == 0
assert metric.compute() == 1
metric.reset()
assert metric.compute().isnan()
"""
    )


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.scale, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def training_step(self, batch):
        self.seen.append(batch.n_id.tolist())
        return self.scale.sum()

    def predict_step(self, batch):
        return batch.pair_dist

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore")
def test_the_pair_loader_serves_prediction_and_overfitting():
    loader, model = DistancePairLoader(grid(6, 6), 8, num_batches=3), Recorder()
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    found = lightning.Trainer(accelerator="cpu", **quiet).predict(model, loader)
    assert torch.stack(found).shape == (3, 8)
    lightning.Trainer(accelerator="cpu", overfit_batches=2, max_epochs=2, **quiet).fit(
        model, loader
    )
    assert model.seen[:2] == model.seen[2:] and model.seen[0] != model.seen[1]


class Model(lightning.LightningModule):
    def __init__(self, data):
        super().__init__()
        self.data = data
        self.encoder = LandmarkEncoder(4, Normed(3)).calibrate(data.landmark_dist)
        self.decoder = DistanceDecoder(self.encoder.space).calibrate(data.landmark_dist)
        self.scores = ratio_metrics()
        self.seen = {"pairs": [], "ratios": [], "seeds": []}

    def train_dataloader(self):
        add_pairs = AddDistancePairs(16, GraphDistances(self.data))
        sampler = UniformNeighborSampler(self.data, [2])
        return {
            "pairs": DistancePairLoader(self.data, 32, num_batches=2),
            "nodes": NodeLoader(
                self.data, sampler, transform=add_pairs, batch_size=9, shuffle=True
            ),
        }

    def training_step(self, batches):
        loss = 0
        for batch in batches.values():
            estimate = self.decoder(self.encoder(batch.landmark_dist), batch.pair_index)
            loss += DistortionLoss()(estimate, batch.pair_dist)
            self.scores(estimate, batch.pair_dist)
            self.seen["pairs"].append(batch.n_id[batch.pair_index].tolist())
            self.seen["ratios"].append(estimate.detach() / batch.pair_dist)
        self.seen["seeds"].append(batches["nodes"].input_id)
        self.log_dict(self.scores, on_step=True, on_epoch=True, batch_size=1)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def run_rank():
    lightning.seed_everything(0)  # the same on both ranks, as users have it
    model = Model(AddLandmarkDistances(4)(grid(6, 6, both_ways=True)))
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, **quiet)
    trainer.fit(model)

    rank = trainer.global_rank
    curve = metrics.DistortionCurve([1.1, 2.5])
    curve.update(torch.tensor([1.0, 1.0 + rank]), torch.ones(2))
    ranking = metrics.NeighborMAP()
    alone = metrics.MeanDistortion(distributed=False)
    if rank == 1:
        ranking.update(torch.tensor([[1.0, 2.0]]), torch.tensor([[False, True]]))
        alone.update(torch.tensor([3.0]), torch.ones(1))
        assert alone.compute() == 2  # without waiting for the other rank
    results = {
        "logged": floats(trainer.callback_metrics),
        "others": [*curve.compute().tolist(), float(ranking.compute())],
    }
    torch.save(model.seen | results, f"rank{rank}.pt")


def test_two_ranks_see_other_pairs_in_each_epoch_and_log_one_score(tmp_path):
    settings = {
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1],
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path]),
    }
    options = {"cwd": tmp_path, "env": os.environ | settings, "capture_output": True}
    done = subprocess.run([sys.executable, __file__], timeout=300, **options)
    assert done.returncode == 0, done.stderr.decode()
    ranks = [torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1)]

    assert len({str(pairs) for seen in ranks for pairs in seen["pairs"]}) == 16
    for epoch in (slice(0, 2), slice(2, 4)):
        seeds = torch.cat([seeds for seen in ranks for seeds in seen["seeds"][epoch]])
        assert sorted(seeds.tolist()) == list(range(36))
    last_epoch = torch.cat([ratio for seen in ranks for ratio in seen["ratios"][4:]])
    for seen in ranks:
        for name, expected in by_formula(last_epoch).items():
            assert seen["logged"][f"{name}_epoch"] == pytest.approx(expected, 1e-5)
        assert seen["others"] == [0.75, 1, 0.5]


if __name__ == "__main__":
    run_rank()
    torch.distributed.barrier()  # rank 0 must not end before the other has written
