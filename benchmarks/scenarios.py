"""A method on hard cases made from labelled clips, through `Tracker`, and what each group of cues is worth.

    python benchmarks/scenarios.py DATA SCENARIO... [--method NAME] [--folds FOLDER]

DATA and --folds are as in accuracy.py. With folds, all that a scenario shows comes from held-out clips.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from unittest import mock

import cv2
import numpy as np
from accuracy import fold_parameters

from maskshed import Tracker
from maskshed.cluster.worker import prepare_worker
from maskshed.fitting.footage import Footage, decode
from maskshed.fitting.learner import OPTIONAL_GROUPS
from maskshed.fitting.sprites import Sprite
from maskshed.prompts.mask_folders import MaskFolder
from maskshed.video.sources import find_sources
from maskshed_stages.core.metrics import boundary_f, jaccard
from maskshed_stages.core.records import Array
from maskshed_stages.segmenter.layout import layout
from maskshed_stages.segmenter.segmenter import Networks

Frames = Iterable[tuple[Array, Array]]
"""Frames with their true labels."""


@dataclass(frozen=True)
class Case:
    clip: Footage
    others: list[Footage]
    method: str
    parameters: Path | None

    def tracker(self) -> Tracker:
        return Tracker(self.method, settings={"parameters": self.parameters})

    def labelled(self) -> Frames:
        return zip(*self.clip.arrays(), strict=True)


def j_and_f(found: Array, truth: Array) -> float:
    return 50 * (jaccard(found, truth) + boundary_f(found, truth))


def follow(case: Case, labelled: Frames, every: int = 1) -> list[float]:
    """Each later frame's J&F, over the objects of the first frame's mask."""
    tracker, scores = case.tracker(), []
    for t, (frame, truth) in enumerate(labelled):
        found = tracker.step(frame, None if t else truth)
        if t and t % every == 0:
            scores.append(fmean(j_and_f(found == i, truth == i) for i in tracker.confidence))
    return scores


def there_and_back(t: Array, frames: int) -> Array:
    return frames - 1 - np.abs(t % (2 * frames - 2) - frames + 1)


def sprite(clip: Footage, path: Array, radius: float) -> Sprite:
    """A clip's object on a path. It freezes where the path does."""
    moves = np.r_[0, np.cumsum(np.abs(np.diff(path, axis=0)).sum(1) > 0)]
    body = clip.bodies[0]
    times = there_and_back(moves, len(body.radii))
    scales = np.eye(2) * radius / np.median(body.radii) * np.ones((len(path), 1, 1))
    return Sprite(lambda t: clip.cutout(body, times[t]), path, scales, moves > 0, 0)


def pasted(labelled: Frames, sprites: list[Sprite]) -> Iterator[tuple[Array, Array]]:
    for t, (frame, truth) in enumerate(labelled):
        frame, truth = frame.copy(), truth.copy()
        for label, one in enumerate(sprites, 2):
            one.draw(t, frame, truth, label)
        yield frame, truth


def crossing(cases: list[Case]) -> str:
    """Another clip's object, as large, passes in front of a clip's own, half-way through."""

    def score(case: Case) -> float:
        centres = case.clip.bodies[0].centres
        middle, width = centres[len(centres) // 2], case.clip.shape[1]
        start = np.array([0.12 * width if centres[0, 0] > width / 2 else 0.88 * width, middle[1]])
        path = np.linspace(start, 2 * middle - start, len(centres))
        other = sprite(case.others[0], path, np.clip(np.median(case.clip.bodies[0].radii), 40, 110))
        return fmean(follow(case, pasted(case.labelled(), [other]), 2))

    return f"J&F {fmean(map(score, cases)):.1f}"


def seven(cases: list[Case]) -> str:
    """Six objects from other clips criss-cross a clip's own."""

    def score(case: Case) -> float:
        size, count = np.array(case.clip.shape[::-1]), case.clip.length
        turns = np.linspace(0, 2 * np.pi, 6, endpoint=False)
        ends = (0.5 + 0.38 * np.c_[np.cos(turns), np.sin(turns)]) * size
        paths = [np.linspace(ends[i], ends[(i + 2 + i % 2) % 6], count) for i in range(6)]
        sprites = [sprite(other, path, 42) for other, path in zip(case.others, paths, strict=False)]
        return fmean(follow(case, pasted(case.labelled(), sprites), 3))

    return f"J&F {fmean(map(score, cases)):.1f}"


def small(cases: list[Case]) -> str:
    """Every second frame, at 320 x 180."""

    def labelled(case: Case) -> Frames:
        for frame, truth in list(case.labelled())[::2]:
            frame, truth = (
                cv2.resize(a, (320, 180), interpolation=cv2.INTER_AREA) for a in (frame, truth * 255)
            )
            yield frame, (truth > 127).astype(np.uint8)

    return f"J&F {fmean(fmean(follow(case, labelled(case))) for case in cases):.1f}"


def endless(cases: list[Case]) -> str:
    """A clip played back and forth for 2,000 frames."""
    lines = []
    for case in cases:
        frames, labels = case.clip.arrays()
        period = 2 * len(frames) - 2
        times = there_and_back(np.arange(-(-2000 // period) * period + len(frames)), len(frames))
        scores, share = follow(case, ((frames[t], labels[t]) for t in times), 4), len(frames) // 4
        lines.append(f"{case.clip.path.name} {fmean(scores[:share]):.1f} to {fmean(scores[-share:]):.1f}")
    return f"J&F of the first and the last forward pass: {', '.join(lines)}"


def online(cases: list[Case]) -> str:
    """No prompt and no looking ahead, with all found objects merged."""
    scores, ids = [], []
    for case in cases:
        tracker, seen, own = case.tracker(), set(), []
        for frame, truth in case.labelled():
            own.append(j_and_f(tracker.step(frame) > 0, truth > 0))
            seen |= tracker.confidence.keys()
        scores.append(fmean(own[1:-1]))
        ids.append(len(seen))
    return f"J&F {fmean(scores):.1f}, a median of {median(ids)} ids"


def noisy(frame: Array, spread: float, random: np.random.Generator) -> Array:
    return np.clip(frame + spread * random.standard_normal(frame.shape, np.float32), 0, 255).astype(np.uint8)


def fixed_camera(cases: list[Case]) -> str:
    """Three objects enter a still scene; two cross, one rests for 30 frames, and all leave."""
    kept, extra, random = [], 0, np.random.default_rng(0)
    for case in cases:
        scene, (height, width), t = case.clip.arrays()[0][0], case.clip.shape, np.arange(150)
        routes = [([0, 110], [-0.1, 1.1], 0.62), ([15, 135], [1.1, -0.1], 0.66)]
        routes.append(([10, 55, 85, 140], [-0.1, 0.45, 0.45, 1.1], 0.24))
        sprites = [
            sprite(other, np.c_[np.interp(t, times, xs) * width, 0 * t + y * height], 34)
            for other, (times, xs, y) in zip(case.others, routes, strict=False)
        ]
        tracker, owners, seen = case.tracker(), defaultdict(Counter), set()
        for frame, truth in pasted([(scene, np.zeros(case.clip.shape, np.uint8))] * len(t), sprites):
            found = tracker.step(noisy(frame, 2, random))
            seen |= tracker.confidence.keys()
            for label in (2, 3, 4):
                if (ids := found[truth == label]).size > 1500:
                    owners[label][np.bincount(ids).argmax()] += 1
        mains = [max(counts, key=counts.get) for counts in owners.values()]
        for main, counts in zip(mains, owners.values(), strict=True):
            others = counts.total() - counts[main] - counts[0]
            kept.append(bool(main) and mains.count(main) == 1 and others <= 0.05 * counts.total())
        extra += len(seen - set(mains))
    return f"{sum(kept)} of {len(kept)} objects keep one id of their own; {extra} further ids"


def empty(cases: list[Case]) -> str:
    """One frame of a clip held still, with a pan, noise, a change of exposure or a clock."""
    random, found = np.random.default_rng(0), Counter()
    changes = {
        "still": lambda frame, t: frame,
        "pan": lambda frame, t: frame[20 + t // 3 : t // 3 - 60, 3 * t : 3 * t - 200],
        "noise": lambda frame, t: noisy(frame, 10, random),
        "exposure": lambda frame, t: cv2.convertScaleAbs(frame, alpha=1 - 0.01 * t + 0.5 * (t > 20)),
        "clock": lambda frame, t: cv2.putText(
            frame.copy(), f"2024-05-01 09:{t // 60:02}:{t % 60:02}", (20, 50), 0, 1.2, (255, 255, 0), 3
        ),
    }
    for name, change in changes.items():
        for case in cases:
            tracker, scene = case.tracker(), case.clip.arrays()[0][0]
            found[name] += any(tracker.step(change(scene, t)).any() for t in range(40))
    return f"clips with a false object, of {len(cases)}: {dict(found)}"


def cues(cases: list[Case]) -> str:
    """The clips as they are, with one group of cues blanked. Fitting blanks groups too, now and then."""
    lines, judge = [], Networks.__call__
    for group in (None, *OPTIONAL_GROUPS):

        def blanked(
            self: Networks, role: str, planes: Array, *rest: object, group: str | None = group
        ) -> object:
            planes[layout(self.parameters.cues[role]).get(group, slice(0))] = 0
            return judge(self, role, planes, *rest)

        with mock.patch.object(Networks, "__call__", blanked):
            lines.append(
                f"{group or 'nothing'} {fmean(fmean(follow(c, c.labelled(), 3)) for c in cases):.1f}"
            )
    return f"J&F without {', '.join(lines)}"


SCENARIOS = {
    one.__name__: one for one in (crossing, seven, small, endless, online, fixed_camera, empty, cues)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--method", choices=("fast", "accurate"), default="fast")
    parser.add_argument("--folds", type=Path)
    parser.add_argument("--fold", type=int, choices=range(3), help="use this fold's clips alone")
    parser.add_argument("--every", type=int, default=1, help="use every so many clips")
    parser.add_argument("--start", type=int, default=0, help="the first of those")
    given = parser.parse_args()
    prepare_worker()
    truth = MaskFolder(given.data / "truth")
    sources = sorted(find_sources([given.data / "videos"]), key=lambda source: source.name)
    with tempfile.TemporaryDirectory() as scratch:
        cases = []
        for fold in range(3) if given.fold is None else [given.fold]:
            clips = [
                decode(s, truth.files(s.video_id, s.name), True, Path(scratch, s.name))
                for s in sources[fold::3]
            ]
            parameters = fold_parameters(given.folds, given.method, fold)
            cases += [
                Case(clip, clips[i + 1 :] + clips[:i], given.method, parameters)
                for i, clip in enumerate(clips)
            ]
        for name in given.scenarios:
            print(f"{name}: {SCENARIOS[name](cases[given.start :: given.every])}", flush=True)


if __name__ == "__main__":
    main()
