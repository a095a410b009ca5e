"""Tiles that were cut from slides elsewhere: which slide each belongs to, and where it lay, from its path."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from pyarrow.fs import FileInfo

from raygleason.messages.errors import InputError
from raygleason.slides.discovery import PICTURES, SlideFile
from raygleason.storage.listing import require_distinct_ids
from raygleason.storage.location import Location

TILES = PICTURES | {".tif", ".tiff", ".webp"}
# SICAPv2 and others keep each tile's annotation under the tile's own name.
ANNOTATIONS = re.compile(r"(.*[-_ ])?(masks?|labels|annotations?)", re.IGNORECASE)
FEWEST_TILES_EACH = 4

_NUMBER = r"\d+(?:\.\d+)?"
_AXES = [re.compile(rf"(?<![a-z])(?:{name})[-_=]?({_NUMBER})", re.IGNORECASE) for name in ("xini|x|col", "yini|y|row")]
_PAIR = re.compile(rf"(?:(?P<id>.*?)[-_ (]+)??(?P<x>{_NUMBER})[-_, ]+(?P<y>{_NUMBER})\)?")
_INDEX = re.compile(r"(?:(?P<id>.*?)[-_ ]+)??(?:tile|patch)?\d+", re.IGNORECASE)
_NOT_OF_THE_ID = re.compile(
    r"(\.(svs|tiff?|ndpi|mrxs|scn)\b|(^|[-_ ]+)(block_region|tiles?|patch(es)?)(?![a-z])| \[).*|[-_ .(]+$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TileName:
    prefix: str
    xy: tuple[float, float] | None = None


Parser = Callable[[str], TileName | None]


def find_tiles(files: dict[Location, FileInfo], pattern: str | None = None) -> list[list[SlideFile]]:
    """Each way to read the names, the likeliest first: a_2_17 is of slide a at (2, 17), or tile 17 of slide a_2."""
    tiles = {file: info for file, info in files.items() if file.suffix in TILES}
    tiles = {file: info for file, info in tiles.items() if not ANNOTATIONS.fullmatch(file.parent.name)}
    if not tiles:
        raise InputError("There are no JPEG, PNG, TIFF or WebP tiles here. Check the path, or leave out slides.tiles.")
    readings = []
    for parse in [_by_pattern(_compiled(pattern))] if pattern else [_by_axes, _by_pattern(_PAIR), _by_pattern(_INDEX)]:
        names = {file: name for file in tiles if (name := parse(file.stem))}
        if len(names) == len(tiles):
            readings.append(_slides(names, tiles, trusts_names=bool(pattern)))
    if not readings and (pattern or len({file.parent for file in tiles}) == 1):
        odd = next(file for file in tiles if file not in names)
        raise InputError(
            f"The name {odd.name} does not say which slide the tile is from. Move it away, give each slide a folder, "
            r"or describe the names, as in --set 'slides.tile_names=(?P<id>.+)_(?P<x>\d+)_(?P<y>\d+)'."
        )
    readings = readings or [_slides(dict.fromkeys(tiles, TileName("")), tiles)]
    # One slide called "case" is less likely than slides called case_1 and case_2.
    return sorted(readings, key=lambda slides: len(slides) == 1 and slides[0].slide_id.isalpha())


def look_like_tiles(files: dict[Location, FileInfo], matches: Callable[[list[str]], int] = lambda ids: 0) -> bool:
    """By their names, or because the expected ids, which `matches` counts, are of their slides and not of them."""
    pictures = [file for file in files if file.suffix in TILES and not ANNOTATIONS.fullmatch(file.parent.name)]
    owners: Counter[str] = Counter()
    sure = 0
    for file in pictures:
        if name := _by_axes(file.stem) or _by_pattern(_PAIR)(file.stem) or _by_pattern(_INDEX)(file.stem):
            owners[name.prefix or _slide_folder(file).name] += 1
            in_folder = name.prefix in ("", file.parent.name) and file.suffix in PICTURES
            # Cores of a microarray are numbered by row and column too, but not in pixels.
            sure += bool(in_folder or _by_axes(file.stem) or (name.xy and all(v % 8 == 0 for v in name.xy)))
    if owners.total() <= max(len(pictures) / 2, FEWEST_TILES_EACH * len(owners) - 1):
        return False
    return not matches([file.stem for file in pictures]) and (2 * sure > owners.total() or matches(list(owners)) > 0)


def _slide_folder(tile: Location) -> Location:
    """Deep Zoom puts a slide's tiles in NAME_files/LEVEL, and other tools in NAME/tiles."""
    above = tile.parent.parent
    if above.name.endswith("_files"):
        return Location(above.uri.removesuffix("_files"))
    return above if re.fullmatch(r"tiles|patches|\d+x", tile.parent.name) and above.name else tile.parent


def _by_axes(stem: str) -> TileName | None:
    xs, ys = (list(axis.finditer(stem)) for axis in _AXES)
    if not (xs and ys):
        return None
    return TileName(_slide_id(stem[: min(xs[-1].start(), ys[-1].start())]), (float(xs[-1][1]), float(ys[-1][1])))


def _by_pattern(pattern: re.Pattern[str]) -> Parser:
    def parse(stem: str) -> TileName | None:
        if not (match := pattern.fullmatch(stem)):
            return None
        parts, is_ours = match.groupdict(""), pattern in (_PAIR, _INDEX)
        prefix = _slide_id(parts["id"]) if is_ours else parts.get("id", "")
        has_place = all(re.fullmatch(_NUMBER, parts.get(axis, "")) for axis in "xy")
        return TileName(prefix, (float(parts["x"]), float(parts["y"])) if has_place else None)

    return parse


def _slide_id(prefix: str) -> str:
    return _NOT_OF_THE_ID.sub("", prefix)


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(f"slides.tile_names is no regular expression: {error}. Correct it.") from error


def _slides(
    names: dict[Location, TileName], files: dict[Location, FileInfo], trusts_names: bool = False
) -> list[SlideFile]:
    """A folder names its tiles' slide if their own names do not: if they have no prefix, or all folders have one."""
    by_folder = len({name.prefix for name in names.values()}) == 1 < len({file.parent for file in names})
    by_folder = by_folder and not trusts_names
    members: dict[tuple[str, Location | None], list[Location]] = defaultdict(list)
    for file, name in names.items():
        is_by_folder = by_folder or not name.prefix
        members[(_slide_folder(file).name, file.parent) if is_by_folder else (name.prefix, None)].append(file)
    slides = []
    for (slide_id, _), tiles in sorted(members.items(), key=lambda item: item[0][0]):
        parts = tuple((tile, files[tile].size or 0) for tile in tiles)
        modified = sum(files[tile].mtime_ns or 0 for tile in tiles)
        places = tuple(xy for tile in tiles if (xy := names[tile].xy))
        slides.append(SlideFile(slide_id, tiles[0], parts, modified, tiles=places if len(places) == len(tiles) else ()))
    require_distinct_ids((slide.slide_id, slide.location.parent) for slide in slides)
    return slides
