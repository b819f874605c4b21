"""Clips with true masks that nothing was tuned to, of any length, size and number of objects.

Ovals cut from photographs circle before a swaying backdrop. The motion repeats every two seconds, so a long
clip is the same packets again and again, and takes no time to make. Files are kept for the next run.
"""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa
from skimage import data

from maskshed.exports.movie import H264, Timeline, open_movie
from maskshed.prompts.masks import save_labels
from maskshed.store.records import Shot, VideoRecord
from maskshed.store.rows import MaskRows
from maskshed.store.writer import StoreWriter
from maskshed.video.opening import index_video
from maskshed_stages.core.records import Patch

FPS, CYCLE = 25, 50
ROWS, COLUMNS = 4, 5
"""Each object keeps to one cell of this grid, and covers 2 % of the frame."""


def _kept(make: Callable[["Clip", Path], None]) -> Callable[["Clip"], Path]:
    def path(clip: "Clip") -> Path:
        target = clip.scratch / f"{clip.height}p-{clip.objects}-{clip.frames}-{clip.copies}" / make.__name__
        if not target.exists():
            draft = target.with_suffix(".draft")
            draft.mkdir(parents=True)
            make(clip, draft)
            draft.rename(target)
        return target

    return path


@dataclass(frozen=True)
class Clip:
    scratch: Path
    frames: int = CYCLE
    height: int = 480
    objects: int = 1
    copies: int = 1
    """How many times its store holds it."""

    @property
    def width(self) -> int:
        return round(self.height * 8 / 9) * 2

    @property
    def video(self) -> Path:
        return replace(self, copies=1).videos() / "clip.mp4"

    def mask(self, frame: int) -> Path:
        return self._cycle.truth() / f"clip/{frame % CYCLE:05d}.png"

    def boxes(self) -> list[tuple[int, int, int, int]]:
        """Of the first frame."""
        found = (cv2.boundingRect(np.uint8(self._labels(0) == n + 1)) for n in range(self.objects))
        return [(x, y, x + width, y + height) for x, y, width, height in found]

    @_kept
    def videos(self, folder: Path) -> None:
        if self.frames == CYCLE:
            timeline = Timeline(self.width, self.height, FPS, np.arange(CYCLE) / FPS)
            with open_movie(folder / "clip.mp4", H264, timeline) as movie:
                for frame in range(CYCLE):
                    movie.write(self._picture(frame))
            return
        with av.open(folder / "clip.mp4", "w") as target:
            for lap in range(self.frames // CYCLE):
                with av.open(self._cycle.video) as source:
                    if not lap:
                        stream = target.add_stream_from_template(source.streams.video[0])
                    for packet in (packet for packet in source.demux() if packet.size):
                        shift = int(lap * CYCLE / packet.time_base / FPS)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        target.mux(packet)

    @_kept
    def pictures(self, folder: Path) -> None:
        if self.frames != CYCLE:
            return self._repeat(self._cycle.pictures(), folder, "jpg")
        for frame, picture in enumerate(index_video(self.video).read()):
            cv2.imwrite(str(folder / f"{frame:05d}.jpg"), picture[..., ::-1])

    @_kept
    def truth(self, folder: Path) -> None:
        (folder / "clip").mkdir()
        if self.frames != CYCLE:
            return self._repeat(self._cycle.truth() / "clip", folder / "clip", "png")
        for frame in range(CYCLE):
            save_labels(folder / f"clip/{frame:05d}.png", self._labels(frame))

    @_kept
    def store(self, folder: Path) -> None:
        """It holds the true masks of the frame before, which are nearly right."""
        cycle = MaskRows("", 0, self.height, self.width)
        for frame in range(CYCLE):
            labels = self._labels(frame - 1)
            for object_id in range(1, self.objects + 1):
                cycle.add(0, 0, object_id, Patch(0, 0, labels == object_id), confidence=0.9)
        rows = cycle.table().take(np.arange(self.frames * self.objects) % (CYCLE * self.objects))
        frames = np.arange(self.frames, dtype=np.int32).repeat(self.objects)
        size = {"frames": self.frames, "width": self.width, "height": self.height, "fps": FPS}
        with StoreWriter(folder) as writer:
            for video_id in ["clip.mp4", *(f"copy-{number}.mp4" for number in range(1, self.copies))]:
                columns = {
                    "video_id": pa.repeat(video_id, len(rows)),
                    "frame": frames,
                    "time_s": frames / FPS,
                }
                for name, values in columns.items():
                    rows = rows.set_column(rows.schema.get_field_index(name), name, [values])
                record = VideoRecord(video_id, str(self.video), "done", **size, settings="{}")
                shot = Shot(0, 0, self.frames - 1, 0, self.frames / FPS)
                writer.add(writer.work(video_id).commit(record, [shot], None, [rows]))

    @property
    def _cycle(self) -> "Clip":
        return replace(self, frames=CYCLE, copies=1)

    def _repeat(self, cycle: Path, folder: Path, kind: str) -> None:
        for frame in range(self.frames):
            os.link(cycle / f"{frame % CYCLE:05d}.{kind}", folder / f"{frame:05d}.{kind}")

    def _oval(self, number: int, frame: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """Its centre and radii."""
        row, column = divmod((7 * number + 7) % (ROWS * COLUMNS), COLUMNS)
        cell = np.array([self.width / COLUMNS, self.height / ROWS])
        turn = 2 * np.pi * frame / CYCLE + number
        centre = cell * (column + 0.5 + 0.14 * np.cos(turn), row + 0.5 + 0.14 * np.sin(turn))
        return tuple(centre.astype(int).tolist()), tuple((0.35 * cell).astype(int).tolist())

    def _labels(self, frame: int) -> np.ndarray:
        labels = np.zeros((self.height, self.width), np.uint8)
        for number in range(self.objects):
            cv2.ellipse(labels, *self._oval(number, frame), 0, 0, 360, number + 1, cv2.FILLED)
        return labels

    def _picture(self, frame: int) -> np.ndarray:
        sway = self.height // 20
        left = round(sway * (1 + np.sin(2 * np.pi * frame / CYCLE)))
        picture = _photograph("immunohistochemistry", self.width + 2 * sway, self.height)
        picture, labels = picture[:, left : left + self.width].copy(), self._labels(frame)
        for number in range(self.objects):
            (x, y), (across, down) = self._oval(number, frame)
            place = np.s_[y - down : y + down + 1, x - across : x + across + 1]
            cut = _photograph(("astronaut", "rocket", "coffee")[number % 3], 2 * across + 1, 2 * down + 1)
            np.copyto(picture[place], cut, where=(labels[place] == number + 1)[..., None])
        return picture


@functools.cache
def _photograph(name: str, width: int, height: int) -> np.ndarray:
    return cv2.resize(getattr(data, name)(), (width, height), interpolation=cv2.INTER_AREA)
