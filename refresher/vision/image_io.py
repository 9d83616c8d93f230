"""The one decoder and encoder. Every image past this module is upright 8-bit RGB."""

import io
import math
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from refresher.errors import InvalidRequest, Refused
from refresher.files import PhotoSource
from refresher.parsing.dates import camera_date
from refresher.parsing.ids import shown
from refresher.vision import decoding
from refresher_engines import Array

pillow_heif.register_heif_opener(thumbnails=False)

MAX_BYTES = 50_000_000
MAX_PIXELS = 120_000_000
MIN_SIDE = 24
LARGEST_DECODE = 4096
BOX_MARGIN = 0.3
CANNOT_READ = "cannot read"
# Pillow warns above its own, lower limit and raises at twice that; ours is checked below.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF", "JPEG2000", "PPM")
SUFFIXES = frozenset(
    suffix for suffix, format in Image.registered_extensions().items() if format in FORMATS
)
JPEG_START, JPEG_SCAN, JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
XMP_DATE = re.compile(rb"(?:DateTimeOriginal|DateCreated)(?:=[\"']|>)([\d-]{10})")

# IPTC's term for a real photo altered by a generative model, which photo tools recognise.
SYNTHETIC = b"http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
SYNTHETIC_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/"'
    b' Iptc4xmpExt:DigitalSourceType="' + SYNTHETIC + b'"/></rdf:RDF></x:xmpmeta>'
)
SYNTHETIC_NOTE = "Synthetic: aged by refresher. Not a real photograph."


def read(source: PhotoSource) -> bytes:
    """The bytes of a photo given as a path or as bytes."""
    if isinstance(source, bytes):
        _check_byte_size(len(source))
        return source
    try:
        status = Path(source).stat()
        if not stat.S_ISREG(status.st_mode):
            raise Refused("unreadable", f"{source} is not a file")
        _check_byte_size(status.st_size)
        return Path(source).read_bytes()
    except FileNotFoundError, NotADirectoryError:
        raise Refused("missing", f"there is no file {source}") from None
    except (OSError, ValueError) as error:
        raise Refused("unreadable", f"{CANNOT_READ} {shown(source)}: {error.args[-1]}") from None


class ImageMetadata(NamedTuple):
    """What a photo's metadata says."""

    taken_on: date | None
    aged_by_us: bool


class Box(NamedTuple):
    """Where a caller says that the face is, in pixels of the upright photo."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def of(cls, given: Sequence[float] | str) -> Box:
        with suppress(TypeError, ValueError):
            box = cls(*map(float, given.split(",") if isinstance(given, str) else given))
            if min(box.width, box.height) > 0 and all(abs(each) < 1e6 for each in box):
                return box
        raise InvalidRequest("a box is four numbers, in pixels: left,top,width,height")


class Photo:
    """An encoded photo, decoded only as large as it is needed."""

    def __init__(self, source: PhotoSource) -> None:
        data = read(source)
        # Cameras often drop a JPEG's last bytes. Once it is ended, whatever is lost comes out grey.
        self.cut_short = data.startswith(JPEG_START) and data.rfind(JPEG_END) < data.rfind(
            JPEG_SCAN
        )
        self.data = data + JPEG_END if self.cut_short else data
        self._marks: ImageMetadata | None = None
        with self._open() as image:
            (width, height), cost = image.size, decoding.bytes_per_pixel(image)
            if width * height >= (limit := min(MAX_PIXELS, decoding.MAX_MEMORY // cost)):
                raise Refused(
                    "too_large",
                    f"{width}x{height} pixels; the limit for this {image.format} is "
                    f"{limit // 10**6} megapixels",
                )
            if min(width, height) < MIN_SIDE:
                raise Refused("no_face", f"{width}x{height} pixels is too small to hold a face")
            if image.format == "JPEG":
                self._marks = _marks(image)
            self.long_side, self.memory = max(width, height), width * height * cost

    @property
    def marks(self) -> ImageMetadata:
        while self._marks is None:  # A PNG may keep them after its pixels.
            self.pixels(MIN_SIDE)
        return self._marks

    def pixels(self, long_side: float = math.inf) -> Array:
        """The image, reduced by a whole factor that leaves it at least `long_side` across."""
        with decoding.room_for(self.memory), self._open() as image:
            self._marks = self._marks or _marks(image)
            try:
                return decoding.upright_rgb(image, long_side)
            finally:
                image.close()  # Frees it before the next large photo is given room.

    @contextmanager
    def _open(self) -> Iterator[Image.Image]:
        try:
            with Image.open(io.BytesIO(self.data), formats=FORMATS) as image:
                yield image
        except Refused:
            raise
        except Image.DecompressionBombError, Image.DecompressionBombWarning:
            raise Refused("too_large", "the limit is 120 megapixels") from None
        except UnidentifiedImageError:
            raise Refused("unreadable", "not an image" if self.data else "empty file") from None
        except Exception as error:  # Damaged files surface as almost any type, varying by codec.
            raise Refused("unreadable", f"damaged image: {error}") from None


class BoxedPhoto(Photo):
    """Only a box of it, with a margin that a detector needs."""

    def __init__(self, source: PhotoSource, box: Box) -> None:
        super().__init__(source)
        corner, size = np.array(box[:2]), np.array(box[2:])
        self._corners = np.array([corner - BOX_MARGIN * size, corner + (1 + BOX_MARGIN) * size])
        self._whole_side = self.long_side
        self.long_side = min(self.long_side, math.ceil((1 + 2 * BOX_MARGIN) * size.max()))

    def pixels(self, long_side: float = math.inf) -> Array:
        whole = super().pixels(min(long_side * self._whole_side / self.long_side, LARGEST_DECODE))
        scaled = self._corners * max(whole.shape[:2]) / self._whole_side
        (left, top), (right, bottom) = scaled.clip(0).round().astype(int)
        if min((part := whole[top:bottom, left:right]).shape[:2]) < MIN_SIDE:
            raise Refused("no_face", "the box is too small, or outside the photo")
        return part.copy()


def decode(data: bytes) -> Array:
    """The pixels of a JPEG that `encode` made."""
    try:
        return np.asarray(Image.open(io.BytesIO(data), formats=["JPEG"]))
    except OSError:
        raise Refused("unreadable", "the stored photo is damaged") from None


def encode(pixels: Array, *, synthetic: bool = False) -> bytes:
    """A JPEG with no metadata, apart from the marks on a synthetic one."""
    marks = {}
    if synthetic:
        exif = Image.Exif()
        exif[ExifTags.Base.ImageDescription] = SYNTHETIC_NOTE
        marks = {"exif": exif.tobytes(), "xmp": SYNTHETIC_XMP}
    buffer = io.BytesIO()
    padded = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)  # Pillow's own layout, so it copies nothing.
    image = Image.frombuffer("RGBX", pixels.shape[1::-1], padded, "raw", "RGBX", 0, 1)
    image.save(buffer, "JPEG", quality=94, **marks)
    return buffer.getvalue()


def _check_byte_size(size: int) -> None:
    if size >= MAX_BYTES:
        raise Refused("too_large", f"{size / 1e6:.0f} MB; the limit is 50 MB")


def _marks(image: Image.Image) -> ImageMetadata:
    exif, in_xmp = image.getexif(), XMP_DATE.search(image.info.get("xmp") or b"")
    in_exif = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    taken_on = camera_date(str(in_exif or (in_xmp and in_xmp[1].decode())))
    return ImageMetadata(taken_on, exif.get(ExifTags.Base.ImageDescription) == SYNTHETIC_NOTE)
