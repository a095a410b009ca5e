import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from tests.cohorts import cli

ROOT = Path(__file__).parents[1]


def test_help_imports_nothing_heavy():
    code = "import sys, raygleason.cli; print(*{'numpy', 'pandas', 'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
    assert "predict" in cli("--help").stdout and cli("run").returncode == 2


def test_only_the_cluster_package_imports_ray():
    importers = {file.parent.name for file in (ROOT / "raygleason").rglob("*.py") if "import ray\n" in file.read_text()}
    assert importers == {"cluster"}


def test_the_wheel_carries_the_configs_and_templates(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    templates = {str(file.relative_to(ROOT)) for file in ROOT.glob("raygleason/reporting/templates/*")}
    assert templates and templates | {"raygleason/configs/paper-gs7.yaml"} <= names


def test_a_jobs_requirements_are_the_projects():
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = (ROOT / "configs/ray/requirements.txt").read_text().splitlines()[1:]
    assert listed == [line for line in wanted if not line.startswith("ray[")]
