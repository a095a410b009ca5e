"""`raygleason export`."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from raygleason.features.embeddings import read_embeddings, read_metadata
from raygleason.messages.console import progress, say, some
from raygleason.messages.errors import InputError
from raygleason.reporting.exports import qupath_geojson, stamp_hdf5, trident_hdf5
from raygleason.runs.folder import RunFolder, require_outside_models
from raygleason.storage.layout import file_name
from raygleason.storage.location import Location, PathLike, digest

FEATURE_WRITERS = {"trident": trident_hdf5, "stamp": stamp_hdf5}
MAX_NAME_BYTES = 255
BOUNDED_FORMATS = ("mirax", "leica")  # their scanned area is seldom at the corner of level 0


def export(run: PathLike, format: str, out: PathLike) -> list[str]:
    """Write a file for each slide, for "qupath", "trident" or "stamp", and give their paths."""
    if format != "qupath" and format not in FEATURE_WRITERS:
        raise InputError(f"--format takes qupath, trident or stamp, not {format!r}.")
    folder, target = RunFolder.existing(run), Location.of(out)
    require_outside_models(target)
    count, files = _geojson(folder) if format == "qupath" else _hdf5(folder, format)
    suffix = ".geojson" if format == "qupath" else ".h5"
    written, kept, seen = list[str](), list[str](), set[str]()
    with progress("Exporting", count) as show:
        for slide_id, content in files:
            name, folded = slide_id + suffix, unicodedata.normalize("NFC", slide_id).casefold()
            # Some file systems take two ids that differ in case or in the coding of an accent for one name.
            if not _is_file_name(name) or (folded in seen and _holds_other(target / name, content)):
                name = file_name(slide_id, digest(slide_id)) + suffix
                say(f"The id {slide_id} cannot serve as a file's name here, so its file is {name}.")
            seen.add(folded)
            if _holds_other(file := target / name, content):
                kept.append(file.uri)
            else:
                file.write(content)
                written.append(file.uri)
            show(len(written) + len(kept))
    if kept:
        raise InputError(
            f"{some(kept)} exists, with other content. Remove it, or choose another --out. "
            f"Other files written: {len(written):,}."
        )
    return written


def _is_file_name(name: str) -> bool:
    return len(name.encode()) <= MAX_NAME_BYTES and not set(name) & set("/\\\0")


def _holds_other(file: Location, content: bytes) -> bool:
    return file.exists() and file.read() != content


def _geojson(folder: RunFolder) -> tuple[int, Iterator[tuple[str, bytes]]]:
    if not folder.has_table("evidence"):
        raise InputError(f"{folder.root} has no graded slides. Run train or predict first.")
    evidence = folder.read_table("evidence")
    placed = evidence[evidence["unit"] == "px"] if "unit" in evidence else evidence[:0]
    if placed.empty:
        raise InputError("These features have no coordinates in pixels, so they cannot be placed on a slide.")
    if missing := evidence["slide_id"].nunique() - placed["slide_id"].nunique():
        say(f"Left out for lack of coordinates in pixels: {missing} slides.")
    origins = _bounds_origins(folder)
    if unknown := sorted(set(placed["slide_id"]) - origins.keys()):
        say(
            f"Left out: {some(unknown)}. QuPath crops such a slide to its scanned area, whose place their embeddings "
            "do not give. Grade them again from the slides, then export."
        )
    slides = placed[~placed["slide_id"].isin(unknown)].groupby("slide_id")
    return len(slides), ((str(name), qupath_geojson(patches, origins[str(name)])) for name, patches in slides)


def _bounds_origins(folder: RunFolder) -> dict[str, list[int]]:
    """Where each slide's scanned area begins, if that is known. Other tools' features are taken to start at 0."""
    source, origins = folder.embeddings_run(), {}
    for slide in folder.read_table("slides").fillna({"name": "", "format": ""}).to_dict("records"):
        file = source.embeddings(slide["name"])
        metadata = read_metadata(file) if slide["name"] and file.exists() else None
        if origin := (metadata or {}).get("bounds_origin", None if slide["format"] in BOUNDED_FORMATS else [0, 0]):
            origins[slide["slide_id"]] = origin
    return origins


def _hdf5(folder: RunFolder, format: str) -> tuple[int, Iterator[tuple[str, bytes]]]:
    source = folder.embeddings_run()
    slides = folder.read_table("slides").dropna(subset="name")
    if not (provenance := source.provenance()) or not all(source.embeddings(name).exists() for name in slides["name"]):
        raise InputError(f"{source.root} does not hold this run's embeddings. Export from the --out of embed or run.")

    def files() -> Iterator[tuple[str, bytes]]:
        finetuned = provenance.finetune_patients.among(slides)
        for slide_id, name, mpp, is_finetuned in zip(
            slides["slide_id"], slides["name"], slides["mpp"], finetuned, strict=True
        ):
            bag = replace(read_embeddings(source.embeddings(name).read()), tuned_its_encoder=bool(is_finetuned))
            yield slide_id, FEATURE_WRITERS[format](slide_id, bag, mpp, provenance.recipe.tiling)

    return len(slides), files()
