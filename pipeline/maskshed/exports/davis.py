"""DAVIS: `VIDEO/00000.png`, whose pixel values are object ids."""

import numpy as np

from maskshed.errors import VideoError
from maskshed.exports.base import Exporter, contained
from maskshed.prompts.masks import save_labels
from maskshed.store.selection import ChosenVideo


class Davis(Exporter):
    def write(self, video: ChosenVideo) -> None:
        # The highest value of each depth means "void".
        highest = max((object_id for _, object_id in video.objects), default=0)
        if highest >= 2**16 - 1:
            raise VideoError(f"{video.record.video_id}: a PNG cannot hold the object id {highest}")
        for frame in video.frames:
            labels = video.labels(frame, np.uint8 if highest < 2**8 - 1 else np.uint16)
            save_labels(self.path(f"{contained(video.name)}/{video.frame_name(frame.number)}.png"), labels)
