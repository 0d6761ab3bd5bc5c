"""Any ordinary picture as an upright array of 8-bit grey."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ...errors import UsageError

MAX_PIXELS = 120_000_000
# Not EPS and the like, which Pillow hands to other programs.
FORMATS = "JPEG PNG BMP GIF PPM TIFF WEBP AVIF JPEG2000 TGA PCX SGI SUN QOI PSD ICO HEIF"
HEIC = (".heic", ".heif")


def read_image(source: Any) -> np.ndarray:
    """From a path, a Pillow image or an array of pixels."""
    if not isinstance(source, str | os.PathLike):
        return _grey(source if isinstance(source, Image.Image) else _from_array(np.asarray(source)))
    try:
        with _open(source) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return _grey(image)
    except Image.DecompressionBombError:
        raise UsageError(f"{source} is over the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        if Path(source).suffix.lower() in HEIC and not find_spec("pillow_heif"):
            raise UsageError(f"{source} is HEIC, which needs deadpan's `heic` extra") from None
        raise UsageError(f"{source} is not an image, or is damaged") from None
    except Exception as error:  # Pillow's decoders raise many types for a damaged file
        raise UsageError(f"cannot read {source}: {getattr(error, 'strerror', None) or error}") from error


def is_image(path: Path) -> bool:
    """By its name, so that a damaged picture is reported, or else by its content."""
    if Image.registered_extensions().get(path.suffix.lower()) in _formats() or path.suffix.lower() in HEIC:
        return True
    if not path.is_file():
        return False
    try:
        with _open(path):
            return True
    except Exception:
        return False


@contextmanager
def _open(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit
    # Given a name, Pillow maps a grey TIFF into memory and garbles one that has an orientation tag.
    with Path(path).open("rb") as file:
        try:
            image = Image.open(file, formats=("JPEG", "PNG"))  # these need none of the slow plug-ins
        except UnidentifiedImageError:
            image = Image.open(file, formats=_formats())
        yield image


@cache
def _formats() -> list[str]:
    Image.init()
    if find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    return [name for name in FORMATS.split() if name in Image.OPEN]


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not (shaped and pixels.size and pixels.dtype.kind in "buif"):
        raise UsageError(f"an array of {pixels.dtype} with shape {pixels.shape} is not a picture")
    return Image.fromarray(_eight_bits(pixels))


def _grey(image: Image.Image) -> np.ndarray:
    image.load()  # a TIFF turns itself upright as it loads
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if image.mode == "LAB":
        image = image.convert("RGB")
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    # Turned last, when it is a third of the size, and with no other tag for Pillow to rewrite.
    grey = image.convert("L")
    grey.info = {}
    grey.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(grey, in_place=True)
    return np.asarray(grey)


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """White is 1 for fractions, and else 255 or 65,535, whichever is the least that holds the values."""
    if pixels.dtype == np.uint8:
        return pixels
    brightest = pixels.max()
    if not -0.5 < pixels.min() <= brightest < 1 << 16:
        raise UsageError("pixel values must lie between 0 and 65,535")
    white = 1 if pixels.dtype.kind in "bf" and brightest < 1.5 else 255 if brightest < 256 else 65_535
    return np.rint(pixels * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
