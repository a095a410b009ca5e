"""`ray job submit` to a head and two workers, with everything on S3."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml

import raygleason
from raygleason.runs.folder import RunFolder
from raygleason.runs.results import GradingResult
from raygleason.slides.discovery import find_slides
from raygleason.storage.location import Location
from tests.cluster.servers import SECRET, free_ports, ray_cluster, s3_server
from tests.cohorts import QUICK, assert_same_results, cli, options
from tests.runs.test_folder import assert_held_until_killed
from tests.slides.files import tissue, write_dicom_series

pytestmark = pytest.mark.slow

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

    def submit(job, *arguments, checkout=ROOT):
        ray = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", cluster[1], "--runtime-env", file]
        entry = [sys.executable, f"jobs/{job}.py", *arguments]
        return subprocess.run([*ray, "--", *entry], capture_output=True, text=True, cwd=checkout, timeout=600)

    return submit


def test_a_submitted_run_uses_both_workers_and_matches_a_local_one(submit, finished):
    settings = options()
    done = submit(
        "run", "s3://bucket/slides", "--labels", "s3://bucket/labels.csv", "--out", "s3://bucket/run", *settings
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Embedding slides: 18/18" in done.stdout and "\r" not in done.stdout
    result = GradingResult.read(RunFolder.existing("s3://bucket/run"))
    assert_same_results(result, finished)

    assert pd.DataFrame(result.metrics["folds"])["worker"].nunique() == 2
    files = Location.of("s3://bucket/run").files(recursive=True)
    assert SECRET not in done.stdout and not any(SECRET.encode() in file.read() for file in files)

    graded = submit(
        "predict", "s3://bucket/slides/*-00[01].svs", "--model", "s3://bucket/run/model", "--out", "s3://bucket/new"
    )
    assert graded.returncode == 0 and len(RunFolder.existing("s3://bucket/new").read_table("predictions")) == 2


def test_only_code_and_configs_travel_with_a_job(submit, cohort, tmp_path):
    wanted = ["pyproject.toml", "README.md", "LICENSE", "study.yaml", "configs/default.yaml", "jobs/list.py"]
    wanted += ["raygleason/slides/tissue.py", "raygleason/reporting/templates/report.js", "raygleason/py.typed"]
    wanted += ["raygleason/viewer/static/viewer.js", "raygleason/encoders/int8-resnet34.safetensors"]
    private = ["grades.csv", "slides/a.svs", "run/config.yaml", "run/report.html", "notes.md", "data/jobs/a.py"]
    private += ["configs/grades.xlsx", "jobs/a.svs", "raygleason/slides/a.svs", "raygleason/run/report.html"]
    for name in wanted + private:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("import glob; print(*('<%s>' % f for f in glob.glob('**/*', recursive=True)))")
    listed = submit("list", checkout=tmp_path).stdout
    assert [name for name in wanted + private if f"<{name}>" in listed] == wanted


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


def test_a_format_that_needs_openslide_is_copied_and_cleared(store, data, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    [file] = (data / "slides").glob("*.dcm")
    Location.of("s3://bucket/dicom/a.dcm").write(file.read_bytes())
    coarse = QUICK | {"tiling.mpp": 29.0, "tiling.size": 32}
    remote = raygleason.embed("s3://bucket/dicom", tmp_path / "remote", overrides=coarse).embeddings()
    local = raygleason.embed(file, tmp_path / "local", overrides=coarse).embeddings()
    assert len(local) > 10 and remote[["x", "y", "blue_ratio"]].equals(local[["x", "y", "blue_ratio"]])
    assert not [name for name in os.listdir(tmp_path) if name.startswith("raygleason-")]


def test_a_remote_dicom_series_is_found_with_a_few_requests_for_each_file(store, tmp_path, monkeypatch):
    write_dicom_series(tmp_path / "series", tissue(512, 512))
    for file in (tmp_path / "series").iterdir():
        Location.of(f"s3://bucket/series/{file.name}").write(file.read_bytes())
    real, reads = Location.of("s3://bucket").filesystem, []

    class Counted(io.RawIOBase):
        def __init__(self, file):
            self.file, self.seek, self.tell = file, file.seek, file.tell

        readable = seekable = lambda self: True

        def readinto(self, buffer):
            reads.append(self.file)
            return self.file.readinto(buffer)

    counting = SimpleNamespace(
        get_file_info=real.get_file_info, open_input_file=lambda p: Counted(real.open_input_file(p))
    )
    monkeypatch.setattr(Location, "filesystem", counting)
    [slide] = find_slides("s3://bucket/series")
    assert len(slide.parts) == 2 and len(reads) == 2
