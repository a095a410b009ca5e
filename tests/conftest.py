import os
import runpy
import tempfile
import textwrap
from pathlib import Path

import pytest

from tests.loopback import quiet_ray_environment

# Before anything imports Ray: no Ray that a test starts may leave loopback.
os.environ.update(quiet_ray_environment(Path(tempfile.gettempdir(), f"raygleason-tests-{os.getuid()}")))
# A lost node is then noticed in 3 seconds, not 15.
os.environ["RAY_health_check_period_ms"] = "500"  # noqa: SIM112
# Every process logs Ray's deprecation warnings here.
HOOKS, DEPRECATIONS = Path(__file__).with_name("hooks"), tempfile.NamedTemporaryFile("w+")  # noqa: SIM115
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HOOKS), os.environ.get("PYTHONPATH")]))
os.environ["RAYGLEASON_TEST_DEPRECATIONS"] = DEPRECATIONS.name
runpy.run_path(str(HOOKS / "sitecustomize.py"))


@pytest.fixture(autouse=True)
def no_ray_deprecation():
    yield
    assert not DEPRECATIONS.read()


@pytest.fixture
def hook(tmp_path, monkeypatch):
    """Give it code to run at the start of every process that the test goes on to start; see hooks/."""

    def install(code):
        (tmp_path / "hook.py").write_text(textwrap.dedent(code))
        monkeypatch.setenv("RAYGLEASON_TEST_HOOK", str(tmp_path / "hook.py"))

    return install


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU")


@pytest.fixture(scope="session")
def data():
    """The folder of real slides and tables, which is not part of the project."""
    if not os.environ.get("RAYGLEASON_TEST_DATA"):
        pytest.skip("RAYGLEASON_TEST_DATA is unset")
    return Path(os.environ["RAYGLEASON_TEST_DATA"])


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A folder of generated slides, and their labels."""
    from raygleason.slides.generated import write_cohort
    from tests.cohorts import SLIDE_SIZE, SLIDES

    return write_cohort(tmp_path_factory.mktemp("cohort"), SLIDES, seed=1, size=SLIDE_SIZE)


@pytest.fixture(scope="session")
def finished(cohort, tmp_path_factory):
    """An undisturbed `raygleason run` on that cohort, with a Ray of its own. Tests must not change it."""
    from raygleason.runs.folder import RunFolder
    from raygleason.runs.results import GradingResult
    from tests.cohorts import ON_RAY, cli, options

    out = tmp_path_factory.mktemp("finished")
    done = cli("run", cohort[0], "--labels", cohort[1], "--out", out, *ON_RAY, *options())
    assert done.returncode == 0, done.stderr
    return GradingResult.read(RunFolder.existing(out))


@pytest.fixture(scope="module")
def running_ray():
    """A Ray that the caller started, as in a notebook, with room for three workers."""
    import ray

    ray.init("local", num_cpus=3, include_dashboard=False, log_to_driver=False)
    yield
    ray.shutdown()


@pytest.fixture(scope="module")
def folds_in_process():
    """For tests of what a run computes. Where it runs, on real Ray, is tested in commands/ and cluster/."""
    from benchmarks.seeds import InProcess
    from raygleason.cluster.session import Session

    with pytest.MonkeyPatch.context() as patch:
        for name in ("run_jobs", "require_visible"):
            patch.setattr(Session, name, getattr(InProcess, name))
        yield


@pytest.fixture(scope="module")
def browser():
    from tests.browser import chromium

    with chromium() as browser:
        yield browser
