"""A Ray of our own that listens on loopback, asks for a token and contacts nothing."""

import contextlib
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def embedded_ray(**options: Any) -> Iterator[None]:
    """The environment is put back afterwards, so that the caller's own later use of Ray is untouched."""
    with contextlib.ExitStack() as stack:
        # Ray asks three cloud metadata services where it runs, unless it finds this file in its home.
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="raygleason-"))
        Path(home, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        stack.callback(_reread_settings)
        quiet = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, 0 means loopback on Linux too
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled:",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        stack.enter_context(_environment(quiet))
        _reread_settings()
        import ray

        stack.callback(ray.shutdown)
        workers = {"env_vars": {"HOME": str(Path.home())}}
        with _environment({"HOME": home}):
            ray.init("local", include_dashboard=False, runtime_env=workers, **options)
        yield


def _reread_settings() -> None:
    """Ray reads these switches as it is imported, which in a notebook may be long past. It has no public way back."""
    if "ray" not in sys.modules:
        return
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.env_bool(
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, not ray_constants.IS_WINDOWS_OR_OSX
    )
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
