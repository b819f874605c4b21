"""A TIFF file of many pages as a video, as microscopes and ImageJ save one."""

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from PIL import Image
from PIL.TiffImagePlugin import IMAGEDESCRIPTION

from maskshed.errors import VideoError
from maskshed.io import files
from maskshed.video.image_series import Images, ImageSeries, series_fields
from maskshed.video.images import BrokenImageError, explained, open_image, upright

TIFF_EXTENSIONS = (".tif", ".tiff")

_AXES = re.compile(r"\b(channels|slices|frames|Size[CZT])=\"?(\d{1,9})")
"""As ImageJ and OME describe a stack."""
_PROMISED = re.compile(r"^images=(\d{1,9})$", re.MULTILINE)


@dataclass(frozen=True, eq=False, kw_only=True)
class TiffStack(ImageSeries):
    @contextlib.contextmanager
    def _images(self) -> Iterator[Images]:
        with open_image(self.uri) as image:
            yield functools.partial(_page, self.uri, image)


def is_tiff(name: str) -> bool:
    return name.lower().endswith(TIFF_EXTENSIONS)


def is_stack(uri: str) -> bool:
    """Whether a TIFF has a second page of the first one's size. A smaller one is a preview."""
    if not is_tiff(files.name_of(uri)):
        return False
    with contextlib.suppress(BrokenImageError), open_image(uri) as image:
        return _promised(image) > 1 or _count_pages(uri, image, most=2) > 1
    return False


def index_stack(uri: str) -> TiffStack:
    with open_image(uri) as image:
        axes = {name: int(size) for name, size in _AXES.findall(_description(image)) if int(size) > 1}
        if len(image.getbands()) > 1:  # OME counts the colours of one page as channels.
            axes.pop("SizeC", None)
        if len(axes) > 1:
            sizes = ", ".join(f"{name}={size}" for name, size in axes.items())
            raise VideoError(f"{files.public(uri)}: its pages mix {sizes}; save one channel and one slice")
        promised, pages = _promised(image), _count_pages(uri, image)
    damage = f"only {pages} of its {promised} pages can be found" if pages < promised else None
    with open_image(uri) as image:
        return TiffStack(uri=uri, damage=damage, **series_fields(functools.partial(_page, uri, image), pages))


def _description(image: Image.Image) -> str:
    return str(getattr(image, "tag_v2", {}).get(IMAGEDESCRIPTION, ""))


def _promised(image: Image.Image) -> int:
    return max(map(int, _PROMISED.findall(_description(image))), default=1)


def _count_pages(uri: str, image: Image.Image, most: int | None = None) -> int:
    """How many pages, from the first on, have its size."""
    size, pages = image.size, 1
    with contextlib.suppress(BrokenImageError):
        while pages != most:
            with explained(uri):
                image.seek(pages)
            if image.size != size:
                break
            pages += 1
    return pages


def _page(uri: str, image: Image.Image, number: int) -> Image.Image:
    with explained(uri):
        image.seek(number)
        return upright(image).copy()
