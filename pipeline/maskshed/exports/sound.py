"""A stretch of a source's sound, as the uncompressed track that editors expect beside ProRes."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from maskshed.io.files import is_folder
from maskshed.video.container import open_container
from maskshed_stages.core.records import Array

_LEAD_IN_S = 1.0
"""Decoding starts this early, since a block of compressed sound leans on the one before."""
_JITTER_S = 0.02
"""A block that starts within this of the last one's end follows it directly."""


class Sound:
    @classmethod
    def open(
        cls, uri: str, origin_s: float, output: OutputContainer, stack: contextlib.ExitStack
    ) -> "Sound | None":
        """The first sound track, with the source's `origin_s` as its start. None if there is none."""
        if is_folder(uri):
            return None
        source = stack.enter_context(open_container(uri))
        tracks = [track for track in source.streams.audio if track.codec_context and track.codec_context.rate]
        return cls(source, tracks[0], origin_s, output) if tracks else None

    def __init__(
        self, source: InputContainer, track: av.AudioStream, origin_s: float, output: OutputContainer
    ) -> None:
        self._output, self._rate, self._channels = (
            output,
            track.codec_context.rate,
            track.codec_context.channels,
        )
        self._layout = f"{self._channels}c"
        self._stream = output.add_stream("pcm_s24le", self._rate, layout=self._layout)
        zero_s = origin_s + max((source.start_time or 0) / av.time_base, 0)
        if origin_s > _LEAD_IN_S:
            with contextlib.suppress(av.FFmpegError):
                source.seek(int((zero_s - _LEAD_IN_S) * av.time_base))
        self._blocks = self._continuous(source.demux(track), zero_s)
        self._ready: Array = np.zeros((0, self._channels), np.int32)
        self._written = 0

    def copy_until(self, time_s: float) -> None:
        wanted = round(time_s * self._rate) - self._written
        while len(self._ready) < wanted and (block := next(self._blocks, None)) is not None:
            self._ready = np.concatenate([self._ready, block])
        samples, self._ready = np.split(self._ready, [max(wanted, 0)])
        if len(samples):
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s32", self._layout)
            frame.sample_rate, frame.pts, frame.time_base = self._rate, self._written, Fraction(1, self._rate)
            self._output.mux(self._stream.encode(frame))
            self._written += len(samples)

    def _continuous(self, packets: Iterator[av.Packet], zero_s: float) -> Iterator[Array]:
        """(samples, channels) blocks from `zero_s` on, with silence in the gaps."""
        position = 0
        for frame in _decodable(packets):
            start = position if frame.time is None else round((frame.time - zero_s) * self._rate)
            if position and abs(start - position) < _JITTER_S * self._rate:
                start = position
            for silent in range(position, start, self._rate):
                yield np.zeros((min(start - silent, self._rate), self._channels), np.int32)
            for converted in av.AudioResampler("s32", self._layout, self._rate).resample(frame):
                samples = converted.to_ndarray().reshape(-1, self._channels)
                yield samples[max(position - start, 0) :]
                start += len(samples)
                position = max(position, start)


def _decodable(packets: Iterator[av.Packet]) -> Iterator[av.AudioFrame]:
    with contextlib.suppress(av.FFmpegError):
        for packet in packets:
            with contextlib.suppress(av.FFmpegError):
                yield from packet.decode()
