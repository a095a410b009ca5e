"""Kills at seeded moments. RAYGLEASON_KILLS=0:20 runs that range of seeds in place of the quick three."""

import os
import random
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pandas as pd
import pytest

from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from tests.cluster.servers import processes_marked, ray_cluster, ray_workers, wait_until
from tests.cohorts import QUICK, assert_same_results, cli, command, options, stamps

FINISHED = {"embedding": "embeddings/*.parquet", "training": "work/folds/*/*/result.json"}
# Each trial has two kills, so three trials cover every victim in both phases.
SEEDS = range(*map(int, os.environ.get("RAYGLEASON_KILLS", "0:3").split(":")))
VICTIMS = ["actor", "node", "driver"]


@pytest.mark.parametrize("seed", SEEDS)
def test_kills_change_nothing(seed, cohort, finished, tmp_path):
    rng, out, kept = random.Random(seed), tmp_path / "out", {}
    with ray_cluster([{}, {}]) as cluster, open(tmp_path / "log", "w") as log:
        arguments = "run", cohort[0], "--labels", cohort[1], "--out", out, "--address", cluster.address

        def start():
            every_epoch = options(QUICK | {"cluster.checkpoint_seconds": 0.001})
            return subprocess.Popen(command(*arguments, *every_epoch), stdout=log, stderr=log)

        driver = start()
        moments = {
            "embedding": (FINISHED["embedding"], rng.randint(1, 8)),
            "training": (rng.choice(["work/folds/*/*/checkpoints/n*", FINISHED["training"]]), 1),
        }
        for shift, (phase, (pattern, count)) in enumerate(moments.items()):
            victim = VICTIMS[(seed + shift) % 3]
            wait_until(lambda: driver.poll() is not None or len(list(out.glob(pattern))) >= count)  # noqa: B023
            time.sleep(rng.uniform(0, 0.1))
            assert driver.poll() is None, (tmp_path / "log").read_text()
            kept |= stamps(out, FINISHED[phase])
            print(f"seed {seed}: killed the {victim} during {phase}, with {len(stamps(out, FINISHED[phase]))} done")
            if victim == "actor":
                rng.choice(ray_workers("MapWorker" if phase == "embedding" else "TrainWorker")).kill()
            elif victim == "node":
                cluster.remove_node(rng.choice(list(cluster.worker_nodes)), allow_graceful=False)
            else:
                driver.kill()
                driver.wait()
                driver = start()
        assert driver.wait(400) == 0, (tmp_path / "log").read_text()

    assert_same_results(GradingResult.read(RunFolder.existing(out)), finished)
    assert kept.items() <= (stamps(out, FINISHED["embedding"]) | stamps(out, FINISHED["training"])).items()


FAULTY_DECODER = """
import os, time
if os.environ.get("RAY_JOB_ID"):
    from raygleason.stages import reading
    choose_patches = reading.choose_patches

    def faulty(slide, slide_id, *rest):
        if slide_id.endswith("000"):
            os.kill(os.getpid(), 11)
        if slide_id.endswith("001"):
            time.sleep(600)
        return choose_patches(slide, slide_id, *rest)

    reading.choose_patches = faulty
"""


def test_a_slide_that_crashes_or_hangs_the_decoder_fails_alone(cohort, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_DECODER)
    settings = options(QUICK | {"slides.stall_seconds": 3})
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    done = cli("embed", cohort[0] / "*-00[0-4].svs", "--out", tmp_path / "out", *settings, env=environment)
    slides = pd.read_parquet(tmp_path / "out/slides.parquet")
    assert done.returncode == 3 and list(slides["status"]) == ["failed", "failed", "ok", "ok", "ok"]
    assert slides["reason"][:2].str.contains("crashes or hangs").all() and "Traceback" not in done.stderr


@pytest.mark.parametrize("moment", [FINISHED["embedding"], "work/folds/*/*"])
def test_ctrl_c_leaves_no_process_behind(moment, cohort, tmp_path):
    mark = uuid.uuid4().hex
    arguments = "run", cohort[0], "--labels", cohort[1], "--out", tmp_path, *options(QUICK | {"train.epochs": 1000})
    popen = {"env": os.environ | {"MARK": mark}, "start_new_session": True, "stderr": subprocess.PIPE, "text": True}
    # A test run in the background of a shell would pass on that SIGINT is ignored.
    popen["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command(*arguments), **popen) as driver:
        wait_until(lambda: driver.poll() is not None or list(tmp_path.glob(moment)))
        # Ray's workers overwrite their environment with their title, so they are found by descent.
        family = ray_workers("")
        os.killpg(driver.pid, signal.SIGINT)
        assert "Traceback" not in driver.communicate(timeout=60)[1] and driver.returncode == 130
    assert family
    wait_until(lambda: not processes_marked(mark) and not any(map(is_alive, family)), 10)


def is_alive(process):
    return Path(f"/proc/{process.pid}/cmdline").exists() and process.is_running() and process.status() != "zombie"


@pytest.mark.parametrize("blocked", ["pictures", "work/folds"])
def test_a_write_that_fails_on_a_worker_is_a_clear_error(blocked, cohort, finished, tmp_path):
    """A file where a folder should be fails as a full disk does, in the one function that writes."""
    out = shutil.copytree(finished.out, tmp_path / "out")
    shutil.rmtree(out / blocked)
    (out / blocked).touch()
    if blocked == "pictures":
        shutil.rmtree(out / "embeddings")
    done = cli("run", cohort[0], "--labels", cohort[1], "--out", out, *options())
    assert done.returncode == 1 and "Cannot write" in done.stderr
    assert "Traceback" not in done.stderr and "worker was lost" not in done.stderr
