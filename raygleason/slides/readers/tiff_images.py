"""The images that a TIFF holds, each with what the file's metadata says of it."""

import re
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from raygleason.slides.readers.tiff_scale import tiff_mpp
from raygleason.slides.slide import number

COLOUR_NAMES = [re.compile(rf"(?<![a-z])({name}|{name[0]})(?![a-z])", re.I) for name in ("red", "green", "blue")]
FLUORESCENT_DYE = re.compile(r"dapi|hoechst|fitc|tritc|texas|alexa|opal|\b(cy\d|af\d{3})", re.I)


@dataclass(frozen=True, eq=False)
class TiffImage:
    """`page` is its first. `pixels` holds the attributes of OME's Pixels element, and `channels` each Channel's."""

    page: Any
    name: str = ""
    pixels: dict[str, str] = field(default_factory=dict)
    channels: list[dict[str, str]] = field(default_factory=list)

    @property
    def area(self) -> int:
        return self.page.imagewidth * self.page.imagelength

    def mpp(self, axis: str = "X") -> float | None:
        return tiff_mpp(self.page, self.pixels, axis)

    @property
    def stated_bits(self) -> int:
        """How many bits of a sample the file says are used."""
        largest = int(np.max(self.page.tags.valueof("MaxSampleValue", 0)))
        return int(number(self.pixels.get("SignificantBits")) or largest.bit_length() or self.page.bitspersample)

    @property
    def is_fluorescence(self) -> bool:
        return any(FLUORESCENT_DYE.search(each.get("Name", "") + " " + each.get("Fluor", "")) for each in self.channels)

    @property
    def rgb_order(self) -> list[int]:
        """Which channel is red, which green and which blue: by their names, or else by their display colours."""
        if self.page.photometric == tifffile.PHOTOMETRIC.MINISBLACK:
            named = [[len(name.findall(each.get("Name", ""))) for name in COLOUR_NAMES] for each in self.channels]
            # A Color is RGBA in one signed integer.
            shown = [[int(each.get("Color", -1)) >> shift & 255 for shift in (24, 16, 8)] for each in self.channels]
            for strengths in (named, shown):
                colours = [row.index(max(row)) for row in strengths if row.count(max(row)) == 1]
                if len(strengths) == 3 and sorted(colours) == [0, 1, 2]:
                    return [colours.index(colour) for colour in range(3)]
        return [0, 1, 2]


def images_of(tiff: tifffile.TiffFile, pages: list[Any]) -> list[TiffImage]:
    """Those that OME describes, or else one for each page."""
    channels = _imagej_channels(tiff.imagej_metadata or {})
    return _ome_images(tiff) or [TiffImage(page, channels=channels) for page in pages]


def _ome_images(tiff: tifffile.TiffFile) -> list[TiffImage]:
    if not tiff.ome_metadata:
        return []
    root, images = ElementTree.fromstring(tiff.ome_metadata), dict[int, TiffImage]()
    # Each file of a set describes the images of all. A lone file may name itself wrongly, or not at all.
    files = {uuid.text for uuid in root.findall(".//{*}TiffData/{*}UUID")}
    ours = {None, root.get("UUID")} | (files if len(files) == 1 else set())
    for image in root.findall("{*}Image[{*}Pixels]"):
        [pixels] = image.findall("{*}Pixels")
        places = pixels.findall("{*}TiffData")
        here = [place for place in places if place.findtext("{*}UUID") in ours]
        if here or not places:
            index = min((int(place.get("IFD", 0)) for place in here), default=0)
            channels = [channel.attrib for channel in pixels.findall("{*}Channel")]
            page = tiff.pages[index].aspage()
            images.setdefault(index, TiffImage(page, image.get("Name", ""), pixels.attrib, channels))
    return list(images.values())


def _imagej_channels(metadata: dict[str, Any]) -> list[dict[str, str]]:
    """ImageJ's labels and colour tables, in OME's terms."""
    labels, tables = metadata.get("Labels", []), metadata.get("LUTs", [])
    channels = [{"Name": label} for label in labels] if len(labels) == 3 else [{}, {}, {}]
    for channel, table in zip(channels, tables if len(tables) == 3 else [], strict=False):
        channel["Color"] = str(int.from_bytes(bytes([*table[:, -1], 0])))
    return channels
