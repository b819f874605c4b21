"""Asking SAM about one object on one frame, and deciding between its answer and the filter's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from maskshed_stages.core.evidence import Hint, MaskPrompt, TrackEvidence, hint_of
from maskshed_stages.core.metrics import jaccard
from maskshed_stages.core.records import Array, Box, Point
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.picture import Picture, resize
from maskshed_stages.features.window import bounds, hull
from maskshed_stages.models.sam_query import Answer, Query
from maskshed_stages.segmenter.track import DOUBTFUL, Track
from maskshed_stages.tracking.keyframes.memory import SURE, SamMemory
from maskshed_stages.tracking.keyframes.view import View, in_fine_pixels

SURE_FILTER = 0.7
"""A filter this confident is not overruled by an empty answer."""
LEAST_AGREEMENT, GOOD_ANSWER = 0.5, 0.75
"""An answer that overlaps the filter's mask less needs this quality, and must not lie on another object."""
PLAIN_ANSWER = 0.9
"""The quality at which SAM's answer to a click alone is taken."""

Sam = Callable[[Query], Answer]


@dataclass(frozen=True)
class Finding:
    logits: Array | None
    """Over the fine frame. None says that the object cannot be seen."""
    confidence: float


class FrameQueries:
    """One frame's queries."""

    def __init__(self, sam: Sam, picture: Picture, observation: Observation) -> None:
        self._sam, self._picture, self._observation = sam, picture, observation
        self._shape = picture.luma.shape

    def begin(self, track: Track, memory: SamMemory, evidence: TrackEvidence | None) -> Finding | None:
        """Start SAM's memory afresh: from a user's prompt or, with none, from what the filter has found."""
        if isinstance(evidence, MaskPrompt):
            return self._teach(memory, resize(evidence.mask.astype(np.float32), *self._shape), 1.0)
        prompt = hint_of(evidence)
        expected, believed = self._painted(track.belief.whole(self._observation.grid)), self.box_of(track)
        box, points = self._in_fine_pixels(prompt) if prompt else (believed, ())
        view = View.around(hull(box or believed, *((p.x, p.y, p.x, p.y) for p in points)), self._shape)
        memories = memory.memories[:0] if box else memory.memories
        query = Query(self._image, expected, memories, box=box, points=points)
        logits, answer = self._ask(memory, view, query)
        if believed and not (box or len(memories)) and track.confidence >= DOUBTFUL:
            # To a click SAM often answers with a shirt or a wheel. The filter has seen what moves with that.
            whole = (logits[expected > 0.5] > 0).sum() >= LEAST_AGREEMENT * (expected > 0.5).sum()
            if not (whole and answer.quality >= PLAIN_ANSWER):
                logits, answer = self._ask(memory, view, replace(query, box=believed))
        agrees = jaccard(logits > 0, expected > 0.5) >= LEAST_AGREEMENT
        surer = prompt and answer.quality >= min(track.confidence, GOOD_ANSWER)
        heeded = all((logits[int(p.y), int(p.x)] > 0) == p.inside for p in points)
        if (logits > 0).any() and heeded and (agrees or surer):
            memory.memorise(answer.memory, afresh=True)
            return Finding(logits, answer.quality)
        return self._teach(memory, expected, track.confidence)

    def follow(self, track: Track, memory: SamMemory, rivals: Array) -> Finding | None:
        """None leaves the filter's belief as it is."""
        expected = self._painted(track.belief.whole(self._observation.grid))
        unsure = track.hidden or track.confidence < SURE_FILTER
        view = View.around(
            None if memory.lost and unsure else memory.widened(self.box_of(track)), self._shape
        )
        logits, answer = self._ask(memory, view, Query(self._image, expected, memory.memories))
        present = answer.present and bool((logits > 0).any())
        agrees = jaccard(logits > 0, expected > 0.5) >= LEAST_AGREEMENT
        taken = present and self._painted(rivals)[logits > 0].mean() > 0.5
        memory.lost = not (present and (agrees or (answer.quality >= GOOD_ANSWER and not taken)))
        if not memory.lost:
            memory.memorise(answer.memory, afresh=False)
            return Finding(logits, answer.quality)
        return Finding(None, 1 - track.confidence) if unsure and not present else None

    def box_of(self, track: Track) -> Box | None:
        box = None if track.hidden else track.belief.box(0.3)
        return box and in_fine_pixels(box)

    def _in_fine_pixels(self, prompt: Hint) -> tuple[Box | None, tuple[Point, ...]]:
        down, across = np.divide(self._shape, self._observation.frame_shape).tolist()
        box = prompt.box and tuple(np.multiply(prompt.box, (across, down) * 2).tolist())
        return box, tuple(replace(p, x=p.x * across, y=p.y * down) for p in prompt.points)

    @cached_property
    def _image(self) -> Array:
        return self._picture.rgb(*self._shape)

    def _painted(self, belief: Array) -> Array:
        return cv2.resize(belief.ravel()[self._observation.regions], self._shape[::-1])

    def _teach(self, memory: SamMemory, mask: Array, confidence: float) -> Finding | None:
        if not (box := bounds(mask > 0.5)):
            memory.memories = memory.memories[:0]
            return None
        query = Query(self._image, mask, memory.memories[:0], given=True)
        memory.memorise(_asked(self._sam, View.around(box, self._shape), query).memory, afresh=True)
        return Finding(SURE * (2 * mask - 1), confidence)

    def _ask(self, memory: SamMemory, view: View, query: Query) -> tuple[Array, Answer]:
        """If the view cuts the answer short, it is asked again in a wider one, on credit."""
        for again in (False, True):
            memory.pay(again)
            answer = _asked(self._sam, view, query)
            logits = view.paste(answer.logits, self._shape, -SURE)
            if not (answer.present and memory.credit > -1 and view.cuts(logits > 0)):
                break
            view = View.around(view.box, self._shape)
        return logits, answer


def _asked(sam: Sam, view: View, query: Query) -> Answer:
    """Puts a query about the whole fine frame as one about a view."""
    box = query.box and (*view.place(*query.box[:2]), *view.place(*query.box[2:]))
    points = tuple(Point(*view.place(p.x, p.y), p.inside) for p in query.points)
    viewed = replace(
        query, image=view.of(query.image), expected=view.of(query.expected), box=box, points=points
    )
    return sam(viewed)
