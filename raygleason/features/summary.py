"""A little of each feature file, so that planning a run needs no further pass over the cohort's features."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raygleason.features.bag import Views
from raygleason.features.files import FeatureFile
from raygleason.messages.errors import InputError, SlideError
from raygleason.slides.selection import slide_rng
from raygleason.storage.location import Location, digest

# Raise this when a change to the code changes what a summary holds.
SUMMARY_VERSION = 2
SAMPLE_VALUES = 2**25


@dataclass(frozen=True)
class Sampling:
    """A bag has at most `max_patches`, and the cohort's `slides` share one sample of bounded size."""

    max_patches: int | None
    seed: int
    slides: int

    def key(self, file: FeatureFile) -> str:
        # Our own files' names are keys already, so a run folder can move.
        place = file.location.name if file.location.suffix == ".parquet" else file.location.uri
        return digest(SUMMARY_VERSION, self.max_patches, self.seed, self.values_each, place, file.size, file.modified)

    @property
    def values_each(self) -> int:
        """It changes only as the cohort doubles, so one more slide leaves the others' summaries as they are."""
        return SAMPLE_VALUES >> (self.slides - 1).bit_length()


@dataclass(frozen=True)
class FeatureSummary:
    """`content` is a hash of all that a model reads. A fold fits its projection on the `sample` and the `views`."""

    slide_id: str
    key: str
    content: str
    patches: int
    width: int
    has_coordinates: bool
    encoder: str | None
    fingerprints: list[str]
    tuned_its_encoder: bool
    appearance: list[float] | None
    pooled: np.ndarray
    sample: np.ndarray
    views: Views


@dataclass(frozen=True)
class Unreadable:
    slide_id: str
    reason: str


def summarise_files(sampling: Sampling, files: Sequence[FeatureFile]) -> list[FeatureSummary | Unreadable]:
    return [_summarise(sampling, file) for file in files]


def _summarise(sampling: Sampling, file: FeatureFile) -> FeatureSummary | Unreadable:
    try:
        bag, fingerprint = file.read(sampling.max_patches, sampling.seed)
    except SlideError as error:
        return Unreadable(file.slide_id, str(error))
    width, content = bag.features.shape[1], hashlib.sha256(bag.features.data)
    content.update(repr((bag.size, bag.unit)).encode() + (b"" if bag.xy is None else bag.xy.tobytes()))
    views = bag.views or Views(np.empty(0, str), bag.features[:0])
    content.update(bag.weights.tobytes() + views.shifts.tobytes())
    rng, most = slide_rng(sampling.seed, fingerprint), max(1, sampling.values_each // width)
    return FeatureSummary(
        slide_id=file.slide_id,
        key=sampling.key(file),
        content=content.hexdigest()[:32],
        patches=len(bag),
        width=width,
        has_coordinates=bag.xy is not None,
        encoder=bag.encoder,
        fingerprints=list(filter(None, (bag.slide_fingerprint, fingerprint))),
        tuned_its_encoder=bag.tuned_its_encoder,
        appearance=bag.appearance,
        pooled=bag.pooled,
        sample=bag.features[rng.permutation(len(bag))[:most]],
        views=views.take(rng.permutation(len(views))[:most]),
    )


def write_summaries(location: Location, summaries: Sequence[FeatureSummary]) -> None:
    rows = [vars(each) | _packed(each) for each in summaries]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink, row_group_size=256, use_dictionary=False, write_statistics=False)
    location.write(memoryview(sink.getvalue()))


def _packed(summary: FeatureSummary) -> dict[str, object]:
    views = summary.views
    arrays = {"pooled": summary.pooled, "sample": summary.sample, "shifts": views.shifts}
    return {"views": views.changes.tolist()} | {name: each.tobytes() for name, each in arrays.items()}


def read_summaries(location: Location, with_samples: bool) -> dict[str, FeatureSummary]:
    """By slide id. A file that is missing or damaged has none."""
    summaries = {}
    try:
        with location.open() as source:
            file = pq.ParquetFile(source)
            columns = [name for name in file.schema_arrow.names if with_samples or name != "sample"]
            for row in (row for batch in file.iter_batches(256, columns=columns) for row in batch.to_pylist()):
                for name in ("pooled", "sample", "shifts"):
                    row[name] = np.frombuffer(row.get(name, b""), np.float32).reshape(-1, row["width"])
                row["views"] = Views(np.array(row.get("views", ()), str), row.pop("shifts"))
                summaries[row["slide_id"]] = FeatureSummary(**row)
    except (OSError, pa.ArrowInvalid, TypeError):
        return {}
    return summaries


def common_encoder(summaries: list[FeatureSummary]) -> str | None:
    """The one encoder that these files name, if any does. A mixture is refused."""
    traits: dict[str, dict[str, object]] = {
        "width": {summary.slide_id: summary.width for summary in summaries},
        "encoder": {summary.slide_id: summary.encoder for summary in summaries if summary.encoder},
    }
    for kind, values in traits.items():
        counts, examples = Counter(values.values()), {value: slide_id for slide_id, value in values.items()}
        if len(counts) > 1:
            found = "; ".join(f"{value} in {count}, such as {examples[value]}" for value, count in counts.items())
            raise InputError(f"The feature files differ in {kind}: {found}. Give one encoder's files.")
    return next((summary.encoder for summary in summaries if summary.encoder), None)
