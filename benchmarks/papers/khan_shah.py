"""Khan and Shah 2001, section 4. Nothing is prompted: each method finds its own layers or objects."""

import cv2
import numpy as np
import pandas as pd
from benchmarks.papers.trial import Clip, Result, Trial, Variants, follow, outline, summarise
from skimage import data

from maskshed_stages.core.metrics import jaccard
from maskshed_stages.core.records import Array, Search

CUES: Variants = {cues: ("pixel-map", {"cues": cues}) for cues in ("colour", "flow", "both")}

# The trunk's model-labelled edges, good to about a pixel, on frames of 240 x 160: x at each of these heights.
TRUNK_ROWS = [35, 60, 85, 110, 130, 150]
TRUNK_EDGES = {
    12: ([101.8, 101.6, 97.4, 95.4, 94.2, 91.6], [131.0, 129.0, 125.8, 124.4, 122.0, 121.6]),
    24: ([63.4, 63.8, 59.8, 56.0, 53.6, 50.6], [94.4, 90.0, 85.4, 82.6, 80.4, 79.6]),
}
EDGE_BAND = 6
"""Edges are judged within this many pixels of the true ones."""

PHASES = {"moving": 15, "still": 25, "moving again": 15}
"""How many frames each lasts."""


def flower_garden(trial: Trial) -> Result:
    """Six layers from colour alone, flow alone and both, judged on the tree's trunk."""
    clip = trial.sequence("flower-garden", frames=max(TRUNK_EDGES) + 1, size=(240, 160))
    judged = np.s_[TRUNK_ROWS[0] : TRUNK_ROWS[-1]]
    rows, pictures = [], {}
    for variant, method in trial.methods(CUES, clip):
        labels = follow(method, clip, {}, Search()).labels
        for number, (left, right) in TRUNK_EDGES.items():
            corners = [*zip(left, TRUNK_ROWS, strict=True), *reversed([*zip(right, TRUNK_ROWS, strict=True)])]
            trunk, layers = outline(corners, labels.shape[1:])[judged], labels[number][judged]
            band = (
                cv2.morphologyEx(trunk.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((1, 2 * EDGE_BAND + 1)))
                > 0
            )
            found = np.isin(layers, _layers_of(trunk, layers))
            rows.append(
                {
                    "variant": variant,
                    "clip": clip.name,
                    "frame": number,
                    "best_layer_J": 100 * max(jaccard(layers == layer, trunk) for layer in np.unique(layers)),
                    "edge_error": 100 * np.sum((found != trunk)[band]) / band.sum(),
                }
            )
        pictures[variant] = clip.frames[-1], labels[-1]
    frames = pd.DataFrame(rows)
    return Result(summarise(frames, ["best_layer_J", "edge_error"]), frames, pictures)


def stop_and_start(trial: Trial) -> Result:
    """An object moves, rests and moves on: the overlap of the layers that it had when it stopped."""
    phases = np.repeat(list(PHASES), list(PHASES.values()))
    stop, restart = PHASES["moving"] - 1, PHASES["moving"] + PHASES["still"] - 1
    scores, pictures = [], {}
    for clip in _stopping_clips(np.cumsum(phases != "still")):
        assert clip.truth is not None
        for variant, method in trial.methods(CUES, clip):
            labels = follow(method, clip, {}, Search()).labels
            found = np.isin(labels, _layers_of(clip.truth[stop], labels[stop]))
            overlaps = [100 * jaccard(*pair) for pair in zip(found, clip.truth, strict=True)]
            scores.append(
                pd.DataFrame(
                    {"variant": variant, "clip": clip.name, "frame": range(len(found)), "J": overlaps}
                )
            )
            pictures.setdefault(variant, (clip.frames[restart], labels[restart]))
    frames = pd.concat(scores)
    means = frames.pivot_table("J", "variant", "frame", sort=False)[[stop, restart, len(phases) - 1]]
    return Result(
        means.set_axis(["J_on_stopping", "J_after_resting", "J_at_the_end"], axis=1), frames, pictures
    )


def _layers_of(mask: Array, layers: Array) -> list[int]:
    """The layers that lie mostly on a mask."""
    return [layer for layer in np.unique(layers[mask]) if mask[layers == layer].mean() > 0.5]


def _stopping_clips(steps: Array) -> list[Clip]:
    """An ellipse of one photograph moves over another, two pixels a step, under a little sensor noise."""
    size, noise = (320, 240), np.random.default_rng(0)
    names = ["rocket", "chelsea", "astronaut", "coffee"]
    photographs = [cv2.resize(getattr(data, name)(), size, interpolation=cv2.INTER_AREA) for name in names]
    shape = cv2.ellipse(np.zeros(size[::-1], np.uint8), (160, 120), (40, 55), 0, 0, 360, 1, -1) > 0
    shifts = 2 * steps - steps[-1]
    truth = np.stack([np.roll(shape, shift, axis=1) for shift in shifts])
    clips = []
    for index, name in enumerate(names):
        skins = np.stack([np.roll(photographs[index - 1], shift, axis=1) for shift in shifts])
        frames = np.where(truth[..., None], skins, photographs[index]) + noise.integers(
            -2, 3, skins.shape, np.int16
        )
        clips.append(Clip(name, frames.clip(0, 255).astype(np.uint8), truth))
    return clips
