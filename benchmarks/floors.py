"""The least that a job could cost: the libraries alone, with no maskshed and no checks.

    python benchmarks/floors.py NAME ARGUMENT ...

Each imports only what it needs, since start-up is timed too.
"""

import sys
from collections import deque
from pathlib import Path


def imports() -> None:
    """Those of the libraries that segmenting a video needs."""
    import av, cv2, numba, numpy, pyarrow.parquet  # noqa: E401, F401, I001


def decode(video: str, output: str = "", *options: str) -> None:
    """With an output, encode each frame again, with libx264 and each OPTION=VALUE."""
    import av

    with av.open(video) as source:
        decoder = source.streams.video[0].codec_context
        decoder.thread_count = 1
        if not output:
            return deque(source.decode(video=0), maxlen=0).clear()
        with av.open(output, "w", "mp4") as target:
            stream = target.add_stream("libx264", 25, dict(option.split("=") for option in options))
            stream.codec_context.width, stream.codec_context.height = decoder.width, decoder.height
            for frame in source.decode(video=0):
                frame.pict_type = av.video.frame.PictureType.NONE
                target.mux(stream.encode(frame))
            target.mux(stream.encode())


def images(truth: str, output: str = "") -> None:
    """Read each true mask with Pillow. With an output, write it too."""
    from PIL import Image

    for path in Path(truth).rglob("*.png"):
        with Image.open(path) as image:
            image.save(output, "PNG") if output else image.load()


def sql(store: str, output: str, query: str) -> None:
    """Have DuckDB write an answer as text."""
    import duckdb

    duckdb.sql(query.replace("masks", f"'{store}/masks/*.parquet'")).write_csv(output)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
