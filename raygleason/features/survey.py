"""One pass over a cohort's feature files, which keeps a little of each and finds the unusable ones."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from raygleason.errors import InputError, SlideError
from raygleason.features.files import FeatureFile
from raygleason.slides.selection import slide_rng

SAMPLE_VALUES = 25_000_000
THREADS = 4


@dataclass(frozen=True)
class Summary:
    """`sample` holds a few of the slide's patches, so that a fold can fit its PCA without a pass of its own."""

    file: FeatureFile
    patches: int
    pooled: np.ndarray
    sample: np.ndarray
    has_coordinates: bool
    encoder: str | None
    fingerprints: tuple[str, ...]
    tuned_its_encoder: bool

    @property
    def width(self) -> int:
        return self.pooled.shape[1]


def survey(files: list[FeatureFile], max_patches: int, seed: int) -> tuple[dict[str, Summary], dict[str, str]]:
    """A summary of each usable slide, and the reason for each other."""

    def summarise(file: FeatureFile) -> Summary | str:
        try:
            bag, fingerprint = file.read(max_patches, seed)
        except SlideError as error:
            return str(error)
        count = max(1, SAMPLE_VALUES // (len(files) * bag.features.shape[1]))
        sample = bag.features[slide_rng(seed, fingerprint).permutation(len(bag))[:count]]
        fingerprints = tuple(filter(None, (bag.slide_fingerprint, fingerprint)))
        facts = bag.xy is not None, bag.encoder, fingerprints, bag.tuned_its_encoder
        return Summary(file, len(bag), bag.pooled(), sample, *facts)

    with ThreadPoolExecutor(THREADS) as pool:
        results = dict(zip((file.slide_id for file in files), pool.map(summarise, files), strict=True))
    summaries = {slide_id: result for slide_id, result in results.items() if isinstance(result, Summary)}
    return summaries, {slide_id: result for slide_id, result in results.items() if isinstance(result, str)}


def common_encoder(summaries: list[Summary]) -> str | None:
    """The one encoder that these files name, if any does. A mixture is refused."""
    traits: dict[str, dict[str, object]] = {
        "width": {summary.file.slide_id: summary.width for summary in summaries},
        "encoder": {summary.file.slide_id: summary.encoder for summary in summaries if summary.encoder},
    }
    for kind, values in traits.items():
        counts, examples = Counter(values.values()), {value: slide_id for slide_id, value in values.items()}
        if len(counts) > 1:
            found = "; ".join(f"{value} in {count}, such as {examples[value]}" for value, count in counts.items())
            raise InputError(f"The feature files differ in {kind}: {found}. Give one encoder's files.")
    return next((summary.encoder for summary in summaries if summary.encoder), None)
