"""What fixed cameras see: look-alikes that come, go, stop and pass behind things, with their shadows."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from maskshed.fitting.library import Library
from maskshed.fitting.sprites import Sprite, animated, log_uniform, recolouring, turned, wander
from maskshed_stages.core.records import Array

DEPTHS = 0.55
"""How much of a body's size follows its height in the frame, in a scene with perspective."""


def crowd(library: Library, length: int, size: tuple[int, int], random: Generator) -> list[Sprite]:
    """Sprites from the farthest to the nearest."""
    radius, pace = log_uniform(15, 130, random), log_uniform(0.07, 0.5, random)
    count = int(
        min(random.choice([0, 1, 2, 3, 5, 7, 10], p=[0.06, 0.12, 0.14, 0.16, 0.22, 0.18, 0.12]), 520 / radius)
    )
    perspective, drab = DEPTHS * (random.random() < 0.5), random.random() < 0.35
    shadow = _shadow(random) if random.random() < 0.5 else None
    # Most use one way in and out, so that one comes where another has just gone.
    gate, way = _gate(size, random)
    kinds, sprites = [library.body(random, 0.25, 0.3, 0.45) for _ in range(random.integers(1, count + 2))], []
    for _ in range(count):
        footage, body = kinds[random.integers(len(kinds))]
        start, heading = (
            (gate + random.normal(0, radius, 2), way) if random.random() < 0.6 else _gate(size, random)
        )
        heading = turned(np.array([random.normal(0, 0.3)]))[0] @ heading
        speed, time = (
            np.clip(pace * radius, 2.5, 36) * log_uniform(0.6, 1.5, random),
            _own_time(length, random),
        )
        route = random.choice(["leave", "enter", "inside"], p=[0.38, 0.27, 0.35])
        if route == "inside":
            start, steps = (
                start + heading * random.uniform(0.15, 0.95) * size[0],
                random.choice([-1, 1]) * (time - time[-1] / 2),
            )
        else:
            steps = (time - random.uniform(0.15, 0.6) * time[-1]) * (-1 if route == "leave" else 1)
        sway = (
            speed
            * random.uniform(0, 5)
            * np.c_[wander(length + 1, random), wander(length + 1, random)][time.astype(int)]
        )
        path = start + speed * np.outer(steps, heading) + sway
        radii = (
            radius
            * log_uniform(0.7, 1.4, random)
            * (1 + perspective * (2 * path[:, 1].clip(0, size[0]) / size[0] - 1))
        )
        colours = recolouring(random) if random.random() < 0.5 else np.eye(3, 4)
        if drab:
            colours = random.uniform(0.25, 0.6) * colours
        sprite = animated(footage, body, time, path, radii, random)
        sprites.append(replace(sprite, colours=colours, shadow=shadow, behind=random.random() < 0.3))
    return sorted(sprites, key=lambda sprite: sprite.path[:, 1].mean())


def _gate(size: tuple[int, int], random: Generator) -> tuple[Array, Array]:
    """A place on the frame's edge, and the direction inwards."""
    axis, far = int(random.random() < 0.3), int(random.integers(2))
    place, inwards = random.uniform(0.15, 0.85, 2), np.zeros(2)
    place[axis], inwards[axis] = far, 1 - 2 * far
    return place * size[::-1], inwards


def _own_time(length: int, random: Generator) -> Array:
    """It may be parked at first, or stop for a while or for good."""
    ticks, kind = np.ones(length), random.choice(["go", "parked", "stop"], p=[0.58, 0.2, 0.22])
    if kind == "parked":
        ticks[: random.integers(2, length)] = 0
    elif kind == "stop":
        start = random.integers(length)
        ticks[start : start + random.integers(5, 60)] = 0
    return np.cumsum(ticks) - ticks[0]


def _shadow(random: Generator) -> tuple[float, float, float]:
    """Where the shadow of a body's top falls, in heights from its foot, and how much light it takes."""
    return random.normal(0, 0.7), random.uniform(-0.5, 0.45), random.uniform(0.12, 0.65)
