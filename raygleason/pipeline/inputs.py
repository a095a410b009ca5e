"""What a step is given: slides or feature files, found, matched to their labels and checked before any heavy work."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

from pyarrow.fs import FileInfo

from raygleason.cluster.isolation import isolated_map
from raygleason.cluster.session import Session
from raygleason.config.schema import Config
from raygleason.features.embeddings import read_metadata
from raygleason.features.files import FOREIGN_READERS, FeatureFile, find_features
from raygleason.features.recipe import FinetunePatients, Provenance
from raygleason.features.summary import (
    FeatureSummary,
    Sampling,
    Unreadable,
    read_summaries,
    summarise_files,
    write_summaries,
)
from raygleason.labels.sources import Tables, load_tables
from raygleason.messages.console import say
from raygleason.messages.errors import InputError
from raygleason.runs.folder import RunFolder
from raygleason.runs.manifest import BENIGN, NO_LABEL, NO_VALUE, Manifest, SlideRecord, labels_for, task_of
from raygleason.runs.splits import finetune_patients, finetune_slides, plan_folds, review_plan
from raygleason.slides.discovery import PICTURES, SlideFile, find_slides, is_slide, slides_among
from raygleason.slides.probe import Probe, probe
from raygleason.slides.readers.opening import fingerprint
from raygleason.slides.tile_names import find_tiles, look_like_tiles
from raygleason.slides.watchdog import CRASHED
from raygleason.storage.layout import SlidePictures, read_run_info
from raygleason.storage.listing import find_files
from raygleason.storage.location import Location, Paths, described, locations

# Fewer bytes of features than this are read here sooner than Ray's workers would start.
MAX_BYTES_WITHOUT_RAY = 200e6
READING_THREADS = 8


@dataclass(frozen=True)
class Slides:
    manifest: Manifest
    files: dict[str, SlideFile]

    def embedded_in(self, folder: RunFolder) -> "Features":
        return Features.of_run(folder, self.manifest)

    def require_usable(self, folder: RunFolder) -> None:
        """Name the slides that will be left out. If that is all of them, leave their table and stop."""
        if not self.manifest.usable and not folder.has_table("slides"):
            folder.write_table("slides", self.manifest.table())
        self.manifest.require_usable()
        for line in self.manifest.problems():
            say(line)


@dataclass(frozen=True)
class Features:
    """`run` is the folder whose embeddings these are, if they are ours."""

    manifest: Manifest
    files: dict[str, FeatureFile]
    run: RunFolder | None = None

    @classmethod
    def of_run(cls, run: RunFolder, manifest: Manifest) -> "Features":
        listing, files = run.all_embeddings.files(), {}
        for record in manifest.usable:
            file = run.embeddings(record.name or "")
            files[record.slide_id] = FeatureFile.of(record.slide_id, file, listing.get(file, FileInfo(file.path)))
        return cls(manifest, files, run)

    @cached_property
    def provenance(self) -> Provenance | None:
        return self.run.provenance() if self.run else None

    def pictures(self) -> dict[str, SlidePictures]:
        records = self.manifest.records.values()
        return {each.slide_id: self.run.pictures(each.pictures) for each in records if self.run and each.pictures}

    def summarise(
        self, max_patches: int | None, seed: int, session: Session | None = None, cache: Location | None = None
    ) -> dict[str, FeatureSummary]:
        """A summary of each usable slide's file. One that cannot be read fails here, and the others go on.

        A file is not opened again while the `cache` has it at the same size and modification time.
        """
        files = [self.files[record.slide_id] for record in self.manifest.usable]
        sampling, cached = Sampling(max_patches, seed, len(files)), read_summaries(cache, False) if cache else {}
        stale = [f for f in files if f.slide_id not in cached or cached[f.slide_id].key != sampling.key(f)]
        found = {each.slide_id: each for each in _summarise(stale, sampling, session)}
        if cache and (fresh := {key: each for key, each in found.items() if isinstance(each, FeatureSummary)}):
            kept = read_summaries(cache, with_samples=True) | fresh
            write_summaries(cache, [kept[file.slide_id] for file in files if file.slide_id in kept])

        summaries = {}
        for record in self.manifest.usable:
            summary = found.get(record.slide_id) or cached[record.slide_id]
            if isinstance(summary, Unreadable):
                record.exclude("failed", summary.reason)
                continue
            summaries[record.slide_id] = summary
            record.fingerprints, record.selected_patches = tuple(summary.fingerprints), summary.patches
            record.format = record.format or self.files[record.slide_id].location.suffix.lstrip(".")
            record.tissue_patches = record.tissue_patches or summary.patches
        self.manifest.require_usable()
        return summaries


def _summarise(
    files: list[FeatureFile], sampling: Sampling, session: Session | None
) -> Iterable[FeatureSummary | Unreadable]:
    summarise = partial(summarise_files, sampling)
    if session and len(files) > 1 and sum(file.size for file in files) > MAX_BYTES_WITHOUT_RAY:
        session.require_visible(files[0].location)
        return session.map(summarise, files)
    with ThreadPoolExecutor(READING_THREADS) as pool:
        return [summary for [summary] in pool.map(summarise, ([file] for file in files))]


def require_trainable(manifest: Manifest, config: Config) -> None:
    """Refuse now what cross-validation would refuse after hours of embedding."""
    manifest.skip_ungraded(config)
    manifest.require_usable()
    finetuned = finetune_patients(finetune_slides(manifest.usable, config)) if config.finetune.epochs else None
    plan = plan_folds(manifest.usable, finetuned or FinetunePatients(), config)
    for note in review_plan(plan, task_of(manifest.usable, config), config, manifest.unit):
        manifest.note(note)


def discover_slides(source: Paths, config: Config, matches: Callable[[list[str]], int]) -> list[SlideFile]:
    """Where file names can be read in two ways, `matches` decides: it counts the ids that are expected."""
    listing = find_files(source := locations(source))
    if config.slides.tiles:
        readings = find_tiles(listing, config.slides.tile_names)
        return max(readings, key=lambda slides: matches([slide.slide_id for slide in slides]))
    if config.slides.tiles is None and look_like_tiles(listing, matches):
        raise InputError(
            f"{described(source)} seems to hold tiles that were cut from slides. Use --set slides.tiles=true, with "
            "their µm per pixel as --mpp. If each is a slide of its own, use --set slides.tiles=false."
        )
    if not (slides := slides_among(listing)):
        raise InputError(
            f"{described(source)} has no slide files, such as .svs, .tiff, .ndpi or .mrxs. Check the path."
        )
    return slides


def inspect_slides(source: Paths, labels: Tables | None, config: Config) -> Slides:
    def labelled(slide_ids: list[str]) -> int:
        return len(labels_for(slide_ids, tables, config).by_slide) if (tables := load_tables(labels)) else 0

    files = {file.slide_id: file for file in discover_slides(source, config, labelled)}
    manifest = Manifest({slide_id: SlideRecord(slide_id, path=file.path) for slide_id, file in files.items()})
    if config.slides.tiles:
        first, count = next(iter(files.values())), sum(len(file.parts) for file in files.values())
        place = "at ({:g}, {:g})".format(*first.tiles[0]) if first.tiles else "with no coordinates"
        manifest.note(
            f"{count:,} tiles of {len(files):,} slides. {first.location.name} is taken to be of {first.slide_id}, "
            f"{place}. If that is wrong, describe the names in slides.tile_names."
        )
    manifest.identify(labels, config)
    records = manifest.usable
    probes = isolated_map(partial(probe, config=config), [(files[each.slide_id], each.table_mpp) for each in records])
    for record, found in zip(records, probes, strict=True):
        found = found or Probe("failed", CRASHED)
        record.format, record.mpp = found.format, found.mpp
        if found.fingerprint:
            record.fingerprints, record.note = (found.fingerprint,), found.reason
        else:
            record.exclude(found.status, found.reason)
    return Slides(manifest, files)


def source_run(source: Paths) -> RunFolder | None:
    """The run folder that holds the embeddings of this run, or whose embeddings folder this is."""
    if len(places := locations(source)) != 1:
        return None
    [location] = places
    folder = RunFolder(location.parent if location == RunFolder(location.parent).all_embeddings else location)
    if not location.is_folder() or not (folder.provenance_file.exists() or read_run_info(folder.info_file)):
        return None
    folder = folder.embeddings_run()
    return folder if folder.provenance() else None


def inspect_features(source: Paths, labels: Tables | None, config: Config) -> Features:
    if run := source_run(source):
        manifest = Manifest.of_embedded(RunFolder.existing(run.root.uri).read_table("slides"))
        features = Features.of_run(run, manifest)
        _compare_with_slides([] if config.slides.tiles else find_slides(source), features)
    else:
        files = {file.slide_id: file for file in find_features(source)}
        features = Features(Manifest.of(files), files)
    features.manifest.identify(labels, config)
    for record in features.manifest.records.values():
        is_useless = record.grade and record.grade.group == 0 and not config.trains_on_benign
        if record.truth and record.reason in (NO_LABEL, NO_VALUE, BENIGN) and not is_useless:
            record.reason = "It was not embedded, since the first run had no use for it. Run embed, then train again."
    return features


def _compare_with_slides(slides: list[SlideFile], features: Features) -> None:
    """Where a run's folder is also its slides' folder, they may have changed since it was embedded."""
    for slide in slides:
        record, file = features.manifest.records.get(slide.slide_id), features.files.get(slide.slide_id)
        if not record:
            features.manifest.records[slide.slide_id] = record = SlideRecord(slide.slide_id)
            record.exclude("skipped", "It was added after the folder was embedded. Run embed, then this again.")
        elif file and (metadata := read_metadata(file.location)) and metadata["fingerprint"] != fingerprint(slide):
            record.exclude("failed", "It was replaced after it was embedded. Run embed, then this again.")


def holds_features(source: Paths) -> bool:
    """Slides come first. Other tools save thumbnails beside their features, so those take a true slide format."""
    files = find_files(source)
    if source_run(source):
        return not any(map(is_slide, files))
    has_scans = any(is_slide(file) and file.suffix not in PICTURES for file in files)
    return not has_scans and any(file.suffix in FOREIGN_READERS for file in files)
