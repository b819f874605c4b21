"""What reading a store costs: its size, and each command's time and peak memory beside a floor.

    python benchmarks/exports.py STORE [--truth FOLDER] [--only overlay davis ...]

The store's sources must be video files that are still in place. The floor is a bare decode of them, and for
the overlay a bare decode and encode with the same encoder settings. Start-up is included on both sides.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import av

JOBS = {
    "overlay": "export --format overlay",
    "davis": "export --format davis",
    "coco": "export --format coco",
    "coco-frames": "export --format coco --frames",
    "ytvis": "export --format ytvis",
    "mots": "export --format mots",
    "cutout": "export --format cutout",
    "prores": "export --format cutout --prores",
    "report": "report",
    "evaluate": "evaluate",
}


def bare(listing: str, encode: bool) -> None:
    from maskshed.exports.movie import H264

    for path in Path(listing).read_text().splitlines():
        with av.open(path) as source, av.open(f"{listing}.mp4", "w") as target:
            decoder = source.streams.video[0].codec_context
            decoder.thread_count = 1
            stream = target.add_stream(H264.name, source.streams.video[0].guessed_rate, H264.options)
            stream.codec_context.width, stream.codec_context.height = decoder.width, decoder.height
            for frame in source.decode(video=0):
                frame.pict_type = av.video.frame.PictureType.NONE
                if encode:
                    target.mux(stream.encode(frame))
            if encode:
                target.mux(stream.encode())


def measure(*arguments: object) -> tuple[float, float]:
    """CPU seconds and peak megabytes of a Python process."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    import maskshed

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--truth")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args()
    store = maskshed.open(arguments.store)
    status = store.status()
    size = sum(path.stat().st_size for path in arguments.store.rglob("*") if path.is_file())
    print(f"{status.frames:,} frames, {status.masks:,} masks, {size / status.masks:.0f} bytes a mask")
    with tempfile.TemporaryDirectory() as scratch:
        listing = Path(scratch, "sources")
        listing.write_text("\n".join(store.videos(where="frames > 0")["source"].to_pylist()))
        floors: dict[str, float] = {}
        for job in arguments.only:
            if job == "evaluate" and not arguments.truth:
                continue
            floor = "decode and encode" if job == "overlay" else "decode"
            if floor not in floors:
                floors[floor], _ = measure(__file__, "--bare", listing, floor)
            target = ("--truth", arguments.truth) if job == "evaluate" else ("-o", Path(scratch, job))
            cpu_s, megabytes = measure("-m", "maskshed", *JOBS[job].split(), arguments.store, *target)
            cost = f"{1e3 * cpu_s / status.frames:6.2f} ms a frame {megabytes:5.0f} MB"
            print(f"{job:12} {cost} {cpu_s / floors[floor]:5.2f} times a bare {floor}", flush=True)


if __name__ == "__main__":
    bare(sys.argv[2], sys.argv[3] != "decode") if "--bare" in sys.argv else main()
