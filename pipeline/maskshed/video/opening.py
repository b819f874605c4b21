"""The way in to every video: a file or a folder of frames."""

import av

from maskshed.errors import VideoError
from maskshed.io import files
from maskshed.video.frame_folder import index_folder
from maskshed.video.frames import Video
from maskshed.video.indexing import index_file

__all__ = ["Video", "index_video"]


def index_video(location: files.Location) -> Video:
    """Raises `VideoError`, with the cause, for what cannot be read as a video."""
    uri = files.absolute(location)
    try:
        files.check_name(files.path_of(uri))
        return index_folder(uri) if files.is_folder(uri) else index_file(uri)
    except (av.FFmpegError, OSError) as error:
        raise VideoError(f"{files.public(uri)}: {files.cause(error)}") from None
