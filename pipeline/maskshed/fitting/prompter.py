"""A simulated user, who chooses objects in a scene and now and then corrects them."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from maskshed.fitting.scenes import FIRST_SPRITE, MIRRORED, Shot
from maskshed_stages.core.records import Array, Point, Prompt
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.picture import resize
from maskshed_stages.segmenter.subject import Subject

MOST_OBJECTS = 3
LEAST_PIXELS = 100
"""Of a scene's labels: less of an object than this is not chosen."""


class Prompter:
    def __init__(self, random: Generator) -> None:
        self._random = random
        self._kinds: dict[int, str] = {}
        self._late = random.integers(1, 8) * (random.random() < 0.15)
        self._frame = -1

    def next(self, shot: Shot, subjects: Sequence[Subject], seen: Observation) -> list[Prompt]:
        random, prompts = self._random, []
        self._frame += 1
        for subject in subjects:
            kind = self._kinds[subject.object_id]
            if kind == "boxes" and subject.since_prompt > 5 and random.random() < 0.25:
                prompts.append(self._prompt("box", shot, subject.object_id))
            elif kind == "point" and random.random() < 0.06:
                prompts.append(self._correction(shot, subject, seen))
        if self._frame >= self._late and (self._frame - self._late) % 4 == 0:
            for label in sorted(_visible(shot) - self._kinds.keys()):
                chance = 0.9 if label < FIRST_SPRITE else 0.6
                wanted = not (subjects or prompts) or random.random() < chance
                kind = str(random.choice(["mask", "box", "boxes", "point"], p=[0.76, 0.08, 0.08, 0.08]))
                self._kinds[label] = kind
                if wanted and len(subjects) + len(prompts) < MOST_OBJECTS:
                    prompts.append(self._prompt(kind, shot, label))
        return [prompt for prompt in prompts if prompt]

    def fresh(self, shot: Shot) -> Prompt | None:
        labels = sorted(_visible(shot))
        if not labels:
            return None
        label = labels[0] if self._random.random() < 0.4 else int(self._random.choice(labels))
        return self._prompt(str(self._random.choice(["box", "point"])), shot, label)

    def _prompt(self, kind: str, shot: Shot, label: int) -> Prompt | None:
        random, mask = self._random, shot.labels == label
        if np.count_nonzero(mask) < LEAST_PIXELS:
            return None
        if kind == "mask":
            return Prompt(label, mask)
        if kind == "point":
            points = [
                self._click(shot, mask, True) for _ in range(random.choice([1, 2, 3], p=[0.8, 0.15, 0.05]))
            ]
            if random.random() < 0.15:
                points.append(
                    self._click(shot, cv2.blur(mask * np.uint8(255), (121, 121)).astype(bool) & ~mask, False)
                )
            return Prompt(label, points=tuple(points))
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        jitter = random.normal(0, random.choice([0, 0.03, 0.07]), 4) * (width, height, width, height)
        x0, y0, x1, y1 = (np.array([x, y, x + width, y + height]) + jitter) * shot.frame.shape[0] / len(mask)
        return Prompt(label, box=(x0, y0, x1, y1))

    def _correction(self, shot: Shot, subject: Subject, seen: Observation) -> Prompt | None:
        """A click on the larger error of the last frame's belief."""
        truth = shot.labels == subject.object_id
        found = resize((subject.belief.ravel()[seen.regions] > 0.5).view(np.uint8), *truth.shape) > 0
        lacking, excess = truth & ~found, found & ~truth
        inside = bool(lacking.sum() > excess.sum())
        error = lacking if inside else excess
        return Prompt(subject.object_id, points=(self._click(shot, error, inside),)) if error.any() else None

    def _click(self, shot: Shot, mask: Array, inside: bool) -> Point:
        """Well inside a mask, if it has any pixels."""
        depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        deep = np.flatnonzero(depth >= self._random.uniform(0.4, 1) * depth.max())
        y, x = np.array(divmod(self._random.choice(deep), mask.shape[1])) * shot.frame.shape[0] / len(mask)
        return Point(float(x), float(y), inside)


def _visible(shot: Shot) -> set[int]:
    counts = np.bincount(shot.labels[::3, ::3].ravel(), minlength=256)
    return set(np.flatnonzero(9 * counts >= LEAST_PIXELS).tolist()) - {0, MIRRORED}
