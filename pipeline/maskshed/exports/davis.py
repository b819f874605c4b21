"""DAVIS: `VIDEO/00000.png`, whose pixel values are object ids."""

from pathlib import Path

import numpy as np
from PIL import Image

from maskshed.errors import VideoError
from maskshed.exports.base import Exporter, contained
from maskshed.prompts.masks import davis_colour
from maskshed.store.selection import ChosenVideo
from maskshed_stages.core.records import Array

_PALETTE = b"".join(davis_colour(number).to_bytes(3) for number in range(256))


class Davis(Exporter):
    def write(self, video: ChosenVideo) -> None:
        # The highest value of each depth means "void".
        highest = max((object_id for _, object_id in video.objects), default=0)
        if highest >= 2**16 - 1:
            raise VideoError(f"{video.record.video_id}: a PNG cannot hold the object id {highest}")
        for frame in video.frames:
            labels = video.labels(frame, np.uint8 if highest < 2**8 - 1 else np.uint16)
            save_labels(self.path(f"{contained(video.name)}/{video.frame_name(frame.number)}.png"), labels)


def save_labels(path: Path, labels: Array) -> None:
    image = Image.fromarray(labels)
    if labels.dtype == np.uint8:
        image.putpalette(_PALETTE)
    image.save(path)
