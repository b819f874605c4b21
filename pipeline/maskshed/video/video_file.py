"""Reading any range of an indexed video file, in either direction."""

import contextlib
import functools
import itertools
import threading
import uuid
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from maskshed.io import files
from maskshed.video import packets
from maskshed.video.container import open_container, video_stream
from maskshed.video.frames import OnDamage, Video
from maskshed.video.levels import eight_bits
from maskshed.video.orientation import Orientation
from maskshed.video.spool import reverse, spool_capacity
from maskshed_stages.core.records import Array

_SHORTEST_SPAN = 16
"""Backward reading takes at least this many frames for each seek."""
_WORTH_KEEPING = 300
"""A decoder that is further than this from its keyframe is kept for the next read."""
_MAX_KEPT = 4
_BT2020_MATRIX = 9
_UNCONVERTIBLE_MATRICES = frozenset({3, 8, *range(10, 256)})
"""FFmpeg refuses these rare colour matrices. Masks need colours to be steady, and not true."""


@dataclass(frozen=True)
class SeekPoints:
    """The frames that can be sought, in rising order."""

    frames: Array
    targets: Array
    by_time: bool
    """Whether `targets` are timestamps or byte positions."""
    signatures: Array

    def before(self, frame: int) -> int:
        """The position in `frames` of the last keyframe not after this frame; -1 for the file's start."""
        return int(np.searchsorted(self.frames, frame, side="right")) - 1

    def start_for(self, frame: int) -> int:
        key = self.before(frame)
        return int(self.frames[key]) if key >= 0 else 0


@dataclass(eq=False)
class _Cursor:
    """An open decoder, which gives `next_frame` next, and whether that frame is damaged."""

    video: "VideoFile"
    next_frame: int
    frames: Generator[tuple[VideoFrame, bool], None, None]


_kept: list[_Cursor] = []
"""With few keyframes, seeking for each of many shots would take time in the square of the video's length."""
_kept_lock = threading.Lock()


@dataclass(frozen=True, eq=False, kw_only=True)
class VideoFile(Video):
    orientation: Orientation
    packets: Array
    """(frames,) the packet, counted in file order, that each frame comes from."""
    reorder_depth: int
    """How many frames the decoder must hold back. Not every stream says so itself."""
    last_packet: int
    """Errors in this one were judged when the file was indexed."""
    seek_points: SeekPoints
    white: float | None = None
    """The value that stands for white, if the video is 16-bit grey."""
    token: uuid.UUID = field(default_factory=uuid.uuid4)
    """The same in copies of one index."""

    @property
    def keyframes(self) -> Array:
        return np.concatenate([[0], self.seek_points.frames])

    def levels(self, number: int) -> Array:
        """A frame of a grey video as (height, width) uint16, as it is stored."""
        start = self.seek_points.start_for(number)
        with contextlib.closing(self._frames_from(start)) as frames:
            frame, _ = next(itertools.islice(frames, number - start, None))
            return frame.to_ndarray(format="gray16le")

    def _read(self, numbers: range, backward: bool, on_damage: OnDamage) -> Iterator[Array]:
        try:
            yield from (self._backward if backward else self._forward)(numbers, on_damage)
        except (av.FFmpegError, OSError) as error:
            raise self.error(files.cause(error)) from None

    def _backward(self, numbers: range, on_damage: OnDamage) -> Iterator[Array]:
        shape, stop = (self.height, self.width, 3), numbers.stop
        while stop > numbers.start:
            start = self.seek_points.start_for(stop - _SHORTEST_SPAN)
            start = max(start, numbers.start, stop - spool_capacity(shape))
            yield from reverse(self._forward(range(start, stop), on_damage), stop - start, shape)
            stop = start

    def _forward(self, numbers: range, on_damage: OnDamage) -> Iterator[Array]:
        cursor, scaler = self._cursor(numbers.start), VideoReformatter()
        size = (self.height, self.width) if self.orientation.transpose else (self.width, self.height)
        try:
            while (number := cursor.next_frame) < numbers.stop:
                frame, damaged = next(cursor.frames)
                cursor.next_frame += 1
                if number >= numbers.start:
                    if damaged:
                        on_damage(number)
                    if frame.colorspace in _UNCONVERTIBLE_MATRICES:
                        frame.colorspace = _BT2020_MATRIX
                    form = "gray16le" if self.white else "rgb24"
                    pixels = scaler.reformat(frame, *size, form, threads=1).to_ndarray()
                    if self.white:
                        pixels = np.dstack([eight_bits(pixels, self.white)] * 3)
                    yield self.orientation.apply(pixels)
        finally:
            self._release(cursor)

    def _cursor(self, frame: int) -> _Cursor:
        """The decoder that reaches this frame soonest."""
        start = self.seek_points.start_for(frame)
        with _kept_lock:
            usable = [c for c in _kept if c.video.token == self.token and start <= c.next_frame <= frame]
            if usable:
                nearest = max(usable, key=lambda cursor: cursor.next_frame)
                _kept.remove(nearest)
                return nearest
        return _Cursor(self, start, self._frames_from(start))

    def _release(self, cursor: _Cursor) -> None:
        at = cursor.next_frame
        alive = cursor.frames.gi_frame is not None  # type: ignore[attr-defined]
        if not alive or at == self.frames or at - self.seek_points.start_for(at) < _WORTH_KEEPING:
            return cursor.frames.close()
        with _kept_lock:
            _kept.append(cursor)
            dropped, _kept[:] = _kept[:-_MAX_KEPT], _kept[-_MAX_KEPT:]
        for old in dropped:
            old.frames.close()

    def _frames_from(self, start: int) -> Generator[tuple[VideoFrame, bool], None, None]:
        """Every frame from `start` on, and whether it is damaged. The last good frame fills a gap."""
        with contextlib.ExitStack() as stack:
            decoded = self._decode_reaching(start, stack)
            expected, last = start, None
            for number, frame in decoded:
                for _ in range(expected, number):
                    yield last or frame, True
                if number >= expected:
                    yield frame, packets.has_errors(frame) and frame.pts != self.last_packet
                    expected = number + 1
                last = frame
            if last is None:
                raise self.error("the file no longer decodes; has it changed?")
            yield from itertools.repeat((last, True))

    def _decode_reaching(self, start: int, stack: contextlib.ExitStack) -> Iterator[tuple[int, VideoFrame]]:
        """Numbered frames, from `start` or before. After a bad seek or keyframe it tries further back."""
        key, step = self.seek_points.before(start), 1
        while True:
            container = stack.enter_context(open_container(self.uri, probe=False))
            stream = video_stream(container, self.uri)
            stream.codec_context.reorder_depth = self.reorder_depth
            if key < 0:
                return self._numbered(packets.decode(stream, enumerate(packets.demux(container, stream))), 0)
            decoded = self._decode_after_seek(container, stream, key, self.seek_points.before(start))
            first = next(decoded, None)
            if first is not None and first[0] <= start and first[1].key_frame:
                return itertools.chain([first], decoded)
            stack.close()
            key, step = key - step, 2 * step

    def _decode_after_seek(
        self, container: InputContainer, stream: VideoStream, key: int, latest_key: int
    ) -> Iterator[tuple[int, VideoFrame]]:
        keys = self.seek_points
        try:
            container.seek(int(keys.targets[key]), stream=stream, unsupported_byte_offset=not keys.by_time)
        except av.FFmpegError:
            return
        remaining = packets.demux(container, stream)
        for packet in remaining:
            landed = self._keys_by_signature.get(packets.signature(packet), -1) if packet.is_keyframe else -1
            if landed > latest_key:
                return
            if landed >= key:
                frame = int(keys.frames[landed])
                numbered = enumerate(itertools.chain([packet], remaining), int(self.packets[frame]))
                yield from self._numbered(packets.decode(stream, numbered), frame)
                return

    def _numbered(self, frames: Iterator[VideoFrame], first: int) -> Iterator[tuple[int, VideoFrame]]:
        """Leaves out what comes before `first`, such as the frames that lead into an open GOP."""
        expected = first
        for frame in frames:
            if expected < self.frames and frame.pts in (None, self.packets[expected]):
                number = expected
            else:
                number = self._frame_of(frame.pts)
            if number >= expected:
                yield number, frame
                expected = number + 1

    def _frame_of(self, packet: int | None) -> int:
        known = packet is not None and packet < len(self._frames_by_packet)
        return int(self._frames_by_packet[packet]) if known else -1

    @functools.cached_property
    def _frames_by_packet(self) -> Array:
        frames = np.full(self.packets.max() + 1, -1, np.int32)
        frames[self.packets] = np.arange(self.frames)
        return frames

    @functools.cached_property
    def _keys_by_signature(self) -> dict[int, int]:
        return {signature: key for key, signature in enumerate(self.seek_points.signatures.tolist())}
