"""Segmenting frames that are already in memory, one at a time, without Ray."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import cv2
import numpy as np
from PIL import Image

from maskshed.errors import UsageError, VideoError, usage_errors
from maskshed.io.limits import MAX_OBJECTS, too_large
from maskshed.prompts.geometry import fit_box, fit_point, parse_box, parse_point
from maskshed.prompts.masks import MaskReader, object_ids
from maskshed.run.engine import Engine, Pass
from maskshed_stages.core.evidence import Absence, Detection, Detections, Evidence, Hint, MaskPrompt, Prompt
from maskshed_stages.core.method import DEFAULT_METHOD, build_method
from maskshed_stages.core.records import Array, Point, Search, Survey
from maskshed_stages.core.rle import paint

_ONLY_OUTSIDE = 'a "not this" point alone marks no object; add a prompt that shows one'


class Tracker:
    """Follows objects through the frames of one shot. It runs the pipeline's stages, and never looks ahead.

    By default it finds moving objects by itself until it gets a prompt, and from then on follows the prompted
    objects alone. `discover=True` keeps finding others, and `discover=False` never finds any. `fps` tells it
    how fast time passes: for how many frames a hidden object is awaited, and how soon the light is learnt.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        settings: Mapping[str, Any] | None = None,
        *,
        discover: bool | None = None,
        min_area: int | None = None,
        fps: float = 25.0,
    ) -> None:
        with usage_errors():
            self._method = build_method(method, settings)
            self._method.fetch()
        if discover and not self._method.can_search:
            raise UsageError(f"the method {method} cannot find objects by itself")
        if not 0 < fps < math.inf:
            raise UsageError(f"fps is a number of frames a second, not {fps!r}")
        self._discover, self._min_area, self._fps = discover, min_area, float(fps)
        self.reset()

    def reset(self) -> None:
        """Forget every object and frame, as at a cut."""
        self.confidence: dict[int, float] = {}
        """For each object of the last frame, hidden ones too: the expected overlap with its true mask."""
        self._size: tuple[int, int] | None = None
        self._masks = MaskReader()
        self._searching = self._method.can_search and self._discover is not False
        self._engine: Engine | None = None

    @property
    def labels(self) -> dict[int, str]:
        """The labels that the current objects' detections came with."""
        return self._engine.filter.manager.labels if self._engine else {}

    def step(
        self,
        frame: Array | Image.Image,
        mask: Any = None,
        *,
        boxes: Mapping[int, Any] | Sequence[Any] = (),
        points: Mapping[int, Any] | Sequence[Any] = (),
        absent: Iterable[int] = (),
        labels: Sequence[str] | None = None,
    ) -> Array:
        """Take the next frame, and return its (H, W) int32 image of object ids, with 0 for the background.

        frame: RGB or grey. One of another size than the first is scaled to that.
        mask: an array, a Pillow image or a path, read by the rules for mask files.
        boxes: `{id: (x0, y0, x1, y1)}`, or a list of a detector's boxes, which are matched to the objects.
        points: `{id: [(x, y), ...]}`, or a list in which each starts an object. `(x, y, False)`: not this.
        absent: the ids of objects that are not in this frame.
        labels: one for each box in a list. A box is only matched to an object of the same label.
        """
        try:
            pixels = self._pixels(frame)
            size = pixels.shape[1], pixels.shape[0]
            prompts = self._prompts(size, mask, boxes, points, absent, labels)
        except (ValueError, VideoError) as error:
            raise UsageError(str(error)) from None
        self._size = size
        stops_searching = bool(prompts) and self._searching and self._discover is None
        self._searching &= not stops_searching
        if stops_searching or not self._engine:
            pass_ = Pass(
                self._method, (size[1], size[0]), Search(self._min_area) if self._searching else None
            )
            self._engine = Engine(
                pass_, Survey(self._fps), self._engine.seeder.behind if self._engine else ()
            )
        segmented = self._engine.step(self._method.prepare(pixels), prompts)
        self.confidence = dict(zip(segmented.patches, segmented.beliefs.confidence.tolist(), strict=True))
        result = np.zeros(pixels.shape[:2], np.int32)
        for object_id, patch in segmented.patches.items():
            paint(result, patch, object_id)
        return result

    def _pixels(self, frame: Array | Image.Image) -> Array:
        """A copy, as callers reuse their buffers."""
        pixels = np.asarray(frame.convert("RGB") if isinstance(frame, Image.Image) else frame)
        if pixels.dtype == np.uint16:
            pixels = (pixels >> 8).astype(np.uint8)
        if pixels.ndim == 2:
            pixels = pixels[..., None]
        if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((1,), (3,), (4,)) or not pixels.size:
            raise ValueError(f"a frame is an (H, W, 3) uint8 RGB array, not {pixels.dtype} of {pixels.shape}")
        if problem := too_large(pixels.shape[1], pixels.shape[0]):
            raise ValueError(f"a frame of {problem}")
        pixels = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3].copy()
        return pixels if self._size in (None, pixels.shape[1::-1]) else cv2.resize(pixels, self._size)

    def _prompts(
        self, size: tuple[int, int], mask: Any, boxes: Any, points: Any, absent: Iterable[int], labels: Any
    ) -> list[Evidence]:
        own = [] if self._searching and self._discover is None else list(self.confidence)
        named: dict[int, Prompt] = {}

        def add(object_id: int, **fields: Any) -> None:
            """A mask outranks a box and points, which come together."""
            if not isinstance(object_id, int | np.integer) or not 0 < object_id < 2**31:
                raise ValueError(f"an object's id is a whole number from 1, not {object_id!r}")
            if isinstance(known := named.get(object_id, Hint(int(object_id))), Hint):
                named[int(object_id)] = replace(known, **fields)

        if mask is not None:
            image = self._masks.read(mask, size)
            shown = object_ids(image)
            if not shown and not own:
                raise ValueError("an empty mask alone marks no object; give a mask that shows one")
            absent = absent if shown else own
            for object_id in shown:
                named[object_id] = MaskPrompt(object_id, image == object_id)
        for object_id, box in boxes.items() if isinstance(boxes, Mapping) else ():
            add(object_id, box=fit_box(parse_box(box), *size))
        if not isinstance(points, Mapping):
            next_id = self._engine.filter.manager.next_id if own and self._engine else 1
            first_free = max([next_id, *(object_id + 1 for object_id in named)])
            points = _numbered(_points(points, size), first_free, list(named) or own)
        for object_id, clicks in points.items():
            clicks = _points(clicks, size)
            if object_id not in (*named, *own) and not any(point.inside for point in clicks):
                raise ValueError(_ONLY_OUTSIDE)
            add(object_id, points=clicks)
        for object_id in absent:
            if object_id in named:
                raise ValueError(f"object {object_id} is both shown and absent")
            if object_id in own:
                named[int(object_id)] = Absence(int(object_id))
        found = _detections(boxes, labels, size)
        if (count := len(named) + len(found)) > MAX_OBJECTS:
            raise ValueError(f"{count:,} prompts are above the limit of {MAX_OBJECTS:,} objects")
        return [*(named[object_id] for object_id in sorted(named)), *[Detections(found)] * bool(found)]


def _as_list(shapes: Any) -> list[Any]:
    """One box or point may stand in place of a list of them."""
    single = isinstance(shapes, Point | str) or (len(shapes) > 0 and isinstance(shapes[0], Real))
    return [shapes] if single else list(shapes)


def _points(points: Any, size: tuple[int, int]) -> tuple[Point, ...]:
    return tuple(fit_point(parse_point(point), *size) for point in _as_list(points))


def _numbered(points: tuple[Point, ...], first_id: int, others: list[int]) -> dict[int, list[Point]]:
    """Each point starts an object. "Not this" holds for those or, with none, for the `others`."""
    outside = [point for point in points if not point.inside]
    inside = (point for point in points if point.inside)
    started = {object_id: [point, *outside] for object_id, point in enumerate(inside, first_id)}
    if outside and not started and not others:
        raise ValueError(_ONLY_OUTSIDE)
    return started or dict.fromkeys(others if outside else (), outside)


def _detections(boxes: Any, labels: Sequence[str] | None, size: tuple[int, int]) -> tuple[Detection, ...]:
    listed = [] if isinstance(boxes, Mapping) else _as_list(boxes)
    if labels is not None and len(labels) != len(listed):
        raise ValueError("labels go with a list of boxes, one for each")
    names = [None] * len(listed) if labels is None else [str(label) for label in labels]
    return tuple(
        Detection(fit_box(parse_box(box), *size), name) for box, name in zip(listed, names, strict=True)
    )
