"""Boxes and points as users and detectors write them. Each function raises `ValueError` with the cause."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from maskshed_stages.core.records import Box, Point

BOX_FORMATS = {
    "xyxy": "x0,y0,x1,y1 in pixels",
    "coco": "x,y,width,height in pixels",
    "megadetector": "x,y,width,height as fractions of the frame",
    "yolo": "the centre's x,y, then width,height, as fractions of the frame",
}
FRACTION_FORMATS = ("megadetector", "yolo")
LARGEST_FRACTION = 1.5
"""Fractions overhang the frame a little. No box in pixels has all its numbers below this."""

_LEAST_INSIDE = 0.25
"""A box with less of itself in the frame was made for frames of another size."""
_NOT = ("not", "no", "false", "outside", "-")


def box_faults(box: Sequence[Any], box_format: str) -> list[tuple[Any, str]]:
    """What can be wrong with a box, whatever the frame, and whether it is. Takes numbers or arrays."""
    a, b, c, d = box
    largest = np.maximum(np.maximum(a, b), np.maximum(c, d))
    large, small = largest > LARGEST_FRACTION, largest <= LARGEST_FRACTION
    if box_format in FRACTION_FORMATS:
        units = large, f"the box is in pixels, but the {box_format} format has fractions of the frame"
    else:
        units = small, "the box is in fractions of the frame; give --box-format megadetector or yolo"
    if box_format == "xyxy":
        return [
            units,
            ((c <= a) | (d <= b), "x1,y1 must lie beyond x0,y0; for x,y,w,h give --box-format coco"),
        ]
    return [units, ((c <= 0) | (d <= 0), "the box's width and height must be above 0")]


def point_fault(x: Any, y: Any) -> tuple[Any, str]:
    return (x > 0) & (x < 1) & (y > 0) & (y < 1), "the point is in fractions of the frame; give pixels"


def parse_box(box: str | Sequence[float], box_format: str = "xyxy") -> Box:
    a, b, c, d = _numbers(_parts(box), 4, f"a box is four numbers, {BOX_FORMATS[box_format]}")
    for wrong, cause in box_faults((a, b, c, d), box_format):
        if wrong:
            raise ValueError(cause)
    return a, b, c, d


def parse_point(point: str | Sequence[Any] | Point) -> Point:
    """`x,y`, or `x,y,not` for a point that is not on the object. A sequence may end in False instead."""
    parts = [point.x, point.y, point.inside] if isinstance(point, Point) else _parts(point)
    inside = True
    if len(parts) == 3 and (word := str(parts[2]).lower()) in (*_NOT, "0", "true", "1"):
        inside, parts = word in ("true", "1"), parts[:2]
    x, y = _numbers(parts, 2, 'a point is X,Y, or X,Y,not for "not this"')
    wrong, cause = point_fault(x, y)
    if wrong:
        raise ValueError(cause)
    return Point(x, y, inside)


def fit_box(box: Box, width: int, height: int, box_format: str = "xyxy") -> Box:
    """The corners in pixels, clipped to the frame."""
    x0, y0, x1, y1 = box
    if box_format in FRACTION_FORMATS:
        x0, y0, x1, y1 = x0 * width, y0 * height, x1 * width, y1 * height
    if box_format == "yolo":
        x0, y0 = x0 - x1 / 2, y0 - y1 / 2
    if box_format != "xyxy":
        x1, y1 = x0 + x1, y0 + y1
    left, top, right, bottom = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
    if right <= left or (right - left) * (bottom - top) < _LEAST_INSIDE * (x1 - x0) * (y1 - y0):
        raise ValueError(f"the box {x0:g},{y0:g},{x1:g},{y1:g} lies outside the {width} x {height} frame")
    # Rounded, so that every format gives the same box for the same pixels.
    return round(float(left), 2), round(float(top), 2), round(float(right), 2), round(float(bottom), 2)


def fit_point(point: Point, width: int, height: int) -> Point:
    if not (0 <= point.x < width and 0 <= point.y < height):
        raise ValueError(f"the point {point.x:g},{point.y:g} lies outside the {width} x {height} frame")
    return point


def _parts(value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.strip("[]() ").replace(",", " ").split()
    try:
        return list(value)
    except TypeError:
        return [value]


def _numbers(parts: list[Any], count: int, form: str) -> list[float]:
    try:
        numbers = [float(part) for part in parts]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise ValueError(form)
    return numbers
