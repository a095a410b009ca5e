"""Starting a private Ray, or joining a running one. Either way, the caller's process is left as it was."""

import contextlib
import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from raygleason.cluster.isolation import ONE_BLAS_THREAD
from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.storage.temporary import private_folder

# A socket's path may have 103 bytes on macOS, and Ray's own part of it, with our folder's name, takes 87.
LONGEST_TEMPORARY_PATH = 16
ALWAYS = {
    # Under `uv run`, Ray would upload the working directory, with any slides and labels in it.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # That handler takes SIGTERM for a crash.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}


@contextlib.contextmanager
def private_ray(cpus: int, gpus: int | None) -> Iterator[None]:
    """A Ray that listens on loopback, asks for a token, contacts nothing and leaves no file behind."""
    temporary = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(private_folder(temporary))
        ray_folder = folder
        if len(os.fsencode(temporary)) > LONGEST_TEMPORARY_PATH:
            # Ray opens its own folder to everyone, so the link must lead to one inside ours.
            ray_folder = stack.enter_context(private_folder("/tmp"))
            (folder / "ray").mkdir()
            (ray_folder / "ray").symlink_to(folder / "ray")
        # Ray asks three cloud metadata services where it runs, unless it finds this file in its home.
        (folder / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        settings = {
            "RAY_TMPDIR": str(ray_folder),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, 0 means loopback on Linux too
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled:",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        stack.enter_context(_ray_settings(ALWAYS | settings))
        import ray

        stack.callback(ray.shutdown)
        workers = {"env_vars": {"HOME": str(Path.home()), **ONE_BLAS_THREAD}}
        try:
            with _environment({"HOME": str(folder)}):
                _init("local", num_cpus=cpus, num_gpus=gpus, include_dashboard=False, runtime_env=workers)
        except Exception as error:  # Ray raises plain Exception when a node does not come up
            raise RaygleasonError(
                f"Ray could not start: {error} Check that {temporary} and /dev/shm have room, or give a running "
                "cluster as --address."
            ) from error
        yield


@contextlib.contextmanager
def joined_ray(address: str) -> Iterator[None]:
    if address.startswith(("http", "ray://")):
        raise InputError(
            "--address takes 'auto' or the head's host:port, on a node of the cluster. "
            "From elsewhere, use ray job submit."
        )
    with _ray_settings(ALWAYS):
        import ray

        try:
            try:
                _init(address)
            except (ConnectionError, ValueError, RuntimeError, ray.exceptions.AuthenticationError) as error:
                raise RaygleasonError(f"Cannot join Ray at {address}: {error}") from error
            yield
        finally:
            ray.shutdown()


def _init(address: str, **options: Any) -> None:
    """`ray.init` replaces the process's handler of SIGTERM, so that is put back."""
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextlib.contextmanager
def _ray_settings(values: Mapping[str, str]) -> Iterator[None]:
    try:
        with _environment(values):
            _reread_settings()
            yield
    finally:
        _reread_settings()


def _reread_settings() -> None:
    """Ray reads these switches as it is imported, which in a notebook may be long past. It has no public way back."""
    if "ray" not in sys.modules:
        return
    from ray._private import ray_constants as constants
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    constants.ENABLE_RAY_CLUSTER = constants.env_bool(
        constants.ENABLE_RAY_CLUSTERS_ENV_VAR, not constants.IS_WINDOWS_OR_OSX
    )
    constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = constants.env_bool("RAY_ENABLE_UV_RUN_RUNTIME_ENV", True)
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
