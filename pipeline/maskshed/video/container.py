"""Opening a video file with PyAV, so that nothing but that file is read."""

import contextlib
from collections.abc import Iterator

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from maskshed.errors import VideoError
from maskshed.io import files
from maskshed.io.limits import MAX_PIXELS, too_large

_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf,ogg,nut,dv,rm,wtv,dhav,gif,apng,ivf,obu,av1,yuv4mpegpipe,"
    "h261,h263,h264,hevc,vvc,m4v,mpegvideo,vc1,mjpeg,mpjpeg,jpeg_pipe,png_pipe,dnxhd,cine,ser"
)
"""Formats that hold their own pictures. Playlists and scripts, which name other files, are left out."""
_OPTIONS = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
_DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS + MAX_PIXELS // 16), "threads": "1"}
"""Decoders count their padding among the pixels."""
_PICTURES = Disposition.attached_pic | Disposition.timed_thumbnails


@contextlib.contextmanager
def open_container(uri: str, probe: bool = True) -> Iterator[InputContainer]:
    """FFmpeg probes a file by decoding its first frames. An MP4 that was indexed can do without that."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(files.open_file(uri))
            head = file.read(12)
            file.seek(0)
        except OSError as error:
            raise VideoError(f"{files.public(uri)}: {files.cause(error)}") from None
        options = _OPTIONS if probe or head[4:8] != b"ftyp" else _OPTIONS | {"codec_whitelist": "none"}
        try:
            container = av.open(file, "r", options=_DECODER_OPTIONS, container_options=options)
        except (av.FFmpegError, OSError) as error:
            unread = files.is_io_error(error) and not isinstance(error, av.FFmpegError)
            cause = files.cause(error) if unread else _why_unreadable(head)
            raise VideoError(f"{files.public(uri)}: {cause}") from None
        yield stack.enter_context(container)


def video_stream(container: InputContainer, uri: str) -> VideoStream:
    """The first video stream that is not cover art, set to decode on one thread."""
    streams = [stream for stream in container.streams.video if not stream.disposition & _PICTURES]
    if not streams:
        raise VideoError(f"{files.public(uri)}: the file has no video stream")
    decoder = streams[0].codec_context
    if decoder is None:
        raise VideoError(f"{files.public(uri)}: FFmpeg has no decoder for its codec")
    if problem := too_large(decoder.width, decoder.height):
        raise VideoError(f"{files.public(uri)}: a frame of {problem}")
    decoder.thread_count = 1
    decoder.options = dict(_DECODER_OPTIONS)
    return streams[0]


def _why_unreadable(head: bytes) -> str:
    if not head:
        return "the file is empty"
    if head[4:8] == b"ftyp":
        return "the file has no usable index (moov atom); its recording or download may not have finished"
    if head.startswith((b"#EXTM3U", b"ffconcat")):
        return "this is a playlist; give the videos that it names instead"
    return "not a video, or in a format that cannot be read"
