"""Image files, through Pillow: the frames of a folder, and masks."""

import os
import warnings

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


def read_image(uri: str) -> Image.Image:
    """The picture, turned as its EXIF orientation says."""
    heartbeat.beat()
    try:
        with files.open_file(uri) as file, warnings.catch_warnings(action="ignore"):
            image = Image.open(file, formats=_FORMATS)
            if not (problem := too_large(*image.size)):
                image.load()
                ImageOps.exif_transpose(image, in_place=True)
                return image
    except UnidentifiedImageError:
        problem = "not a PNG, JPEG, TIFF, BMP or WebP image"
    except Image.DecompressionBombError:
        problem = f"the image is above the limit of {MAX_PIXELS:,} pixels"
    except (OSError, SyntaxError, ValueError) as error:
        problem = files.cause(error)
    raise VideoError(f"{files.public(uri)}: {problem}")
