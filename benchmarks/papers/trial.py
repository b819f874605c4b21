"""Clips in memory, methods run on them without Ray, and their scores."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from skimage.draw import polygon2mask

from maskshed.prompts.masks import MaskReader
from maskshed.video.opening import index_video
from maskshed.video.sources import find_sources
from maskshed_stages.core.evidence import (
    Hint,
    TrackEvidence,
)
from maskshed_stages.core.method import Method, build_method
from maskshed_stages.core.metrics import boundary_f, jaccard
from maskshed_stages.core.records import Array, Search
from maskshed_stages.core.rle import paint

FOLDS = 3

Variants = Mapping[str, tuple[str, dict[str, Any]]]
"""A method and its settings, by the name of their row."""


@dataclass(frozen=True)
class Clip:
    name: str
    frames: Array
    """(T, H, W, 3) uint8."""
    truth: Array | None = None
    """(T, H, W) bool."""
    fold: int | None = None
    """For a clip that `fast` is fitted on: the fold that holds it out."""


@dataclass(frozen=True)
class Result:
    table: pd.DataFrame
    """A row for each variant."""
    frames: pd.DataFrame
    """A row for each variant, clip and scored frame."""
    pictures: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    """A frame and its labels for each variant."""


@dataclass(frozen=True)
class Run:
    labels: Array
    """(T, H, W) object ids."""
    regions: list[Array]
    costs: pd.DataFrame
    """For each frame: its sites, the sweeps of mean field, and the CPU time of all stages."""


@dataclass(frozen=True)
class Trial:
    """What to run an experiment on."""

    data: Path
    """Holds davis-train/videos, davis-train/truth, videos/coastguard.mp4 and videos/flower-garden.mp4."""
    parameters: Path | None = None
    """Holds fold0.zip, fold1.zip and fold2.zip. Without it, `fast` is not scored on DAVIS."""
    only: Sequence[str] = ()
    """The rows to run; all, if empty."""
    every: int | None = None
    """Take one DAVIS clip in this many, in place of the experiment's own choice."""
    frames: int | None = None
    """Take this many frames of each, likewise."""

    def davis(self, pixels: int, every: int, frames: int | None) -> Iterator[Clip]:
        """The clips' first frames, reduced to about this many pixels."""
        sources = sorted(find_sources([self.data / "davis-train/videos"]), key=lambda source: source.name)
        for position in range(0, len(sources), self.every or every):
            name, video = sources[position].name, index_video(sources[position].uri)
            scale = min(1, (pixels / (video.width * video.height)) ** 0.5)

            def reduce(image: Array, scale: float = scale) -> Array:
                return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

            small = np.stack([reduce(frame) for frame in video.read(0, self.frames or frames)])
            files = (self.data / f"davis-train/truth/{name}/{n:05d}.png" for n in range(len(small)))
            truth = [reduce((MaskReader().read(file) > 0).astype(np.float32)) > 0.5 for file in files]
            yield Clip(name, small, np.stack(truth), position % FOLDS)

    def sequence(self, name: str, frames: int, size: tuple[int, int]) -> Clip:
        """A standard test sequence, at the size for which its outlines were drawn."""
        read = index_video(self.data / f"videos/{name}.mp4").read(0, frames)
        return Clip(name, np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in read]))

    def methods(self, variants: Variants, clip: Clip) -> Iterator[tuple[str, Method]]:
        """The variants that were asked for, and then `fast`, with parameters that never saw the clip."""
        variants = dict(variants)
        if clip.fold is None:
            variants["fast"] = "fast", {}
        elif self.parameters:
            variants["fast"] = "fast", {"parameters": str(self.parameters / f"fold{clip.fold}.zip")}
        chosen = [row for row in variants if not self.only or row in self.only]
        if not chosen:
            raise ValueError(f"the rows are: {', '.join(variants)}. On DAVIS, fast needs its fold parameters")
        return ((row, build_method(*variants[row])) for row in chosen)


def follow(
    method: Method, clip: Clip, prompts: Mapping[int, Sequence[TrackEvidence]], search: Search | None = None
) -> Run:
    """One forward pass. `prompts` are by frame."""
    observer, running = method.search_observer() if search else method.observer(), method.start(search)
    labels, regions, costs = np.zeros(clip.frames.shape[:3], np.int32), [], []
    for number, frame in enumerate(clip.frames):
        given = prompts.get(number, [])
        if given and all(isinstance(each, Hint) for each in given):
            ahead = clip.frames[number : number + 1 + method.seed_frames]
            given = method.seed([method.prepare(other) for other in ahead], given)
        started = time.process_time()
        picture = method.prepare(frame)
        observation = observer.observe(picture)
        beliefs = running.step(observation, given)
        patches = method.finish(picture, observation, beliefs)
        cpu_ms = 1000 * (time.process_time() - started)
        for object_id, patch in zip(beliefs.object_ids, patches, strict=True):
            paint(labels[number], patch, object_id)
        regions.append(observation.regions)
        sweeps = getattr(running, "sweeps", np.nan)
        costs.append({"sites": int(regions[-1].max()) + 1, "sweeps": sweeps, "cpu_ms": cpu_ms})
    return Run(labels, regions, pd.DataFrame(costs))


def score(run: Run, truth: Array) -> pd.DataFrame:
    """Object 1's scores in per cent, on each frame but the first and the last."""
    rows = []
    for number in range(1, len(truth) - 1):
        found, true = run.labels[number] == 1, truth[number]
        regions = cv2.resize(
            run.regions[number].astype(np.int32), true.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
        inside, area = np.bincount(regions.ravel(), true.ravel()), np.bincount(regions.ravel())
        shares = {
            "error": np.mean(found != true),
            "false_positive": np.mean(found & ~true),
            "false_negative": np.mean(~found & true),
            "least_error": np.minimum(inside, area - inside).sum() / true.size,
            "J&F": (jaccard(found, true) + boundary_f(found, true)) / 2,
            "on_object": np.sum(found & true) > found.sum() / 2,
            "empty": not found.any(),
            "covered": np.sum(found & true) / max(true.sum(), 1),
        }
        rows.append({"frame": number} | {name: 100.0 * share for name, share in shares.items()})
    return pd.DataFrame(rows).join(run.costs, on="frame")


def summarise(frames: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The mean over each clip's frames, then over the clips. For time, the median: first calls compile."""
    how = {column: "median" if column == "cpu_ms" else "mean" for column in columns}
    return frames.groupby(["variant", "clip"], sort=False).agg(how).groupby("variant", sort=False).mean()


def outline(corners: Sequence[tuple[float, float]], shape: tuple[int, int]) -> Array:
    """The pixels whose centres lie inside a polygon."""
    return polygon2mask(shape, np.array(corners)[:, ::-1] - 0.5)
