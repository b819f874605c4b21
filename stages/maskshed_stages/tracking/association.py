"""Giving ids to detections: each box matches a live object or starts one, and unconfirmed objects end."""

import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from maskshed_stages.core.method import Filter, Method
from maskshed_stages.core.records import Array, Beliefs, Keyframe, Prompt, Search, State

LEAST_OVERLAP = 0.2
REACH = 1.0
"""With too little overlap, a box still matches if its centre is within this many diagonals."""
LARGEST_GROWTH = 2.5
"""And if the two diagonals differ by less than this factor."""
TAKEOVER_OVERLAP = 0.3
MISSED_ROUNDS = 2
"""An object ends when the detector misses it this often in a row. While it is hidden, a miss counts half."""
LEAST_PATIENCE = 12
"""In frames. A detector that runs on every frame flickers for longer than two."""

_GAPS_KEPT = 5
_STATE_KEY = "association"


@dataclass(frozen=True)
class Detection(Prompt):
    """A prompt that was matched to an object, as a backward pass replays it.

    A detector's box keeps its object alive for a while only.
    """

    replaces: int | None = None
    """Set on a user's prompt that gave its own id to a detected or discovered object: the id until then."""


@dataclass(frozen=True)
class Renamed(Beliefs):
    """A backward pass's beliefs, where the forward pass knew some objects by other ids."""

    ids_now: Mapping[int, int] = field(default_factory=dict)


@dataclass
class _Track:
    found: bool = False
    """This pass detected or discovered it, and no user has named it."""
    may_end: bool = False
    label: str | None = None
    expected: list[float] | None = None
    """Where the filter last saw the object, moved on by a frame."""
    hidden: bool = False
    detected: list[float] | None = None
    """The last detection."""
    missed_frames: float = 0
    missed_rounds: float = 0


@dataclass
class _Memory:
    next_id: int
    frame: int = 0
    rounds: list[int] = field(default_factory=list)
    """The last few frames that had detections."""
    renamed: list[tuple[int, int]] = field(default_factory=list)
    """The former and the present id of each object that replayed prompts have taken over."""


class Associator(Filter):
    """A method's filter that also takes prompts with no id. Ids below `first_id` are left to the user."""

    def __init__(
        self, method: Method, search: Search | None = None, first_id: int = 1, state: State | None = None
    ) -> None:
        self.named: list[Prompt] = []
        """The prompts of the last step, each with an id."""
        self._first_id = first_id
        self._memory, self._tracks = _Memory(first_id), dict[int, _Track]()
        if state is not None:
            state = dict(state)
            memory, tracks = json.loads(state.pop(_STATE_KEY).tobytes())
            self._memory = _Memory(**memory)
            self._tracks = {int(object_id): _Track(**track) for object_id, track in tracks.items()}
        self._filter = method.start(search, state)

    @property
    def labels(self) -> dict[int, str]:
        return {object_id: track.label for object_id, track in self._tracks.items() if track.label}

    @property
    def next_id(self) -> int:
        """Above every id so far."""
        return self._memory.next_id

    def step(self, observation: Any, prompts: Sequence[Prompt] = ()) -> Beliefs:
        self.named = self._under_present_ids([prompt for prompt in prompts if prompt.object_id is not None])
        self._reserve([prompt.object_id or 0 for prompt in self.named])
        self._take_over()
        if detections := [prompt for prompt in prompts if prompt.object_id is None]:
            self.named += self._identify(detections)
        self._count_misses(is_round=bool(detections) or any(map(_is_detected, self.named)))
        for prompt in self.named:
            self._confirm(prompt)
        for object_id in [object_id for object_id, track in self._tracks.items() if self._has_ended(track)]:
            self.retire(object_id)
        beliefs = self._filter.step(observation, self.named)
        self._follow(beliefs)
        renamed = self._memory.renamed
        return Renamed(**vars(beliefs), ids_now=dict(renamed)) if renamed else beliefs

    def retire(self, object_id: int) -> None:
        self._tracks.pop(object_id, None)
        self._filter.retire(object_id)

    def save(self) -> State:
        tracks = {object_id: asdict(track) for object_id, track in self._tracks.items()}
        text = json.dumps([asdict(self._memory), tracks])
        return self._filter.save() | {_STATE_KEY: np.frombuffer(text.encode(), np.uint8)}

    def _reserve(self, ids: list[int]) -> None:
        self._memory.next_id = max(self._memory.next_id, max(ids, default=0) + 1)

    def _under_present_ids(self, prompts: list[Prompt]) -> list[Prompt]:
        renamed = self._memory.renamed
        renamed += [
            (p.replaces, p.object_id or 0) for p in prompts if isinstance(p, Detection) and p.replaces
        ]
        now = dict(renamed)
        return [replace(p, object_id=now[p.object_id]) if p.object_id in now else p for p in prompts]

    def _take_over(self) -> None:
        """A new id on the mask or box of an object that was found corrects it, and starts no second one."""
        for position, prompt in enumerate(self.named):
            if prompt.object_id in self._tracks or not any(track.found for track in self._tracks.values()):
                continue
            overlaps = {
                object_id: _affinity(np.array([box]), np.array(track.expected))[0]
                for box in filter(None, [_box_of(prompt)])
                for object_id, track in self._tracks.items()
                if track.found and track.expected and not track.hidden
            }
            if max(overlaps.values(), default=0) >= TAKEOVER_OVERLAP:
                former = max(overlaps, key=overlaps.__getitem__)
                label = prompt.label or self._tracks[former].label
                self.named[position] = Detection(**vars(replace(prompt, label=label)), replaces=former)
                self.retire(former)

    def _identify(self, detections: list[Prompt]) -> list[Prompt]:
        """A detection of an object that the user names on this frame is dropped."""
        tracks = dict(self._tracks)
        for prompt in self.named:
            assert prompt.object_id is not None
            known = tracks.pop(prompt.object_id, _Track())
            if box := _box_of(prompt) or (None if prompt.absent else known.expected):
                tracks[prompt.object_id] = _Track(label=prompt.label or known.label, expected=box)
        matches = _match(detections, tracks)
        spoken_for = {prompt.object_id for prompt in self.named}
        named: list[Prompt] = []
        for position, detection in enumerate(detections):
            object_id = matches.get(position, self.next_id)
            if position not in matches:
                self._tracks[object_id] = _Track(found=True, may_end=True)
                self._reserve([object_id])
            if object_id not in spoken_for:
                named.append(Detection(**vars(replace(detection, object_id=object_id))))
        return named

    def _count_misses(self, is_round: bool) -> None:
        memory = self._memory
        memory.frame += 1
        if is_round:
            memory.rounds = [*memory.rounds[-_GAPS_KEPT:], memory.frame]
        for track in self._tracks.values():
            weight = 0.5 if track.hidden else 1
            track.missed_frames += weight
            track.missed_rounds += weight * is_round

    def _confirm(self, prompt: Prompt) -> None:
        assert prompt.object_id is not None
        track = self._tracks.setdefault(prompt.object_id, _Track(may_end=prompt.object_id >= self._first_id))
        if not (_is_detected(prompt) or isinstance(prompt, Keyframe)):
            track.found = track.may_end = False
        track.label = track.label or prompt.label
        track.detected = list(prompt.box) if prompt.box else None
        track.missed_frames = track.missed_rounds = 0

    def _has_ended(self, track: _Track) -> bool:
        """Frames on which the detector found nothing leave no trace, so its pace tells when it ran."""
        rounds = self._memory.rounds
        if not track.may_end or track.missed_frames < LEAST_PATIENCE or len(rounds) < 2:
            return False
        pace = statistics.median(np.diff(rounds).tolist())
        return track.missed_rounds >= MISSED_ROUNDS or track.missed_frames > (MISSED_ROUNDS + 0.5) * pace

    def _follow(self, beliefs: Beliefs) -> None:
        ids = beliefs.object_ids.tolist()
        self._reserve(ids)
        self._tracks = {object_id: self._tracks.get(object_id) or _Track(found=True) for object_id in ids}
        for track, box, motion in zip(
            self._tracks.values(), beliefs.boxes.tolist(), beliefs.motion.tolist(), strict=True
        ):
            track.hidden = bool(np.isnan(box[0]))
            if not track.hidden:
                shift = [0, 0] if np.isnan(motion[0]) else motion
                track.expected = [side + step for side, step in zip(box, 2 * shift, strict=True)]


def _is_detected(prompt: Prompt) -> bool:
    return isinstance(prompt, Detection) and prompt.replaces is None


def _box_of(prompt: Prompt) -> list[float] | None:
    if prompt.mask is None or prompt.estimated:
        return list(prompt.box) if prompt.box else None
    x, y, width, height = cv2.boundingRect(prompt.mask.astype(np.uint8))
    return [x, y, x + width, y + height]


def _match(detections: list[Prompt], tracks: dict[int, _Track]) -> dict[int, int]:
    """The object of each detection that has one, by the detection's position in the list."""
    from scipy.optimize import linear_sum_assignment  # A slow import, which only detections need.

    boxes = np.array([detection.box for detection in detections], float)
    scores = np.zeros((len(detections), len(tracks)))
    for column, track in enumerate(tracks.values()):
        if track.expected:
            scores[:, column] = _affinity(boxes, np.array(track.expected))
        if track.detected:
            # The filter may have lost the object, or let it wander.
            scores[:, column] += _affinity(boxes, np.array(track.detected)) / 4
        scores[:, column] *= [not (d.label and track.label) or d.label == track.label for d in detections]
    ids = list(tracks)
    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return {int(row): ids[column] for row, column in pairs if scores[row, column] > 0}


def _affinity(boxes: Array, box: Array) -> Array:
    """The overlap of each of `boxes` with `box`, a little for being near and alike, or else 0."""
    sizes, size = boxes[:, 2:] - boxes[:, :2], box[2:] - box[:2]
    shared = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(axis=1)
    overlap = shared / np.maximum(sizes.prod(axis=1) + size.prod() - shared, 1e-6)
    diagonals, diagonal = np.hypot(*sizes.T), np.hypot(*size)
    longer, shorter = np.maximum(diagonals, diagonal), np.minimum(diagonals, diagonal)
    distance = np.hypot(*(boxes[:, :2] + sizes / 2 - box[:2] - size / 2).T)
    nearness = (1 - distance / (REACH * longer)).clip(0) * (longer < LARGEST_GROWTH * shorter)
    return np.where(overlap >= LEAST_OVERLAP, overlap, LEAST_OVERLAP * nearness)
