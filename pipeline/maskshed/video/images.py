"""Image files, through Pillow: the frames of a folder, and masks."""

import contextlib
import os
import warnings
from collections.abc import Iterator

from PIL import Image, ImageOps, UnidentifiedImageError

from maskshed.errors import VideoError
from maskshed.io import files, heartbeat
from maskshed.io.limits import MAX_PIXELS, too_large

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM", "GIF")
_EXTENSIONS = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm"}


def is_image(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _EXTENSIONS


def stem(name: str) -> str:
    return os.path.splitext(name)[0]


class BrokenImageError(VideoError):
    """The file was read, and its bytes make no picture."""


def read_image(uri: str) -> Image.Image:
    """The picture, turned as its EXIF orientation says."""
    with open_image(uri) as image, explained(uri):
        return upright(image)


@contextlib.contextmanager
def open_image(uri: str) -> Iterator[Image.Image]:
    """An image of which only the header has been read."""
    with contextlib.ExitStack() as stack:
        with explained(uri):
            image = Image.open(stack.enter_context(files.open_file(uri)), formats=_FORMATS)
        yield image


def upright(image: Image.Image) -> Image.Image:
    """Decodes the image, or its current page."""
    if problem := too_large(*image.size):
        raise ValueError(problem)
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    return image


@contextlib.contextmanager
def explained(uri: str) -> Iterator[None]:
    """For calls to Pillow. What they raise becomes a `VideoError` that names the file and the cause."""
    heartbeat.beat()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
        return
    except UnidentifiedImageError:
        problem = "not a PNG, JPEG, TIFF, BMP or WebP image"
    except Image.DecompressionBombError:
        problem = f"the image is above the limit of {MAX_PIXELS:,} pixels"
    except (OSError, SyntaxError, ValueError, TypeError, EOFError) as error:
        problem = files.cause(error)
        if files.is_io_error(error):
            raise VideoError(f"{files.public(uri)}: {problem}") from None
    raise BrokenImageError(f"{files.public(uri)}: {problem}")
