"""Reading and writing a run folder. Its paths are in `storage.layout`."""

import contextlib
import io
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from raygleason.config.loading import dump_config, load_config
from raygleason.config.schema import Config
from raygleason.config.version import VERSION
from raygleason.features.embeddings import read_metadata
from raygleason.features.recipe import Provenance
from raygleason.messages.console import say, some
from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.runs.archive import copy_files, editable_files, move_files, next_archive
from raygleason.runs.lock import lock_folder
from raygleason.storage.layout import RESULT_TABLES, SUBFOLDERS, ModelFiles, RunLayout, read_run_info
from raygleason.storage.location import Location, PathLike

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 3
ROW_GROUP = 65_536
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class RunFolder(RunLayout):
    @classmethod
    def at(cls, path: PathLike) -> "RunFolder":
        return cls(Location.of(path))

    @classmethod
    def existing(cls, path: PathLike) -> "RunFolder":
        folder = cls.at(path)
        if not folder.exists():
            raise InputError(f"{folder.root} is not a run folder. Give the --out of an earlier command.")
        folder.info()
        return folder

    def exists(self) -> bool:
        return self.info_file.exists()

    @contextlib.contextmanager
    def open_for_writing(self, kind: str, labels: Sequence[Location] = ()) -> Iterator["RunFolder"]:
        """`kind` is "training" or "prediction", and one never overwrites the other. Nor are `labels` overwritten."""
        if self.root.exists() and not self.root.is_folder():
            raise InputError(f"{self.root} is a file. Give --out a folder.")
        require_outside_models(self.root)
        written = (*self.results, self.config_file, self.table("slides"))
        if inputs := [file for file in labels if file.resolved() in [each.resolved() for each in written]]:
            raise InputError(f"{inputs[0]} is an input, and would be overwritten. Copy it out of {self.root} first.")
        if not self.exists():
            if taken := [each for each in (*written, *(self.root / name for name in SUBFOLDERS)) if each.exists()]:
                raise InputError(f"{taken[0]} is not ours, and would be overwritten. Choose another --out.")
        elif (held := self.info()["kind"]) != kind:
            raise InputError(f"{self.root} holds a {held} run. Choose another --out.")
        with lock_folder(self.lock_file):
            self.update(format=FORMAT, kind=kind, version=VERSION)
            with self.keeping_edits():
                yield self

    @contextlib.contextmanager
    def keeping_edits(self) -> Iterator[None]:
        """Copy aside any file that was edited since we wrote it, before the block can write it again."""
        before, now = self.info().get("hashes"), editable_files(self)
        if before is not None:
            edited = [self.root / name for name in now if before.get(name) != now[name]]
        else:  # after a killed command, and in format 1, only a CSV file can be told from what it was
            tables = [name for name in RESULT_TABLES if self.table(name, "csv").exists() and self.has_table(name)]
            edited = [self.table(n, "csv") for n in tables if self.table(n, "csv").read() != to_csv(self.read_table(n))]
        if edited:
            copy_files(edited, self, archive := next_archive(self))
            say(f"Your edits to {some(map(self.relative, edited))} are kept in {archive.root}.")
        self.update(hashes=None)
        try:
            yield
        finally:
            with contextlib.suppress(RaygleasonError):  # a full disk has been reported already
                self.update(hashes=editable_files(self))

    def info(self) -> dict[str, Any]:
        if not self.exists():
            return {}
        if not (info := read_run_info(self.info_file)):
            raise InputError(
                f"{self.info_file} is damaged, or another tool's. Copy the run folder again, or choose another folder."
            )
        if info["format"] > FORMAT:
            raise InputError(f"{self.root} was written by a later raygleason, in format {info['format']}. Upgrade.")
        return info

    def update(self, **fields: Any) -> None:
        self.info_file.write_json(self.info() | fields)

    @contextlib.contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.update(seconds=self.info().get("seconds", {}) | {stage: round(time.monotonic() - started, 1)})

    def config(self) -> Config:
        return load_config(self.config_file.uri)

    def set_config(self, config: Config) -> None:
        saved = self.config() if self.config_file.exists() else None
        # The size of the cluster changes no result.
        if saved and saved.model_copy(update={"cluster": config.cluster}) != config:
            self.archive_results()
        if saved != config:  # it may be the very file that was given as --config
            self.config_file.write(dump_config(config))

    def metrics(self) -> dict[str, Any] | None:
        return self.metrics_file.read_json() if self.metrics_file.exists() else None

    def embeddings_run(self) -> "RunFolder":
        """The run whose embeddings this one used, which may be itself."""
        elsewhere = self.info().get("embeddings_in")
        return RunFolder.at(elsewhere) if elsewhere else self

    def provenance(self) -> Provenance | None:
        return Provenance.model_validate_json(self.provenance_file.read()) if self.provenance_file.exists() else None

    def set_provenance(self, provenance: Provenance) -> None:
        self.provenance_file.write(provenance.model_dump_json(indent=1))

    def keep_embeddings(self, names: set[str]) -> dict[str, dict[str, Any]]:
        """Leave only these embeddings in view, and give the metadata of those that exist. Others go to the cache."""
        current, cache = self.all_embeddings, self.embedding_cache
        moves = [(file, cache) for file in current.files() if file.suffix == ".parquet" and file.stem not in names]
        if moves:
            say(f"Embeddings of other slides or settings ({len(moves):,}) are kept in {cache} until they are needed.")
        moves += [(file, current) for file in cache.files() if file.stem in names]
        if moves:
            self.archive_results()
        for file, target in moves:
            file.move(target / file.name)
        present = [file for file in current.files() if file.stem in names]
        with ThreadPoolExecutor(8) as pool:
            found = dict(zip(present, pool.map(read_metadata, present), strict=True))
        for file in (file for file, metadata in found.items() if not metadata):
            file.remove()
        return {file.stem: metadata for file, metadata in found.items() if metadata}

    def archive_results(self) -> None:
        """Results that no longer match the folder's settings or slides are moved aside, never deleted."""
        if not (present := [location for location in self.results if location.exists()]):
            return
        archive = next_archive(self)
        say(f"The earlier results do not match this command, and were moved to {archive.root}.")
        # What its report shows goes with it, and so does what makes it a run folder.
        shown = [self.info_file, self.config_file, self.table("slides")]
        if self.has_table("slides"):
            slides = self.read_table("slides")
            folders = {self.pictures(name).root for name in slides["pictures"].dropna()}
            folders |= {self.root / path for path in slides.get("explanations", slides["name"][:0]).dropna()}
            pictures = self.all_pictures.files(recursive=True)
            shown += [file for file in pictures if file.parent in folders and file.suffix == ".jpg"]
        copy_files([file for file in shown if file.suffix == ".jpg" or file.exists()], self, archive)
        move_files(present, self, archive)
        stale = ("experiment", "encoder", "width", "classes")
        self.info_file.write_json({key: value for key, value in self.info().items() if key not in stale})

    def has_table(self, name: str) -> bool:
        return self.table(name).exists()

    def read_table(self, name: str) -> "pd.DataFrame":
        if not self.has_table(name):
            raise InputError(f"{self.root} has no {self.table(name).name}. Run its command again to finish it.")
        table = read_parquet(self.table(name))
        if name == "slides" and "pictures" not in table:  # format 1
            table = table.assign(pictures=table["name"], path=None, fingerprint=None, value=None)
        return table

    def evidence_of(self, slide_id: str) -> "pd.DataFrame":
        """One slide's rows, if it has any. The file is in order of id, so little else is read."""
        import pandas as pd

        if not (file := self.table("evidence")).exists():
            return pd.DataFrame(columns=["x", "y"])
        return pd.read_parquet(file.path, filesystem=file.filesystem, filters=[("slide_id", "=", slide_id)])

    def write_table(self, name: str, table: "pd.DataFrame", csv: bool = False) -> None:
        self.table(name).write(table.to_parquet(index=False, row_group_size=ROW_GROUP))
        if csv:
            self.table(name, "csv").write(to_csv(table))


def read_parquet(file: Location) -> "pd.DataFrame":
    import pandas as pd  # a slide's decoder never reads tables, and starts faster without it

    return pd.read_parquet(io.BytesIO(file.read()))


def require_outside_models(out: Location) -> None:
    """A model folder is safe to share because it names no slide, so nothing else is written there."""
    while out.name:
        if (model := ModelFiles(out.resolved())).card.exists() and model.fold(0).exists():
            raise InputError(f"{out} is a model folder, which must name no slide or patient. Choose another --out.")
        out = out.parent if "/" in out.path else Location("/")


def to_csv(table: "pd.DataFrame") -> bytes:
    return table.map(_as_text).rename(columns=_as_text).to_csv(index=False).encode("utf-8-sig")


def _as_text(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell
    # Where the list separator is a semicolon, what follows one starts a cell of its own.
    cell = re.sub(r";(?=\s*[=+\-@])", ";'", cell)
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
