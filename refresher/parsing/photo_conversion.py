"""Photos as Python programs hold them. Past here, a photo is a path or a file's bytes."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image

from refresher.errors import InvalidRequest
from refresher.files import PhotoSource
from refresher_engines import Array


def as_source(photo: object) -> PhotoSource:
    """An array is of 8-bit pixels: grey, RGB or RGBA."""
    if isinstance(photo, str | bytes | Path):
        return photo
    if isinstance(photo, os.PathLike):
        return os.fsdecode(photo)
    if isinstance(photo, bytearray | memoryview):
        return bytes(photo)
    if isinstance(photo, io.BytesIO):
        return photo.getvalue()  # Whole, even if it has only just been written.
    try:
        if isinstance(photo, io.BufferedIOBase | io.RawIOBase):
            return photo.read() or b""
        if isinstance(photo, np.ndarray) and photo.dtype == np.uint8 and photo.ndim > 1:
            photo = Image.fromarray(photo[..., 0] if photo.shape[2:] == (1,) else photo)
        if isinstance(photo, Image.Image):
            return _as_png(photo)
    except (OSError, TypeError, ValueError) as error:
        raise InvalidRequest(f"this {type(photo).__name__} is not a photo: {error}") from None
    raise InvalidRequest(
        "a photo is a path, bytes, a binary file, a PIL image or a uint8 array in RGB order, "
        f"not this {type(photo).__name__}"
    )


def as_probe(probe: object) -> PhotoSource | Array:
    """An array that could not be pixels is taken for a vector."""
    if isinstance(probe, np.ndarray) and probe.ndim < (2 if probe.dtype == np.uint8 else 3):
        return probe
    return as_source(probe)


def _as_png(image: Image.Image) -> bytes:
    buffer, exif = io.BytesIO(), image.getexif()
    if image.mode in ("CMYK", "YCbCr", "HSV"):
        image = image.convert("RGB")
    image.save(buffer, "PNG", compress_level=1, exif=exif)
    return buffer.getvalue()
