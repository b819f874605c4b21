"""A preview's picture. With no store to say which images are frames or prompts, it replaces only its like."""

from pathlib import Path

from PIL import ExifTags, Image

from maskshed.errors import UsageError, VideoError
from maskshed.video.images import read_image

_SIGNATURE = "maskshed preview"


def check_replaceable(path: Path) -> None:
    try:
        is_other = read_image(str(path)).getexif().get(ExifTags.Base.Software) != _SIGNATURE
    except VideoError:
        return  # There is no picture to lose.
    if is_other:
        raise UsageError(
            f"{path} is no preview, and may be a frame or a prompt; name another file, or delete it"
        )


def save_picture(picture: Image.Image, path: Path) -> None:
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = _SIGNATURE
    picture.save(path, exif=exif)
