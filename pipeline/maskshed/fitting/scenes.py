"""Short scenes composed from labelled clips, far more varied than the clips themselves.

A scene plays one clip at some speed, forwards and back and with pauses, through a moving camera. Objects cut
from other clips cross it, in front and behind. Its colours, noise and size are then changed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from maskshed.fitting.footage import Footage
from maskshed.fitting.sprites import Sprite, clock, log_uniform, playhead, random_sprite, recolouring, wander
from maskshed_stages.core.records import Array
from maskshed_stages.features.picture import resize

SIZES = ((480, 856),) * 7 + ((552, 736), (856, 480))
"""Twice the working size, in three shapes."""
FIRST_SPRITE, MIRRORED = 200, 250
"""Ids above those of a clip's own objects. `MIRRORED` marks their reflections in the frame's edge."""


@dataclass(frozen=True)
class Shot:
    frame: Array
    """RGB."""
    labels: Array
    """uint8 ids, at twice the frame's working size."""
    moved: tuple[int, ...]
    """The objects that have moved by themselves by now."""


def compose(clips: Sequence[Footage], length: int, random: Generator, still_share: float) -> Iterator[Shot]:
    """`still_share` of the scenes show one frame of their clip, as if all in it stood still."""
    clip = clips[int(random.integers(len(clips)))]
    size = SIZES[random.integers(len(SIZES))]
    still = random.random() < still_share
    times = playhead(clip, np.zeros(length) if still else clock(length, random), random)
    cameras = _cameras(clip, times, size, random, calm=0.55 if still else 0.4)
    path = np.einsum("tij,tj->ti", cameras, np.c_[clip.centres[times], np.ones(length)])
    count = random.choice(
        [0, 1, 2, 3, 5], p=[0.3, 0.25, 0.25, 0.15, 0.05] if still else [0.5, 0.3, 0.13, 0.05, 0.02]
    )
    sprites: list[Sprite] = []
    for _ in range(count):
        crossed = sprites[-1].path if sprites and (still or random.random() < 0.4) else path
        sprites.append(random_sprite(clips, clip, crossed, cameras if still else None, size, random))
    finish = _Finish(length, size, random)
    frames, masks = clip.arrays()
    if still and random.random() < 0.2:
        frames, masks = (np.broadcast_to(a, (len(frames), *a.shape)) for a in _backdrop(frames[0], random))
    for t, (time, camera) in enumerate(zip(times, cameras, strict=True)):
        frame = cv2.warpAffine(frames[time], camera, size[::-1], borderMode=cv2.BORDER_REFLECT)
        labels = cv2.warpAffine(masks[time], camera, size[::-1], None, cv2.INTER_NEAREST, cv2.BORDER_REFLECT)
        if labels[[0, -1]].any() or labels[:, [0, -1]].any() or np.linalg.norm(camera[0, :2]) < 0.99:
            labels[labels != cv2.warpAffine(masks[time], camera, size[::-1], None, cv2.INTER_NEAREST)] = (
                MIRRORED
            )
        moved = [*clip.ids, MIRRORED] if (times[: t + 1] != times[0]).any() else []
        for label, sprite in enumerate(sprites, FIRST_SPRITE):
            sprite.draw(t, frame, labels, label)
            moved += [label] * int(sprite.moving[t])
        yield Shot(finish(t, frame), labels, tuple(moved))


def _backdrop(frame: Array, random: Generator) -> tuple[Array, Array]:
    """A plain wall or a noise pattern of a frame's size, and its empty labels."""
    height, width = frame.shape[:2]
    grain = log_uniform(2, 200, random)
    noise = random.normal(0, log_uniform(1, 50, random), (int(height / grain) + 1, int(width / grain) + 1, 3))
    coarse = np.clip(noise + random.uniform(40, 220) + random.normal(0, 15, 3), 0, 255).astype(np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), np.zeros(
        (height, width), np.uint8
    )


def _cameras(clip: Footage, times: Array, size: tuple[int, int], random: Generator, calm: float) -> Array:
    """(length, 2, 3) matrices from the clip to the scene. `calm` is the chance that they are all alike."""
    length, source, target = len(times), np.array(clip.shape[::-1], float), np.array(size[::-1], float)
    fill = (target / source).max()
    kind = random.choice(["whole", "closer", "farther", "searching"], p=[0.4, 0.35, 0.15, 0.1])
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
    middle = clip.centres[times].mean(0) + random.normal(0, 40, 2)
    reach = 450 if kind == "searching" else moving * log_uniform(5, 150, random)
    pans = middle + reach * np.c_[wander(length, random), 0.4 * wander(length, random)]
    spare = np.abs(source - target / zooms[:, None]) / 2
    pans = np.clip(pans, source / 2 - spare, source / 2 + spare)
    pans += random.normal(0, 3, (length, 2)) * (moving and random.random() < 0.25)
    turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    linear = turns * zooms[:, None, None] * (random.choice([-1, 1]), random.choice([-1, 1], p=[0.1, 0.9]))
    return np.concatenate([linear, (target / 2 - np.einsum("tij,tj->ti", linear, pans))[..., None]], axis=2)


class _Finish:
    """What a camera and its encoder might do to a scene."""

    def __init__(self, length: int, size: tuple[int, int], random: Generator) -> None:
        self._random, self._size = random, size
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
        self._shrink = random.choice([1, 2, 2.5, 4], p=[0.78, 0.1, 0.08, 0.04])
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

    def __call__(self, t: int, frame: Array) -> Array:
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
