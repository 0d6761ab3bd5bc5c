"""Reading any ordinary picture as an upright array of 8-bit grey."""

import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ...errors import UsageError
from ...storage import reading
from .sources import is_file, name_of, opened

MAX_PIXELS = 120_000_000
# EPS and the like are left out, because Pillow hands them to other programs.
FORMATS = "JPEG PNG BMP GIF PPM TIFF WEBP AVIF JPEG2000 TGA PCX SGI SUN QOI PSD ICO HEIF"
HEIC = (".heic", ".heif")
WHITES = (255, 1023, 4095, 16_383, 65_535)
"""Cameras store 10, 12 and 14 bits in files of 16, and the files do not say so."""


def read_image(source: Any) -> np.ndarray:
    """Return the pixels of a path, a file's bytes, an open binary file, a Pillow image or an array."""
    if is_file(source):
        with opened(source) as file:
            return _decode(file, name_of(source))
    with reading(name_of(source)):
        image = source if isinstance(source, Image.Image) else _from_array(np.asarray(source))
        return _upright_grey(image)


def _decode(file: IO[bytes], name: str) -> np.ndarray:
    try:
        image = _open(file)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        return _upright_grey(image)
    except Image.DecompressionBombError:
        raise UsageError(f"{name} is over the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        if name.lower().endswith(HEIC) and not find_spec("pillow_heif"):
            raise UsageError(f"{name} is HEIC, which needs deadpan's `heic` extra") from None
        raise UsageError(f"{name} is not an image, or is damaged") from None


def is_image(path: Path) -> bool:
    """Say whether a file is a picture: by its name, so that damage is reported, or else by its content."""
    if path.suffix.lower() in _suffixes():
        return True
    return path.is_file() and begins_as_image(path)


def begins_as_image(source: Any) -> bool:
    """Say whether a path, some bytes or an open file begins as a picture does."""
    try:
        with opened(source) as file:
            _open(file)
    except UsageError:
        return False
    return True


def _open(file: IO[bytes]) -> Image.Image:
    """Open a picture from an open file. Given a name, Pillow garbles a grey TIFF with an orientation tag."""
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit
    warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # of damaged EXIF tags
    try:
        return Image.open(file, formats=("JPEG", "PNG"))  # these need none of the slow plug-ins
    except UnidentifiedImageError:
        return Image.open(file, formats=_formats())


@cache
def _formats() -> list[str]:
    """Load Pillow's plug-ins, and return those of the `FORMATS` that it can read."""
    Image.init()
    if find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    return [name for name in FORMATS.split() if name in Image.OPEN]


@cache
def _suffixes() -> set[str]:
    formats = _formats()
    return {suffix for suffix, name in Image.registered_extensions().items() if name in formats} | set(HEIC)


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    is_grey_or_colour = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not (is_grey_or_colour and pixels.size and pixels.dtype.kind in "buif"):
        raise UsageError(f"an array of {pixels.dtype} with shape {pixels.shape} is not a picture")
    if pixels.dtype == np.uint8 and pixels.shape[2:] == (3,) and pixels[..., ::-1].flags.c_contiguous:
        # This is a view of OpenCV's BGR pixels, which Pillow reorders many times faster than NumPy.
        height, width, _ = pixels.shape
        return Image.frombytes("RGB", (width, height), pixels[..., ::-1].data, "raw", "BGR")
    return Image.fromarray(_eight_bits(pixels))


def _upright_grey(image: Image.Image) -> np.ndarray:
    image.load()  # a TIFF turns itself upright as it loads
    orientation = 1
    with suppress(Exception):  # viewers show a picture whose EXIF is damaged as it lies
        orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
    # The grey picture is the one to turn, since it is a third of the size.
    grey = _grey(image)
    grey.info = {}  # Pillow would rewrite the other tags, which may be damaged
    grey.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(grey, in_place=True)
    return np.asarray(grey)


def _grey(image: Image.Image) -> Image.Image:
    """Convert a picture of any mode to 8-bit grey, with white behind any transparent part."""
    if image.mode == "LAB":
        image = image.convert("RGB")
    if image.mode.startswith(("I", "F")):  # integers or floats of more than 8 bits
        pixels = _eight_bits(np.asarray(image))
        # Pillow inverts a WhiteIsZero TIFF only up to 8 bits.
        white_is_zero = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
        image = Image.fromarray(255 - pixels if white_is_zero else pixels)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L")


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if not -0.5 < pixels.min() <= pixels.max() < 1 << 16:
        raise UsageError("pixel values must lie between 0 and 65,535")
    return np.rint(pixels * np.float32(255 / _white(pixels))).clip(0, 255).astype(np.uint8)


def _white(pixels: np.ndarray) -> float:
    """Return the value that stands for white: the least of the usual ones that holds the pixels."""
    brightest = float(pixels.max())
    if pixels.dtype.kind in "bf" and brightest < 1.5:
        return 1
    if pixels.dtype.kind == "f" and (pixels % 1).any():
        if brightest < 16:  # fractions with highlights above 1
            return brightest
        brightest /= 1.25  # resampling overshoots white
    # Widening 8 bits to 16 multiplies them by 257, which shows however dark the picture is.
    if brightest > 255 and (pixels.astype(np.int32) % 257 == 0).all():
        return WHITES[-1]
    return next(white for white in WHITES if brightest < white + 1)
