"""Yurick 2006, chapter 5. DAVIS stands in for the thesis's own clips, at the thesis's frame sizes."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
from benchmarks.papers.trial import Clip, Result, Trial, Variants, follow, outline, score, summarise

from maskshed_stages.core.evidence import (
    Hint,
    MaskPrompt,
    Prompt,
)
from maskshed_stages.core.metrics import jaccard
from maskshed_stages.core.records import Array, Point

SMALL, LARGE = 160 * 120, 320 * 240
ABOUT_300_REGIONS = {"smoothing": 7}
"""On a large frame, as in sections 5.3 and 5.4."""

# Model-labelled outlines, good to a pixel or two, on frames of 176 x 144.
# fmt: off
SMALL_BOAT = {
    0: [(54, 66), (67, 68), (77, 70), (79, 65), (83, 60), (86, 64), (85, 71), (97, 74), (96, 78), (81, 76),
        (61, 75)],
    60: [(50, 67), (66, 69), (74, 69), (79, 62), (82, 66), (83, 72), (93, 76), (92, 80), (79, 79), (57, 76)],
}
LARGE_BOAT = {
    40: [(0, 48), (6, 49), (8, 55), (13, 50), (22, 50), (23, 38), (33, 33), (39, 47), (61, 48), (61, 52),
         (80, 52), (77, 61), (53, 66), (0, 66)],
    60: [(14, 57), (24, 56), (27, 50), (44, 50), (45, 56), (50, 51), (62, 50), (62, 38), (71, 33), (78, 48),
         (100, 49), (100, 53), (120, 53), (117, 64), (86, 67), (19, 67)],
}
# fmt: on
WAKE_WINDOW, WAKE_GREY = np.s_[68:84, 99:172], 190
"""The camera follows the small boat, so its wake is always the bright pixels of this window."""

_REGIONS_AND_PIXELS: Variants = {
    "region-crf, 300 regions": ("region-crf", ABOUT_300_REGIONS),
    "region-crf": ("region-crf", {}),
    "pixel-crf": ("pixel-crf", {}),
    "pixel-map": ("pixel-map", {}),
}


def oversegmenters(trial: Trial) -> Result:
    """5.1: the error with each oversegmenter, at about 200 regions on small frames."""
    settings = {
        "grey-watershed": {"smoothing": 4},
        "watershed": {"smoothing": 4.2},
        "normalized-cuts": {},
        "grid": {},
        "slic": {},
    }
    variants = {
        name: ("region-crf", {"oversegmenter": name, "temporal_weight": 1} | own)
        for name, own in settings.items()
    }
    variants["watershed, smoothing 2"] = "region-crf", {"temporal_weight": 1}
    clips = trial.davis(SMALL, every=4, frames=15)
    return _compare(trial, variants, clips, _first_mask, ["sites", "error", "least_error", "J&F", "cpu_ms"])


def terms(trial: Trial) -> Result:
    """5.2: observations only; with spatial smoothness; with temporal smoothness too; the full field."""
    variants = {
        "observations": (
            "region-crf",
            {"pairwise_motion_weight": 0, "temporal_weight": 0, "spatial_weight": 0},
        ),
        "spatial": ("region-crf", {"pairwise_motion_weight": 0, "temporal_weight": 0}),
        "temporal": ("region-crf", {"pairwise_motion_weight": 0}),
        "full": ("region-crf", {}),
    }
    clips = trial.davis(LARGE, every=1, frames=30)
    return _compare(trial, variants, clips, _first_mask, ["error", "false_positive", "false_negative", "J&F"])


def seed(trial: Trial) -> Result:
    """5.3: one seed region, deep inside the object, while the camera and other things move."""
    variants = {name: _REGIONS_AND_PIXELS[name] for name in ("region-crf, 300 regions", "region-crf")}
    clips = trial.davis(LARGE, every=1, frames=30)
    return _compare(trial, variants, clips, _deepest_point, ["on_object", "empty", "covered", "J&F"])


def pixels(trial: Trial) -> Result:
    """5.4: regions against pixels, in error, sweeps and time."""
    clips = trial.davis(LARGE, every=2, frames=30)
    columns = ["sites", "error", "J&F", "sweeps", "cpu_ms"]
    return _compare(trial, _REGIONS_AND_PIXELS, clips, _first_mask, columns)


def coastguard(trial: Trial) -> Result:
    """5.4: both boats of the coastguard sequence, and how much of the wake is taken for the small one."""
    clip = trial.sequence("coastguard", frames=61, size=(176, 144))
    clip = replace(clip, frames=clip.frames[:, :, :172].copy())  # The sequence has a black bar on the right.
    shape = clip.frames.shape[1:3]
    prompts = {
        0: [MaskPrompt(1, outline(SMALL_BOAT[0], shape))],
        40: [MaskPrompt(2, outline(LARGE_BOAT[40], shape))],
    }
    variants = {name: _REGIONS_AND_PIXELS[name] for name in ("region-crf", "pixel-crf", "pixel-map")}
    table, frames, pictures = {}, [], {}
    for variant, method in trial.methods(variants, clip):
        labels = follow(method, clip, prompts).labels
        taken = []
        for frame, image in zip(clip.frames, labels, strict=True):
            wake = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)[WAKE_WINDOW] > WAKE_GREY
            taken.append(100 * np.sum(image[WAKE_WINDOW][wake] == 1) / max(wake.sum(), 1))
        frames.append(pd.DataFrame({"variant": variant, "frame": range(len(taken)), "wake_taken": taken}))
        table[variant] = {
            "small_boat_J": 100 * jaccard(labels[60] == 1, outline(SMALL_BOAT[60], shape)),
            "large_boat_J": 100 * jaccard(labels[60] == 2, outline(LARGE_BOAT[60], shape)),
            "wake_taken": np.mean(taken[1:]),
        }
        pictures[variant] = clip.frames[60], labels[60]
    return Result(pd.DataFrame(table).T, pd.concat(frames), pictures)


def _first_mask(truth: Array) -> Prompt:
    return MaskPrompt(1, mask=truth)


def _deepest_point(truth: Array) -> Prompt:
    depth = cv2.distanceTransform(np.pad(truth, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    x, y = cv2.minMaxLoc(depth)[3]
    return Hint(1, points=(Point(x + 0.5, y + 0.5),))


def _compare(
    trial: Trial,
    variants: Variants,
    clips: Iterable[Clip],
    prompt: Callable[[Array], Prompt],
    columns: list[str],
) -> Result:
    scores, pictures = [], {}
    for clip in clips:
        assert clip.truth is not None
        for variant, method in trial.methods(variants, clip):
            run = follow(method, clip, {0: [prompt(clip.truth[0])]})
            scores.append(score(run, clip.truth).assign(variant=variant, clip=clip.name))
            pictures.setdefault(variant, (clip.frames[-1], run.labels[-1]))
    frames = pd.concat(scores)
    return Result(summarise(frames, columns), frames, pictures)
