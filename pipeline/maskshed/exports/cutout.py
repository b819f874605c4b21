"""Each object alone on a transparent frame: `VIDEO/shot-0-object-1/00000.png`, or one ProRes 4444 file."""

import contextlib

import cv2
import numpy as np
from PIL import Image

from maskshed.exports.base import Exporter, contained
from maskshed.exports.movie import PRORES_4444, Movie, Timeline, open_movie
from maskshed.exports.pictures import with_pictures
from maskshed.store.selection import ChosenVideo, Mask
from maskshed_stages.core.records import Array
from maskshed_stages.core.rle import paint

FEATHER = 1 / 600
"""The edge's blur, as a share of the frame's short side: 0.8 pixels at 480p."""
LEAST_FEATHER = 0.7


class Cutout(Exporter):
    takes = ("prores",)

    def write(self, video: ChosenVideo) -> None:
        if self.options.prores:
            return self._write_movies(video)
        for frame, picture in with_pictures((frame for frame in video.frames if frame.masks), video.source):
            for mask in frame.masks:
                path = self.path(f"{_name(video, mask.key)}/{video.frame_name(frame.number)}.png")
                Image.fromarray(cut_out(picture, mask)).save(path, compress_level=1)

    def _write_movies(self, video: ChosenVideo) -> None:
        source = video.source
        waiting = sorted(video.objects.items(), key=lambda item: -item[1].start)
        movies: dict[tuple[int, int], tuple[Movie, contextlib.ExitStack]] = {}
        pictures = source.read(video.span.start, video.span.stop)
        with contextlib.ExitStack() as all_open:
            for (number, masks), picture in zip(video.on(video.span), pictures, strict=True):
                while waiting and waiting[-1][1].start == number:
                    key, span = waiting.pop()
                    path = self.path(f"{_name(video, key)}-from-{span.start:05d}.mov")
                    stack = all_open.enter_context(contextlib.ExitStack())
                    opening = open_movie(path, PRORES_4444, Timeline.of(source, span), source.uri)
                    movies[key] = stack.enter_context(opening), stack
                visible = {mask.key: mask for mask in masks or ()}
                for key, (movie, stack) in list(movies.items()):
                    movie.write(cut_out(picture, visible.get(key)))
                    if number == video.objects[key][-1]:
                        stack.close()
                        del movies[key]


def cut_out(picture: Array, mask: Mask | None) -> Array:
    """RGBA with straight alpha. Nothing of the picture is kept where it is fully transparent."""
    result = np.zeros((*picture.shape[:2], 4), np.uint8)
    if mask is not None:
        blur = max(FEATHER * min(picture.shape[:2]), LEAST_FEATHER)
        reach = int(4 * blur) + 1
        near = np.s_[max(mask.y0 - reach, 0) : mask.y1 + reach, max(mask.x0 - reach, 0) : mask.x1 + reach]
        solid = np.zeros(picture.shape[:2], np.uint8)
        paint(solid, mask.patch(), 255)
        alpha = cv2.GaussianBlur(solid[near], (0, 0), blur)
        cv2.copyTo(np.dstack([picture[near], alpha]), alpha, result[near])
    return result


def _name(video: ChosenVideo, key: tuple[int, int]) -> str:
    return f"{contained(video.name)}/shot-{key[0]}-object-{key[1]}"
