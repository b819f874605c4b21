"""J and F of the stored masks, on DATA/videos/NAME.mp4 with true masks in DATA/truth/NAME/00000.png.

    python benchmarks/accuracy.py DATA [--prompt mask box ...] [--method NAME] [--folds FOLDER]

The shipped parameters have seen DAVIS's training clips. To score on those, give --folds: a folder of
fast0.zip to fast2.zip, or accurate0.zip and so on, each from `maskshed fit --hold-out` with that number.
"""

import argparse
import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

import cv2
import numpy as np

import maskshed
from maskshed.cluster.start import connect
from maskshed.io.settings import read_settings
from maskshed.prompts.masks import MaskReader, object_ids

PROMPTS = {
    "mask": "the first frame's mask",
    "box": "the first frame's true box",
    "point": "the point deepest inside the object on the first frame",
    "middle": "the middle frame's mask",
    "masks": "a mask every 20 frames",
    "detections": "boxes every 15 frames with no ids, each side jittered by 5 % of the box",
    "none": "no prompt",
}
COLUMNS = ("video", "frame", "object", "mask", "x0", "y0", "x1", "y1", "x", "y")


def prompt_rows(kind: str, truth: Path, random: np.random.Generator) -> Iterator[dict[str, object]]:
    files, reader = sorted(truth.resolve().glob("*.png")), MaskReader()
    count = len(files)
    frames = {"middle": [count // 2], "masks": range(0, count, 20), "detections": range(0, count, 15)}
    for frame in frames.get(kind, [0]):
        row = {"video": truth.name, "frame": frame}
        if kind in ("mask", "middle", "masks"):
            yield row | {"mask": files[frame]}
            continue
        labels = reader.read(str(files[frame]))
        for object_id in object_ids(labels):
            mask = (labels == object_id).astype(np.uint8)
            x, y, width, height = cv2.boundingRect(mask)
            box = np.array([x, y, x + width, y + height], float)
            if kind == "point":
                x, y = cv2.minMaxLoc(cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 5))[3]
                yield row | {"object": object_id, "x": x - 1, "y": y - 1}
            elif kind == "box":
                yield row | {"object": object_id} | dict(zip(COLUMNS[4:8], box, strict=True))
            else:
                box += random.normal(0, 0.05, 4) * (width, height, width, height)
                yield row | dict(zip(COLUMNS[4:8], box.clip(0, 2 * mask.shape[::-1]), strict=True))


def fold_parameters(folds: Path | None, method: str, fold: int) -> Path | None:
    return folds and folds / f"{'fast' if method == 'fast' else 'accurate'}{fold}.zip"


def measure(given: argparse.Namespace, kind: str, scratch: Path) -> None:
    data, method, folds = given.data, given.method, given.folds
    chosen = range(3) if given.fold is None else [given.fold]
    videos, random = sorted((data / "videos").iterdir(), key=lambda path: path.stem), np.random.default_rng(0)
    parts = [(videos[i::3], fold_parameters(folds, method, i)) for i in chosen] if folds else [(videos, None)]
    store = scratch / kind
    for part, parameters in parts:
        table = None if kind == "none" else scratch / "prompts.csv"
        if table:
            with table.open("w", newline="") as file:
                writer = csv.DictWriter(file, COLUMNS)
                writer.writeheader()
                for video in part:
                    writer.writerows(prompt_rows(kind, data / "truth" / video.stem, random))
        if part:
            maskshed.segment(
                part,
                store,
                method=method,
                settings=read_settings(None, given.set),
                parameters=parameters,
                prompts=table,
            )
    result = maskshed.evaluate(store, data / "truth")
    ids = [clip.found_objects for clip in result.clips]
    print(f"{PROMPTS[kind]}: J {result.j:.1f}, F {result.f:.1f}, J&F {result.j_and_f:.1f}")
    each = ", ".join(f"{clip.foreground_f:.0f}" for clip in result.clips)
    print(f"  the foreground's F-measure: {result.foreground_f:.1f} ({each})")
    print(f"  ids a clip: median {median(ids)}, mean {fmean(ids):.1f}")
    print(f"  correlation of confidence with J: {result.confidence_correlation or 0:.2f}")
    print(
        "  " + ", ".join(f"{Path(clip.video_id).stem} {clip.j_and_f:.0f}" for clip in result.clips),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--prompt", nargs="+", choices=PROMPTS, default=["mask"])
    parser.add_argument("--method", default="fast")
    parser.add_argument("--folds", type=Path)
    parser.add_argument("--fold", type=int, choices=range(3), help="use this fold's clips alone")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a method's setting")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, connect():
        for kind in given.prompt:
            measure(given, kind, Path(scratch))


if __name__ == "__main__":
    main()
