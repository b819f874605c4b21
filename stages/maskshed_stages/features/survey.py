"""A look ahead through a shot: whether its camera is fixed and, if so, what the empty scene looks like."""

import itertools
from collections.abc import Iterable

import cv2
import numpy as np

from maskshed_stages.core.records import Array, Survey
from maskshed_stages.features.alignment import NOISE, align, shifted
from maskshed_stages.features.background import FIRST_SPREAD, SPREAD_STEPS
from maskshed_stages.features.picture import working_colour

SURVEY_S = 20.0
"""How far ahead it looks. From there on, the background model follows the scene by itself."""
LEAST_STEADY_S = 2.0
"""A camera that leaves sooner is moving."""
MOST_SAMPLES, FIRST_STRIDE = 24, 3
MOST_MISSES = 3
"""The survey ends, at a cut or a pan, once so many samples in a row are unlike the first."""
PLAIN_MATCH = 0.03
"""With no more mismatch than this, no other offset is worth seeking."""
LEAST_PATCH, PLAINER = 40, 0.3
"""The pixels of a patch that is worth a look, and the mean log ratio of edges that decides."""


def survey(frames: Iterable[Array], fps: float) -> Survey:
    """The median of evenly spaced frames, each laid over the first, less whatever only stood there."""
    samples, stride, misses, scene = list[Array](), FIRST_STRIDE, 0, np.zeros(0)
    for number, frame in enumerate(itertools.islice(frames, round(SURVEY_S * fps))):
        if number % stride:
            continue
        planes = np.stack(cv2.split(working_colour(frame)))
        if not samples:
            scene = np.concatenate([planes, np.full_like(planes[:1], FIRST_SPREAD)], dtype=np.float32)
        if (alignment := align(planes, scene, [np.zeros(2)])).mismatch > PLAIN_MATCH:
            alignment = align(planes, scene, [np.zeros(2), _rough_offset(planes[0], scene[0])])
        misses = 0 if alignment.matches else misses + 1
        if misses == MOST_MISSES:
            if number < LEAST_STEADY_S * fps:
                return Survey(fps, camera_moves=True)
            break
        if alignment.matches:
            sample = shifted(planes.astype(np.float32), -alignment.offset)
            alignment.expose(sample, inverse=True)
            samples.append(np.clip(sample + 0.5, 0, 255).astype(np.uint8))
        if len(samples) > MOST_SAMPLES:
            samples, stride = samples[::2], 2 * stride
    if len(samples) < 3:
        return Survey(fps)
    usual = _median(samples)
    errors = (np.abs(sample.astype(np.int16) - usual) for sample in samples)
    spread = _median([luma + 2 * (red + blue) for luma, red, blue in errors])
    # A median is a little below the mean, and a few frames understate it.
    spread = np.minimum(cv2.blur(spread.astype(np.float32), (3, 3)) * 1.2 + 1, 60) * SPREAD_STEPS
    scene, typical = (
        np.concatenate([usual, spread[None].astype(np.uint8)]),
        float(np.median(spread[::4, ::4])),
    )
    for sample in [samples[0], *samples[::-1], *samples[::2]]:
        _uncover(
            scene,
            np.concatenate([sample, np.full_like(sample[:1], typical)]),
            2.5 * (typical / SPREAD_STEPS + NOISE),
        )
    return Survey(fps, scene)


def _uncover(scene: Array, sample: Array, limit: float) -> None:
    """Take from a sample each patch in which it shows what the scene has behind a thing that stays for long.

    Where the two differ, one of them holds an object, and only that one has an edge along the outline.
    """
    luma, red, blue = (cv2.absdiff(one, other) for one, other in zip(scene[:3], sample[:3], strict=True))
    differs = cv2.medianBlur((cv2.addWeighted(luma, 1, cv2.add(red, blue), 2, 0) > limit).view(np.uint8), 3)
    patches = cv2.morphologyEx(differs, cv2.MORPH_CLOSE, _square(5))
    for outline in cv2.findContours(patches, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        if cv2.contourArea(outline) < LEAST_PATCH:
            continue
        x, y, width, height = cv2.boundingRect(outline)
        left, top = max(x - 4, 0), max(y - 4, 0)
        crop, (xs, ys) = np.s_[:, top : y + height + 4, left : x + width + 4], (outline[:, 0] - (left, top)).T
        kept, seen = (
            sum(
                cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _square(3))[ys, xs] * 1.0
                for plane in image[crop][:3]
            )
            for image in (scene, sample)
        )
        if np.mean(np.log((kept + 6) / (seen + 6))) > PLAINER:
            patch = cv2.fillPoly(np.zeros(scene[crop].shape[1:], np.uint8), [outline - (left, top)], (1,))
            np.copyto(scene[crop], sample[crop], where=cv2.dilate(patch, _square(5)) > 0)


def _square(side: int) -> Array:
    return np.ones((side, side), np.uint8)


def _rough_offset(luma: Array, scene: Array) -> Array:
    now, then = (cv2.resize(plane.astype(np.float32), None, None, 0.5, 0.5) for plane in (luma, scene))
    return 2 * np.array(cv2.phaseCorrelate(now, then)[0])


def _median(images: list[Array]) -> Array:
    """By an odd-even sorting network over whole images, which is many times faster than `np.median`."""
    images = list(images)
    for turn in range(len(images)):
        for i in range(turn % 2, len(images) - 1, 2):
            images[i : i + 2] = np.minimum(*images[i : i + 2]), np.maximum(*images[i : i + 2])
    return images[len(images) // 2]
