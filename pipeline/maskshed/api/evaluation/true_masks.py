"""A clip's true masks, held small."""

from typing import NamedTuple

import numpy as np

from maskshed.errors import VideoError
from maskshed.prompts.masks import VOID, MaskReader
from maskshed.store.records import VideoRecord
from maskshed.video.frame_folder import frame_numbers
from maskshed.video.frames import last_number
from maskshed_stages.core.records import Array

_STRAY_FRAMES = 1
"""One badly saved frame does not turn a clip of white masks into void."""


class TrueMask(NamedTuple):
    """A frame's true labels, as runs along its rows."""

    values: Array
    lengths: Array
    shape: tuple[int, ...]

    @classmethod
    def of(cls, labels: Array) -> "TrueMask":
        flat = labels.ravel()
        starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        return cls(flat[starts], np.diff(starts, append=len(flat)).astype(np.int32), labels.shape)

    def labels(self) -> Array:
        return self.values.repeat(self.lengths).reshape(self.shape)


def read_true_masks(record: VideoRecord, files: dict[str, str]) -> dict[int, TrueMask]:
    """By frame. White that stands alone on a frame is void if the clip's other frames have ids."""
    reader, truth, only_white, with_ids = MaskReader(), {}, [], 0
    size = (record.width, record.height) if record.width and record.height else None
    number_of = frame_numbers(record.frame_names) if record.frame_names else last_number
    for name in files:
        number = number_of(name)
        if number is None:
            raise VideoError(f"{files[name]}: no frame of {record.video_id} has this name")
        labels = reader.read(files[name], size)
        size = labels.shape[1], labels.shape[0]
        truth[number] = TrueMask.of(labels)
        with_ids += reader.read_ids
        if reader.read_only_white:
            only_white.append(truth[number].values)
    for values in only_white if with_ids > _STRAY_FRAMES else ():
        values[values > 0] = VOID
    return truth
