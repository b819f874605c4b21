"""Indexing a video file: which frames it shows, when, and where decoding can start.

Most files are only demuxed. Where packets and frames may not match one to one, the file is decoded once.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from maskshed.errors import VideoError
from maskshed.io import files
from maskshed.io.limits import too_large
from maskshed.video import packets
from maskshed.video.container import open_container, video_stream
from maskshed.video.levels import white_level
from maskshed.video.orientation import Orientation
from maskshed.video.video_file import SeekPoints, VideoFile
from maskshed_stages.core.records import Array

_ONE_FRAME_A_PACKET = {"h264", "hevc", "vp9", "av1", "mpeg4", "mpeg2video", "mpeg1video", "ffv1"}
_UNSURE_FORMATS = {"mpeg", "asf", "ogg", "rm"}
"""Their timestamps are partly guesses."""
_INTERLACED = range(2, 6)
"""Among FFmpeg's field orders."""
_EMPTY_MPEG4_BYTES = 12
"""A packet this small stands for a frame that is left out, or packed into its neighbour."""
_MAX_REORDER = 64
_LAST_FRAMES = 8
_MAX_GAP_S = 10
"""In formats whose clock may jump, a longer gap is a jump, as it is for FFmpeg."""
_MISSING_END_S = 0.25
_BLOCK_BYTES = {"mpegts": (188, 192, 204), "mpeg": (2048, 2324)}
"""These streams state no length. Recorders stop after a whole block, if in mid-frame; downloads anywhere."""
_UNKNOWN = -(2**63)
_DEFAULT_FPS = 25


@dataclass(frozen=True)
class _Packets:
    """The video stream's packets in file order, one array a field."""

    pts: Array
    dts: Array
    position: Array
    size: Array
    key: Array
    hidden: Array
    broken: Array
    signature: Array
    end_s: float
    """Where the longest stream, sound included, ends."""


def index_file(uri: str) -> VideoFile:
    with open_container(uri) as container:
        stream = video_stream(container, uri)
        reorder_depth = stream.codec_context.reorder_depth
        listed, first = _list_packets(container, stream)
        if first is None:
            raise VideoError(f"{files.public(uri)}: no frame of it can be decoded")
        if problem := too_large(first.width, first.height):
            raise VideoError(f"{files.public(uri)}: a frame of {problem}")
        cut_off, broken = _is_cut_off(container, stream, listed), list[int]()
        stamped = (
            None if _may_be_in_fields(stream, first) else _order_by_timestamps(container, stream, listed)
        )
        if stamped is None or stamped[0] != first.pts or cut_off or listed.broken.any():
            order, broken = _with_lost_frames(*_order_by_decoding(uri, listed), stamped, listed)
        else:
            order = stamped
        times_s = _times(container, stream, listed, order)
        if listed.broken.any() and not cut_off:
            broken = sorted({*broken, *_after_gaps(times_s, np.median(np.diff(times_s, prepend=0)))})
        if cut_off:
            # With no timestamps, nothing shows whether B-frames are missing among the last few.
            unsure = reorder_depth * (stamped is None and bool((np.diff(order) < 0).any()))
            whole = min(_frames_before_the_cut(times_s, broken), max(len(order) - unsure, 1))
            order, times_s = order[:whole], times_s[:whole]
            damage = f"the file is cut off after frame {len(order) - 1} ({times_s[-1]:.2f}s)"
        elif broken:
            damage = f"the picture is broken near frame {broken[0]} ({times_s[broken[0]]:.2f}s)"
        else:
            damage = None
        orientation = Orientation.of(first)
        aspect = _fraction(stream.sample_aspect_ratio) or Fraction(1)
        video = VideoFile(
            uri=uri,
            width=first.height if orientation.transpose else first.width,
            height=first.width if orientation.transpose else first.height,
            fps=_fps(stream, times_s),
            times_s=times_s,
            pixel_aspect=1 / aspect if orientation.transpose else aspect,
            damage=damage,
            orientation=orientation,
            packets=order.astype(np.int32),
            reorder_depth=reorder_depth,
            last_packet=len(listed.pts) - 1,
            seek_points=_seek_points(listed, order, broken),
        )
    is_deep = first.format.name in ("gray16le", "gray16be")
    return replace(video, white=white_level(video.levels, video.frames)) if is_deep else video


def _list_packets(container: InputContainer, stream: VideoStream) -> tuple[_Packets, VideoFrame | None]:
    """Demux the whole file, and decode until the first frame comes out."""
    fields, ends = array("q"), dict[int, int]()
    compressed = stream.codec_context.codec.canonical_name in {*_ONE_FRAME_A_PACKET, "mjpeg", "prores"}

    def video_packets() -> Iterator[av.Packet]:
        for packet in packets.demux(container):
            pts, dts, position = packet.pts, packet.dts, packet.pos
            if pts is not None:
                ends[packet.stream_index] = max(
                    ends.get(packet.stream_index, pts), pts + (packet.duration or 0)
                )
            if packet.stream_index == stream.index:
                data = memoryview(packet)
                blank = compressed and not any(data[-8:]) and not any(data[:64])
                fields.extend(_UNKNOWN if value is None else value for value in (pts, dts, position))
                fields.extend(
                    (packet.size, packet.is_keyframe, packet.is_discard, packet.is_corrupt or blank)
                )
                fields.append(packets.signature(packet) if packet.is_keyframe else 0)
                yield packet

    remaining = video_packets()
    first = next(packets.decode(stream, enumerate(remaining)), None)
    for _ in remaining:
        pass
    pts, dts, position, size, key, hidden, broken, signature = np.array(fields, np.int64).reshape(-1, 8).T
    end_s = max((end * float(container.streams[at].time_base) for at, end in ends.items()), default=np.inf)
    return _Packets(pts, dts, position, size, key > 0, hidden > 0, broken > 0, signature, end_s), first


def _order_by_timestamps(container: InputContainer, stream: VideoStream, listed: _Packets) -> Array | None:
    """The packet of each frame, if the packets alone can be trusted to tell."""
    decoder = stream.codec_context
    name = decoder.codec.canonical_name
    if (
        not (name in _ONE_FRAME_A_PACKET or decoder.codec.intra_only)
        or container.format.name in _UNSURE_FORMATS
        or (name == "mpeg4" and listed.size.min() < _EMPTY_MPEG4_BYTES)
        or not (listed.key[0] or listed.broken[0])
        or (listed.pts == _UNKNOWN).any()
    ):
        return None
    order = np.argsort(listed.pts)
    reorder = np.abs(order - np.arange(len(order))).max()
    in_file_order = reorder == 0 and len(order) > 2
    if (
        reorder > _MAX_REORDER
        or (decoder.has_b_frames and in_file_order)
        or (reorder and not decoder.has_b_frames)
    ):
        return None
    shown = order[~listed.hidden[order]]
    return shown if len(shown) and np.diff(listed.pts[order]).all() else None


def _may_be_in_fields(stream: VideoStream, first: VideoFrame) -> bool:
    """Camcorders and broadcasters give each field of interlaced H.264 a packet of its own."""
    decoder = stream.codec_context
    return decoder.name == "h264" and (first.interlaced_frame or decoder.field_order in _INTERLACED)


def _order_by_decoding(uri: str, listed: _Packets) -> tuple[Array, list[int]]:
    """The packet of each frame that the decoder gives, and the frames that have errors."""
    order, broken = array("q"), list[int]()
    with open_container(uri) as container:
        stream = video_stream(container, uri)
        unfinished = len(listed.pts) - 1 if _ends_on_a_block(container) else None
        for frame in packets.decode(stream, enumerate(packets.demux(container, stream))):
            if packets.has_errors(frame) and frame.pts != unfinished:
                broken.append(len(order))
            order.append(len(listed.pts) - 1 if frame.pts is None else frame.pts)
    return np.array(order), broken


def _with_lost_frames(
    decoded: Array, broken: list[int], stamped: Array | None, listed: _Packets
) -> tuple[Array, list[int]]:
    """Puts back, as broken, the frames that did not decode, so that the later ones keep their numbers.

    That takes timestamps that can be trusted. Frames that lead into an open GOP are not shown, and not lost.
    """
    if stamped is None or not np.array_equal(stamped[(found := np.isin(stamped, decoded))], decoded):
        return decoded, sorted({0, *broken}) if listed.broken[0] else broken
    places = np.flatnonzero(found)
    start = 0 if listed.broken[0] or (0 in stamped and 0 not in decoded) else places[0]
    whole = np.delete(places, broken) - start
    order = stamped[start : places[-1] + 1]
    return order, np.setdiff1d(np.arange(len(order)), whole).tolist()


def _times(container: InputContainer, stream: VideoStream, listed: _Packets, order: Array) -> Array:
    """Seconds from the start of the file, on a clock that never stops or goes back."""
    tick_s, rate = float(stream.time_base), float(stream.guessed_rate or _DEFAULT_FPS)
    stamps = listed.pts[order]
    for clock in (listed.pts, listed.dts):
        # A clock that rises in file order counts the frames as stored, whichever of them is shown first.
        if clock[0] != _UNKNOWN and (np.diff(clock) > 0).all() and not (np.diff(stamps) > 0).all():
            stamps = np.sort(clock[order])
    known = stamps != _UNKNOWN
    if not known.any():
        return np.arange(len(order)) / rate
    if container.start_time is None or container.format.name == "avi":
        start_s = stamps[known][0] * tick_s
    else:
        start_s = max(container.start_time / av.time_base, 0)
    times = np.where(known, stamps * tick_s - start_s, np.nan)
    steps = np.diff(times)
    may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
    sound = (steps > 0) & (steps < (_MAX_GAP_S if may_jump else np.inf))
    if sound.all() and known[0]:
        return np.round(times - min(times[0], 0), 6)
    steps[~sound] = np.median(steps[sound]) if sound.any() else 1 / rate
    return np.round(np.cumsum([max(times[0], 0) if known[0] else 0, *steps]), 6)


def _fps(stream: VideoStream, times_s: Array) -> float:
    """The stated rate if nearly all frames keep to it, or else their mean rate."""
    stated = float(stream.guessed_rate or _DEFAULT_FPS)
    steps = np.diff(times_s)
    return stated if (np.abs(steps * stated - 1) > 0.1).sum() <= len(steps) / 20 else float(1 / steps.mean())


def _is_cut_off(container: InputContainer, stream: VideoStream, listed: _Packets) -> bool:
    """Whether the file ends inside a frame, or before the end that its header promises."""
    if listed.broken[-1]:
        return True
    name = container.format.name
    if name.startswith("mov"):
        last = stream.index_entries[len(stream.index_entries) - 1]
        return bool(last.size and last.pos > listed.position.max())
    if name == "mpegts":
        return not _ends_on_a_block(container)
    slack_s = _MISSING_END_S + 1 / float(stream.guessed_rate or _DEFAULT_FPS)
    if name == "avi":
        return (stream.frames - listed.dts[-1]) * float(stream.time_base) > slack_s
    promised_s = (container.duration or 0) / av.time_base
    return name.startswith(("matroska", "flv", "mxf")) and promised_s - listed.end_s > slack_s


def _frames_before_the_cut(times_s: Array, broken: list[int]) -> int:
    """Among the last frames, one may be half there, and those after a lost B-frame would be misnumbered."""
    steps = np.diff(times_s)
    steady = steps[: max(len(steps) - _LAST_FRAMES, 1)].max(initial=0)
    doubtful = (
        frame
        for frame in (*broken, *_after_gaps(times_s, steady))
        if frame >= max(len(times_s) - _LAST_FRAMES, 1)
    )
    return min(doubtful, default=len(times_s))


def _after_gaps(times_s: Array, step_s: float) -> list[int]:
    return (np.flatnonzero(np.diff(times_s) > 1.5 * step_s) + 1).tolist()


def _ends_on_a_block(container: InputContainer) -> bool:
    return any((container.size or 0) % size == 0 for size in _BLOCK_BYTES.get(container.format.name, ()))


def _seek_points(listed: _Packets, order: Array, broken: list[int]) -> SeekPoints:
    """Keyframes that can be recognised after a seek. Reading from the file's start is always the first."""
    frames = np.setdiff1d(np.flatnonzero(listed.key[order] & (order > 0)), broken)
    _, first, counts = np.unique(listed.signature[listed.key], return_index=True, return_counts=True)
    frames = frames[np.isin(order[frames], np.flatnonzero(listed.key)[first[counts == 1]])]
    if len(np.unique(order)) < len(order):
        frames = frames[:0]
    at = order[frames]
    stamps = np.where(listed.pts[at] == _UNKNOWN, listed.dts[at], listed.pts[at])
    by_time = bool((stamps != _UNKNOWN).all() and (np.diff(stamps) > 0).all())
    return SeekPoints(frames, stamps if by_time else listed.position[at], by_time, listed.signature[at])


def _fraction(ratio: av.rational.AVRational | None) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)
