"""Simulated prompts: a user who chooses and corrects objects, and a tracker that boxes them all."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from maskshed.fitting.scenes import FIRST_SPRITE, MIRRORED, Composed
from maskshed_stages.core.evidence import Discovery, Hint, MaskPrompt, TrackEvidence
from maskshed_stages.core.records import Array, Point
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.picture import resize
from maskshed_stages.segmenter.track import Track

MOST_OBJECTS = 3
LEAST_PIXELS = 100
"""Of a scene's labels: less of an object than this is not chosen."""


class Prompter:
    def __init__(self, random: Generator, paced: bool) -> None:
        """`paced` prompts come for every object at even intervals, but some are missed, and all may stop."""
        self._random, self._frame, self._met = random, -1, set[int]()
        self._late = random.integers(1, 8) * (random.random() < 0.15)
        self._pace = int(random.choice([1, 2, 3, 5, 8, 12], p=[0.08, 0.12, 0.25, 0.3, 0.15, 0.1])) * paced
        self._stops = random.integers(8, 40) if random.random() < 0.25 else np.inf
        self._misses, self._jitter = random.choice([0, 0, 0.08, 0.2]), random.choice([0, 0.03, 0.07])
        self._kind, self._dropped = "mask" if random.random() < 0.1 else "box", set[int]()
        self._amodal = random.random() < 0.6

    def next(
        self, composed: Composed, tracks: Sequence[Track], observation: Observation
    ) -> list[TrackEvidence]:
        self._frame += 1
        since = self._frame - self._late
        if self._pace:
            due = 0 <= since < self._stops and since % self._pace == 0
            prompts = self._round(composed, {track.object_id for track in tracks}) if due else []
        else:
            corrected = (
                track
                for track in tracks
                if self._random.random() < 0.03 and track.object_id not in composed.unsure
            )
            prompts = [self._correction(composed, track, observation) for track in corrected]
            prompts += self._choose(composed, len(tracks)) if since >= 0 and since % 4 == 0 else []
        return [prompt for prompt in prompts if prompt]

    def fresh(self, composed: Composed) -> TrackEvidence | None:
        labels = sorted(_visible(composed))
        if not labels:
            return None
        label = labels[0] if self._random.random() < 0.4 else int(self._random.choice(labels))
        return self._prompt(str(self._random.choice(["box", "point"])), composed, label)

    def _round(self, composed: Composed, known: set[int]) -> list[TrackEvidence | None]:
        random, labels = (
            self._random,
            _visible(composed) | (known & composed.boxes.keys() if self._amodal else set()),
        )
        # Of the scenery's own objects, which may be many, one is enough.
        self._dropped |= set(sorted(labels - set(composed.moved) - composed.boxes.keys())[1:])
        self._dropped |= {label for label in sorted(known) if random.random() < 0.1 * self._misses}
        return [
            self._prompt(self._kind, composed, label)
            for label in sorted(labels - self._dropped)
            if random.random() >= self._misses
        ]

    def _choose(self, composed: Composed, followed: int) -> list[TrackEvidence | None]:
        random, prompts = self._random, list[TrackEvidence | None]()
        for label in random.permutation(sorted(_visible(composed) - self._met)).tolist():
            self._met.add(label)
            chance = 0.6 if label >= FIRST_SPRITE else 0.9 if len(self._met) < 3 else 0.2
            if (not (followed or prompts) or random.random() < chance) and followed + len(
                prompts
            ) < MOST_OBJECTS:
                kind = str(random.choice(["mask", "found", "box", "point"], p=[0.68, 0.12, 0.12, 0.08]))
                prompts.append(self._prompt(kind, composed, label))
        return prompts

    def _prompt(self, kind: str, composed: Composed, label: int) -> TrackEvidence | None:
        random, mask = self._random, composed.labels == label
        is_seen = np.count_nonzero(mask) >= LEAST_PIXELS
        if kind == "box" and self._pace and self._amodal and label in composed.boxes:
            box = np.array(composed.boxes[label], float)
        elif not is_seen:
            return None
        elif kind == "mask":
            return MaskPrompt(label, mask)
        elif kind == "found":
            return Discovery(label, mask, 0.75, 0)
        elif kind == "point":
            points = [
                self._click(composed, mask, True)
                for _ in range(random.choice([1, 2, 3], p=[0.8, 0.15, 0.05]))
            ]
            if random.random() < 0.15:
                points.append(
                    self._click(
                        composed, cv2.blur(mask * np.uint8(255), (121, 121)).astype(bool) & ~mask, False
                    )
                )
            return Hint(label, points=tuple(points))
        else:
            x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
            box = np.array([x, y, x + width, y + height], float)
        box += random.normal(0, self._jitter, 4) * np.tile(box[2:] - box[:2], 2)
        x0, y0, x1, y1 = box.clip(0, 2 * mask.shape[::-1]) * composed.frame.shape[0] / len(mask)
        return Hint(label, (x0, y0, x1, y1)) if x0 < x1 and y0 < y1 else None

    def _correction(self, composed: Composed, track: Track, observation: Observation) -> Hint | None:
        """A click on the larger error of the last frame's belief."""
        truth, believed = composed.labels == track.object_id, track.belief.whole(observation.grid) > 0.5
        found = resize(believed.ravel()[observation.regions].view(np.uint8), *truth.shape) > 0
        lacking, excess = truth & ~found, found & ~truth
        inside = bool(lacking.sum() > excess.sum())
        error = lacking if inside else excess
        return Hint(track.object_id, points=(self._click(composed, error, inside),)) if error.any() else None

    def _click(self, composed: Composed, mask: Array, inside: bool) -> Point:
        """Well inside a mask, if it has any pixels."""
        depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        deep = np.flatnonzero(depth >= self._random.uniform(0.4, 1) * depth.max())
        y, x = (
            np.array(divmod(self._random.choice(deep), mask.shape[1])) * composed.frame.shape[0] / len(mask)
        )
        return Point(float(x), float(y), inside)


def _visible(composed: Composed) -> set[int]:
    counts = np.bincount(composed.labels[::3, ::3].ravel(), minlength=256)
    return set(np.flatnonzero(9 * counts >= LEAST_PIXELS).tolist()) - {0, MIRRORED} - composed.unsure
