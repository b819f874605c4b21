"""Queries on a large store, against DuckDB on one sorted Parquet file of the same rows.

    python benchmarks/queries.py SCRATCH [--rows 10000000] [--frames 1000]

The store is written through the real writer, whose CPU time is reported too, and is kept for the next run.
"""

import argparse
import statistics
import time
from pathlib import Path

import cv2
import duckdb
import numpy as np
import pyarrow as pa

import maskshed
from maskshed.store.records import Shot, VideoRecord
from maskshed.store.rows import MaskRows
from maskshed.store.writer import StoreWriter
from maskshed_stages.core.records import Patch
from maskshed_stages.core.rle import decode

HEIGHT, WIDTH, FPS = 480, 854, 25
DISTINCT_MASKS = 20_000
AGGREGATE = "SELECT video_id, count(*), avg(area), min(confidence) FROM masks GROUP BY video_id"


def ragged_masks(random: np.random.Generator) -> pa.Table:
    rows, cpu_s = MaskRows("", 0, HEIGHT, WIDTH), 0.0
    for _ in range(DISTINCT_MASKS):
        blob = cv2.resize(random.random((4, 4), np.float32), (320, 320), interpolation=cv2.INTER_CUBIC) > 0.5
        start = time.process_time()
        rows.add(0, 0, 1, Patch(*random.integers(160, size=2), blob), confidence=random.random())
        cpu_s += time.process_time() - start
    print(f"a row from a 320 x 320 patch: {1e3 * cpu_s / DISTINCT_MASKS:.2f} ms")
    return rows.table()


def write_store(folder: Path, videos: int, frames: int) -> None:
    random = np.random.default_rng(0)
    masks, numbers = ragged_masks(random), np.arange(frames, dtype=np.int32)
    start, workers_start = time.process_time(), time.thread_time()
    with StoreWriter(folder) as writer:
        for video_id in map(name, range(videos)):
            rows = masks.take(random.integers(len(masks), size=frames))
            for column, values in {"video_id": pa.repeat(video_id, frames), "frame": numbers}.items():
                rows = rows.set_column(rows.schema.get_field_index(column), column, [values])
            record = VideoRecord(video_id, video_id, "done", frames=frames, width=WIDTH, height=HEIGHT)
            writer.add(
                writer.work(video_id).commit(record, [Shot(0, 0, frames - 1, 0, frames / FPS)], None, [rows])
            )
        committing_s = time.thread_time() - workers_start
    driver_s = time.process_time() - start - committing_s
    print(f"CPU ms a video: worker {1e3 * committing_s / videos:.2f}, driver {1e3 * driver_s / videos:.2f}")


def name(number: int) -> str:
    return f"camera/{number:06}.mp4"


def compare(title: str, ours, floor) -> None:
    times: list[list[tuple[float, float]]] = [[], []]
    for attempt in range(9):
        for log, action in zip(times, (ours, floor), strict=True):
            wall, cpu = time.perf_counter(), time.process_time()
            action(attempt)
            log.append((time.perf_counter() - wall, time.process_time() - cpu))
    for position, clock in enumerate(("wall", "CPU")):
        a, b = (1e3 * statistics.median(each[position] for each in log) for log in times)
        print(f"{title}, {clock}: {a:.0f} ms against {b:.0f} ms, {a / b:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--frames", type=int, default=1000, help="of each video")
    arguments = parser.parse_args()
    videos, frames = arguments.rows // arguments.frames, arguments.frames
    folder, single = arguments.scratch / "store", arguments.scratch / "sorted.parquet"
    if not folder.exists():
        write_store(folder, videos, frames)
    if not single.exists():
        duckdb.read_parquet(f"{folder}/masks/*.parquet").write_parquet(str(single), compression="zstd")
    files = list(folder.glob("masks/*.parquet"))
    print(
        f"{videos * frames:,} rows in {len(files)} files, {sum(f.stat().st_size for f in files) / 1e6:.0f} MB"
    )

    def alone(query: str) -> pa.Table:
        with duckdb.connect() as db:
            return db.sql(query.replace("FROM masks", f"FROM '{single}'")).to_arrow_table()

    def video(attempt: int) -> str:
        return name(videos * attempt // 9)

    def fetch(attempt: int) -> str:
        return f"SELECT rle FROM masks WHERE video_id = '{video(attempt)}' AND frame = {frames // 2}"

    store = maskshed.open(folder)
    compare("per-video aggregate", lambda _: store.sql(AGGREGATE), lambda _: alone(AGGREGATE))
    compare("one mask by SQL", lambda n: store.sql(fetch(n)), lambda n: alone(fetch(n)))
    compare(
        "one mask by labels()",
        lambda n: store.labels(video(n), frames // 2),
        lambda n: decode(alone(fetch(n))["rle"][0].as_py(), HEIGHT, WIDTH),
    )


if __name__ == "__main__":
    main()
