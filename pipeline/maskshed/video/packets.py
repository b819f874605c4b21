"""A video's packets, and the frames that they decode to.

Timestamps can be missing, repeated or wrong, so frames are not told apart by them. Packets are numbered in
file order, and the decoder is given that number as the timestamp: each frame comes out naming its packet.
"""

import zlib
from collections.abc import Iterable, Iterator

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from maskshed.io import heartbeat

_SIGNED_BYTES = 4096


def demux(container: InputContainer, *streams: av.stream.Stream) -> Iterator[av.Packet]:
    """The packets of these streams, or of all, up to where the file can no longer be parsed."""
    try:
        for packet in container.demux(*streams):
            heartbeat.beat()
            if packet.size:
                yield packet
    except av.FFmpegError:  # What the file object raises comes through as it is.
        return


def decode(stream: VideoStream, packets: Iterable[tuple[int, av.Packet]]) -> Iterator[VideoFrame]:
    """The frames of numbered packets, with that number as `pts`. A packet that fails gives no frame."""
    for number, packet in packets:
        packet.pts = packet.dts = number
        yield from _decode(stream, packet)
    yield from _decode(stream, None)


def signature(packet: av.Packet) -> int:
    """Recognises a keyframe's packet after a seek. Some formats know its position, others its time."""
    place = packet.pos if packet.pts is None else packet.pts
    return hash((place or 0, zlib.crc32(memoryview(packet)[-_SIGNED_BYTES:])))


def _decode(stream: VideoStream, packet: av.Packet | None) -> list[VideoFrame]:
    try:
        return stream.codec_context.decode(packet)
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        return []


def has_errors(frame: VideoFrame) -> bool:
    return frame.is_corrupt or bool(frame.decode_error_flags)
