"""Objects to paste into scenes, and the random paths and colours that scenes are made of."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from maskshed.fitting.footage import Body, Cutout, Footage
from maskshed.fitting.library import Library
from maskshed_stages.core.records import Array, Box
from maskshed_stages.features.picture import resize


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


def playhead(frames: int, time: Array, random: Generator) -> Array:
    """A clip's frame at each time, from a random start, turning round at its ends."""
    speed = random.choice([0.5, 1, 2, 3, 4], p=[0.04, 0.6, 0.24, 0.09, 0.03])
    last = max(frames - 1, 1)
    turns = (random.integers(2 * last) + (speed * time).astype(int)) % (2 * last)
    return np.minimum(last - np.abs(turns - last), frames - 1)


def turned(angles: Array) -> Array:
    """(length, 2, 2) rotations."""
    return np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)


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
    blur: float
    """The share of a frame's time for which the shutter is open."""
    bends: Array | None = None
    """(length, 4, 4, 2): how a rigid picture is bent, in shares of its size."""
    colours: Array | None = None
    behind: bool = False
    shadow: tuple[float, float, float] | None = None

    def draw(self, t: int, frame: Array, labels: Array, label: int, cover: Array | None = None) -> Box | None:
        """Returns its whole box, hidden parts too. `cover` marks the scenery in front of it."""
        if (cutout := self.cutout(t)) is None:
            return None
        (image, alpha, middle), linear = cutout, self.linear[t]
        if self.bends is not None:
            field = cv2.resize(self.bends[t] * np.float32(min(alpha.shape)), alpha.shape[::-1])
            flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
            image = cv2.remap(image, field, None, flags, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
            alpha = cv2.remap(alpha, field, None, flags)  # type: ignore[call-overload]
        placing = np.c_[linear, self.path[t] - linear @ middle]
        if self.shadow:
            _cast_shadow(frame, labels, alpha, placing, *self.shadow)
        if not (placed := _placed(alpha, placing, labels.shape)):
            return None
        crop, matrix, alpha = placed
        image = cv2.warpAffine(image, matrix, alpha.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        smear = (np.abs(self.path[t] - self.path[max(t - 1, 0)]) * self.blur).astype(int) | 1
        image = cv2.blur(image if self.colours is None else cv2.transform(image, self.colours), smear)
        alpha, under, ids = cv2.blur(alpha, np.maximum(smear, 3)), frame[crop], labels[crop]
        x, y, width, height = cv2.boundingRect((alpha > 127).view(np.uint8))
        if self.behind:
            alpha[ids > 0] = 0
        if cover is not None:
            alpha[cover[crop]] = 0
        weight = alpha * np.float32(1 / 255)
        under[:] = cv2.blendLinear(image, np.ascontiguousarray(under), weight, 1 - weight)
        ids[alpha > 127] = label
        x, y = x + crop[1].start, y + crop[0].start
        return (x, y, x + width, y + height) if width else None


def _placed(
    alpha: Array, matrix: Array, shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], Array, Array] | None:
    """The crop of a frame that an affine map takes a picture to, the map into that crop, and the picture."""
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * alpha.shape[::-1] @ matrix[:, :2].T + matrix[:, 2]
    x0, y0 = np.maximum(corners.min(0) - 4, 0).astype(int)
    x1, y1 = np.minimum(corners.max(0) + 4, shape[::-1]).astype(int)
    if x1 <= x0 or y1 <= y0:
        return None
    matrix = matrix - [[0, 0, x0], [0, 0, y0]]
    return np.s_[y0:y1, x0:x1], matrix, cv2.warpAffine(alpha, matrix, (x1 - x0, y1 - y0))


def _cast_shadow(
    frame: Array, labels: Array, alpha: Array, placing: Array, x: float, y: float, depth: float
) -> None:
    foot = 0.92 * len(alpha)
    flattening = np.array(
        [[1, -x, x * foot], [0.15, -y, foot + y * foot - 0.075 * alpha.shape[1]], [0, 0, 1]]
    )
    if placed := _placed(alpha, placing @ flattening, labels.shape):
        crop, _, shade = placed
        light = 1 - cv2.blur(shade, (7, 7) if depth > 0.3 else (19, 19)) * np.float32(depth / 255)
        frame[crop] = frame[crop] * light[..., None]


def animated(
    footage: Footage, body: Body, time: Array, path: Array, radii: Array, random: Generator
) -> Sprite:
    """A body at its own `time` on each frame, with about the given radii. That of a photograph is bent."""
    times, length = playhead(len(body.radii), time, random), len(time)
    radius = float(np.median(body.radii[times])) + 1
    shrink = min(1.3 * float(radii.max()) / radius, 1)

    @lru_cache(maxsize=2)
    def cutout(moment: int) -> Cutout | None:
        if (found := footage.cutout(body, moment)) is None:
            return None
        image, alpha, middle = found
        height, width = (max(round(side * shrink), 2) for side in alpha.shape)
        return resize(image, height, width), resize(alpha, height, width), middle * shrink

    bends = None
    if footage.length == 1 and random.random() < 0.8:
        phases = np.exp(2j * np.pi * time / log_uniform(10, 40, random))[:, None, None, None]
        modes = random.normal(0, log_uniform(0.02, 0.08, random), (4, 4, 2, 2)) @ (1, 1j)
        bends = (phases * modes).real.astype(np.float32)
    scales = np.minimum(radii / radius, 2.5) / shrink
    linear = (
        turned(np.full(length, random.normal(0, 0.06)))
        * np.outer(scales, (random.choice([-1, 1]), 1))[:, None]
    )
    blur = random.choice([0, 0.2, 0.5])
    return Sprite(lambda t: cutout(int(times[t])), path, linear, time > 0, blur, bends)


def random_sprite(
    library: Library,
    host: Footage,
    crossed: Array,
    cameras: Array | None,
    size: tuple[int, int],
    random: Generator,
) -> Sprite:
    """A sprite that may meet the path `crossed`. `cameras` are given if the scene behind it stands still."""
    length = len(crossed)
    kind = random.choice(["object", "twin", "shape", "post"], p=[0.6, 0.2, 0.12, 0.08])
    route = (
        "cross"
        if kind == "post"
        else random.choice(["cross", "roam", "ride", "rest"], p=[0.5, 0.28, 0.12, 0.1])
    )
    resting = route == "rest" and cameras is not None
    time = np.zeros(length) if resting else clock(length, random)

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
    is_twin = kind == "twin" and bool(host.bodies)
    footage, body = (host, host.bodies[0]) if is_twin else library.body(random, 0.45, 0.05, 0.5)
    radius = random.uniform(0.8, 1.1) * body.radii.mean() if is_twin else log_uniform(12, 140, random)
    if kind in ("shape", "post"):
        shape, scale = _shape(footage, random, post=kind == "post"), 1.0 if kind == "post" else radius / 70
        sprite = Sprite(lambda _: shape, path, np.tile(scale * np.eye(2), (length, 1, 1)), time < 0, 0.2)
    else:
        sprite = animated(footage, body, time, path, np.full(length, radius), random)
    lively = random.random() < 0.6 and kind != "post"
    stretch = np.exp(lively * (0.45 * drift()[:, None] + 0.15 * np.c_[drift(), drift()]))
    linear = turned(random.normal(0, 0.15) + lively * 0.4 * drift()) @ (sprite.linear * stretch[:, None])
    moving = np.maximum.accumulate((np.abs(path - path[0]).max(1) > 2) | sprite.moving)
    return replace(
        sprite,
        linear=cameras[:, :, :2] @ linear if resting and cameras is not None else linear,
        moving=moving & (kind != "post" and not resting),
        colours=None if is_twin or random.random() < 0.4 else recolouring(random),
        behind=kind != "post" and random.random() < 0.3,
    )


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
