"""Plain images, such as a TMA core, which are decoded whole."""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from raygleason.messages.errors import SlideError
from raygleason.slides.slide import WHITE, Level, Region, Slide, on_white

MAX_PIXELS = 400_000_000
DECODERS = {b"\xff\xd8": JpegImagePlugin.JpegImageFile, b"\x89P": PngImagePlugin.PngImageFile}
_PILLOW_LIMIT = threading.Lock()


class ImageSlide(Slide):
    is_slow_to_open = True

    def __init__(self, format: str, width: int, height: int, decode: Callable[[], np.ndarray]) -> None:
        super().__init__()
        if width * height > MAX_PIXELS:
            raise SlideError(
                f"An untiled image of {width:,} x {height:,} pixels is over the limit of {MAX_PIXELS:,} pixels. "
                "Save it as a tiled TIFF."
            )
        self.format, self.levels = format, [Level(width, height, 1)]
        self._decode, self._lock = functools.cache(decode), threading.Lock()

    @classmethod
    def open(cls, file: IO[bytes], signature: bytes) -> "ImageSlide":
        """A picture's dpi is about printing, so it never gives a scale."""
        with _PILLOW_LIMIT:  # Pillow's own size limit is below ours, and is the whole process's
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            try:
                image = DECODERS[signature](file)
            finally:
                Image.MAX_IMAGE_PIXELS = limit

        def decode() -> np.ndarray:
            return np.asarray(image) if image.mode == "RGB" else on_white(np.asarray(image.convert("RGBA")))

        return cls(str(image.format).lower(), *image.size, decode)

    def _regions(self, level: int, corners: np.ndarray, side: int) -> Iterator[Region]:
        with self._lock:
            image = self._decode()
        for x, y in corners.tolist():
            pixels = np.full((side, side, 3), WHITE, np.uint8)
            inside = image[y : y + side, x : x + side]
            pixels[: inside.shape[0], : inside.shape[1]] = inside
            yield Region(pixels)
