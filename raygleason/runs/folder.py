"""The layout of a run folder."""

import contextlib
import io
import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from raygleason.config import Config
from raygleason.console import say
from raygleason.errors import InputError
from raygleason.features.recipe import Provenance
from raygleason.listing import RUN_MARKER, RUN_SUBFOLDERS
from raygleason.runs.lock import hold
from raygleason.settings import dump_config, load_config
from raygleason.storage import Location, PathLike

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
RESULTS = (
    *("metrics.json", "report.html", "model", "figures", "predictions.csv", "patients.csv"),
    *(f"{table}.parquet" for table in ("predictions", "patients", "baselines", "evidence", "curves")),
)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class RunFolder:
    root: Location

    @classmethod
    def existing(cls, path: PathLike) -> "RunFolder":
        folder = cls(Location.of(path))
        if not folder.exists():
            raise InputError(f"{folder.root} is not a run folder. Give the --out of an earlier command.")
        folder.record()
        return folder

    def __truediv__(self, name: str) -> Location:
        return self.root / name

    def exists(self) -> bool:
        return (self / RUN_MARKER).exists()

    def embeddings(self, name: str) -> Location:
        return self / f"embeddings/{name}.parquet"

    def pictures(self, name: str) -> Location:
        return self / f"pictures/{name}"

    @contextlib.contextmanager
    def claim(self, kind: str) -> Iterator["RunFolder"]:
        """Hold the folder for writing. `kind` is "training" or "prediction", and one never overwrites the other."""
        if self.root.exists() and not self.root.is_folder():
            raise InputError(f"{self.root} is a file. Give --out a folder.")
        if not self.exists():
            ours = (*RESULTS, *RUN_SUBFOLDERS, "config.yaml", "slides.parquet")
            if taken := [name for name in ours if (self / name).exists()]:
                raise InputError(f"{self / taken[0]} is not ours, and would be overwritten. Choose another --out.")
        elif (held := self.record().get("kind")) != kind:
            raise InputError(f"{self.root} holds a {held or 'different'} run. Choose another --out.")
        with hold(self.root):
            self.update(format=FORMAT, kind=kind)
            yield self

    def record(self) -> dict[str, Any]:
        record = (self / RUN_MARKER).read_json() if self.exists() else {}
        if record.get("format", FORMAT) > FORMAT:
            raise InputError(f"{self.root} was written by a later raygleason, in format {record['format']}. Upgrade.")
        return record

    def update(self, **fields: Any) -> None:
        (self / RUN_MARKER).write_json(self.record() | fields)

    @contextlib.contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.update(seconds=self.record().get("seconds", {}) | {stage: round(time.monotonic() - started, 1)})

    def config(self) -> Config:
        return load_config((self / "config.yaml").uri)

    def set_config(self, config: Config) -> None:
        # The size of the cluster changes no result.
        if (self / "config.yaml").exists() and self.config().model_copy(update={"cluster": config.cluster}) != config:
            self.retire_results()
        (self / "config.yaml").write(dump_config(config))

    def embeddings_run(self) -> "RunFolder":
        """The run whose embeddings this one used, which may be itself."""
        elsewhere = self.record().get("embeddings_in")
        return RunFolder(Location.of(elsewhere)) if elsewhere else self

    def provenance(self) -> Provenance | None:
        file = self / "embeddings/_provenance.json"
        return Provenance.model_validate_json(file.read()) if file.exists() else None

    def set_provenance(self, provenance: Provenance) -> None:
        # Parquet readers pass over a name with a leading underscore.
        (self / "embeddings/_provenance.json").write(provenance.model_dump_json(indent=1))

    def retire_results(self) -> None:
        """Results that no longer match the folder's settings or slides are moved aside, never deleted."""
        if not (present := [name for name in RESULTS if (self / name).exists()]):
            return
        target = next(place for number in itertools.count(1) if not (place := self / f"previous/{number}").exists())
        say(f"The earlier results do not match this command, and were moved to {target}.")
        if (self / "config.yaml").exists():
            (target / "config.yaml").write((self / "config.yaml").read())
        for name in present:
            for file in (self / name).files(recursive=True) if (self / name).is_folder() else [self / name]:
                file.move(target / file.uri.removeprefix(f"{self.root.uri}/"))
            (self / name).remove()
        stale = ("experiment", "encoder", "width")
        (self / RUN_MARKER).write_json({key: value for key, value in self.record().items() if key not in stale})

    def read_table(self, name: str) -> "pd.DataFrame":
        import pandas as pd  # workers never read tables, and start faster without it

        if not (self / f"{name}.parquet").exists():
            raise InputError(f"{self.root} has no {name}.parquet. Run its command again to finish it.")
        return pd.read_parquet(io.BytesIO((self / f"{name}.parquet").read()))

    def write_table(self, name: str, table: "pd.DataFrame", csv: bool = False) -> None:
        (self / f"{name}.parquet").write(table.to_parquet(index=False))
        if csv:
            (self / f"{name}.csv").write(table.map(_as_text).to_csv(index=False).encode("utf-8-sig"))


def file_name(slide_id: str, key: str) -> str:
    """Safe in any file system and URL, and still recognisable."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', slide_id).strip('-')[:60] or 'slide'}-{key}"


def _as_text(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell
    # Where the list separator is a semicolon, what follows one starts a cell of its own.
    cell = re.sub(r";(?=\s*[=+\-@])", ";'", cell)
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
