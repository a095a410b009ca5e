"""Faults injected into a command that starts its own Ray. Each hook runs in every process; see hooks/."""

import os
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tests.cluster.servers import processes_marked, ray_workers, wait_until
from tests.cohorts import ON_RAY, cli, command, options, write_features

pytestmark = pytest.mark.slow


def embed_five(cohort, out, where=ON_RAY):
    done = cli("embed", cohort[0] / "*-00[0-4].svs", "--out", out, *where, *options())
    return done, pd.read_parquet(out / "slides.parquet") if (out / "slides.parquet").exists() else None


@pytest.mark.parametrize("where", [ON_RAY, ()], ids=["on Ray", "without"])
def test_a_slide_that_crashes_or_hangs_the_decoder_fails_alone(where, cohort, tmp_path, hook):
    hook("""
        @before("raygleason.pipeline.embed:Tiler._tile")
        def hang_while_tiling(tiler, slide, batch):
            if batch.slide_id.endswith("000"):
                import faulthandler
                faulthandler.dump_traceback_later(0.1, exit=True, file=2)  # the watchdog, without its wait
                time.sleep(600)

        @before("raygleason.pipeline.embed:with_pixels")
        def crash_while_reading(batch, *rest):
            if batch.slide_id.endswith("001"):
                os.kill(os.getpid(), 11)
    """)
    done, slides = embed_five(cohort, tmp_path / "out", where)
    assert done.returncode == 3 and list(slides["status"]) == ["failed", "failed", "ok", "ok", "ok"], done.stderr
    assert slides["reason"][:2].str.contains("crashes or hangs").all() and "Traceback" not in done.stderr


def test_three_preemptions_do_not_count_against_the_slide_being_read(cohort, tmp_path, hook):
    hook("""
        @before("raygleason.pipeline.embed:Tiler._tile")
        def preempt(tiler, slide, batch):
            if batch.slide_id.endswith("002") and len(list(HERE.glob("preempted-*"))) < 3:
                (HERE / f"preempted-{os.getpid()}").touch()
                is_actor = Path("/proc/self/cmdline").read_bytes().startswith(b"ray::")
                os.kill(os.getpid() if is_actor else os.getppid(), 9)
                time.sleep(600)
    """)
    done, slides = embed_five(cohort, tmp_path / "out")
    assert len(list(tmp_path.glob("preempted-*"))) == 3
    assert done.returncode == 0 and set(slides["status"]) == {"ok"}, done.stderr


def test_an_actor_that_always_dies_ends_the_command(cohort, tmp_path, hook):
    hook("""
        on_import("raygleason.cluster.supervisor")(lambda module: setattr(module, "MAX_RESTARTS_WITHOUT_PROGRESS", 0))
        on_import("raygleason.cluster.retries")(lambda module: setattr(module, "MAX_ATTEMPTS_WITHOUT_PROGRESS", 1))
        before("raygleason.pipeline.embed:Reader.__call__")(lambda *_: os._exit(1))
    """)
    done, _ = embed_five(cohort, tmp_path / "out")
    assert done.returncode == 1 and "Reader actor keeps dying" in done.stderr and "damaged" not in done.stderr


@pytest.mark.parametrize("place", ["pipeline.embed:tissue_positions", "pipeline.cross_validate:FoldJob.run"])
def test_a_bug_on_a_worker_is_shown_at_once(place, cohort, tmp_path, hook):
    hook(f"before('raygleason.{place}')(lambda *_: 1 / 0)")
    if "embed" in place:
        done, _ = embed_five(cohort, tmp_path / "out")
    else:
        features, labels = write_features(tmp_path, {"3+4": 6, "4+3": 6})
        done = cli("train", features, "--labels", labels, "--out", tmp_path / "out", *ON_RAY, *options())
    assert done.returncode == 1 and "A bug in raygleason" in done.stderr and "ZeroDivisionError" in done.stderr
    assert not any(words in done.stderr for words in ("was lost", "memory", "damaged"))


@pytest.mark.parametrize("blocked", ["pictures", "work/folds"])
def test_a_write_that_fails_on_a_worker_is_a_clear_error(blocked, cohort, finished, tmp_path):
    """A file where a folder should be fails as a full disk does, in the one function that writes."""
    out = shutil.copytree(finished.out, tmp_path / "out")
    shutil.rmtree(out / blocked)
    (out / blocked).touch()
    if blocked == "pictures":
        shutil.rmtree(out / "embeddings")
    done = cli("run", cohort[0], "--labels", cohort[1], "--out", out, *ON_RAY * (blocked == "pictures"), *options())
    assert done.returncode == 1 and "Cannot write" in done.stderr
    assert "Traceback" not in done.stderr and "worker was lost" not in done.stderr


def test_a_ray_that_cannot_start_gives_its_cause(cohort, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", "1000")
    done, _ = embed_five(cohort, tmp_path / "out")
    assert done.returncode == 1 and "Ray could not start" in done.stderr and "object store" in done.stderr
    assert "Traceback" not in done.stderr


WAIT_IN = """
    @before("raygleason.pipeline.{}")
    def wait(*_):
        (HERE / "waiting").touch()
        time.sleep(600)
"""


@pytest.mark.parametrize(
    ("sent", "to", "place"),
    [
        (signal.SIGINT, os.killpg, "embed:Reader.__call__"),
        (signal.SIGTERM, os.killpg, "cross_validate:FoldJob.run"),
        (signal.SIGKILL, os.kill, "embed:Reader.__call__"),
    ],
)
def test_a_stopped_command_leaves_no_process_and_no_temporary_file(sent, to, place, cohort, finished, tmp_path, hook):
    hook(WAIT_IN.format(place))
    mark, temporary = uuid.uuid4().hex, tmp_path / "temporary"
    temporary.mkdir()
    arguments = ("run", cohort[0]) if place.startswith("embed") else ("train", finished.out)
    with subprocess.Popen(
        command(*arguments, "--labels", cohort[1], "--out", tmp_path / "out", *ON_RAY, *options()),
        env=os.environ | {"MARK": mark, "TMPDIR": str(temporary)},
        start_new_session=True,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background of a shell would pass on that SIGINT is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        wait_until(lambda: driver.poll() is not None or (tmp_path / "waiting").exists())
        # Ray's workers overwrite their environment with their title, so they are found by descent.
        family = [worker for worker in ray_workers("") if driver.pid in [each.pid for each in worker.parents()]]
        assert family and list(temporary.glob("ray*"))
        to(driver.pid, sent)
        said = driver.communicate(timeout=240)[1]
    if sent != signal.SIGKILL:
        assert driver.returncode == 130 and "Traceback" not in said and "***" not in said, said
    wait_until(
        lambda: not processes_marked(mark) and not any(map(is_alive, family)) and not list(temporary.glob("ray*"))
    )
    assert not [path for path in temporary.rglob("*") if path.is_file()]


@pytest.mark.parametrize("victim", ["fold", "driver"])
def test_short_folds_need_no_ray_and_outlive_no_driver(victim, tmp_path, hook):
    hook("""
        @before("raygleason.pipeline.cross_validate:FoldJob.run")
        def wait(job, worker):
            if job.fold == 2 and not (HERE / "pid").exists():
                (HERE / "pid").write_text(str(os.getpid()))
                time.sleep(600)
    """)
    features, labels = write_features(tmp_path, {"3+4": 6, "4+3": 6})
    with subprocess.Popen(
        command("train", features, "--labels", labels, "--out", tmp_path / "out", *options())
    ) as driver:
        fold = psutil.Process(int(wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())))
        assert not ray_workers("")
        (fold if victim == "fold" else driver).kill()
        assert driver.wait(120) == (0 if victim == "fold" else -9)
    wait_until(lambda: not is_alive(fold), 30)


def is_alive(process):
    return Path(f"/proc/{process.pid}/cmdline").exists() and process.is_running() and process.status() != "zombie"


def test_under_uv_run_and_a_long_tmpdir_nothing_is_copied_and_all_is_private(cohort, tmp_path, hook):
    hook("""
        @before("raygleason.pipeline.embed:Tiler.__call__")
        def look(*_):
            temporary = Path(os.environ["TMPDIR"])
            modes = {oct(path.stat().st_mode & 0o777) for path in temporary.iterdir() if path.name.startswith("ray")}
            copies = [path.name for path in temporary.rglob("*") if path.suffix in (".svs", ".csv", ".zip")]
            (HERE / "seen").write_text(repr((modes, copies, os.getcwd())))
    """)
    study, temporary = shutil.copytree(cohort[1].parent, tmp_path / "study"), tmp_path / ("slurm-job-" + "0" * 60)
    temporary.mkdir()
    uv = [Path(sys.executable).with_name("uv"), "run", "--no-project", "--offline", "--no-cache"]
    uv += ["--python", sys.executable]
    arguments = "embed", "slides/*-00[01].svs", "--out", tmp_path / "out", *ON_RAY, *options()
    environment = os.environ | {"TMPDIR": str(temporary)}
    done = subprocess.run([*uv, *command(*arguments)], cwd=study, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    modes, copies, folder = eval((tmp_path / "seen").read_text())
    assert (modes, copies, folder) == ({"0o700"}, [], str(study))
    assert not [path for path in temporary.rglob("*") if path.is_file() and path.stat().st_size]
