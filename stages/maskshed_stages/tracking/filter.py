"""The filter of the fitted methods: the segmenter predicts every track, they compete, and all learn."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maskshed_stages.core.evidence import (
    Absence,
    Discovery,
    Handover,
    Keyframe,
    MaskPrompt,
    Seed,
    TrackEvidence,
    hint_of,
)
from maskshed_stages.core.method import Filter
from maskshed_stages.core.records import CERTAIN, SURVEY_EVERY_S, Array, Beliefs, Search, State, Survey
from maskshed_stages.core.state import from_state, to_state
from maskshed_stages.features.background import Background
from maskshed_stages.features.history import History
from maskshed_stages.features.observe import Observation, Still
from maskshed_stages.features.picture import grid_shape
from maskshed_stages.features.regions import region_shares
from maskshed_stages.features.window import Plane
from maskshed_stages.segmenter.prediction import PART, compete
from maskshed_stages.segmenter.scene import Scene
from maskshed_stages.segmenter.segmenter import Segmenter
from maskshed_stages.segmenter.track import NEVER, STANDS_OUT, Status, Track
from maskshed_stages.tracking.discovery import Finder, doubles
from maskshed_stages.tracking.rules import Rules

Corrector = Callable[[Scene, Sequence[Track], Mapping[int, TrackEvidence]], None]
"""May put better masks in place of the tracks' beliefs, given the evidence that changed something."""


@dataclass
class Memory:
    next_id: int
    background: Background
    tracks: list[Track] = field(default_factory=list)
    history: History | None = None
    foreground: Track | None = None
    since_survey: int = NEVER
    """Frames since the background was last handed on."""


class RegionFilter(Filter[Observation | Still]):
    def __init__(
        self,
        segmenter: Segmenter,
        search: Search | None = None,
        state: State | None = None,
        survey: Survey | None = None,
    ) -> None:
        self._segmenter, self._search = segmenter, search
        self._finder: Finder | None = None
        if state:
            self._memory = from_state(Memory, state, "filter")
        else:
            self._memory = Memory(search.first_id if search else 1, Background.of(survey or Survey()))

    @property
    def tracks(self) -> list[Track]:
        return self._memory.tracks

    def save(self) -> State:
        return to_state(self._memory, "filter")

    def retire(self, object_id: int) -> None:
        self._memory.tracks = [track for track in self.tracks if track.object_id != object_id]

    def step(
        self,
        observation: Observation | Still,
        evidence: Sequence[TrackEvidence] = (),
        correct: Corrector | None = None,
    ) -> Beliefs:
        memory = self._memory
        memory.since_survey += 1
        if isinstance(observation, Still):
            if not (evidence or self.tracks or (memory.foreground and not memory.foreground.hidden)):
                memory.background.learn_still(observation.current.colour)
                return self._report(observation.frame_shape, [])
            observation = observation.observed()
        scene = self._scene(_writable(observation))
        by_id = {each.object_id: each for each in evidence}
        self._follow(scene, by_id)
        if correct:
            correct(scene, self.tracks, by_id)
        handovers = self._discover(self._finder, scene) if self._finder else []
        self._remember(scene)
        beliefs = self._report(observation.frame_shape, handovers)
        starts_back = evidence or handovers or correct
        if starts_back and memory.since_survey >= SURVEY_EVERY_S * memory.background.fps:
            memory.since_survey = 0
            return dataclasses.replace(beliefs, survey=memory.background.as_survey())
        return beliefs

    def _scene(self, observation: Observation) -> Scene:
        memory = self._memory
        history = memory.history = memory.history or History.begin(observation)
        history.advance(observation)
        scene = Scene(observation, history, memory.background.compare(observation, history))
        if not self._search:
            return scene
        self._finder = self._finder or Finder(self._search, observation, Rules(memory.background.fps))
        foreground = memory.foreground = memory.foreground or Track.blank(0, Status.PROMPTED, scene.grid)
        prediction, belief = None, Plane.blank()
        if history.frames:
            foreground.coast(scene)
            prediction = self._segmenter.foreground(scene, foreground)
            (belief,) = compete([prediction], self._finder.allowed)
        foreground.take_prediction(scene, prediction, belief)
        return dataclasses.replace(scene, foreground=belief.whole(scene.grid))

    def _follow(self, scene: Scene, evidence: dict[int, TrackEvidence]) -> None:
        """Bring every track to this frame. Evidence that changes nothing is taken out of `evidence`."""
        for object_id in [i for i in evidence if all(track.object_id != i for track in self.tracks)]:
            status = Status.DISCOVERED if isinstance(evidence[object_id], Discovery) else Status.PROMPTED
            self.tracks.append(Track.blank(object_id, status, scene.grid))
            self._memory.next_id = max(self._memory.next_id, object_id + 1)
        given, sought, free = list[Track](), list[Track](), np.ones(scene.grid, np.float32)
        for track in self.tracks:
            track.coast(scene)
            (given if _take_mask(track, scene, evidence.get(track.object_id)) else sought).append(track)
        for track in given:
            free[track.belief.window.crop] -= track.belief.values
        hints = {object_id: hint for object_id, each in evidence.items() if (hint := hint_of(each))}
        predictions, agreed = self._segmenter.predict(scene, sought, hints, given)
        claims = [(track, each) for track, each in zip(sought, predictions, strict=True) if each]
        dropped = (
            [track for track in doubles(claims, free) if track.object_id not in hints] if self._finder else []
        )
        self._memory.tracks = [track for track in self.tracks if track not in dropped]
        claims = [(track, each) for track, each in claims if track not in dropped]
        beliefs = dict(zip(dict(claims), compete([each for _, each in claims], free.clip(0)), strict=True))
        for track, prediction in zip(sought, predictions, strict=True):
            track.take_prediction(scene, prediction, beliefs.get(track, Plane.blank()))
            if track.object_id in hints.keys() - agreed and not (track.exact or track.hidden):
                track.anchor(scene, track.belief)
        for object_id in agreed:
            del evidence[object_id]
        vouched = {object_id for object_id, each in evidence.items() if _is_from_outside(each)}
        for track in self.tracks:
            track.note_prompt(track.object_id in vouched, others_prompted=bool(vouched))

    def _discover(self, finder: Finder, scene: Scene) -> list[Handover]:
        """Drop, confirm and start candidates."""
        memory, foreground, handovers = self._memory, scene.foreground, list[Handover]()
        assert foreground is not None
        for track in self.tracks:
            if track.status is not Status.PROMPTED:
                finder.weigh(track, foreground)
        memory.tracks = [
            t for t in self.tracks if t.status is not Status.CANDIDATE or not finder.has_failed(t)
        ]
        for track in self.tracks:
            if finder.is_due(track, scene):
                handovers.append(finder.advance(track, scene, track.object_id or memory.next_id))
                memory.next_id = max(memory.next_id, track.object_id + 1)
        memory.tracks += finder.explain(self.tracks, scene, foreground)
        return handovers

    def _remember(self, scene: Scene) -> None:
        if scene.difference:
            tracked = np.zeros(scene.grid, bool)
            for track in self.tracks:
                if track.status is not Status.CANDIDATE:
                    tracked[track.belief.window.crop] |= track.belief.values > PART
            self._memory.background.learn(scene.difference, tracked, scene.foreground)
        if scene.history.keeps_this_frame:
            for track in filter(None, [*self.tracks, self._memory.foreground]):
                track.remember()
        scene.history.remember(scene.observation)

    def _report(self, shape: tuple[int, int], handovers: list[Handover]) -> Beliefs:
        rows, columns = grid_shape(*shape)
        scale = np.array([shape[1] / columns, shape[0] / rows])
        named = [track for track in self.tracks if track.status is not Status.CANDIDATE]
        probability = np.zeros((len(named), rows, columns), np.uint8)
        boxes, moved = (np.full((len(named), width), np.nan, np.float32) for width in (4, 2))
        for i, track in enumerate(named):
            if not track.hidden and (box := track.belief.box(0.5 * track.belief.peak)):
                probability[i][track.belief.window.crop] = track.belief.values * CERTAIN + 0.01
                boxes[i], moved[i] = np.tile(scale, 2) * box, scale * track.path.motion
        return Beliefs(
            np.array([track.object_id for track in named], np.int64),
            probability.reshape(len(named), rows * columns),
            boxes,
            moved,
            np.array([track.confidence for track in named], np.float32),
            np.array(
                [min(track.prompting.since, track.prompting.since_keyframe) for track in named], np.int32
            ),
            tuple(handovers),
        )


def _take_mask(track: Track, scene: Scene, evidence: TrackEvidence | None) -> bool:
    """Give a track the mask in its evidence, if that settles its belief on this frame."""
    # What the filter has followed, or can see against the empty scene, beats a guess made without it.
    followed = bool(track.anchor_area) and not track.hidden
    match evidence:
        case MaskPrompt(mask=mask):
            track.take_mask(scene, region_shares(scene.observation.regions, mask), 1.0, exact=True)
        case Absence():
            track.take_mask(scene, None, 1.0, exact=True)
        case Keyframe(mask=found, confidence=confidence):
            shares = None if found is None else region_shares(scene.observation.regions, found)
            track.take_mask(scene, shares, confidence, exact=True)
        case Seed(hint=hint) if hint.box and _stands_out(evidence.mask, scene):
            return False
        case Seed(mask=mask, confidence=confidence) | Discovery(mask=mask, confidence=confidence) if (
            not followed
        ):
            track.take_mask(scene, region_shares(scene.observation.regions, mask), confidence, exact=False)
        case _:
            return False
    return True


def _stands_out(mask: Array, scene: Scene) -> bool:
    if not (scene.difference and scene.difference.is_learnt):
        return False
    shares = region_shares(scene.observation.regions, mask)
    return bool((shares * scene.difference.changed).sum() > STANDS_OUT * shares.sum())


def _is_from_outside(evidence: TrackEvidence) -> bool:
    """Whether a user or a detector is behind it."""
    return evidence.prompted if isinstance(evidence, Keyframe) else not isinstance(evidence, Discovery)


def _writable(observation: Observation) -> Observation:
    """A copy whose arrays are writable and pin no shared memory. Kernels compile anew for read-only ones."""
    arrays: dict[str, Any] = {
        name: value.copy()
        for name, value in vars(observation).items()
        if isinstance(value, np.ndarray) and name != "colour"
    }
    return dataclasses.replace(observation, **arrays)
