"""A clip with known masks, composed from the photographs that come with scikit-image, and a run on it."""

import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from maskshed.api.evaluation.masks import Evaluation, evaluate_masks
from maskshed.api.reader import Store
from maskshed.api.segmenting import segment
from maskshed.cluster.start import connect
from maskshed.errors import MaskshedError
from maskshed.exports import export
from maskshed.exports.movie import H264, Timeline, open_movie
from maskshed.exports.output import drafting, output_folder
from maskshed.prompts.masks import save_labels
from maskshed.store.guard import Guard
from maskshed_stages.core.records import Array

FPS = 24
_MARKER = ".maskshed-demo"


@dataclass(frozen=True)
class Clip:
    frames: Array
    """(T, H, W, 3) uint8 RGB."""
    truth: Array
    """(T, H, W) uint8 ids: 1 is the cat and 2 the cup."""


@dataclass(frozen=True)
class Demo:
    store: Store
    score: Evaluation
    overlay: Path


def compose_clip(frames: int = 72, width: int = 640, height: int = 360) -> Clip:
    """The camera pans and zooms over a launch pad, while a cup of coffee passes behind a cat's face."""
    scene = data.rocket()
    cat, cup = data.chelsea(), data.coffee()
    sprites = {2: _oval(cup, (290, 130), (122, 112)), 1: _oval(cat, (240, 150), (150, 138))}
    clip = Clip(np.empty((frames, height, width, 3), np.uint8), np.zeros((frames, height, width), np.uint8))
    for picture, truth, t in zip(clip.frames, clip.truth, np.linspace(0, 1, frames), strict=True):
        zoom = (1.25 + 0.1 * t) * width / scene.shape[1]
        camera = _placement((265 + 100 * t, 250 - 25 * t), (width / 2, height / 2), zoom, 0)
        picture[:] = cv2.warpAffine(scene, camera, (width, height), borderMode=cv2.BORDER_REFLECT)
        poses = {
            1: (0.72 - 0.42 * t, 0.56 + 0.05 * np.sin(6 * t), 0.46 + 0.06 * t, 10 * np.sin(5 * t)),
            2: (0.14 + 0.70 * t, 0.34 + 0.09 * np.sin(3 * t), 0.32, 20 * t),
        }
        for object_id, sprite in sprites.items():
            x, y, size, degrees = poses[object_id]
            middle = sprite.shape[1] / 2, sprite.shape[0] / 2
            move = _placement(middle, (x * width, y * height), size * height / len(sprite), degrees)
            layer = cv2.warpAffine(sprite, move, (width, height))
            alpha = layer[..., 3] / np.float32(255)
            picture[:] = cv2.blendLinear(np.ascontiguousarray(layer[..., :3]), picture, alpha, 1 - alpha)
            truth[alpha > 0.5] = object_id
    return clip


def write_clip(clip: Clip, folder: Path) -> None:
    """Writes `clip.mp4`, its true masks in `truth/clip/`, and the first of them as `prompt.png`."""
    frames, height, width = clip.truth.shape
    (folder / "truth/clip").mkdir(parents=True, exist_ok=True)
    with open_movie(
        folder / "clip.mp4", H264, Timeline(width, height, FPS, np.arange(frames) / FPS)
    ) as movie:
        for number, (picture, truth) in enumerate(zip(clip.frames, clip.truth, strict=True)):
            movie.write(picture)
            save_labels(folder / f"truth/clip/{number:05d}.png", truth)
    save_labels(folder / "prompt.png", clip.truth[0])


def run_demo(output: str | os.PathLike[str]) -> Demo:
    folder = output_folder(output, overwrite=None, own_file=_MARKER)
    # An earlier run's clip and masks are the source and the prompt of a store, so they stay as they are.
    if not any((folder / name).exists() for name in ("clip.mp4", "prompt.png", "truth")):
        with drafting(folder, Guard()) as drafts:
            (folder / _MARKER).touch()
            write_clip(compose_clip(), drafts.folder)
    with connect():  # So short a clip would not need Ray, but the demo shows that it works here.
        store = segment(folder / "clip.mp4", folder / "store", mask=folder / "prompt.png", overwrite=True)
    for cause in export(store, folder / "overlay", "overlay", overwrite=True).failures.values():
        raise MaskshedError(cause)
    return Demo(store, evaluate_masks(store, folder / "truth"), folder / "overlay/clip.mp4")


def _oval(photograph: Array, centre: tuple[int, int], radii: tuple[int, int]) -> Array:
    """An RGBA crop that is opaque within an ellipse."""
    (x, y), (half_width, half_height) = centre, radii
    crop = photograph[y - half_height : y + half_height, x - half_width : x + half_width]
    alpha = np.zeros(crop.shape[:2], np.uint8)
    cv2.ellipse(alpha, radii, (half_width - 3, half_height - 3), 0, 0, 360, 255, cv2.FILLED, cv2.LINE_AA)
    return cv2.GaussianBlur(np.dstack([crop, alpha]), (0, 0), 0.6)


def _placement(
    source: tuple[float, float], target: tuple[float, float], scale: float, degrees: float
) -> Array:
    """The affine map that turns and scales about `source`, and takes it to `target`."""
    matrix = cv2.getRotationMatrix2D(source, degrees, scale)
    matrix[:, 2] += np.subtract(target, source)
    return matrix
