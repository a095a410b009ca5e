"""Which files are slides, and what each is called."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pyarrow.fs import FileInfo

from raygleason.storage.listing import files_in, find_files, require_distinct_ids
from raygleason.storage.location import Location, Paths

PICTURES = {".jpg", ".jpeg", ".png"}
INDEXES = {".mrxs", ".vms", ".vmu"}  # their pixels are in other files
SCANS = {".svs", ".tif", ".tiff", ".btf", ".tf8", ".qptiff", ".ndpi", ".scn", ".bif", ".czi", ".dcm", ".svslide"}
READABLE = SCANS | INDEXES | PICTURES
UNREADABLE = {".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".jp2", ".nd2", ".lif", ".ozx"}
UNFINISHED = {".partial", ".part", ".crdownload", ".download", ".filepart"}
PREVIEW_ENDING = re.compile(r"[-_. ]+(thumb(nail)?|macro|label|preview|overview)$", re.IGNORECASE)
IN_ZARR = re.compile(r"(.*?\.zarr)/.*", re.IGNORECASE)
ZARR_CHUNK = re.compile(r"(.*?)(/(c|s?[\d.]+)){2,}")  # a level, then a chunk's indices
SERIES_UID_TAG = 0x0020000E
DICOM_THREADS = 16


@dataclass(frozen=True)
class SlideFile:
    """`parts` holds every file of the slide with its size. `modified` changes when any of them does."""

    slide_id: str
    location: Location
    parts: tuple[tuple[Location, int], ...]
    modified: int
    is_zarr: bool = False
    tiles: tuple[tuple[float, float], ...] | None = None
    """If the parts are tiles cut from the slide: the coordinates in each one's name, or nothing."""

    @property
    def path(self) -> str:
        """Where it can be found again: its main file, or the folder of its tiles."""
        if self.tiles is None:
            return self.location.uri
        return self.location.uri.removesuffix(self.location.path) + posixpath.commonpath(
            [part.parent.path for part, _ in self.parts]
        )

    @property
    def size(self) -> int:
        return sum(size for _, size in self.parts)


def is_slide(location: Location) -> bool:
    if location.suffix in UNFINISHED:
        return Location(location.stem).suffix in READABLE
    return location.suffix in READABLE or location.suffix in UNREADABLE


def find_slides(source: Paths) -> list[SlideFile]:
    return slides_among(find_files(source))


def slides_among(listing: dict[Location, FileInfo]) -> list[SlideFile]:
    files = {location: info for location, info in listing.items() if is_slide(location)}
    dicom = [location for location in files if location.suffix == ".dcm"]
    slides = list(_dicom_series(dicom))
    companions = set(dicom)
    for location in files:
        if location.suffix in INDEXES:
            parts = _companions(location)
            companions |= {location, *parts}
            slides.append(_slide(location.stem, location, {location: files[location]} | parts))
    companions |= _previews(files)
    stems = {file.stem for file in files}
    slides += [_slide(_id(file, stems), file, {file: info}) for file, info in files.items() if file not in companions]
    ids = {slide.slide_id for slide in slides}
    for folder in _zarr_folders(listing.keys() - files.keys()):
        # A converted copy may lie beside it, and keeps the id.
        slides.append(SlideFile(f"{folder.stem}.zarr" if folder.stem in ids else folder.stem, folder, (), 0, True))
    require_distinct_ids((slide.slide_id, slide.location) for slide in slides)
    return sorted(slides, key=lambda slide: slide.slide_id)


def _id(file: Location, stems: set[str]) -> str:
    """An unfinished download has the id that it will have when whole, unless a whole copy has that already."""
    if file.suffix not in UNFINISHED:
        return file.stem
    whole = Location(file.stem).stem
    return file.name if whole in stems else whole


def _previews(files: Collection[Location]) -> set[Location]:
    """Pictures named after a scan, such as a.png, a.svs.jpg or a_label.jpg, which can show a patient's name."""
    scans = {name for file in files if file.suffix not in PICTURES for name in (file.stem, file.name)}
    return {file for file in files if file.suffix in PICTURES and PREVIEW_ENDING.sub("", file.stem) in scans}


def _zarr_folders(files: Collection[Location]) -> set[Location]:
    """They cannot be read, but are listed so that none is passed over in silence."""
    found = {
        Location(match[1]) for file in files if (match := IN_ZARR.match(file.uri) or ZARR_CHUNK.fullmatch(file.uri))
    }
    marks = (".zgroup", "zarr.json")
    found = {each for each in found if each.suffix == ".zarr" or any((each / mark).exists() for mark in marks)}
    # Annotations are stores of their own, in the slide's folder under labels/.
    return {each for each in found if each.parent.parent not in found}


def _slide(slide_id: str, location: Location, parts: dict[Location, FileInfo]) -> SlideFile:
    sizes = tuple((part, info.size or 0) for part, info in parts.items())
    return SlideFile(slide_id, location, sizes, sum(info.mtime_ns or 0 for info in parts.values()))


def _companions(index: Location) -> dict[Location, FileInfo]:
    """MIRAX keeps its pixels in a folder of the same name, and Hamamatsu in files whose names begin alike."""
    if index.suffix == ".mrxs":
        return files_in(index.parent / index.stem)
    alike = re.compile(re.escape(index.stem) + r"(\(\d+,\d+\)|_\w+)?\.(jpg|opt|ngr)", re.IGNORECASE)
    return {file: info for file, info in files_in(index.parent).items() if alike.fullmatch(file.name)}


def _dicom_series(named: list[Location]) -> Iterator[SlideFile]:
    """A series of several files, alone in its folder, takes the folder's name. Any other takes its largest file's."""
    wanted = set(named)
    folders = list(dict.fromkeys(location.parent for location in named))
    with ThreadPoolExecutor(DICOM_THREADS) as pool:
        listings = [
            {f: info for f, info in files.items() if f.suffix == ".dcm"} for files in pool.map(files_in, folders)
        ]
        files = [file for listing in listings for file in listing]
        uids = dict(zip(files, pool.map(_series_uid, files), strict=True))
    for folder, listing in zip(folders, listings, strict=True):
        series: dict[str, dict[Location, FileInfo]] = defaultdict(dict)
        for location, info in listing.items():
            series[uids[location]][location] = info
        for parts in series.values():
            if wanted & parts.keys():
                largest = max(parts, key=lambda part: parts[part].size or 0)
                yield _slide(folder.name if len(series) == 1 < len(parts) else largest.stem, largest, parts)


def _series_uid(location: Location) -> str:
    from pydicom.filereader import read_partial  # slow to import, and most cohorts have no DICOM

    try:
        with location.open_buffered() as file:
            return str(read_partial(file, lambda tag, *_: tag > SERIES_UID_TAG).SeriesInstanceUID)
    except Exception:  # the file stands alone, and is named with its fault when it is opened
        return location.uri
