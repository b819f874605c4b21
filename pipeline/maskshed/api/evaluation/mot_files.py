"""True tracks in MOTChallenge's form: lines of `frame,id,left,top,width,height`, with frames from 1."""

import io
import math
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from maskshed.errors import UsageError
from maskshed.io import files
from maskshed.video.sources import short_name

PEDESTRIAN = 1
_COLUMNS_WITH_CLASS = 9
"""From MOT16 on. MOT15 has ten columns, and a place in the world where the class would be."""

Box = tuple[float, float, float, float]


class TrueFrame(NamedTuple):
    """A value for each box. Those that are not `counted`, or of another class, only excuse what is found."""

    ids: list[int]
    boxes: list[Box]
    classes: list[int]
    counted: list[bool]


def find_truth(location: files.Location, video_ids: Sequence[str]) -> dict[str, str]:
    """The URI of the truth of each video that has one. Nothing, if `location` is a folder with none."""
    uri = files.absolute(location)
    if files.is_folder(uri):
        found = {video_id: _within(uri, video_id, alone=len(video_ids) == 1) for video_id in video_ids}
        return {video_id: file for video_id, file in found.items() if file}
    if not files.info(uri).is_file:
        raise UsageError(f"{files.public(uri)}: no such file or folder")
    path = "/" + files.path_of(uri).replace("\\", "/")
    owners = [id_ for id_ in video_ids if path.endswith(tuple(f"/{name}" for name in _file_names(id_)))]
    if len(owners := owners or list(video_ids)) != 1:
        raise UsageError(f"{files.public(uri)}: name it for one of the store's videos, as VIDEO.gt.txt")
    return {owners[0]: uri}


def _file_names(video_id: str) -> list[str]:
    """A sequence of the challenge keeps its frames in `img1`, beside `gt`."""
    names = dict.fromkeys([video_id, short_name(video_id), video_id.removesuffix("/img1")])
    return [name + ending for ending in ("/gt/gt.txt", "/gt.txt", ".gt.txt", ".txt") for name in names]


def _within(folder: str, video_id: str, alone: bool) -> str | None:
    for name in _file_names(video_id) + ["gt/gt.txt", "gt.txt"] * alone:
        beside_masks = not name.endswith("gt.txt") and files.is_folder(
            files.child(folder, f"./{posixpath.splitext(name)[0]}")
        )
        if not beside_masks and files.info(file := files.child(folder, f"./{name}")).is_file:
            return file
    return None


def read_truth(uri: str) -> dict[int, TrueFrame]:
    """By frame, counted from 0."""
    frames = defaultdict[int, TrueFrame](lambda: TrueFrame([], [], [], []))
    try:
        with io.TextIOWrapper(files.open_file(uri), "utf-8-sig") as text:
            for row, line in enumerate(text, 1):
                if cells := line.replace(",", " ").split():
                    _add(frames, cells, row)
    except (OSError, ValueError) as error:
        raise UsageError(f"{files.public(uri)}: {files.cause(error)}") from None
    if not any(
        PEDESTRIAN in frame.classes for frame in frames.values()
    ):  # The classes are not the challenge's.
        for frame in frames.values():
            frame.classes[:] = [PEDESTRIAN] * len(frame.ids)
    if not any(any(frame.counted) for frame in frames.values()):
        raise UsageError(f"{files.public(uri)}: it holds no true box")
    return dict(frames)


def _add(frames: dict[int, TrueFrame], cells: list[str], row: int) -> None:
    try:
        number, id_, left, top, width, height, *rest = values = list(map(float, cells))
    except ValueError:
        raise ValueError(f"row {row} is not frame,id,left,top,width,height") from None
    if not all(map(math.isfinite, values)) or number < 1 or number % 1 or id_ % 1 or not 0 <= id_ < 2**31:
        raise ValueError(f"row {row} needs a frame from 1 and a track's id; detections are no truth")
    frame = frames[int(number) - 1]
    if id_ in frame.ids:
        raise ValueError(f"row {row} gives the id {id_:g} a second box on frame {number:g}")
    frame.ids.append(int(id_))
    frame.boxes.append((left, top, left + width, top + height))
    frame.classes.append(int(rest[1]) if len(cells) == _COLUMNS_WITH_CLASS else PEDESTRIAN)
    frame.counted.append(not rest or rest[0] != 0)
