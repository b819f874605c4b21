"""The filter of `keyframe`: when an object is due, SAM's mask takes the place of its belief."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from maskshed_stages.core.records import Array, Beliefs, Handover, Keyframe, Outline, Prompt, Search, State
from maskshed_stages.core.state import loaded, saved
from maskshed_stages.features.observe import Observation, Still
from maskshed_stages.features.picture import Picture
from maskshed_stages.models.weights import Weights
from maskshed_stages.segmenter.cues import Scene
from maskshed_stages.segmenter.follow import take_mask
from maskshed_stages.segmenter.judge import Judge
from maskshed_stages.segmenter.subject import Subject
from maskshed_stages.tracking.association import Detection
from maskshed_stages.tracking.filter import FastFilter, is_handover
from maskshed_stages.tracking.keyframes.consult import Consultation, Finding
from maskshed_stages.tracking.keyframes.outline import outline
from maskshed_stages.tracking.keyframes.witness import Witness


@dataclass(frozen=True)
class Pictured:
    """An observation with its picture, whose luma is at twice the working size."""

    seen: Observation | Still
    picture: Picture

    @property
    def regions(self) -> Array:
        return self.seen.regions


class KeyframeFilter(FastFilter):
    def __init__(
        self, judge: Judge, sam: Weights, budget: float, search: Search | None, state: State | None
    ) -> None:
        super().__init__(judge, search, state)
        self._sam, self._budget = sam, budget
        kept = (loaded(Witness, state or {}, f"witness{subject.object_id}") for subject in self.subjects)
        self._witnesses = {witness.object_id: witness for witness in kept if witness}

    def save(self) -> State:
        return super().save() | saved({f"witness{i}": witness for i, witness in self._witnesses.items()})

    def retire(self, object_id: int) -> None:
        super().retire(object_id)
        self._witnesses.pop(object_id, None)

    def step(self, observation: Pictured, prompts: Sequence[Prompt] = ()) -> Beliefs:  # type: ignore[override]
        self._picture = replace(observation.picture, luma=observation.picture.luma.copy())
        # A backward pass gets a user's prompt, and after it the keyframe that was made of it.
        self._prompts = {prompt.object_id: prompt for prompt in prompts}
        self._handovers, self._outlines = list[Handover](), list[Outline]()
        beliefs = super().step(observation.seen, list(self._prompts.values()))
        live = beliefs.object_ids.tolist()
        self._witnesses = {i: witness for i, witness in self._witnesses.items() if i in live}
        return replace(
            beliefs,
            handovers=(*beliefs.handovers, *(one for one in self._handovers if one.prompt.object_id in live)),
            outlines=tuple(self._outlines),
        )

    def _follow(self, scene: Scene, prompts: dict[int, Prompt]) -> dict[int, Array]:
        motions = super()._follow(scene, prompts)
        frame, luma = Consultation(self._sam, self._picture, scene.seen), self._picture.luma
        for subject in self.subjects:
            if subject.settling:
                continue
            witness = self._witnesses.setdefault(subject.object_id, Witness(subject.object_id))
            witness.advance(scene.seen.flow, self._budget, None if subject.hidden else subject.confidence)
            prompt = self._prompts.get(subject.object_id)
            if prompt and is_handover(prompt):
                subject.found, prompt = True, None
            if isinstance(prompt, Keyframe):
                witness.replay(prompt, luma)
                subject.confidence = prompt.confidence
            elif prompt and prompt.absent:
                self._hand_over(witness, Finding(None, 1.0))
            elif finding := self._consult(frame, subject, witness, prompt):
                self._correct(subject, finding, scene.seen)
                self._hand_over(witness, finding)
            self._outlines += filter(None, [outline(witness, luma, frame.box_of(subject))])
        return motions

    def _consult(
        self, frame: Consultation, subject: Subject, witness: Witness, prompt: Prompt | None
    ) -> Finding | None:
        """A user's prompt is always put to SAM. Anything else is paid for from the object's budget."""
        known = len(witness.memories) > 0
        # Whether a found object comes back is left to the rules of `presence`.
        if witness.covered or (subject.hidden and (subject.found or not known)):
            return None
        routine = not prompt or (isinstance(prompt, Detection) and known)
        if routine and not witness.is_due(self._budget):
            return None
        witness.pay(routine)
        # A detector's box starts SAM afresh on an object that it has lost.
        if routine and known and not (prompt and witness.lost):
            return frame.follow(subject, witness, self._rivals(subject))
        witness.lost = False
        return frame.begin(subject, witness, prompt)

    def _correct(self, subject: Subject, finding: Finding, seen: Observation) -> None:
        take_mask(subject, seen, Prompt(subject.object_id, finding.mask))
        subject.confidence, subject.since_prompt = finding.confidence, 0
        room = np.clip((1 - subject.belief) / (self._rivals(subject) + 1e-6), 0, 1)
        for other in self.subjects:
            if other is not subject:
                other.belief = other.belief * room

    def _rivals(self, subject: Subject) -> Array:
        return sum((other.belief for other in self.subjects if other is not subject), 0 * subject.belief)

    def _hand_over(self, witness: Witness, finding: Finding) -> None:
        gap, mask = witness.age if witness.keyed else 0, finding.mask
        witness.keep(finding.logits, self._picture.luma)
        memory = None if gap else witness.memories[:1]
        keyframe = Keyframe(
            witness.object_id,
            mask,
            absent=mask is None,
            confidence=finding.confidence,
            gap=gap,
            memory=memory,
        )
        self._handovers.append(Handover(keyframe, gap))
