"""The parts of the frame in which nothing is to be discovered."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskshed.errors import UsageError, VideoError
from maskshed.prompts.geometry import parse_box
from maskshed.prompts.masks import MaskReader
from maskshed.video.frames import Video
from maskshed_stages.core.records import Array, Box

_NUMBERS = re.compile(r"[-\d.,\s()\[\]]+")


@dataclass(frozen=True)
class Ignore:
    boxes: tuple[Box, ...] = ()
    masks: tuple[Array, ...] = ()

    def as_setting(self) -> list[object]:
        digests = [hashlib.sha256(np.packbits(mask).tobytes()).hexdigest()[:16] for mask in self.masks]
        return [*map(list, self.boxes), *digests]

    def over(self, video: Video) -> Array | None:
        if not self.boxes and not self.masks:
            return None
        ignored = np.zeros((video.height, video.width), bool)
        for box in self.boxes:
            x0, y0, x1, y1 = (max(round(edge), 0) for edge in box)
            ignored[y0:y1, x0:x1] = True
        for mask in self.masks:
            if mask.shape != ignored.shape:
                size = f"{mask.shape[1]}x{mask.shape[0]}"
                raise video.error(
                    f"the mask to ignore is {size}, and the frames {video.width}x{video.height}"
                )
            ignored |= mask
        return ignored


def read_ignore(places: Iterable[Any]) -> Ignore:
    """Each is a box, as text or four numbers, or a mask, as a file or an array."""
    boxes, masks = [], []
    for place in places:
        is_path = isinstance(place, str | os.PathLike)
        try:
            if _NUMBERS.fullmatch(os.fspath(place)) if is_path else np.ndim(place) == 1:
                boxes.append(parse_box(place))
            else:
                masks.append(MaskReader().read(place) != 0)
        except (ValueError, VideoError) as error:
            raise UsageError(f"--ignore: {error}") from None
    return Ignore(tuple(boxes), tuple(masks))
