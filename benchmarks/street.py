"""HOTA and ghosts on DATA/NAME.mp4, with MOTChallenge's NAME.gt.txt and NAME.det.txt beside it.

python benchmarks/street.py DATA [--prompt truth detections none] [--every N] [--method NAME]
"""

import argparse
import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import maskshed
from maskshed.video.opening import index_video

PROMPTS = {"truth": "true boxes and ids", "detections": "the detector's boxes", "none": "no prompt"}


def prompt_rows(video: Path, kind: str, every: int) -> Iterator[list[object]]:
    """Boxes that lie mostly outside the frame are left out, as a user's would be refused."""
    rows = np.loadtxt(video.with_suffix(".gt.txt" if kind == "truth" else ".det.txt"), delimiter=",")
    indexed = index_video(str(video))
    for frame, object_id, x, y, width, height, score in rows[:, :7]:
        x0, y0, x1, y1 = np.clip([x, y, x + width, y + height], 0, [indexed.width, indexed.height] * 2)
        if (frame - 1) % every == 0 and score > 0 and (x1 - x0) * (y1 - y0) > 0.5 * width * height:
            yield [video.name, int(frame) - 1, int(object_id) if kind == "truth" else "", x0, y0, x1, y1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--prompt", nargs="+", choices=PROMPTS, default=["truth"])
    parser.add_argument("--every", type=int, default=5, help="frames from one round of boxes to the next")
    parser.add_argument("--method", default="fast")
    given = parser.parse_args()
    videos = sorted(given.data.glob("*.mp4"))
    for kind in given.prompt:
        with tempfile.TemporaryDirectory() as scratch:
            table = None if kind == "none" else Path(scratch, "boxes.csv")
            if table:
                with table.open("w", newline="") as file:
                    rows = (row for video in videos for row in prompt_rows(video, kind, given.every))
                    csv.writer(file).writerows([["video", "frame", "object", "x0", "y0", "x1", "y1"], *rows])
            store = maskshed.segment(videos, Path(scratch, "store"), method=given.method, prompts=table)
            result = maskshed.evaluate(store, given.data)
        ghosts = "" if result.ghosts is None else f", ghosts {result.ghosts:.1f} %"
        print(f"{PROMPTS[kind]}: HOTA {result.hota:.1f}, IDF1 {result.idf1:.1f}{ghosts}")
        print("  " + ", ".join(f"{clip.video_id} {clip.hota:.1f}" for clip in result.clips), flush=True)


if __name__ == "__main__":
    main()
