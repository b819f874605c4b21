"""The cost of reading videos, manifests and prompt tables, each beside a floor for the same job.

python benchmarks/reading.py VIDEO
"""

import argparse
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from maskshed.prompts.prompt_set import open_prompts
from maskshed.video.manifests import read_manifest
from maskshed.video.opening import index_video
from maskshed.video.shots import read_marked

ROUNDS = 7
SOURCES = 500_000
DETECTIONS = 2_000_000


def cpu_s(job: Callable[[], object]) -> float:
    began = time.process_time()
    if isinstance(result := job(), Iterable) and not isinstance(result, pa.Table):
        deque(result, maxlen=0)
    return time.process_time() - began


def bare_decode(path: Path) -> None:
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        deque(container.decode(video=0), maxlen=0)


def time_video(path: Path) -> None:
    video = index_video(path)
    jobs = {
        "bare decode": lambda: bare_decode(path),
        "index": lambda: index_video(path),
        "read as RGB": video.read,
        "read and find cuts": lambda: read_marked(video),
        "read backwards": lambda: video.read(backward=True),
    }
    best = np.min([[cpu_s(job) for job in jobs.values()] for _ in range(ROUNDS)], axis=0)
    for name, took in zip(jobs, best, strict=True):
        print(
            f"{name}: {1000 * took / video.frames:.2f} ms a frame, {took / best[0]:.2f} times a bare decode"
        )


def time_tables(folder: Path) -> None:
    rng, manifest = np.random.default_rng(0), folder / "manifest.csv"
    names = pa.array(f"camera-{number % 100}-{number}.mp4" for number in range(SOURCES))
    pyarrow.csv.write_csv(pa.table({"source": names}), manifest)
    print(f"manifest of {SOURCES:,} rows: {cpu_s(lambda: read_manifest(manifest)):.1f} s to check and list")
    corners = rng.uniform(2, 400, (2, DETECTIONS)).round(1)
    table = pa.table(
        {
            "video": names.take(rng.integers(SOURCES, size=DETECTIONS)),
            "frame": rng.integers(1000, size=DETECTIONS),
            **dict(zip(("x0", "y0", "x1", "y1"), (*corners, *(corners + 50).round(1)), strict=True)),
            "score": rng.random(DETECTIONS).round(3),
        }
    )
    for name, write, read in (
        ("boxes.csv", pyarrow.csv.write_csv, pyarrow.csv.read_csv),
        ("boxes.parquet", pq.write_table, pq.read_table),
    ):
        write(table, path := folder / name)
        floor, took = (cpu_s(lambda job=job, path=path: job(path)) for job in (read, open_prompts))
        print(f"{name}, {DETECTIONS:,} rows: {took:.1f} s, {took / floor:.0f} times pyarrow's unchecked read")
    prompts, sources = open_prompts(path), read_manifest(manifest)
    print(f"matching their names to the manifest: {cpu_s(lambda: prompts.check_videos(sources)):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    cv2.setNumThreads(0)
    time_video(parser.parse_args().video)
    with tempfile.TemporaryDirectory() as scratch:
        time_tables(Path(scratch))
