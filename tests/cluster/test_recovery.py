"""Kills at seeded moments. RAYGLEASON_KILLS=0:10 runs that range of seeds in place of seed 1."""

import os
import random
import subprocess

import pytest

from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from tests.cluster.servers import ray_cluster, ray_workers, wait_until
from tests.cohorts import QUICK, assert_same_results, cli, command, mtimes, options

pytestmark = pytest.mark.slow

FINISHED = {"embedding": "embeddings/*.parquet", "training": "work/folds/*/*/result.json"}
# Each trial has two kills, so three trials in a row cover every victim in both phases.
SEEDS = range(*map(int, os.environ.get("RAYGLEASON_KILLS", "1:2").split(":")))
VICTIMS = ["actor", "node", "driver"]
# Slides come in several batches, and neither phase can end before its kill.
HOOK = """
    on_import("raygleason.slides.batches")(lambda module: setattr(module, "BATCH_PIXELS", 8 * 128**2))

    @before("raygleason.pipeline.embed:write_parquet")
    def hold_embedding(*_):
        wait_for(lambda: (HERE / "embedding").exists() or len(list(HERE.glob("out/embeddings/*.parquet"))) < 12)

    @before("raygleason.pipeline.cross_validate:FoldJob.run")
    def hold_training(job, worker):
        wait_for(lambda: (HERE / "training").exists() or job.fold < 2)
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_kills_change_nothing(seed, cohort, tmp_path, hook):
    hook(HOOK)
    rng, out, kept = random.Random(seed), tmp_path / "out", {}
    with ray_cluster([{}, {}]) as cluster, open(tmp_path / "log", "w") as log:
        arguments = "run", cohort[0], "--labels", cohort[1], "--out", out, "--address", cluster.address

        def start():
            every_epoch = options(QUICK | {"cluster.checkpoint_seconds": 0.001})
            return subprocess.Popen(command(*arguments, *every_epoch), stdout=log, stderr=log)

        def reached(patterns, count):
            assert driver.poll() is None, (tmp_path / "log").read_text()
            return any(len(list(out.glob(pattern))) >= count for pattern in patterns)

        driver = start()
        in_training = [FINISHED["training"], *rng.choice([["work/folds/*/*/checkpoints/n*"], []])]
        moments = {"embedding": ([FINISHED["embedding"]], rng.randint(1, 8)), "training": (in_training, 1)}
        for shift, (phase, moment) in enumerate(moments.items()):
            victim = VICTIMS[(seed + shift) % 3]
            wait_until(lambda: reached(*moment))  # noqa: B023
            kept |= mtimes(out, FINISHED[phase])
            print(f"seed {seed}: killed the {victim} during {phase}, with {len(mtimes(out, FINISHED[phase]))} done")
            if victim == "actor":
                rng.choice(ray_workers("MapWorker" if phase == "embedding" else "TrainWorker")).kill()
            elif victim == "node":
                cluster.remove_node(rng.choice(list(cluster.worker_nodes)), allow_graceful=False)
            else:
                driver.kill()
                driver.wait()
                driver = start()
            (tmp_path / phase).touch()
        assert driver.wait(600) == 0, (tmp_path / "log").read_text()

    # Views are drawn for each batch, so the undisturbed run needs the hook's batches too.
    undisturbed = cli("run", cohort[0], "--labels", cohort[1], "--out", tmp_path / "undisturbed", *options())
    assert undisturbed.returncode == 0, undisturbed.stderr
    assert_same_results(*(GradingResult.read(RunFolder.existing(each)) for each in (out, tmp_path / "undisturbed")))
    assert kept.items() <= (mtimes(out, FINISHED["embedding"]) | mtimes(out, FINISHED["training"])).items()
