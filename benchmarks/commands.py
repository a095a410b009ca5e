"""Whole commands, through each interface."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.measure import ON_RAY, measure, raygleason, show
from benchmarks.slides import biopsies
from raygleason.slides.generated import write_cohort
from tests.loopback import quiet_ray_environment

PROGRAM = sys.executable, "-m", "raygleason"
FROM_PYTHON = """
import sys, time
from raygleason.cli import app
import raygleason.pipeline.predict, raygleason.encoders.inference, raygleason.reporting.figures
started = time.perf_counter()
app(sys.argv[2:], standalone_mode=False)
open(sys.argv[1], "w").write(str(time.perf_counter() - started))
"""


def commands(work: Path) -> None:
    """On 24 biopsies: from the shell (the median of three), in a Python that has imported PyTorch, and as a job."""
    slides, run, out = biopsies(work, 24), trained_run(work), work / "out"
    labels = "--labels", slides.parent / "labels.csv"
    calls: dict[str, tuple[object, ...]] = {
        "check": ("check", slides, *labels),
        "run": ("run", slides, *labels, "--out", out),
        "run again": ("run", slides, *labels, "--out", run),
        "train": ("train", run, *labels, "--out", out),
        "predict, one biopsy": ("predict", min(slides.iterdir()), "--model", run / "model", "--out", out),
        "compare": ("compare", run, run),
        "report": ("report", run),
        "export": ("export", run, "--format", "qupath", "--out", out),
    }

    def seconds(*command: object) -> float:
        shutil.rmtree(out, ignore_errors=True)
        return measure(*command).seconds

    show("--help", f"{seconds(*PROGRAM, '--help'):.1f} s")
    times = {name: [median(seconds(*PROGRAM, *call) for _ in range(3))] for name, call in calls.items()}
    for name, call in calls.items():
        seconds(sys.executable, "-c", FROM_PYTHON, work / "seconds", *call)
        times[name].append(float((work / "seconds").read_text()))
    with _cluster() as submit:
        for name, call in calls.items():
            times[name].append(seconds(*submit, *PROGRAM, *call))
    for name, (shell, python, job) in times.items():
        show(name, f"shell {shell:.1f} s, Python {python:.1f} s, job {job:.1f} s")


def start(work: Path) -> None:
    """Two slides of a few patches, so that nearly all is the start and the stop."""
    slides = write_cohort(work / "two", {(3, 4): 2}, 6, (512, 768))[0]
    for name, options in {"on Ray": ON_RAY, "as it comes": ()}.items():
        cost = raygleason("embed", slides, *options, out=work / "out")
        show(f"Fixed cost of embed, {name}", f"{cost.core_seconds:.1f} core-seconds, {cost.seconds:.1f} s")


def tcga(work: Path) -> None:
    if not (data := os.environ.get("RAYGLEASON_TEST_DATA")):
        return show("train, TCGA features", "not measured: RAYGLEASON_TEST_DATA is unset")
    labels = Path(data, "tables/nationwidechildrens.org_clinical_patient_prad.txt")
    cost = raygleason("train", Path(data, "tcga-features"), "--labels", labels, out=work / "out")
    show("train, 302 TCGA files, with baselines", f"{cost.seconds:.0f} s")


def trained_run(work: Path) -> Path:
    slides, run = biopsies(work, 24), work / "run"
    measure(*PROGRAM, "run", slides, "--labels", slides.parent / "labels.csv", "--out", run)
    return run


@contextlib.contextmanager
def _cluster() -> Iterator[tuple[object, ...]]:
    """One node on loopback, which contacts nothing. Gives the start of a command that submits a job to it."""
    ray = Path(sys.executable).with_name("ray")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        quiet = quiet_ray_environment(Path(home))
        (token := Path(home, "token")).write_text(secrets.token_hex(32))
        quiet |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(token)}
        head = [str(ray), "start", "--head", "--block", "--port=0", f"--dashboard-port={port}", f"--temp-dir={home}"]
        head.append("--dashboard-agent-listen-port=0")  # any other Ray on this machine may hold the default
        submit = ("env", *(f"{name}={value}" for name, value in quiet.items()), ray, "job", "submit")
        submit += ("--address", f"http://127.0.0.1:{port}", "--")
        with subprocess.Popen(head, env=os.environ | quiet, stdout=subprocess.DEVNULL) as node:
            try:
                while subprocess.run([*map(str, submit), "true"], capture_output=True).returncode:
                    if node.poll() is not None:
                        raise RuntimeError("Ray did not start")
                    time.sleep(1)
                yield submit
            finally:
                node.terminate()
