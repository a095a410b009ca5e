"""Finding feature files, and reading any of them as a checked bag of bounded size."""

from collections.abc import Set
from dataclasses import dataclass, replace

import numpy as np
from pyarrow.fs import FileInfo

from raygleason.features import embeddings, foreign
from raygleason.features.bag import Bag, features_fingerprint
from raygleason.messages.console import some
from raygleason.messages.errors import InputError, SlideError
from raygleason.slides.selection import slide_rng
from raygleason.storage.listing import find_files, require_distinct_ids
from raygleason.storage.location import Location, Paths, described

FOREIGN_READERS = {
    ".h5": foreign.read_hdf5,
    ".hdf5": foreign.read_hdf5,
    ".pt": foreign.read_tensor,
    ".npy": foreign.read_array,
}
READERS = FOREIGN_READERS | {".parquet": embeddings.read_embeddings}
MAX_FILE_BYTES = 8 * 10**9
MAX_WIDTH = 16_384


@dataclass(frozen=True)
class FeatureFile:
    slide_id: str
    location: Location
    size: int = 0
    modified: int = 0

    @classmethod
    def of(cls, slide_id: str, location: Location, info: FileInfo) -> "FeatureFile":
        return cls(slide_id, location, info.size or 0, info.mtime_ns or 0)

    def read(self, max_patches: int | None = None, seed: int = 0) -> tuple[Bag, str]:
        """The bag, sampled down if need be, and the fingerprint of the whole of it."""
        bag = self._checked()
        fingerprint = features_fingerprint(bag.features)
        if max_patches and len(bag) > max_patches:
            # Seeded by content, so that a renamed file gets the same grade.
            rows = np.sort(slide_rng(seed, fingerprint).choice(len(bag), max_patches, replace=False))
            bag = bag.take(rows)
        return bag, fingerprint

    def _checked(self) -> Bag:
        if self.size > MAX_FILE_BYTES:
            raise SlideError(f"It is over the limit of {MAX_FILE_BYTES // 10**9} GB. Keep a sample of its rows.")
        try:
            bag = READERS[self.location.suffix](self.location.read())
            features = np.ascontiguousarray(bag.features, np.float32)
        except SlideError:
            raise
        except Exception as error:  # each format's library has its own errors for a broken file
            raise SlideError(f"It cannot be read ({error}). Extract or copy it again.") from error
        if features.ndim == 3 and len(features) == 1:
            features = features[0]
        if features.ndim != 2 or not features.size or features.shape[1] > MAX_WIDTH:
            raise SlideError(
                f"Its shape is {features.shape}, where patches by up to {MAX_WIDTH:,} features is needed. "
                "Give patch features, not slide features."
            )
        if not np.isfinite(features).all():
            raise SlideError("It holds NaN or infinite values. Extract it again, in full precision.")
        if bag.size is not None and not 0 < bag.size < np.inf:
            raise SlideError(f"It gives its patches a size of {bag.size:g}. Extract it again.")
        if bag.tissue is not None and (bag.tissue.shape != features.shape[:1] or not (bag.tissue > 0).all()):
            raise SlideError("Its tissue_share is not one positive number for each patch. Export it again.")
        return replace(bag, features=features, xy=None if bag.xy is None else _checked_xy(bag.xy, len(features)))


def _checked_xy(xy: np.ndarray, patches: int) -> np.ndarray:
    xy = xy[0] if xy.ndim == 3 and len(xy) == 1 else np.atleast_2d(xy)
    if xy.shape[1:] != (2,) or xy.dtype.kind not in "iuf":
        raise SlideError(
            f"Its coordinates are {xy.dtype} of shape {xy.shape}, where ({patches}, 2) is needed. "
            "Save them as numbers, with a row of x and y for each patch."
        )
    if len(xy) != patches:
        raise SlideError(f"It has {patches} patches but {len(xy)} coordinates. Extract it again.")
    if not np.isfinite(xy).all():
        raise SlideError("Its coordinates hold NaN or infinite values. Extract it again.")
    return xy


def find_features(source: Paths) -> list[FeatureFile]:
    found = {file: info for file, info in find_files(source).items() if file.suffix in FOREIGN_READERS}
    companions = _companions(found.keys())
    files = [FeatureFile.of(file.stem, file, info) for file, info in found.items() if file not in companions]
    if not files:
        raise InputError(f"{described(source)} is no run folder, and has no .h5, .pt or .npy files. Check the path.")
    extractions = sorted({file.location.parent for file in files if file.location.parent.name.startswith("features_")})
    if len(extractions) > 1 and len({file.slide_id for file in files}) < len(files):
        raise InputError(f"There are several sets of features: {some(map(str, extractions))}. Give one of the folders.")
    require_distinct_ids((file.slide_id, file.location) for file in files)
    return sorted(files, key=lambda file: file.slide_id)


def _companions(found: Set[Location]) -> set[Location]:
    """What TRIDENT and CLAM write beside their patch features."""
    # Coordinates alone, and one vector for a whole slide
    aside = {file for file in found if file.parent.name == "patches" or file.parent.name.startswith("slide_features_")}
    ids = {file.stem for file in found - aside}
    companions = {file for file in aside if file.stem in ids or file.name.endswith("_patches.h5")}
    # Of a slide that was saved twice, only the HDF5 copy has coordinates.
    for file in (file for file in found if file.suffix == ".h5"):
        if file.parent.name == "h5_files":
            companions.add(file.parent.parent / "pt_files" / f"{file.stem}.pt")
        elif file.parent.name.startswith("features_"):
            companions.add(file.parent / f"{file.stem}.pt")
    return companions
