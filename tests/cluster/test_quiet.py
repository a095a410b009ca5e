"""The product's own quiet start, with none of the other tests' Ray settings, in a namespace that has only loopback."""

import ipaddress
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cohorts import ON_RAY, command, options

pytestmark = pytest.mark.slow

UNSHARE = ["unshare", "--net", "--map-root-user"]
IMPORTS_RAY_FIRST = "import ray; from raygleason.cli import main; main()"


@pytest.mark.parametrize("entry", [command(), [sys.executable, "-c", IMPORTS_RAY_FIRST]], ids=["command", "notebook"])
def test_a_private_ray_sends_nothing_and_listens_on_loopback(entry, cohort, finished, tmp_path, hook):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not available")
    hook('before("raygleason.pipeline.embed:write_parquet")(lambda *_: wait_for((HERE / "checked").exists))')
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "AWS_"))}
    arguments = ["run", cohort[0], "--labels", cohort[1], "--out", tmp_path / "out", *ON_RAY, *options()]
    done = subprocess.run(
        [*UNSHARE, sys.executable, Path(__file__).with_name("quiet_run.py"), *entry, *arguments],
        env=environment | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    addresses = [ipaddress.ip_address(text.removeprefix("::ffff:")) for text in seen.pop("listening")]
    assert addresses and all(address.is_loopback for address in addresses), addresses
    assert seen == {"status": 0, "trained": True, "guarded": True, "requests": [], "unroutable": 0}, done.stderr
