"""Short scenes composed from labelled footage, far more varied than the footage itself.

A scene plays one clip at some speed, forwards and back and with pauses, through a moving camera, while
objects cut from other footage cross it. Or a fixed camera watches: a real one, or a picture with a crowd
pasted on it. Its colours, noise and size are then changed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.random import Generator

from maskshed.fitting.blobs import MIXED
from maskshed.fitting.crowds import crowd
from maskshed.fitting.footage import Footage
from maskshed.fitting.library import Library
from maskshed.fitting.sprites import (
    Sprite,
    clock,
    log_uniform,
    playhead,
    random_sprite,
    recolouring,
    turned,
    wander,
)
from maskshed_stages.core.records import Array, Box
from maskshed_stages.features.picture import resize
from maskshed_stages.features.survey import FIRST_STRIDE

SIZES = ((480, 856),) * 6 + ((552, 736),) * 3 + ((856, 480),)
"""Twice the working size, in three shapes."""
FIRST_SPRITE, MIRRORED = 200, 250
"""Ids above those of a clip's own objects. `MIRRORED` marks their reflections in the frame's edge."""
SURVEYED_FRAMES = 7


@dataclass(frozen=True)
class Composed:
    """One frame of a scene."""

    frame: Array
    """RGB."""
    labels: Array
    """uint8 ids, at twice the frame's working size."""
    moved: tuple[int, ...]
    """The objects that have moved by themselves by now."""
    unsure: frozenset[int] = frozenset()
    """Those whose true masks are unknown."""
    boxes: dict[int, Box] = field(default_factory=dict)
    """Of the pasted objects, hidden parts too."""


class Script:
    """A scene, whose frames can be drawn in any order. Its `kind` is clip, still, crowd or fixed."""

    def __init__(self, library: Library, kind: str, length: int, random: Generator) -> None:
        weights = {"clip": (1, 0, 0), "still": (0.3, 0, 0.7), "crowd": (0.2, 0.15, 0.65), "fixed": (0, 1, 0)}
        self._random, self._footage = random, library.footage(random, *weights[kind])
        footage, size = self._footage, SIZES[random.integers(len(SIZES))]
        self._size, self._is_real = size, kind == "fixed" and footage.unsure is not None
        self._is_frozen = kind in ("still", "crowd")
        self._times = playhead(
            footage.length, np.zeros(length) if self._is_frozen else clock(length, random), random
        )
        centres = np.tile(np.divide(footage.shape[::-1], 2), (length, 1))
        if footage.bodies and kind in ("clip", "still"):
            body = footage.bodies[0]
            centres = body.centres[np.clip(self._times - body.first, 0, len(body.centres) - 1)]
        calm = {"clip": 0.4, "still": 0.3, "crowd": 0.92, "fixed": 0.97}[kind]
        self._cameras = _cameras(footage, centres, size, random, calm)
        self._sprites: list[Sprite] = []
        self._is_crowded = kind == "crowd" or (self._is_real and random.random() < 0.2)
        if self._is_crowded:
            self._sprites = crowd(library, length, size, random)
        elif not self._is_real:
            path = np.einsum("tij,tj->ti", self._cameras, np.c_[centres, np.ones(length)])
            chances = [0.2, 0.35, 0.25, 0.15, 0.05] if self._is_frozen else [0.5, 0.3, 0.13, 0.05, 0.02]
            for _ in range(random.choice([0, 1, 2, 3, 5], p=chances)):
                crossed = self._sprites[-1].path if self._sprites and random.random() < 0.5 else path
                still_cameras = self._cameras if self._is_frozen else None
                self._sprites.append(random_sprite(library, footage, crossed, still_cameras, size, random))
        self._cover = _scenery(size, random) if kind == "crowd" and random.random() < 0.4 else None
        self._plain = _backdrop(footage.shape, random) if self._is_frozen and random.random() < 0.12 else None
        self._finish = _Finish(length, size, random, watched=kind in ("crowd", "fixed"))

    def __iter__(self) -> Iterator[Composed]:
        return (self._draw(t, time, self._sprites) for t, time in enumerate(self._times))

    def surveyed(self) -> Iterator[Array]:
        """Frames for a survey: of the scene itself, or from a time when only the parked were there."""
        random, length = self._random, len(self._times)
        longer = self._is_real or (self._is_frozen and random.random() < 0.8)
        parked = [
            sprite
            for sprite in self._sprites
            if not sprite.moving[1] and (not self._is_crowded or random.random() < 0.5)
        ]
        if (
            longer and self._is_crowded
        ):  # What the empty scene lacks is foreground, although it has yet to move.
            kept = set(map(id, parked))
            self._sprites = [
                s if id(s) in kept else replace(s, moving=s.moving | True) for s in self._sprites
            ]
        for t in np.linspace(0, length - 1, SURVEYED_FRAMES).astype(int):
            time = int(random.integers(self._footage.length) if self._is_real else self._times[t])
            composed = (
                self._draw(t, time, parked, sprite_time=0) if longer else self._draw(t, time, self._sprites)
            )
            yield from [composed.frame] * FIRST_STRIDE

    def _draw(self, t: int, time: int, sprites: list[Sprite], sprite_time: int | None = None) -> Composed:
        footage, camera, size = self._footage, self._cameras[t], self._size[::-1]
        picture, masks = self._plain or (array[time] for array in footage.arrays())
        frame = cv2.warpAffine(picture, camera, size, borderMode=cv2.BORDER_REFLECT)
        labels = cv2.warpAffine(masks, camera, size, None, cv2.INTER_NEAREST, cv2.BORDER_REFLECT)
        if labels[[0, -1]].any() or labels[:, [0, -1]].any() or np.linalg.norm(camera[0, :2]) < 0.99:
            labels[labels != cv2.warpAffine(masks, camera, size, None, cv2.INTER_NEAREST)] = MIRRORED
        plays = self._is_real or (self._times[: t + 1] != self._times[0]).any()
        moved, boxes = [*(body.label for body in footage.bodies), MIXED, MIRRORED] * bool(plays), {}
        self._finish.stir(t, frame)
        for label, sprite in enumerate(sprites, FIRST_SPRITE):
            if box := sprite.draw(
                t if sprite_time is None else sprite_time, frame, labels, label, self._cover
            ):
                boxes[label] = box
            moved += [label] * int(sprite.moving[t])
        unsure = frozenset(() if footage.unsure is None else np.flatnonzero(footage.unsure[time]).tolist())
        return Composed(self._finish(t, frame), labels, tuple(moved), unsure, boxes)


def _scenery(size: tuple[int, int], random: Generator) -> Array:
    """Poles, walls and doorways that hide whatever passes."""
    cover = np.zeros(size, bool)
    for _ in range(random.integers(1, 3)):
        left, width = random.integers(size[1]), int(log_uniform(6, 200, random))
        cover[random.integers(size[0] // 2) * (random.random() < 0.4) :, left : left + width] = True
    return cover


def _backdrop(shape: tuple[int, int], random: Generator) -> tuple[Array, Array]:
    """A plain wall or a noise pattern and its empty labels."""
    height, width = shape
    grain = log_uniform(2, 200, random)
    noise = random.normal(0, log_uniform(1, 50, random), (int(height / grain) + 1, int(width / grain) + 1, 3))
    coarse = np.clip(noise + random.uniform(40, 220) + random.normal(0, 15, 3), 0, 255).astype(np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), np.zeros(
        (height, width), np.uint8
    )


def _cameras(clip: Footage, centres: Array, size: tuple[int, int], random: Generator, calm: float) -> Array:
    """(length, 2, 3) matrices from the clip to the scene. `calm` is the chance that they are all alike."""
    length, source, target = len(centres), np.array(clip.shape[::-1], float), np.array(size[::-1], float)
    fill = (target / source).max()
    kind = random.choice(
        ["whole", "closer", "farther", "searching"],
        p=[0.4, 0.35, 0.15, 0.1] if calm < 0.5 else [0.5, 0.25, 0.23, 0.02],
    )
    zoom = {"whole": (1, 1.04), "closer": (1.05, 1.6), "farther": (0.45, 0.9), "searching": (1.3, 1.9)}[
        str(kind)
    ]
    moving = kind == "searching" or random.random() > calm
    zooms = (
        fill
        * log_uniform(*zoom, random)
        * np.exp(moving * random.choice([0.1, 0.2, 0.5]) * wander(length, random))
    )
    zooms = zooms if kind == "farther" else np.maximum(zooms, fill)
    angles = (kind != "whole") * random.normal(0, 0.1) + moving * 0.04 * wander(length, random)
    middle = centres.mean(0) + random.normal(0, 40, 2)
    reach = 450 if kind == "searching" else moving * log_uniform(5, 150, random)
    pans = middle + reach * np.c_[wander(length, random), 0.4 * wander(length, random)]
    spare = np.abs(source - target / zooms[:, None]) / 2
    pans = np.clip(pans, source / 2 - spare, source / 2 + spare)
    pans += random.normal(0, 3, (length, 2)) * random.random() * (random.random() < (0.3 if moving else 0.15))
    linear = (
        turned(angles + 0 * zooms)
        * zooms[:, None, None]
        * (random.choice([-1, 1]), random.choice([-1, 1], p=[0.1, 0.9]))
    )
    return np.concatenate([linear, (target / 2 - np.einsum("tij,tj->ti", linear, pans))[..., None]], axis=2)


class _Finish:
    """What a camera and its encoder might do to a scene."""

    def __init__(self, length: int, size: tuple[int, int], random: Generator, watched: bool) -> None:
        """A `watched` scene has a cheap camera, leaves or water that stir, and light that shifts."""
        self._random, self._size = random, size
        self._stirring = self._light = None
        if watched and random.random() < 0.2:
            top, left = random.integers(np.subtract(size, 120))
            self._stirring = np.s_[
                top : top + random.integers(60, 300), left : left + random.integers(60, 400)
            ]
            self._sway = random.normal(0, log_uniform(0.7, 5, random), (*random.integers(3, 16, 2), 2, 2)) @ (
                1,
                1j,
            )
            self._beat = 2j * np.pi / log_uniform(5, 30, random)
        if watched and random.random() < 0.2:
            self._light = random.normal(0, 0.12, (3, 4)), wander(length, random)
        self._colours = recolouring(random, grey_share=0.12)
        self._exposure = np.exp(0.3 * wander(length, random) * (random.random() < 0.3))
        if random.random() < 0.1:
            self._exposure[random.integers(length) :] *= log_uniform(0.6, 1.5, random)
        self._noise = None
        if random.random() < 0.35:
            planes = random.standard_normal((size[0] + 64, size[1] + 64, random.choice([1, 3])), np.float32)
            self._noise = (
                np.clip(128 + planes * log_uniform(1, 12, random), 0, 255)
                .astype(np.uint8)
                .repeat(3 // planes.shape[2], 2)
            )
        self._shrink = random.choice(
            [1, 2, 2.5, 4], p=[0.5, 0.25, 0.2, 0.05] if watched else [0.78, 0.1, 0.08, 0.04]
        )
        self._tick = random.choice([0, 1, 8, 25], p=[0.8, 0.1, 0.05, 0.05])
        self._text_scale, self._boxed = log_uniform(0.6, 2, random), random.random() < 0.4
        self._corner = (
            int(random.uniform(0, size[1] - 240 * self._text_scale) * (random.random() < 0.6)) + 8,
            int(
                random.choice(
                    [30 * self._text_scale + random.uniform(4, 30), size[0] - random.uniform(8, 40)]
                )
            ),
        )

    def stir(self, t: int, frame: Array) -> None:
        if self._stirring:
            part, flags = frame[self._stirring].copy(), cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
            sway = cv2.resize(
                (self._sway * np.exp(self._beat * t)).real.astype(np.float32), part.shape[1::-1]
            )
            frame[self._stirring] = cv2.remap(part, sway, None, flags, None, cv2.BORDER_REFLECT)  # type: ignore[call-overload]

    def __call__(self, t: int, frame: Array) -> Array:
        if self._light:
            gains = np.clip(128 * np.exp(self._light[0] * self._light[1][t]), 0, 255).astype(np.uint8)
            frame = cv2.multiply(frame, cv2.merge([cv2.resize(gains, self._size[::-1])] * 3), scale=1 / 128)
        frame = cv2.transform(frame, self._colours * self._exposure[t])
        if self._tick:
            (x, y), scale, count = self._corner, self._text_scale, 3597 + t // self._tick
            if self._boxed:
                cv2.rectangle(
                    frame, (x - 4, y + 6), (x + int(220 * scale), y - int(28 * scale)), (0, 0, 0), -1
                )
            text = f"12:{count // 60 % 60:02}:{count % 60:02}" + f".{t * 40 % 1000:03}" * int(self._tick == 1)
            cv2.putText(frame, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), 2)
        if self._shrink > 1:
            height, width = (round(side / self._shrink) for side in self._size)
            frame = resize(frame, height, width)
        if self._noise is not None:
            y, x = self._random.integers(64, size=2)
            frame = cv2.addWeighted(
                frame, 1, self._noise[y : y + frame.shape[0], x : x + frame.shape[1]], 1, -128
            )
        return frame
