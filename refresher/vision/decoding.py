"""Turn an opened image into RGB pixels, within a fixed amount of memory."""

import threading
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from PIL import ExifTags, Image, ImageOps

from refresher_engines import Array

MAX_MEMORY = 560_000_000
ONE_AT_A_TIME_FROM = 200_000_000
# What each library holds at its peak. The rest hold only Pillow's own four bytes.
BYTES_PER_PIXEL = {"WEBP": 16, "HEIF": 11, "AVIF": 14, "TIFF": 11, "JPEG2000": 24}
STRIP_PIXELS = 2_000_000
# Blocks above 32 MB go back to the system when freed. Smaller ones stay with their thread.
Image.core.set_block_size(2**26)  # type: ignore[attr-defined]

_large = threading.Lock()


def bytes_per_pixel(image: Image.Image) -> int:
    if image.format in ("JPEG", "MPO"):  # It is reduced as it is read, unless it is progressive.
        return 2 * len(image.getbands()) if image.info.get("progressive") else 2
    return BYTES_PER_PIXEL.get(image.format or "", 4)


def room_for(memory: int) -> AbstractContextManager[object]:
    return _large if memory >= ONE_AT_A_TIME_FROM else nullcontext()


def upright_rgb(image: Image.Image, long_side: float) -> Array:
    """Reduced by a whole factor that leaves it at least `long_side` across."""
    factor = max(1, int(max(image.size) / long_side))
    image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    rgb = _reduced_rgb(image, max(1, int(max(image.size) / long_side)))
    rgb.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(rgb, in_place=True)
    return np.asarray(rgb)


def _reduced_rgb(image: Image.Image, factor: int) -> Image.Image:
    if image.mode == "RGB" and not image.has_transparency_data:
        return image.reduce(factor) if factor > 1 else image
    # A strip at a time, because converting the whole would copy it several times.
    rows = factor * max(1, STRIP_PIXELS // (factor * image.width))
    tops = range(0, image.height, rows)
    boxes = [(0, top, image.width, min(top + rows, image.height)) for top in tops]
    spare_bits = 0
    if image.mode.startswith("I"):  # Cameras put 10 or 12 bits in a file that has room for 16.
        brightest = max(int(np.asarray(image.crop(box)).max()) for box in boxes)
        spare_bits = max(0, brightest.bit_length() - 8)
    whole = Image.new("RGB", (-(-image.width // factor), -(-image.height // factor)))
    for box in boxes:
        whole.paste(_to_rgb(image.crop(box), spare_bits).reduce(factor), (0, box[1] // factor))
    return whole


def _to_rgb(image: Image.Image, spare_bits: int) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip it to white instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> spare_bits).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
