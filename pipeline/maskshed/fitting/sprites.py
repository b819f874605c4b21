"""Objects to paste into scenes, and the random paths and colours that scenes are made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from maskshed.fitting.footage import Cutout, Footage
from maskshed_stages.core.records import Array


def log_uniform(low: float, high: float, random: Generator) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def wander(length: int, random: Generator) -> Array:
    """A smooth random curve within -1 and 1."""
    periods = np.array([log_uniform(40, 200, random), log_uniform(12, 60, random)])
    return np.sin(2 * np.pi * (np.arange(length)[:, None] / periods + random.random(2))) @ (0.8, 0.2)


def clock(length: int, random: Generator) -> Array:
    """An object's own time at each frame. It may stop for a while."""
    ticks = np.ones(length)
    if random.random() < 0.2:
        start = random.integers(length)
        ticks[start : start + random.integers(4, 40)] = 0
    return np.cumsum(ticks) - ticks[0]


def playhead(clip: Footage, time: Array, random: Generator) -> Array:
    """A clip's frame at each time, from a random start, turning round at its ends."""
    speed = random.choice([0.5, 1, 2, 3, 4], p=[0.04, 0.6, 0.24, 0.09, 0.03])
    last = max(len(clip.centres) - 1, 1)
    turns = (random.integers(2 * last) + (speed * time).astype(int)) % (2 * last)
    return np.minimum(last - np.abs(turns - last), len(clip.centres) - 1)


def recolouring(random: Generator, grey_share: float = 0.0) -> Array:
    """A (3, 4) matrix that changes hue, saturation and contrast."""
    grey = np.tile([0.3, 0.59, 0.11], (3, 1))
    if random.random() < grey_share:
        mixing = grey
    else:
        hues = np.eye(3)[random.permutation(3)] if random.random() < 0.4 else np.eye(3)
        mixing = (grey + log_uniform(0.5, 1.4, random) * (hues - grey)) * random.normal(1, 0.05, (3, 1))
    contrast = log_uniform(0.6, 1.25, random)
    return np.c_[contrast * mixing, np.full(3, (1 - contrast) * random.uniform(0, 150))]


@dataclass(frozen=True)
class Sprite:
    cutout: Callable[[int], Cutout | None]
    path: Array
    """(length, 2): where it is."""
    linear: Array
    """(length, 2, 2): how it is scaled and turned."""
    moving: Array
    """(length,): whether it has moved by itself by then."""
    colours: Array
    behind: bool
    blur: float
    """The share of a frame's time for which the shutter is open."""

    def draw(self, t: int, frame: Array, labels: Array, label: int) -> None:
        cutout = self.cutout(t)
        if cutout is None:
            return
        (image, alpha, middle), linear = cutout, self.linear[t]
        corners = (
            np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * alpha.shape[::-1] - middle
        ) @ linear.T + self.path[t]
        x0, y0 = np.maximum(corners.min(0) - 4, 0).astype(int)
        x1, y1 = np.minimum(corners.max(0) + 4, labels.shape[::-1]).astype(int)
        if x1 <= x0 or y1 <= y0:
            return
        matrix = np.c_[linear, self.path[t] - (x0, y0) - linear @ middle]
        image = cv2.warpAffine(image, matrix, (x1 - x0, y1 - y0), borderMode=cv2.BORDER_REPLICATE)
        alpha = cv2.warpAffine(alpha, matrix, (x1 - x0, y1 - y0))
        smear = (np.abs(self.path[t] - self.path[max(t - 1, 0)]) * self.blur).astype(int) | 1
        image, alpha = (
            cv2.blur(cv2.transform(image, self.colours), smear),
            cv2.blur(alpha, np.maximum(smear, 3)),
        )
        under, ids = frame[y0:y1, x0:x1], labels[y0:y1, x0:x1]
        if self.behind:
            alpha[ids > 0] = 0
        weight = alpha * np.float32(1 / 255)
        under[:] = cv2.blendLinear(image, np.ascontiguousarray(under), weight, 1 - weight)
        ids[alpha > 127] = label


def random_sprite(
    clips: Sequence[Footage],
    host: Footage,
    crossed: Array,
    cameras: Array | None,
    size: tuple[int, int],
    random: Generator,
) -> Sprite:
    """A sprite that may meet the path `crossed`. `cameras` are given if the scene behind it stands still."""
    length = len(crossed)
    time = clock(length, random)
    kind = random.choice(["object", "twin", "shape", "post"], p=[0.52, 0.18, 0.22, 0.08])
    route = (
        random.choice(["cross", "roam", "ride", "rest"], p=[0.5, 0.28, 0.12, 0.1])
        if kind != "post"
        else "cross"
    )
    resting = route == "rest" and cameras is not None
    time = 0 * time if resting else time
    clip = host if kind == "twin" else clips[int(random.integers(len(clips)))]
    if kind in ("object", "twin"):
        times = playhead(clip, time, random)
        cutout, radius = (lambda t: clip.cutout(int(times[t]))), float(np.median(clip.radii[times]))
    else:
        shape = _shape(clip, random, post=kind == "post")
        cutout, radius = (lambda _: shape), 70.0
    scale = (
        random.uniform(0.8, 1.1)
        if kind in ("twin", "post")
        else min(log_uniform(9, 130, random) / (radius + 1), 2)
    )

    def drift() -> Array:
        return wander(length + 1, random)[time.astype(int)]

    meeting = random.integers(length // 5, length)
    if route == "cross":
        heading = random.normal(0, 0.1 if kind == "post" else 0.6) + np.pi * random.integers(2)
        velocity = log_uniform(1.5, 28, random) * np.array([np.cos(heading), np.sin(heading)])
        path = crossed[meeting] + random.normal(0, 20, 2) + np.outer(time - time[meeting], velocity)
    elif route == "ride":
        path = crossed + random.normal(0, 50, 2) + 15 * np.c_[drift(), drift()]
    elif resting and cameras is not None:
        path = cameras @ (*(random.uniform(0.2, 0.8, 2) * host.shape[::-1]), 1)
    else:
        path = (
            random.uniform(0.25, 0.75, 2) + log_uniform(0.08, 0.7, random) * np.c_[drift(), drift()]
        ) * size[::-1]
    lively = random.random() < 0.6 and kind != "post"
    angles = random.normal(0, 0.15) + lively * 0.4 * drift()
    stretch = scale * np.exp(lively * (0.45 * drift()[:, None] + 0.15 * np.c_[drift(), drift()]))
    turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    linear = turns * (stretch * (random.choice([-1, 1]), 1))[:, None]
    if resting and cameras is not None:
        linear = cameras[:, :, :2] @ linear
    moving = (np.abs(path - path[0]).max(1) > 2) | ((time > 0) & (kind != "shape"))
    moving = np.maximum.accumulate(moving) & (kind != "post" and not resting)
    colours = np.eye(3, 4) if kind == "twin" or random.random() < 0.4 else recolouring(random)
    behind = kind != "post" and random.random() < 0.3
    return Sprite(cutout, path, linear, moving, colours, behind, random.choice([0, 0.2, 0.5]))


def _shape(clip: Footage, random: Generator, post: bool) -> Cutout:
    """A blob, ellipse, box or tall post, filled with a piece of some frame or with one colour."""
    width = int(log_uniform(14, 220, random)) if post else int(random.uniform(110, 200))
    height = 1400 if post else int(random.uniform(110, 200))
    frames = clip.arrays()[0]
    frame, (y, x) = frames[random.integers(len(frames))], random.integers(np.array(clip.shape) * 3 // 4)
    image = cv2.resize(frame[y : y + 300, x : x + width], (width, height))
    if random.random() < 0.4:
        texture = random.choice([0, 0.3])
        image = (texture * image + (1 - texture) * random.integers(256, size=3)).astype(np.uint8)
    alpha = np.full((height, width), 255, np.uint8)
    if not post and random.random() < 0.8:
        turn = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        bumps = sum(
            random.normal(0, 0.5 / order) * np.cos(order * turn + random.uniform(0, 7))
            for order in range(2, 8)
        )
        reach = np.exp(bumps * random.choice([0, 0.6, 1]))
        outline = (np.c_[np.cos(turn), np.sin(turn)] * (reach / reach.max())[:, None] + 1) * (
            width / 2,
            height / 2,
        )
        alpha[:] = 0
        cv2.fillPoly(alpha, [outline.astype(np.int32)], (255,))
    return image, alpha, np.array([width / 2, height / 2])
