"""The way in to every video: a file, a TIFF stack or a folder of frames."""

import av

from maskshed.errors import VideoError
from maskshed.io import files
from maskshed.video.frame_folder import index_folder
from maskshed.video.frames import Video
from maskshed.video.indexing import index_file
from maskshed.video.tiff_stack import index_stack, is_tiff

__all__ = ["Video", "index_video"]


def index_video(location: files.Location) -> Video:
    """Raises `VideoError`, with the cause, for what cannot be read as a video."""
    uri = files.absolute(location)
    try:
        files.check_name(files.path_of(uri))
        if files.is_folder(uri):
            return index_folder(uri)
        return index_stack(uri) if is_tiff(files.name_of(uri)) else index_file(uri)
    except (av.FFmpegError, OSError) as error:
        raise VideoError(f"{files.public(uri)}: {files.cause(error)}") from None
