"""The filter of `keyframe`: when an object is due, SAM's mask takes the place of its belief."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from maskshed_stages.core.evidence import Absence, Discovery, Keyframe, Match, TrackEvidence
from maskshed_stages.core.method import Filter
from maskshed_stages.core.records import Array, Beliefs, Outline, State
from maskshed_stages.core.state import from_state, to_state
from maskshed_stages.features.observe import Observation, Still
from maskshed_stages.features.picture import Picture
from maskshed_stages.features.regions import region_shares
from maskshed_stages.segmenter.scene import Scene
from maskshed_stages.segmenter.track import Status, Track
from maskshed_stages.tracking.filter import RegionFilter
from maskshed_stages.tracking.keyframes.memory import SamMemory
from maskshed_stages.tracking.keyframes.outline import outline
from maskshed_stages.tracking.keyframes.queries import Finding, FrameQueries, Sam


@dataclass(frozen=True)
class Pictured:
    """An observation with its picture, whose luma is at twice the working size."""

    observation: Observation | Still
    picture: Picture

    @property
    def regions(self) -> Array:
        return self.observation.regions


class KeyframeFilter(Filter[Pictured]):
    def __init__(self, inner: RegionFilter, sam: Sam, budget: float, state: State | None) -> None:
        self._inner, self._sam, self._budget = inner, sam, budget
        self._memories = {
            each.object_id: each for each in from_state(list[SamMemory], state or {}, "sam") or ()
        }

    def save(self) -> State:
        return self._inner.save() | to_state(list(self._memories.values()), "sam")

    def retire(self, object_id: int) -> None:
        self._inner.retire(object_id)
        self._memories.pop(object_id, None)

    def step(self, observation: Pictured, evidence: Sequence[TrackEvidence] = ()) -> Beliefs:
        picture = replace(observation.picture, luma=observation.picture.luma.copy())
        keyframes, outlines = list[Keyframe](), list[Outline]()

        def correct(scene: Scene, tracks: Sequence[Track], given: Mapping[int, TrackEvidence]) -> None:
            queries = FrameQueries(self._sam, picture, scene.observation)
            for track in (track for track in tracks if not track.settling):
                memory = self._memories.setdefault(track.object_id, SamMemory(track.object_id))
                memory.advance(
                    scene.observation.flow, self._budget, None if track.hidden else track.confidence
                )
                rivals = sum(
                    (t.belief.whole(scene.grid) for t in tracks if t is not track),
                    np.zeros(scene.grid, np.float32),
                )
                own = None if isinstance(own := given.get(track.object_id), Discovery) else own
                if isinstance(own, Keyframe):
                    memory.replay(own, picture.luma)
                    track.note_keyframe()
                elif isinstance(own, Absence):
                    keyframes.append(memory.add_keyframe(None, 1.0, True, picture.luma))
                elif finding := self._query(queries, track, memory, own, rivals):
                    _impose(finding, track, tracks, rivals, scene)
                    keyframes.append(
                        memory.add_keyframe(finding.logits, finding.confidence, bool(own), picture.luma)
                    )
                outlines.extend(filter(None, [outline(memory, picture.luma, queries.box_of(track))]))

        beliefs = self._inner.step(observation.observation, evidence, correct)
        return replace(beliefs, handovers=(*beliefs.handovers, *keyframes), outlines=tuple(outlines))

    def _query(
        self,
        queries: FrameQueries,
        track: Track,
        memory: SamMemory,
        evidence: TrackEvidence | None,
        rivals: Array,
    ) -> Finding | None:
        """A user's prompt is always put to SAM. Anything else is paid for from the object's budget."""
        known = len(memory.memories) > 0
        if memory.covered or (track.hidden and (track.status is not Status.PROMPTED or not known)):
            return None
        routine = not evidence or (isinstance(evidence, Match) and known)
        if routine and not memory.is_due(self._budget):
            return None
        memory.pay(routine)
        # A detector's box starts SAM afresh on an object that it has lost.
        if routine and known and not (evidence and memory.lost):
            return queries.follow(track, memory, rivals)
        memory.lost = False
        return queries.begin(track, memory, evidence)


def _impose(finding: Finding, track: Track, tracks: Sequence[Track], rivals: Array, scene: Scene) -> None:
    shares = None if finding.logits is None else region_shares(scene.observation.regions, finding.logits > 0)
    track.take_mask(scene, shares, finding.confidence, exact=True)
    track.note_keyframe()
    room = np.clip((1 - track.belief.whole(scene.grid)) / (rivals + 1e-6), 0, 1)
    for other in tracks:
        if other is not track:
            other.keep_to(room)
