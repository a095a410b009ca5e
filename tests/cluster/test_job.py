"""`ray job submit` to a head and two workers, with everything on S3."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import raygleason
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from raygleason.storage.location import Location
from tests.cluster.servers import SECRET, free_ports, ray_cluster, s3_server
from tests.cohorts import QUICK, assert_same_results, cli, options
from tests.runs.test_folder import assert_held_until_killed

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def store(cohort, tmp_path_factory):
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS is not installed")
    with s3_server(weed, tmp_path_factory.mktemp("s3")) as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        for file in [*cohort[0].iterdir(), cohort[1]]:
            Location.of(f"s3://bucket/{file.relative_to(cohort[1].parent)}").write(file.read_bytes())
        yield environment


@pytest.fixture(scope="module")
def cluster(store):
    """The nodes have no credentials of their own, and a job brings them."""
    [port] = free_ports(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with ray_cluster([{}, {}], port) as running:
            patch.undo()
            yield running, f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def submit(store, cluster, tmp_path_factory):
    # The shipped environment, less the dependencies, which these nodes have.
    environment = yaml.safe_load((ROOT / "configs/ray/runtime-env.yaml").read_text())
    del environment["pip"]
    file = tmp_path_factory.mktemp("job") / "runtime-env.yaml"
    file.write_text(yaml.safe_dump(environment | {"env_vars": environment["env_vars"] | store}))

    def submit(job, *arguments):
        ray = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", cluster[1], "--runtime-env", file]
        entry = [sys.executable, f"jobs/{job}.py", *arguments]
        return subprocess.run([*ray, "--", *entry], capture_output=True, text=True, cwd=ROOT, timeout=600)

    return submit


def test_a_submitted_run_uses_both_workers_and_matches_an_embedded_one(submit, cohort, tmp_path):
    # Enough work that the worker which starts first cannot finish it alone.
    settings = options(QUICK | {"tiling.mpp": 0.5, "tiling.size": 256, "train.epochs": 800})
    assert cli("run", cohort[0], "--labels", cohort[1], "--out", tmp_path, *settings).returncode == 0
    done = submit(
        "run", "s3://bucket/slides", "--labels", "s3://bucket/labels.csv", "--out", "s3://bucket/run", *settings
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Embedding slides: 18/18" in done.stdout and "\r" not in done.stdout
    result = GradingResult.read(RunFolder.existing("s3://bucket/run"))
    assert_same_results(result, GradingResult.read(RunFolder.existing(tmp_path)))

    folds = pd.DataFrame(result.metrics["folds"]).sort_values("started")
    assert result.slides["worker"].nunique() == folds["worker"].nunique() == 2
    assert (folds["started"] < folds["finished"].shift()).any()
    files = Location.of("s3://bucket/run").files(recursive=True)
    assert SECRET not in done.stdout and not any(SECRET.encode() in file.read() for file in files)

    graded = submit(
        "predict", "s3://bucket/slides/*-00[01].svs", "--model", "s3://bucket/run/model", "--out", "s3://bucket/new"
    )
    assert graded.returncode == 0 and len(RunFolder.existing("s3://bucket/new").read_table("predictions")) == 2


@pytest.mark.parametrize("job", ["embed", "train"])
def test_a_failed_job_fails_its_submission(job, submit):
    done = submit(job, "s3://bucket/nothing", "--labels", "s3://bucket/labels.csv", "--out", "s3://bucket/none")
    assert done.returncode != 0 and "does not exist" in done.stdout and "Traceback" not in done.stdout


def test_workers_that_cannot_see_the_store_are_named_at_the_start(cluster):
    done = cli("embed", "s3://bucket/slides", "--out", "s3://bucket/blind", "--address", cluster[0].address, *options())
    assert done.returncode == 2 and "credentials" in done.stderr and SECRET not in done.stderr
    assert not any(file.suffix == ".parquet" for file in Location.of("s3://bucket/blind").files(recursive=True))


def test_a_remote_folder_in_use_is_refused_but_a_killed_run_blocks_nothing(store):
    assert_held_until_killed("s3://bucket/held")


def test_a_format_that_needs_openslide_is_staged_and_cleared(store, data, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    [file] = (data / "slides").glob("*.dcm")
    Location.of("s3://bucket/dicom/a.dcm").write(file.read_bytes())
    coarse = QUICK | {"tiling.mpp": 29.0, "tiling.size": 32}
    remote = raygleason.embed("s3://bucket/dicom", tmp_path / "remote", overrides=coarse).embeddings()
    local = raygleason.embed(file, tmp_path / "local", overrides=coarse).embeddings()
    assert len(local) > 10 and remote[["x", "y", "blue_ratio"]].equals(local[["x", "y", "blue_ratio"]])
    assert not [name for name in os.listdir(tmp_path) if name.startswith("raygleason-")]
