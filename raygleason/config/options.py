"""The options that the commands share. One declared here is both a Python keyword and a command-line flag."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from raygleason.cohort.tasks import TASKS

if TYPE_CHECKING:  # pydantic would slow `--help` down
    from raygleason.config.schema import Config

Overrides = Mapping[str, Any] | Sequence[str] | None


@dataclass(frozen=True)
class Flag:
    """An option on the command line. One that names a `setting` is a shortcut for it."""

    name: str
    metavar: str
    help: str
    type: Any = str
    setting: str | None = None


class Options(TypedDict, total=False):
    config: Annotated[
        "Config | str | PathLike[str] | None",
        Flag("--config", "NAME|FILE", "default, demo, graph, paper-gs7, paper-low-high, or YAML."),
    ]
    overrides: Annotated[Overrides, Flag("--set", "KEY=VALUE", "Change one setting. Repeatable.", list[str])]
    task: Annotated[
        str | None, Flag("--task", "NAME", f"{', '.join(TASKS)} or column:NAME. The default is gs7.", setting="task")
    ]
    address: Annotated[
        str | None, Flag("--address", "TEXT", "A running Ray cluster. Without it, a private one starts on loopback.")
    ]
    mpp: Annotated[
        float | None,
        Flag("--mpp", "FLOAT", "Microns per pixel, for slides with no believable scale.", float, "slides.mpp"),
    ]


FLAGS: dict[str, Flag] = {name: annotation.__metadata__[0] for name, annotation in Options.__annotations__.items()}
