"""Our methods beside SAM 2.1-tiny on every frame: J&F and CPU time, from the first frame's mask.

    python benchmarks/peer.py DATA [--folds FOLDER] [--every 5] [--also NAME ...] [--chart FILE.svg]

DATA and --folds are as in accuracy.py. SAM takes seconds a frame, so only the start of every so many clips is
used. It runs as transformers has it, on one thread, in the number format that `keyframe` picks here. Its time
is the model's alone. Ours is that of every stage from file to row, after a run that loads the models.
"""

import argparse
import json
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import fmean

import cv2
import matplotlib.pyplot as plt
import numpy as np
import torch
from accuracy import fold_parameters
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

import maskshed
from maskshed.cluster.start import connect
from maskshed.prompts.masks import MaskReader
from maskshed.video.opening import index_video
from maskshed_stages.core.method import build_method
from maskshed_stages.core.metrics import boundary_f, jaccard
from maskshed_stages.core.records import Array
from maskshed_stages.models.mobilenet import MEAN, SPREAD
from maskshed_stages.models.torch_device import precision

PEER = "SAM 2.1-tiny, every frame"
OURS = {
    "fast": ("fast", {}),
    "accurate": ("accurate", {}),
    "keyframe, budget 0.1": ("keyframe", {"budget": 0.1}),
    "keyframe": ("keyframe", {}),
}


def j_and_f(found: list[Array], truth: list[Array]) -> float:
    pairs = list(zip(found, truth, strict=True))[1:-1]
    return fmean(50 * (jaccard(*pair) + boundary_f(*pair)) for pair in pairs)


@torch.inference_mode()
def peer(model: Sam2VideoModel, video: Path, truth: list[Array]) -> tuple[list[Array], float]:
    size, side = truth[0].shape, model.config.image_size
    session = Sam2VideoInferenceSession(None, *size, dtype=model.dtype)
    first = cv2.resize(truth[0].astype(np.float32), (side, side)) >= 0.5
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.from_numpy(first)[None, None])
    session.obj_with_new_inputs = [1]
    found, took = [], 0.0
    for frame in islice(index_video(str(video)).read(0), len(truth)):
        pixels = torch.from_numpy((cv2.resize(frame, (side, side)) - MEAN) / SPREAD).permute(2, 0, 1)
        began = time.process_time()
        logits = model(session, frame=pixels).pred_masks
        took += time.process_time() - began
        found.append(cv2.resize(logits[0, 0].float().numpy(), size[::-1]) > 0)
    return found, took


def ours(name: str, video: Path, truth: list[Array], parameters: Path | None) -> tuple[list[Array], float]:
    (method, settings), tallies = OURS[name], []
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "mask": truth[0],
            "end": len(truth),
            "parameters": parameters,
            "on_progress": tallies.append,
        }
        store = maskshed.segment(video, folder, method=method, settings=settings, **options)
        return [store.labels(video.name, t) > 0 for t in range(len(truth))], sum(tallies[-1].clock.values())


def chart(points: dict[str, tuple[float, float]], path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "maskshed", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(6.4, 3.2), layout="constrained")
    own = [points[name] for name in OURS]
    axes.plot(*zip(*own, strict=True), "o-", color="#1565c0")
    axes.plot(*points[PEER], "s", color="#616161")
    for name, point in points.items():
        offset, side = ((4, -14), "right") if name == PEER else ((6, -12), "left")
        axes.annotate(name, point, offset, textcoords="offset points", ha=side)
    axes.set(xscale="log", xlabel="CPU milliseconds a frame", ylabel="J&F")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(0.08, 0.2)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=Path)
    parser.add_argument("--every", type=int, default=5, help="use every so many clips")
    parser.add_argument("--also", nargs="+", default=[], metavar="NAME", help="and these")
    parser.add_argument("--frames", type=int, default=32)
    parser.add_argument("--keep", type=Path, help="a JSON file that keeps the peer's results between runs")
    parser.add_argument("--chart", type=Path)
    given = parser.parse_args()
    torch.set_num_threads(1)
    videos, reader = sorted((given.data / "videos").iterdir(), key=lambda path: path.stem), MaskReader()
    clips = {
        video: [
            reader.read(str(f)) > 0
            for f in sorted((given.data / "truth" / video.stem).iterdir())[: given.frames]
        ]
        for number, video in enumerate(videos)
        if number % given.every == 0 or video.stem in given.also
    }
    results = {name: {} for name in OURS}
    results[PEER] = kept = json.loads(given.keep.read_text()) if given.keep and given.keep.exists() else {}
    model = Sam2VideoModel.from_pretrained(build_method("keyframe").sam.fetch(), dtype=precision())
    for video, truth in clips.items():
        if video.stem not in kept:
            found, took = peer(model, video, truth)
            kept[video.stem] = j_and_f(found, truth), 1000 * took / len(truth)
            if given.keep:
                given.keep.write_text(json.dumps(kept))
    with connect(cpus=1):
        for name, (method, _) in OURS.items():
            for video, truth in [next(iter(clips.items())), *clips.items()]:
                parameters = fold_parameters(given.folds, method, videos.index(video) % 3)
                found, took = ours(name, video, truth, parameters)
                results[name][video.stem] = j_and_f(found, truth), 1000 * took / len(truth)

    points = {}
    for name, by_clip in results.items():
        scores, times = zip(*(by_clip[video.stem] for video in clips), strict=True)
        points[name] = fmean(times), fmean(scores)
        each = ", ".join(f"{video.stem} {score:.0f}" for video, score in zip(clips, scores, strict=True))
        print(f"{name:26} J&F {fmean(scores):.1f}  {fmean(times):7.0f} ms a frame  ({each})")
    if given.chart:
        chart(points, given.chart)


if __name__ == "__main__":
    main()
