"""Gleason grading of prostate whole-slide images. For research, not diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raygleason.config.version import VERSION
from raygleason.messages.errors import InputError, RaygleasonError

if TYPE_CHECKING:
    from raygleason.commands.check import check
    from raygleason.commands.compare import compare
    from raygleason.commands.demo import demo
    from raygleason.commands.embed import embed
    from raygleason.commands.export import export
    from raygleason.commands.predict import predict
    from raygleason.commands.report import report
    from raygleason.commands.reproduce import reproduce
    from raygleason.commands.run import run
    from raygleason.commands.train import train
    from raygleason.commands.view import view

__version__ = VERSION
__all__ = [
    "InputError",
    "RaygleasonError",
    "check",
    "compare",
    "demo",
    "embed",
    "export",
    "predict",
    "report",
    "reproduce",
    "run",
    "train",
    "view",
]


def __getattr__(name: str) -> Any:
    """A command is imported when it is first used, which keeps `--help` and each worker's start quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"raygleason.commands.{name}"), name)


def __dir__() -> list[str]:
    return __all__
