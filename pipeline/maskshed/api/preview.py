"""A picture of one frame, with a coordinate grid and the masks that its prompts would give."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
from PIL import Image, ImageDraw, ImageFont

from maskshed.exports.drawing import colour_of, draw
from maskshed.prompts.prompt_set import Given, resolve
from maskshed.run.engine import Engine, Pass, lead_in
from maskshed.video.opening import Video
from maskshed.video.shots import read_marked
from maskshed_stages.core.evidence import Evidence, Hint, hint_of
from maskshed_stages.core.method import Method
from maskshed_stages.core.records import Array, Patch

_LEAST_SIDE = 600
"""Smaller frames are enlarged by a whole factor, so that the grid's numbers fit."""
_MOST_LINES = 12
_GRID = (255, 255, 255, 110)


@dataclass(frozen=True)
class Preview:
    frame: Array
    prompts: Sequence[Evidence]
    patches: dict[int, Patch]

    def picture(self) -> Image.Image:
        height, width = self.frame.shape[:2]
        zoom = -(-_LEAST_SIDE // max(height, width))
        enlarged: list[tuple[int, str | None, Patch]] = [
            (object_id, None, Patch(zoom * p.x0, zoom * p.y0, p.mask.repeat(zoom, 0).repeat(zoom, 1)))
            for object_id, p in self.patches.items()
        ]
        image = Image.fromarray(draw(cv2.resize(self.frame, (zoom * width, zoom * height)), enlarged))
        pen, unit = ImageDraw.Draw(image, "RGBA"), max(max(image.size) // _LEAST_SIDE, 1)
        _draw_grid(pen, width, height, zoom, unit)
        for prompt in filter(None, map(hint_of, self.prompts)):
            _draw_prompt(pen, prompt, zoom, unit)
        return image


def preview(video: Video, number: int, given: Given, method: Method) -> Preview:
    """What a run stores for this frame, when these are its only prompts."""
    if not given:
        return Preview(next(video.read(number)), (), {})
    prompts = resolve(given, video, range(number, number + 1)).at(number)
    behind, frame, ahead = _within_shot(video, number, lead_in(method))
    survey = method.survey(video.read(number), float(video.fps))
    engine = Engine(Pass(method, frame.shape[:2]), survey, map(method.prepare, behind))
    segmented = engine.step(method.prepare(frame), prompts, map(method.prepare, ahead))
    return Preview(frame, prompts, segmented.patches)


def _within_shot(video: Video, number: int, reach: int) -> tuple[list[Array], Array, list[Array]]:
    """A frame, between up to `reach` frames of its shot on either side."""
    frames, first = list[Array](), max(number - reach, 0)
    for at, frame, starts_shot, _ in itertools.islice(read_marked(video, first), number + reach + 1 - first):
        if starts_shot and at > number:
            break
        if starts_shot:
            frames, first = [], at
        frames.append(frame)
    return frames[: number - first], frames[number - first], frames[number - first + 1 :]


def _draw_grid(pen: ImageDraw.ImageDraw, width: int, height: int, zoom: int, unit: int) -> None:
    round_steps = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    step = next(step for step in round_steps if step * _MOST_LINES >= max(width, height))
    style = {"font": ImageFont.load_default(13 * unit), "stroke_width": unit, "stroke_fill": "black"}
    for x in range(step, width, step):
        pen.line([zoom * x, 0, zoom * x, zoom * height], _GRID, unit)
        pen.text((zoom * x, 2 * unit), str(x), "white", anchor="mt", **style)  # type: ignore[arg-type]
    for y in range(step, height, step):
        pen.line([0, zoom * y, zoom * width, zoom * y], _GRID, unit)
        pen.text((2 * unit, zoom * y), str(y), "white", anchor="lm", **style)  # type: ignore[arg-type]


def _draw_prompt(pen: ImageDraw.ImageDraw, prompt: Hint, zoom: int, unit: int) -> None:
    colour = colour_of(prompt.object_id)
    if prompt.box:
        pen.rectangle([zoom * side for side in prompt.box], outline=colour, width=unit)
    for point in prompt.points:
        x, y = zoom * point.x, zoom * point.y
        pen.circle((x, y), 5 * unit, colour if point.inside else "black", "white", unit)
        if not point.inside:
            pen.line([x - 3 * unit, y, x + 3 * unit, y], "white", 2 * unit)
