"""Writing a video whose frames keep the source's timing."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.video.reformatter import VideoReformatter

from maskshed.exports.sound import Sound
from maskshed.video.opening import Video
from maskshed_stages.core.records import Array

TICK = Fraction(1, 120_000)
"""Whole numbers of these make a frame at 24, 25, 30, 50 and 60 a second, and at NTSC's rates."""
_BT709, _LIMITED_RANGE = 1, 1


@dataclass(frozen=True)
class Codec:
    container: str
    name: str
    pixel_format: str
    options: dict[str, str]


H264 = Codec("mp4", "libx264", "yuv420p", {"preset": "veryfast", "crf": "20"})
PRORES_4444 = Codec("mov", "prores_aw", "yuva444p10le", {"profile": "4"})


@dataclass(frozen=True)
class Timeline:
    """The shape and timing of a movie."""

    width: int
    height: int
    fps: float
    times_s: Array
    """When each frame starts and, if that is known, when the last ends."""
    pixel_aspect: Fraction = Fraction(1)
    origin_s: float = 0.0
    """The source's time at the movie's start."""

    @classmethod
    def of(cls, source: Video, span: range) -> "Timeline":
        origin_s = float(source.times_s[span.start])
        times_s = source.times_s[span.start : span.stop + 1] - origin_s
        return cls(source.width, source.height, source.fps, times_s, source.pixel_aspect, origin_s)


class Movie:
    def __init__(self, container: av.container.OutputContainer, codec: Codec, source: Timeline) -> None:
        self._container, self._codec = container, codec
        self._times_s, self._period_s = source.times_s, 1 / source.fps
        self._scaler = VideoReformatter()
        self._lengths: dict[int, int] = {}
        self._written, self._last_tick = 0, -1
        self.sound: Sound | None = None
        rate = Fraction(source.fps).limit_denominator(1001)
        self._stream: av.VideoStream = container.add_stream(codec.name, rate, codec.options)  # type: ignore[assignment]
        encoder = self._stream.codec_context
        self._padding = source.width % 2, source.height % 2  # Both codecs want even sizes.
        encoder.width, encoder.height = source.width + self._padding[0], source.height + self._padding[1]
        encoder.pix_fmt, encoder.sample_aspect_ratio = codec.pixel_format, source.pixel_aspect
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        encoder.color_range = _LIMITED_RANGE
        encoder.time_base = self._stream.time_base = TICK

    def write(self, picture: Array) -> None:
        """An RGB or RGBA picture."""
        if any(self._padding):
            picture = cv2.copyMakeBorder(
                picture, 0, self._padding[1], 0, self._padding[0], cv2.BORDER_REPLICATE
            )
        pixels = av.VideoFrame.from_numpy_buffer(picture, "rgb24" if picture.shape[2] == 3 else "rgba")
        frame = self._scaler.reformat(
            pixels,
            format=self._codec.pixel_format,
            dst_colorspace="ITU709",
            dst_color_range="MPEG",
            threads=1,
        )
        start_s, *later = self._times_s[self._written : self._written + 2]
        end_s = later[0] if later else start_s + self._period_s
        tick = self._last_tick = max(round(start_s / TICK), self._last_tick + 1)
        frame.pts, frame.time_base = tick, TICK
        self._lengths[tick] = max(round(end_s / TICK) - tick, 1)
        self._written += 1
        self.encode(frame)
        if self.sound:
            self.sound.copy_until(end_s)

    def encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._lengths.pop(packet.pts or 0)
            self._container.mux(packet)


@contextlib.contextmanager
def open_movie(path: Path, codec: Codec, timeline: Timeline, sound_of: str | None = None) -> Iterator[Movie]:
    """The file takes its name once it is whole. `sound_of` is the URI of the source."""
    draft = path.with_name(f".{path.name}").absolute()
    try:
        with contextlib.ExitStack() as stack:
            container = stack.enter_context(
                av.open(str(draft), "w", codec.container, {"movflags": "+faststart"})
            )
            movie = Movie(container, codec, timeline)
            if sound_of:
                movie.sound = Sound.open(sound_of, timeline.origin_s, container, stack)
            yield movie
            movie.encode(None)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
