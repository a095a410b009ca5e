"""The checks that come before any heavy work."""

from dataclasses import dataclass
from functools import partial

from raygleason.cohort.tasks import TASKS
from raygleason.config import Config
from raygleason.errors import InputError
from raygleason.features.files import FOREIGN_READERS, FeatureFile, find_features
from raygleason.features.recipe import Provenance
from raygleason.features.survey import Summary, survey
from raygleason.isolation import isolated_map
from raygleason.listing import find_files
from raygleason.runs.folder import RunFolder
from raygleason.runs.roster import BENIGN, NO_LABEL, Roster
from raygleason.slides.discovery import PICTURES, SlideFile, find_slides, is_slide
from raygleason.slides.probe import Probe, probe
from raygleason.stages.reading import CRASHED
from raygleason.storage import Location, PathLike


@dataclass(frozen=True)
class Slides:
    roster: Roster
    files: dict[str, SlideFile]


@dataclass(frozen=True)
class Features:
    """`run` is the folder whose embeddings these are, if they are ours."""

    roster: Roster
    files: dict[str, FeatureFile]
    run: RunFolder | None = None

    @classmethod
    def of_run(cls, run: RunFolder, roster: Roster) -> "Features":
        files = {e.slide_id: FeatureFile(e.slide_id, run.embeddings(e.name)) for e in roster.usable if e.name}
        return cls(roster, files, run)

    @property
    def provenance(self) -> Provenance | None:
        return self.run.provenance() if self.run else None

    def survey(self, max_patches: int, seed: int) -> dict[str, Summary]:
        """Read each usable slide's file once. One that cannot be read fails here, and the others go on."""
        summaries, faults = survey([self.files[entry.slide_id] for entry in self.roster.usable], max_patches, seed)
        for entry in self.roster.usable:
            if summary := summaries.get(entry.slide_id):
                entry.fingerprints, entry.selected_patches = summary.fingerprints, summary.patches
                entry.format = entry.format or summary.file.location.suffix.lstrip(".")
                entry.tissue_patches = entry.tissue_patches or summary.patches
            else:
                entry.set_aside("failed", faults[entry.slide_id])
        self.roster.require_usable()
        return summaries

    def pictures(self) -> dict[str, Location]:
        return {e.slide_id: self.run.pictures(e.name) for e in self.roster.entries.values() if self.run and e.name}


def inspect_slides(source: PathLike, labels: PathLike | None, config: Config) -> Slides:
    files = {file.slide_id: file for file in find_slides(source)}
    if not files:
        raise InputError(
            f"{Location.of(source)} has no slide files, such as .svs, .tiff, .ndpi or .mrxs. Check the path."
        )
    roster = Roster.of(files)
    roster.identify(labels, config)
    entries = roster.usable
    probes = isolated_map(partial(probe, config=config), [(files[e.slide_id], e.table_mpp) for e in entries])
    for entry, found in zip(entries, probes, strict=True):
        found = found or Probe("failed", CRASHED)
        entry.format, entry.mpp = found.format, found.mpp
        if found.fingerprint:
            entry.fingerprints, entry.note = (found.fingerprint,), found.reason
        else:
            entry.set_aside(found.status, found.reason)
    return Slides(roster, files)


def source_run(source: PathLike) -> RunFolder | None:
    """The run folder that holds the embeddings of this run, or whose embeddings folder this is."""
    location = Location.of(source)
    folder = RunFolder(location.parent if location.name == "embeddings" else location)
    if not location.is_folder():
        return None
    folder = folder.embeddings_run()
    return folder if folder.provenance() else None


def inspect_features(source: PathLike, labels: PathLike | None, config: Config) -> Features:
    if run := source_run(source):
        roster = Roster.of_embedded(RunFolder.existing(run.root.uri).read_table("slides"))
        features = Features.of_run(run, roster)
    else:
        files = {file.slide_id: file for file in find_features(source)}
        features = Features(Roster.of(files), files)
    features.roster.identify(labels, config)
    for entry in features.roster.entries.values():
        if entry.grade and entry.reason in (NO_LABEL, BENIGN) and (entry.grade.group or TASKS[config.task].uses_benign):
            entry.reason = "It was not embedded, since the first run had no use for it. Run embed, then train again."
    return features


def holds_features(source: PathLike) -> bool:
    """Other tools save thumbnails beside their features, so only a true slide format speaks against them."""
    if source_run(source):
        return True
    files = find_files(source)
    has_scans = any(is_slide(file) and file.suffix not in PICTURES for file in files)
    return not has_scans and any(file.suffix in FOREIGN_READERS for file in files)
