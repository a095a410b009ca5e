import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import requires, version
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.version import Version
from ray.runtime_env import RuntimeEnv

from tests.cohorts import cli

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = ("data", "default", "train")


def test_help_imports_nothing_heavy():
    code = "import sys, raygleason.cli; print(*{'numpy', 'pandas', 'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
    assert "predict" in cli("--help").stdout and cli("run").returncode == 2


def test_the_wheel_carries_the_configs_and_templates(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    templates = {
        str(file.relative_to(ROOT))
        for file in ROOT.glob("raygleason/*/**/*")
        if file.is_file() and file.suffix != ".pyc"
    }
    assert templates and templates | {"raygleason/configs/paper-gs7.yaml"} <= names


def test_our_bounds_are_true():
    ours = {each.name: each for each in map(Requirement, PROJECT["dependencies"])}
    assert [name for name, each in ours.items() if not each.specifier.contains(version(name))] == []
    tested = Version(version("ray"))
    assert not ours["ray"].specifier.contains(f"{tested.major}.{tested.minor + 1}")
    assert not ours["openslide-bin"].specifier.contains("4.0.0.14")
    for needed in map(Requirement, requires("ray")):
        if needed.name in ours and (not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in EXTRAS)):
            lowest = next(each.version for each in ours[needed.name].specifier if each.operator == ">=")
            assert needed.specifier.contains(lowest), needed


def test_a_job_installs_the_project_itself_and_has_the_time_to():
    environment = yaml.safe_load((ROOT / "configs/ray/runtime-env.yaml").read_text())
    assert environment["pip"] == ["${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}[transformers]"]
    assert RuntimeEnv(**environment)["config"]["setup_timeout_seconds"] >= 3600
