"""Where work runs, on clusters of several nodes. Workers wait for each other, so no test depends on their speed."""

import os
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import raygleason
from raygleason.cluster.session import Session
from raygleason.config.schema import ClusterSettings
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from raygleason.storage.location import Location
from tests.cluster.servers import NODE, ray_cluster, wait_until, waiting_jobs
from tests.cohorts import QUICK, assert_same_results, cli, options

pytestmark = pytest.mark.slow


@pytest.fixture
def logical_gpus(monkeypatch):
    """Ray counts these, and no such devices exist."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "11,12")
    with ray_cluster([{"num_cpus": 2, "num_gpus": 2}, {"num_cpus": 1, "num_gpus": 1}]) as cluster:
        yield cluster


def test_gpus_that_pytorch_cannot_use_are_named_and_every_core_works(logical_gpus, cohort, tmp_path, capsys):
    with Session(logical_gpus.address, ClusterSettings()) as session:
        assert sorted((node.cpus, node.gpus) for node in session.nodes()) == [(1, 0), (2, 0)]
        slides = raygleason.embed(cohort[0] / "*-000.svs", tmp_path / "out", overrides=QUICK).slides
        jobs = waiting_jobs(tmp_path, count=3, at_once=3)
        session.run_jobs("Jobs", jobs, Location.of(tmp_path / "ray"), per_gpu=4, bytes_each=1e8)
    assert "gpu" not in slides["worker"][0] and {job.seen()["device"] for job in jobs} == {"cpu"}
    assert "PyTorch cannot use the GPU of node" in capsys.readouterr().err


def test_five_folds_run_at_once_on_three_gpus_and_leave_none_idle(logical_gpus, tmp_path, monkeypatch):
    monkeypatch.setattr("raygleason.cluster.nodes.gpu_problems", lambda nodes: {node.id: None for node in nodes})
    jobs = waiting_jobs(tmp_path, count=5, at_once=5)
    with Session(logical_gpus.address, ClusterSettings()) as session:
        session.run_jobs("Jobs", jobs, Location.of(tmp_path / "ray"), per_gpu=4, bytes_each=1e8)
    seen = pd.DataFrame(job.seen() for job in jobs)
    assert sorted(seen["name"].value_counts()) == [1, 2, 2] and set(seen["device"]) == {"cuda"}
    assert list(seen["name"].str.rpartition("/gpu")[2]) == list(seen["visible"])


def test_work_keeps_off_the_one_node_whose_gpus_cannot_be_used(logical_gpus, tmp_path, monkeypatch):
    problems = lambda nodes: {node.id: "old driver" if node.gpus == 2 else None for node in nodes}  # noqa: E731
    monkeypatch.setattr("raygleason.cluster.nodes.gpu_problems", problems)
    jobs = waiting_jobs(tmp_path, count=2, at_once=1)
    with Session(logical_gpus.address, ClusterSettings(folds_per_gpu=1)) as session:
        [usable] = (node for node in session.nodes() if node.gpus)
        session.run_jobs("Jobs", jobs, Location.of(tmp_path / "ray"), per_gpu=1, bytes_each=1e8)
    assert {job.seen()["name"] for job in jobs} == {f"{usable.id[:8]}/gpu11"}


def test_nodes_may_be_lost_again_and_again_with_nothing_finished(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("raygleason.cluster.retries.MAX_ATTEMPTS_WITHOUT_PROGRESS", 1)
    [job] = waiting_jobs(tmp_path, count=1, at_once=3)

    with ray_cluster([{}]) as cluster, Session(cluster.address, ClusterSettings()) as session:
        session.nodes()
        running = ThreadPoolExecutor().submit(session.run_jobs, "Jobs", [job], Location.of(tmp_path / "ray"), 1, 1e8)
        for starts in (1, 2):
            wait_until(lambda: running.done() or len(list(tmp_path.glob("started-*"))) == starts)  # noqa: B023
            [lost] = cluster.worker_nodes
            cluster.remove_node(lost, allow_graceful=False)
            cluster.add_node(**NODE)
        running.result(240)
    assert job.is_done() and capsys.readouterr().err.count("A node left the cluster") == 2


def test_pools_grow_up_to_the_cap_as_nodes_join_and_share_one_slide(cohort, finished, tmp_path, hook):
    hook("""
        on_import("raygleason.slides.batches")(lambda module: setattr(module, "BATCH_PIXELS", 128**2))

        @before("raygleason.pipeline.embed:Reader.__call__")
        def wait_for_a_second_reader(*_):
            (HERE / f"reader-{os.getpid()}").touch()
            wait_for(lambda: len(list(HERE.glob("reader-*"))) > 1)
    """)
    slide, settings = cohort[0] / "generated-1-000.svs", options(QUICK | {"cluster.cpus": 2})
    with ray_cluster([{}]) as cluster, ThreadPoolExecutor() as pool:
        running = pool.submit(cli, "embed", slide, "--out", tmp_path / "out", "--address", cluster.address, *settings)
        wait_until(lambda: running.done() or list(tmp_path.glob("reader-*")))
        cluster.add_node(**NODE | {"num_cpus": 4})
        assert running.result().returncode == 0, running.result().stderr
    assert len(list(tmp_path.glob("reader-*"))) == 2
    whole = pd.read_parquet(f"{finished.out}/embeddings").query("slide_id == @slide.stem").reset_index(drop=True)
    places = ["x", "y", "blue_ratio"]
    assert len(whole) > 8 and pd.read_parquet(tmp_path / "out/embeddings")[places].equals(whole[places])


@pytest.mark.gpu
def test_a_run_on_the_gpu_matches_one_on_the_cpu(cohort, tmp_path, hook):
    hook("""
        def note_the_device(stage):
            import torch
            (HERE / f"{stage}-used-{torch.cuda.is_initialized() and torch.cuda.max_memory_allocated() > 0}").touch()

        before("raygleason.encoders.inference:Encoder.__call__")(lambda *_: note_the_device("encoder"))
        before("raygleason.pipeline.cross_validate:explain")(lambda *_: note_the_device("fold"))
    """)
    results = []
    for gpus in (1, 0):
        settings = options(QUICK | {"cluster.gpus": gpus, "cluster.cpus": min(4, os.cpu_count())})
        done = cli("run", cohort[0], "--labels", cohort[1], "--out", tmp_path / str(gpus), *settings)
        assert done.returncode == 0, done.stderr
        results.append(GradingResult.read(RunFolder.existing(tmp_path / str(gpus))))
        if gpus:
            assert {file.name for file in tmp_path.glob("*-used-*")} == {"encoder-used-True", "fold-used-True"}
    assert_same_results(*results, tolerance=0.1)
