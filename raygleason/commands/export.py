"""`raygleason export`."""

from collections.abc import Iterator
from dataclasses import replace

from raygleason.features.embeddings import read_embeddings
from raygleason.messages.console import progress, say
from raygleason.messages.errors import InputError
from raygleason.reporting.exports import qupath_geojson, stamp_hdf5, trident_hdf5
from raygleason.runs.folder import RunFolder
from raygleason.storage.location import Location, PathLike

FEATURE_WRITERS = {"trident": trident_hdf5, "stamp": stamp_hdf5}


def export(run: PathLike, format: str, out: PathLike) -> list[str]:
    """Write a file for each slide, for "qupath", "trident" or "stamp", and give their paths."""
    if format != "qupath" and format not in FEATURE_WRITERS:
        raise InputError(f"--format takes qupath, trident or stamp, not {format!r}.")
    folder, target = RunFolder.existing(run), Location.of(out)
    count, files = _geojson(folder) if format == "qupath" else _hdf5(folder, format)
    written: list[str] = []
    with progress("Exporting", count) as show:
        for name, content in files:
            file = target / name
            if file.exists() and file.read() != content:
                raise InputError(f"{file} exists, with other content. Remove it, or choose another --out.")
            file.write(content)
            written.append(file.uri)
            show(len(written))
    return written


def _geojson(folder: RunFolder) -> tuple[int, Iterator[tuple[str, bytes]]]:
    if not folder.has_table("evidence"):
        raise InputError(f"{folder.root} has no graded slides. Run train or predict first.")
    evidence = folder.read_table("evidence")
    placed = evidence[evidence["unit"] == "px"] if "unit" in evidence else evidence[:0]
    if placed.empty:
        raise InputError("These features have no coordinates in pixels, so they cannot be placed on a slide.")
    if missing := evidence["slide_id"].nunique() - placed["slide_id"].nunique():
        say(f"Left out for lack of coordinates in pixels: {missing} slides.")
    slides = placed.groupby("slide_id")
    return len(slides), ((f"{slide_id}.geojson", qupath_geojson(patches)) for slide_id, patches in slides)


def _hdf5(folder: RunFolder, format: str) -> tuple[int, Iterator[tuple[str, bytes]]]:
    source = folder.embeddings_run()
    slides = folder.read_table("slides").dropna(subset="name")
    if not (provenance := source.provenance()) or not all(source.embeddings(name).exists() for name in slides["name"]):
        raise InputError(f"{source.root} does not hold this run's embeddings. Export from the --out of embed or run.")

    def files() -> Iterator[tuple[str, bytes]]:
        finetuned = slides["slide_id"].isin(provenance.finetune_patients.slides) | slides["patient_id"].isin(
            provenance.finetune_patients.patients
        )
        for slide_id, name, mpp, is_finetuned in zip(
            slides["slide_id"], slides["name"], slides["mpp"], finetuned, strict=True
        ):
            bag = replace(read_embeddings(source.embeddings(name).read()), tuned_its_encoder=bool(is_finetuned))
            yield f"{slide_id}.h5", FEATURE_WRITERS[format](slide_id, bag, mpp, provenance.recipe.tiling)

    return len(slides), files()
