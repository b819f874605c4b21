"""The life cycle of every method's tracks: which get ids, which are taken over by a user, and which end.

A filter says where each object is, and whether it can be seen. The manager says whether it still exists.
"""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum

import numpy as np

from maskshed_stages.core.evidence import (
    Absence,
    Agreement,
    Detection,
    Detections,
    Evidence,
    Hint,
    MaskPrompt,
    Match,
    Seed,
    Takeover,
    TrackEvidence,
    hint_of,
)
from maskshed_stages.core.method import Method, Observation
from maskshed_stages.core.records import CERTAIN, Beliefs, Box, Search, State, Survey
from maskshed_stages.features.window import bounds
from maskshed_stages.tracking.association import Expected, affinity, match
from maskshed_stages.tracking.rules import Rules

TAKEOVER_OVERLAP = 0.3
MISSED_ROUNDS = 2
"""An object ends when the detector misses it this often in a row. While it is hidden, a miss counts half."""
ROUNDS_KEPT = 6
LEAST_CONFIDENCE = 0.3
"""Below this, a discovered object counts as missed although it has a mask."""
RECOVERY = 3
"""Missed frames that one sighting makes up for. Stray glimpses keep no object alive."""
AT_EDGE = 0.25
"""A box is at the frame's edge if it is within this share of its own size."""

_STATE_KEY = "lives"


class Origin(StrEnum):
    PROMPTED = "prompted"
    """A user named it. It lasts as long as its shot, hidden or not."""
    DETECTED = "detected"
    """It ends when the detector stops confirming it."""
    DISCOVERED = "discovered"
    """It ends when it leaves the frame, or stays hidden."""
    RETRACED = "retraced"
    """A backward pass follows a discovered object to where it came from."""


@dataclass
class Life:
    origin: Origin
    label: str | None = None
    score: float | None = None
    """That of its best detection."""
    expected: Box | None = None
    """Where the filter last saw it, moved on by a frame."""
    detected: Box | None = None
    hidden: bool = False
    missed_frames: float = 0
    missed_rounds: float = 0
    frames_left: int = 0
    """For which it is still retraced."""


@dataclass
class _Memory:
    next_id: int
    frame: int = 0
    rounds: list[int] = field(default_factory=list)
    """The last few frames that the detector looked at."""
    renamed: list[tuple[int, int]] = field(default_factory=list)
    """The former and the present id of each object that replayed prompts have taken over."""


class TrackManager:
    """Drives a method's filter through one pass. Ids below `first_id` are left to the user."""

    def __init__(
        self,
        method: Method,
        survey: Survey,
        search: Search | None = None,
        first_id: int = 1,
        backward: bool = False,
        state: State | None = None,
    ) -> None:
        self.named: list[Evidence] = []
        """The last step's evidence as a backward pass replays it, with ids for the detections."""
        self._rules, self._first_id, self._backward = Rules(survey.fps), first_id, backward
        self._memory, self.lives = _Memory(first_id), dict[int, Life]()
        if state is not None:
            state = dict(state)
            memory, lives = json.loads(state.pop(_STATE_KEY).tobytes())
            self._memory = _Memory(**memory)
            self.lives = {
                int(i): Life(**life | {"origin": Origin(life["origin"])}) for i, life in lives.items()
            }
        self._filter = method.start(search, state, survey)

    @property
    def labels(self) -> dict[int, str]:
        return {object_id: life.label for object_id, life in self.lives.items() if life.label}

    @property
    def next_id(self) -> int:
        """Above every id so far."""
        return self._memory.next_id

    def save(self) -> State:
        text = json.dumps([asdict(self._memory), {i: asdict(life) for i, life in self.lives.items()}])
        return self._filter.save() | {_STATE_KEY: np.frombuffer(text.encode(), np.uint8)}

    def step(
        self, observation: Observation, frame_shape: tuple[int, int], evidence: Sequence[Evidence] = ()
    ) -> Beliefs:
        """Of several pieces of evidence on one object, the filter gets the last."""
        rounds = [each for each in evidence if isinstance(each, Detections)]
        named = self._under_present_ids([each for each in evidence if not isinstance(each, Detections)])
        self._reserve([each.object_id for each in named])
        takeovers = [] if self._backward else self._take_over(named)
        named += self._identify([found for each in rounds for found in each.found], named)
        self.named = [*takeovers, *named, *[Detections()] * bool(rounds)]
        self._count_misses(is_round=bool(rounds))
        chosen = {each.object_id: each for each in named if self._applies(each)}
        clicks = [h for h in map(hint_of, chosen.values()) if h and not h.box and h.object_id in self.lives]
        for each in named:
            if each.object_id in chosen:
                self._confirm(each)
        for object_id in [i for i, life in self.lives.items() if self._has_ended(life, frame_shape)]:
            self._retire(object_id)
        beliefs = self._filter.step(observation, [e for e in chosen.values() if not isinstance(e, Agreement)])
        self._follow(beliefs)
        handovers = *(_outcome(hint, beliefs, observation) for hint in clicks), *beliefs.handovers
        return replace(beliefs, handovers=handovers, renamed=dict(self._memory.renamed))

    def _retire(self, object_id: int) -> None:
        del self.lives[object_id]
        self._filter.retire(object_id)

    def _reserve(self, ids: list[int]) -> None:
        self._memory.next_id = max(self._memory.next_id, max(ids, default=0) + 1)

    def _applies(self, evidence: TrackEvidence | Agreement) -> bool:
        """ "Not this" starts no object, and nor does a click that the other pass agreed with."""
        if isinstance(evidence, Agreement):
            return evidence.object_id not in self.lives
        return not isinstance(evidence, Hint) or evidence.shows_object or evidence.object_id in self.lives

    def _under_present_ids(
        self, evidence: list[TrackEvidence | Agreement | Takeover]
    ) -> list[TrackEvidence | Agreement]:
        self._memory.renamed += [(e.former_id, e.object_id) for e in evidence if isinstance(e, Takeover)]
        now = dict(self._memory.renamed)
        return [
            replace(e, object_id=now.get(e.object_id, e.object_id))
            for e in evidence
            if not isinstance(e, Takeover)
        ]

    def _take_over(self, named: Sequence[TrackEvidence | Agreement]) -> list[Takeover]:
        """A new id on the mask or box of an object that was found corrects it, and starts no second one."""
        takeovers = []
        for each in named:
            found = {
                object_id: life.expected
                for object_id, life in self.lives.items()
                if life.origin is not Origin.PROMPTED and life.expected and not life.hidden
            }
            if each.object_id in self.lives or not found or not (box := _box_of(each)):
                continue
            overlaps = affinity(np.array(list(found.values())), np.array(box))
            if overlaps.max() >= TAKEOVER_OVERLAP:
                former = list(found)[overlaps.argmax()]
                self.lives[each.object_id] = Life(
                    Origin.PROMPTED, _label_of(each) or self.lives[former].label
                )
                takeovers.append(Takeover(each.object_id, former))
                self._retire(former)
        return takeovers

    def _identify(
        self, detections: list[Detection], named: Sequence[TrackEvidence | Agreement]
    ) -> list[Match]:
        """A detection of an object that the user names on this frame is dropped."""
        if not detections:
            return []
        expected = {i: Expected(life.expected, life.detected, life.label) for i, life in self.lives.items()}
        for each in named:
            known = expected.pop(each.object_id, Expected(None, None, None))
            if box := _box_of(each) or (None if isinstance(each, Absence) else known.box):
                expected[each.object_id] = Expected(box, None, _label_of(each) or known.label)
        owners, spoken_for, matches = match(detections, expected), {each.object_id for each in named}, []
        for position, detection in enumerate(detections):
            object_id = owners.get(position, self.next_id)
            self._reserve([object_id])
            if object_id not in spoken_for:
                matches.append(Match(object_id, detection))
        return matches

    def _count_misses(self, is_round: bool) -> None:
        memory = self._memory
        memory.frame += 1
        if is_round:
            memory.rounds = [*memory.rounds, memory.frame][-ROUNDS_KEPT:]
        for life in self.lives.values():
            life.frames_left -= 1
            if life.origin is Origin.DETECTED:
                weight = 0.5 if life.hidden else 1
                life.missed_frames += weight
                life.missed_rounds += weight * is_round

    def _confirm(self, evidence: TrackEvidence | Agreement) -> None:
        own = Origin.PROMPTED if evidence.object_id < self._first_id else Origin.RETRACED
        life = self.lives.setdefault(evidence.object_id, Life(own))
        match evidence:
            case MaskPrompt() | Hint() | Absence() | Seed():
                life.origin = Origin.PROMPTED
            case Match(detection=detection):
                life.origin = Origin.PROMPTED if life.origin is Origin.PROMPTED else Origin.DETECTED
                life.score = max(filter(None, [life.score, detection.score]), default=None)
        life.frames_left = max(life.frames_left, getattr(evidence, "reach", 0))
        life.label, life.missed_frames, life.missed_rounds = life.label or _label_of(evidence), 0, 0
        life.detected = hint.box if (hint := hint_of(evidence)) else None

    def _has_ended(self, life: Life, frame_shape: tuple[int, int]) -> bool:
        rules, rounds = self._rules, self._memory.rounds
        match life.origin:
            case Origin.DETECTED if len(rounds) > 1 and life.missed_frames >= rules.frames(
                rules.undetected_s
            ):
                # A table does not say on which frames its detector found nothing, but its pace does.
                overdue = life.missed_frames > (MISSED_ROUNDS + 0.5) * statistics.median(
                    np.diff(rounds).tolist()
                )
                return life.missed_rounds >= MISSED_ROUNDS or overdue
            case Origin.DISCOVERED:
                left = life.hidden and life.expected and _is_at_edge(life.expected, frame_shape)
                return life.missed_frames >= rules.frames(rules.leaving_s if left else rules.hidden_s)
            case Origin.RETRACED:
                return life.frames_left < 0 or life.missed_frames >= rules.frames(rules.leaving_s)
        return False

    def _follow(self, beliefs: Beliefs) -> None:
        ids = beliefs.object_ids.tolist()
        self._reserve(ids)
        self.lives = {object_id: self.lives.get(object_id) or Life(Origin.DISCOVERED) for object_id in ids}
        for life, box, motion, confidence in zip(
            self.lives.values(), beliefs.boxes, beliefs.motion, beliefs.confidence, strict=True
        ):
            life.hidden = bool(np.isnan(box[0]))
            if not life.hidden:
                life.expected = tuple((box + np.tile(np.nan_to_num(motion), 2)).tolist())
            if life.origin in (Origin.DISCOVERED, Origin.RETRACED):
                missed = life.hidden or confidence < LEAST_CONFIDENCE
                life.missed_frames = (
                    life.missed_frames + 1 if missed else max(life.missed_frames - RECOVERY, 0)
                )


def _outcome(clicks: Hint, beliefs: Beliefs, observation: Observation) -> Seed | Agreement:
    """A backward pass could make little of a correction's points alone, so it gets what came of them."""
    row = beliefs.object_ids.tolist().index(clicks.object_id)
    held = beliefs.probability[row] > CERTAIN // 2
    if beliefs.since_prompt[row] or not held.any():
        return Agreement(clicks.object_id)
    return Seed(clicks.object_id, clicks, held[observation.regions], float(beliefs.confidence[row]))


def _is_at_edge(box: Box, frame_shape: tuple[int, int]) -> bool:
    (x0, y0, x1, y1), (height, width) = box, frame_shape
    return min(x0, y0, width - x1, height - y1) < AT_EDGE * min(x1 - x0, y1 - y0) + 0.01 * width


def _box_of(evidence: Evidence) -> Box | None:
    if isinstance(evidence, MaskPrompt):
        return bounds(evidence.mask.astype(np.uint8))
    return hint.box if (hint := hint_of(evidence)) else None


def _label_of(evidence: Evidence) -> str | None:
    if isinstance(evidence, MaskPrompt | Absence):
        return evidence.label
    return hint.label if (hint := hint_of(evidence)) else None
