"""Masks drawn over a picture."""

import colorsys
import functools
from collections.abc import Iterable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from maskshed.store.selection import Mask
from maskshed_stages.core.records import Array, Patch

Colour = tuple[int, int, int]

TINT = 0.4
_GOLDEN_TURN = 0.618034
"""Hues this far apart never repeat, and neighbouring ids differ most."""
_LINE_PIXELS = 400
"""Outlines are one pixel thick for each so many on the frame's short side."""


@functools.cache
def colour_of(object_id: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb((object_id * _GOLDEN_TURN + 0.3) % 1, 0.85, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_masks(picture: Array, masks: Iterable[Mask]) -> Array:
    named = [(mask.object_id, mask.label, mask.patch()) for mask in masks]
    return draw(picture, named) if named else picture


def draw(picture: Array, objects: list[tuple[int, str | None, Patch]]) -> Array:
    """A copy of the RGB picture, with each (id, label, patch) tinted, outlined and named."""
    canvas = picture.copy()
    line = max(round(min(canvas.shape[:2]) / _LINE_PIXELS), 1)
    visible = [entry for entry in objects if entry[2].mask.any()]
    for object_id, _, patch in visible:
        colour, mask = colour_of(object_id), np.ascontiguousarray(patch.mask).view(np.uint8)
        area = canvas[patch.y0 : patch.y0 + mask.shape[0], patch.x0 : patch.x0 + mask.shape[1]]
        blend = np.hstack([(1 - TINT) * np.eye(3), TINT * np.array(colour)[:, None]])
        cv2.copyTo(cv2.transform(area, blend), mask, area)
        outlines, _ = cv2.findContours(
            mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(patch.x0, patch.y0)
        )
        cv2.drawContours(canvas, outlines, -1, colour, line)
    for object_id, label, patch in visible:
        tag = _tag(
            f"{object_id} {label or ''}".strip(), colour_of(object_id), max(min(canvas.shape[:2]) // 32, 10)
        )
        tag = tag[: canvas.shape[0], : canvas.shape[1]]
        height, width = tag.shape[:2]
        x = patch.x0 + (patch.mask.shape[1] - width) // 2
        x, y = max(min(x, canvas.shape[1] - width), 0), max(patch.y0 - height - line, 0)
        canvas[y : y + height, x : x + width] = tag
    return canvas


@functools.lru_cache(maxsize=256)
def _tag(text: str, colour: Colour, size: int) -> Array:
    font, margin = ImageFont.load_default(size), size // 4
    text = " ".join(text.split())
    image = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, size + margin), colour)
    ImageDraw.Draw(image).text((margin, image.height / 2), text, "black", font, anchor="lm")
    return np.asarray(image)
