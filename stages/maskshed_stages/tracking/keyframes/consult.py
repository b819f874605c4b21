"""Asking SAM about one object on one frame, and deciding between its answer and the filter's."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from maskshed_stages.core.records import Array, Box, Point, Prompt
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.picture import Picture, resize
from maskshed_stages.features.window import bounds
from maskshed_stages.models.sam_query import Answer, Question
from maskshed_stages.models.weights import Weights
from maskshed_stages.segmenter.subject import DOUBTFUL, Subject
from maskshed_stages.tracking.keyframes.view import View, hull, in_fine_pixels
from maskshed_stages.tracking.keyframes.witness import SURE, Witness

SURE_FILTER = 0.7
"""A filter this confident is not overruled by an empty answer."""
LEAST_AGREEMENT, GOOD_ANSWER = 0.5, 0.75
"""An answer that overlaps the filter's mask less needs this quality, and must not lie on another object."""
PLAIN_ANSWER = 0.9
"""The quality at which SAM's answer to a click alone is taken."""


@dataclass(frozen=True)
class Finding:
    logits: Array | None
    """Over the fine frame. None says that the object cannot be seen."""
    confidence: float

    @property
    def mask(self) -> Array | None:
        return None if self.logits is None else self.logits > 0


class Consultation:
    """One frame's questions."""

    def __init__(self, weights: Weights, picture: Picture, seen: Observation) -> None:
        self._weights, self._picture, self._seen = weights, picture, seen
        self._shape = picture.luma.shape

    def begin(self, subject: Subject, witness: Witness, prompt: Prompt | None) -> Finding | None:
        """Start SAM's memory afresh: from a user's prompt or, with none, from what the filter has found."""
        if prompt and prompt.mask is not None and not prompt.estimated:
            return self._teach(witness, resize(prompt.mask.astype(np.float32), *self._shape), 1.0)
        expected, believed = self._painted(subject.belief), self.box_of(subject)
        box, points = self._in_fine_pixels(prompt) if prompt else (believed, ())
        view = View.around(hull(box or believed, *((p.x, p.y, p.x, p.y) for p in points)), self._shape)
        memories = witness.memories[:0] if box else witness.memories
        question = Question(self._image, expected, memories, box=box, points=points)
        logits, answer = self._ask(witness, view, question)
        if believed and not (box or len(memories)) and subject.confidence >= DOUBTFUL:
            # To a click SAM often answers with a shirt or a wheel. The filter has seen what moves with that.
            whole = (logits[expected > 0.5] > 0).sum() >= LEAST_AGREEMENT * (expected > 0.5).sum()
            if not (whole and answer.quality >= PLAIN_ANSWER):
                logits, answer = self._ask(witness, view, replace(question, box=believed))
        agrees = _overlap(logits > 0, expected > 0.5) >= LEAST_AGREEMENT
        surer = prompt and answer.quality >= min(subject.confidence, GOOD_ANSWER)
        heeded = all((logits[int(p.y), int(p.x)] > 0) == p.inside for p in points)
        if (logits > 0).any() and heeded and (agrees or surer):
            witness.memorise(answer.memory, afresh=True)
            return Finding(logits, answer.quality)
        return self._teach(witness, expected, subject.confidence)

    def follow(self, subject: Subject, witness: Witness, rivals: Array) -> Finding | None:
        """None leaves the filter's belief as it is."""
        expected = self._painted(subject.belief)
        unsure = subject.hidden or subject.confidence < SURE_FILTER
        view = View.around(
            None if witness.lost and unsure else witness.widened(self.box_of(subject)), self._shape
        )
        logits, answer = self._ask(witness, view, Question(self._image, expected, witness.memories))
        present = answer.present and bool((logits > 0).any())
        agrees = _overlap(logits > 0, expected > 0.5) >= LEAST_AGREEMENT
        taken = present and self._painted(rivals)[logits > 0].mean() > 0.5
        witness.lost = not (present and (agrees or (answer.quality >= GOOD_ANSWER and not taken)))
        if not witness.lost:
            witness.memorise(answer.memory, afresh=False)
            return Finding(logits, answer.quality)
        return Finding(None, 1 - subject.confidence) if unsure and not present else None

    def box_of(self, subject: Subject) -> Box | None:
        box = None if subject.hidden else bounds(subject.belief > 0.3)
        return box and in_fine_pixels(box)

    def _in_fine_pixels(self, prompt: Prompt) -> tuple[Box | None, tuple[Point, ...]]:
        down, across = np.divide(self._shape, self._seen.frame_shape).tolist()
        box = prompt.box and tuple(np.multiply(prompt.box, (across, down) * 2).tolist())
        return box, tuple(replace(p, x=p.x * across, y=p.y * down) for p in prompt.points)

    @cached_property
    def _image(self) -> Array:
        return self._picture.rgb(*self._shape)

    def _painted(self, belief: Array) -> Array:
        return cv2.resize(belief.ravel()[self._seen.regions], self._shape[::-1])

    def _teach(self, witness: Witness, mask: Array, confidence: float) -> Finding | None:
        if not (box := bounds(mask > 0.5)):
            witness.memories = witness.memories[:0]
            return None
        question = Question(self._image, mask, witness.memories[:0], given=True)
        witness.memorise(_asked(self._weights, View.around(box, self._shape), question).memory, afresh=True)
        return Finding(SURE * (2 * mask - 1), confidence)

    def _ask(self, witness: Witness, view: View, question: Question) -> tuple[Array, Answer]:
        """If the view cuts the answer short, it is asked again in a wider one, on credit."""
        for again in (False, True):
            witness.pay(again)
            answer = _asked(self._weights, view, question)
            logits = view.paste(answer.logits, self._shape, -SURE)
            if not (answer.present and witness.credit > -1 and view.cuts(logits > 0)):
                break
            view = View.around(view.box, self._shape)
        return logits, answer


def _asked(weights: Weights, view: View, question: Question) -> Answer:
    """Puts a question about the whole fine frame as one about a view."""
    from maskshed_stages.models import sam

    box = question.box and (*view.place(*question.box[:2]), *view.place(*question.box[2:]))
    points = tuple(Point(*view.place(p.x, p.y), p.inside) for p in question.points)
    viewed = replace(
        question, image=view.of(question.image), expected=view.of(question.expected), box=box, points=points
    )
    return sam.ask(weights, viewed)


def _overlap(first: Array, second: Array) -> float:
    return float((first & second).sum() / ((first | second).sum() + 1))
