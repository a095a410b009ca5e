import os

import pandas as pd
import pytest

from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from tests.cluster.servers import ray_cluster
from tests.cohorts import QUICK, assert_same_results, cli, options


def test_encoders_and_folds_spread_over_every_logical_gpu(cohort, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "11,12")  # no such devices, so the work itself stays on the CPU
    with ray_cluster([{"num_cpus": 2, "num_gpus": 2}, {"num_cpus": 1, "num_gpus": 1}, {}]) as cluster:
        settings = options(QUICK | {"cv.folds": 6, "tiling.mpp": 0.5, "tiling.size": 256})
        done = cli("run", cohort[0], "--labels", cohort[1], "--out", tmp_path, "--address", cluster.address, *settings)
    assert done.returncode == 0, done.stderr
    result = GradingResult.read(RunFolder.existing(tmp_path))
    encoders, folds = set(result.slides["worker"]), set(pd.DataFrame(result.metrics["folds"])["worker"])
    assert encoders == folds and len(folds) == 3 and all("/gpu" in name for name in folds)


@pytest.mark.gpu
def test_a_run_on_the_gpu_matches_one_on_the_cpu(cohort, tmp_path):
    results = []
    for gpus in (1, 0):
        # Dropout draws differently on a GPU.
        settings = options(QUICK | {"cluster.gpus": gpus, "cluster.cpus": min(4, os.cpu_count()), "model.dropout": 0.0})
        done = cli("run", cohort[0], "--labels", cohort[1], "--out", tmp_path / str(gpus), *settings)
        assert done.returncode == 0, done.stderr
        results.append(GradingResult.read(RunFolder.existing(tmp_path / str(gpus))))
    assert "/gpu" in results[0].slides["worker"][0] and "/gpu" in results[0].metrics["folds"][0]["worker"]
    assert_same_results(*results, tolerance=0.1)
