"""Settings under which any Ray, and any S3 client, keeps to this machine."""

import os
from pathlib import Path


def quiet_ray_environment(home: Path) -> dict[str, str]:
    home.mkdir(mode=0o700, exist_ok=True)
    # With this file in its home, Ray does not ask the cloud metadata services where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    return {
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled:",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
