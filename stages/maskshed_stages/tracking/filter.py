"""The filter of `fast`: each object claims regions of a new frame, the claims compete, and all learn."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from maskshed_stages.core.method import Filter
from maskshed_stages.core.records import CERTAIN, Array, Beliefs, Handover, Prompt, Search, State
from maskshed_stages.core.state import loaded, saved
from maskshed_stages.features.history import History
from maskshed_stages.features.motion import pull
from maskshed_stages.features.observe import Observation, Still
from maskshed_stages.features.picture import grid_shape
from maskshed_stages.features.window import bounds
from maskshed_stages.segmenter.cues import Scene
from maskshed_stages.segmenter.follow import take_hint, take_mask, track
from maskshed_stages.segmenter.hints import Hint
from maskshed_stages.segmenter.judge import Judge, compete
from maskshed_stages.segmenter.subject import UNKNOWN, Subject
from maskshed_stages.tracking import discovery, presence


class FastFilter(Filter):
    def __init__(self, judge: Judge, search: Search | None = None, state: State | None = None) -> None:
        self._judge, self._search, state = judge, search, state or {}
        self._finder: discovery.Finder | None = None
        self._history = loaded(History, state, "history")
        self._foreground = loaded(Subject, state, "foreground")
        self._next_id, count = map(int, state.get("counts", (search.first_id if search else 1, 0)))
        self.subjects = [subject for i in range(count) if (subject := loaded(Subject, state, f"subject{i}"))]

    def save(self) -> State:
        records = {"history": self._history, "foreground": self._foreground}
        records.update({f"subject{i}": subject for i, subject in enumerate(self.subjects)})
        return {**saved(records), "counts": np.array([self._next_id, len(self.subjects)])}

    def retire(self, object_id: int) -> None:
        self.subjects = [subject for subject in self.subjects if subject.object_id != object_id]

    def step(self, observation: Observation | Still, prompts: Sequence[Prompt] = ()) -> Beliefs:
        if isinstance(observation, Still):
            if not (prompts or self.subjects or (self._foreground and not self._foreground.hidden)):
                return self._report(observation.frame_shape, {}, [])
            observation = observation.observed()
        seen = _own(observation)
        history = self._history = self._history or History.begin(seen)
        history.advance(seen)
        if self._search and not self._finder:
            self._finder = discovery.Finder(self._search, seen, self._foreground)
            self._foreground = self._finder.foreground
        salience = self._finder.salience(seen, history, self._judge) if self._finder else None
        motions = self._follow(Scene(seen, history, salience), self._match(prompts, seen))
        handovers = self._discover(self._finder, seen, history) if self._finder else []
        if history.keeps_this_frame:
            for subject in filter(None, [*self.subjects, self._foreground]):
                subject.remember()
        history.remember(seen)
        return self._report(seen.frame_shape, motions, handovers)

    def _match(self, prompts: Sequence[Prompt], seen: Observation) -> dict[int, Prompt]:
        """The prompts to act on by id, each with a subject."""
        known = {subject.object_id: subject for subject in self.subjects}
        chosen: dict[int, Prompt] = {}
        for prompt in prompts:
            object_id = prompt.object_id
            assert object_id is not None
            subject = known.get(object_id)
            if subject is None:
                self.subjects.append(Subject.blank(object_id, seen.look.shape[1:]))
                self._next_id = max(self._next_id, object_id + 1)
            elif prompt.estimated and not subject.hidden:
                # What the filter has followed is a better start than a guess made without it.
                if is_handover(prompt):
                    continue
                prompt = dataclasses.replace(prompt, mask=None, estimated=False)
            chosen[object_id] = prompt
        return chosen

    def _follow(self, scene: Scene, prompts: dict[int, Prompt]) -> dict[int, Array]:
        """Bring every subject to this frame. Returns their motions by id."""
        seen, judge = scene.seen, self._judge
        nothing = np.zeros(seen.look.shape[1:], np.float32)
        alone = len(self.subjects) == 1
        carried = [nothing if alone else pull(subject.belief, seen.flow, 0, 0) for subject in self.subjects]
        crowd, free, claims = sum(carried, nothing), 1 - nothing, []
        for subject, own in zip(self.subjects, carried, strict=True):
            prompt, rivals = prompts.get(subject.object_id), np.clip(crowd - own, 0, 1)
            subject.coast(seen, scene.history)
            if prompt and (prompt.absent or prompt.mask is not None):
                take_mask(subject, seen, prompt)
                free = np.maximum(free - subject.belief, 0)
            else:
                claim = take_hint(subject, scene, rivals, judge, Hint.of(prompt, seen)) if prompt else None
                claim = claim or track(subject, scene, rivals, judge)
                if claim and subject.found and not prompt:
                    claim = presence.vetted(claim, scene, rivals)
                if claim:
                    claims.append(claim)
                else:
                    subject.update(seen, nothing, UNKNOWN)
            if prompt:
                subject.since_prompt, subject.found, subject.settling = 0, is_handover(prompt), False
        if self._finder:
            doubles = discovery.doubles(claims, free)
            self.subjects = [subject for subject in self.subjects if subject not in doubles]
            claims = [claim for claim in claims if claim.subject not in doubles]
        motions = {}
        for claim, belief in zip(claims, compete([claim.verdict for claim in claims], free), strict=True):
            subject = claim.subject
            known = scene.history.frames > 0 and subject.age > 1 and not subject.hidden
            subject.confidence = claim.verdict.confidence
            motions[subject.object_id] = subject.update(seen, belief, claim.motion if known else UNKNOWN)
            if subject.object_id in prompts and not (subject.exact or subject.hidden):
                subject.anchor(seen, belief)
        return motions

    def _discover(self, finder: discovery.Finder, seen: Observation, history: History) -> list[Handover]:
        """Retire, confirm and start found objects."""
        self.subjects, handovers = finder.survivors(self.subjects, seen), []
        for subject in [subject for subject in self.subjects if discovery.is_due(subject, history)]:
            if not subject.object_id:
                subject.object_id, self._next_id = self._next_id, self._next_id + 1
            handovers.append(discovery.hand_over(subject, seen))
        self.subjects += finder.candidates(self.subjects, seen)
        return handovers

    def _report(
        self, shape: tuple[int, int], motions: dict[int, Array], handovers: list[Handover]
    ) -> Beliefs:
        rows, columns = grid_shape(*shape)
        scale = np.array([shape[1] / columns, shape[0] / rows])
        named = [subject for subject in self.subjects if subject.object_id]
        probability = np.zeros((len(named), rows * columns), np.uint8)
        boxes, moved = (np.full((len(named), width), np.nan, np.float32) for width in (4, 2))
        for i, subject in enumerate(named):
            if not subject.hidden and (box := bounds(subject.belief > 0.5 * subject.belief.max())):
                probability[i] = subject.belief.ravel() * CERTAIN + 0.01
                boxes[i], moved[i] = np.tile(scale, 2) * box, scale * motions.get(subject.object_id, UNKNOWN)
        return Beliefs(
            np.array([subject.object_id for subject in named], np.int64),
            probability,
            boxes,
            moved,
            np.array([subject.confidence for subject in named], np.float32),
            np.array([subject.since_prompt for subject in named], np.int32),
            tuple(handovers),
        )


def is_handover(prompt: Prompt) -> bool:
    """Whether it is a found object to follow back. A user's box or points come with their estimated mask."""
    return prompt.estimated and not (prompt.box or prompt.points)


def _own(seen: Observation) -> Observation:
    """A copy whose arrays are writable and pin no shared memory. Kernels compile anew for read-only ones."""
    arrays: dict[str, Any] = {
        name: value.copy() for name, value in vars(seen).items() if isinstance(value, np.ndarray)
    }
    return dataclasses.replace(seen, **arrays)
