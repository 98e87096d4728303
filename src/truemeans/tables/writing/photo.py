"""Writes a photograph again, with each pixel in its cluster's colour."""

from typing import BinaryIO

from PIL import Image

from truemeans.core.types import Array
from truemeans.tables.reading.table import Photo


def write_photo(file: BinaryIO, kind: str, photo: Photo, palette: Array, labels: Array) -> None:
    """`labels` has one for every pixel. Those that cannot be seen have -1."""
    picture = Image.fromarray(palette[labels].reshape(photo.height, photo.width, 3))
    if photo.alpha is not None:
        if kind == "JPEG":
            raise ValueError("the picture has transparent parts, which JPEG lacks: write .png")
        picture.putalpha(Image.fromarray(photo.alpha))
    picture.save(file, kind, icc_profile=photo.profile, lossless=True, quality=95)
