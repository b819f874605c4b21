"""The filter of `fast`: locate each object, describe its window, judge the cues, compete, learn."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

import cv2
import numpy as np
from scipy.special import expit

from maskshed_stages.fast import discovery
from maskshed_stages.fast.cues import Scene, describe
from maskshed_stages.fast.hints import Hint
from maskshed_stages.fast.history import History
from maskshed_stages.fast.judge import Judge, Verdict, compete
from maskshed_stages.fast.locate import SEEK_BY_ANCHOR, Sighting, locate
from maskshed_stages.fast.motion import pull
from maskshed_stages.fast.observe import Observation, Still
from maskshed_stages.fast.picture import grid_shape
from maskshed_stages.fast.regions import region_shares
from maskshed_stages.fast.subject import DOUBTFUL, Subject
from maskshed_stages.fast.window import Window, bounds
from maskshed_stages.method import Filter
from maskshed_stages.records import CERTAIN, Array, Beliefs, Handover, Prompt, Search, State

SEED_ROUNDS = 3
"""A box or a point becomes a belief, from which models are made, which give a better belief, and so on."""
LONG_HIDDEN, LONG_HIDDEN_EVERY = 32, 3
"""An object hidden for so many frames is only sought on every so many."""
GLIMPSE = 0.5
"""A mask of less than this share of an object corrects its belief, but does not replace its models."""
SURER = 0.1
"""How much more confident the filter must be of another place, to leave what it has followed."""
UNKNOWN = np.full(2, np.nan)

Record = TypeVar("Record", Subject, History)


class FastFilter(Filter):
    def __init__(self, judge: Judge, search: Search | None = None, state: State | None = None) -> None:
        self._judge, self._search = judge, search
        self._allowed: Array | None = None
        self._history: History | None = None
        self.foreground: Subject | None = None
        self.subjects: list[Subject] = []
        self._next_id = search.first_id if search else 1
        if state is not None:
            self._next_id, count = map(int, state["counts"])
            self._history, self.foreground = (
                _load(History, state, "history"),
                _load(Subject, state, "foreground"),
            )
            self.subjects = [
                subject for i in range(count) if (subject := _load(Subject, state, f"subject{i}"))
            ]

    def save(self) -> State:
        records = {"history": self._history, "foreground": self.foreground}
        records.update({f"subject{i}": subject for i, subject in enumerate(self.subjects)})
        state = {
            f"{name}.{key}": np.array(value)
            for name, record in records.items()
            if record
            for key, value in vars(record).items()
        }
        return {**state, "counts": np.array([self._next_id, len(self.subjects)])}

    def retire(self, object_id: int) -> None:
        self.subjects = [subject for subject in self.subjects if subject.object_id != object_id]

    def step(self, observation: Observation | Still, prompts: Sequence[Prompt] = ()) -> Beliefs:
        if isinstance(observation, Still):
            if not (prompts or self.subjects or (self.foreground and not self.foreground.hidden)):
                return self._report(observation.frame_shape, {}, [])
            observation = observation.observed()
        seen = _own(observation)
        history = self._history = self._history or History.begin(seen)
        history.advance(seen)
        scene = Scene(seen, history, self._salience(Scene(seen, history, None)))
        motions = self._follow(scene, self._match(prompts, seen))
        handovers = self._discover(scene) if self._search else []
        if history.keeps_this_frame:
            for subject in [*self.subjects, *filter(None, [self.foreground])]:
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
                if not (prompt.box or prompt.points):
                    continue
                prompt = dataclasses.replace(prompt, mask=None, estimated=False)
            chosen[object_id] = prompt
        return chosen

    def _follow(self, scene: Scene, prompts: dict[int, Prompt]) -> dict[int, Array]:
        """Bring every subject to this frame. Returns their motions by id."""
        seen = scene.seen
        free = np.ones(seen.look.shape[1:], np.float32)
        carried = [
            pull(s.belief, seen.flow, 0, 0) if len(self.subjects) > 1 else 0 * free for s in self.subjects
        ]
        crowd = sum(carried, 0 * free)
        judged: list[tuple[Subject, Verdict, Array]] = []
        for subject, own in zip(self.subjects, carried, strict=True):
            prompt, rivals = prompts.get(subject.object_id), np.clip(crowd - own, 0, 1)
            subject.coast(seen, scene.history)
            if prompt and (prompt.absent or prompt.mask is not None):
                _take_mask(subject, seen, prompt)
                free = np.maximum(free - subject.belief, 0)
            elif prompt and (result := self._take_hint(subject, scene, rivals, Hint.of(prompt, seen))):
                judged.append((subject, *result))
            elif subject.anchor_area and (
                subject.hidden < LONG_HIDDEN or subject.hidden % LONG_HIDDEN_EVERY == 0
            ):
                judged.append((subject, *self._track(subject, scene, rivals)))
            else:
                subject.update(seen, 0 * free, UNKNOWN)
            if prompt:
                subject.since_prompt, subject.found = 0, False
        judged = self._without_doubles(judged, free)
        motions = {}
        for (subject, verdict, motion), belief in zip(
            judged, compete([j[1] for j in judged], free), strict=True
        ):
            known = scene.history.frames > 0 and subject.age > 1 and not subject.hidden
            subject.confidence, motions[subject.object_id] = verdict.confidence, motion if known else UNKNOWN
            subject.update(seen, belief, motions[subject.object_id])
            if subject.object_id in prompts and not (subject.exact or subject.hidden):
                subject.anchor(seen, belief)
        return motions

    def _track(self, subject: Subject, scene: Scene, rivals: Array) -> tuple[Verdict, Array]:
        """Judge the object where it is expected. If that is doubtful, judge the likeliest other place too."""

        def judged(view: Subject, shunned: Array) -> tuple[Verdict, Array]:
            sighting = locate(view, scene.seen, scene.history, shunned, [])
            cues, motion = describe(view, scene, sighting, rivals)
            return self._judge("track", cues, sighting.window, view), motion

        here, motion = judged(subject, rivals)
        if here.confidence < DOUBTFUL and not (subject.hidden or subject.found) and subject.age % 3 == 0:
            lost = copy.deepcopy(subject)
            lost.forget()
            lost.hidden = SEEK_BY_ANCHOR
            there, _ = judged(lost, rivals + subject.belief)
            if there.confidence > here.confidence + SURER and there.logits.max() > 0:
                subject.forget()
                return there, UNKNOWN
        return here, motion

    def _take_hint(
        self, subject: Subject, scene: Scene, rivals: Array, hint: Hint
    ) -> tuple[Verdict, Array] | None:
        """Correct a subject that is about where the hint says. Start any other afresh from the hint alone."""
        seen, grid = scene.seen, subject.belief.shape
        if subject.area and not subject.hidden:
            sighting = locate(subject, seen, scene.history, rivals, hint.boxes)
            guess = hint.guess(grid) if hint.box else subject.belief
            if (guess * subject.belief).sum() > 0.1 * min(subject.area, guess.sum()):
                return self._judge_hint(subject, scene, sighting, rivals, hint, fresh=False)
        if not hint.boxes:
            return None
        window = Window.around(hint.boxes, 5, grid) if hint.box else Window(0, 0, *grid)
        belief = hint.guess(grid)
        subject.older[:] = 0.5
        for _ in range(SEED_ROUNDS):
            subject.anchor(seen, belief)
            result = self._judge_hint(
                subject, scene, Sighting(window, np.zeros(2), subject.centre), rivals, hint, True
            )
            belief = compete([result[0]], np.ones(grid, np.float32))[0]
            if belief.max() < 0.5:  # The user says that something is there.
                return Verdict(window, 8 * window.of(hint.guess(grid)) - 4, 0.0), result[1]
        return result

    def _judge_hint(
        self, subject: Subject, scene: Scene, sighting: Sighting, rivals: Array, hint: Hint, fresh: bool
    ) -> tuple[Verdict, Array]:
        cues, motion = describe(subject, scene, sighting, rivals, fresh)
        window = sighting.window
        verdict = self._judge("seed", np.concatenate([cues, hint.cues(scene.seen, window)]), window, subject)
        hint.impose(verdict.logits, window)
        return verdict, motion

    def _without_doubles(
        self, judged: list[tuple[Subject, Verdict, Array]], free: Array
    ) -> list[tuple[Subject, Verdict, Array]]:
        """Drop young found objects that turn out to be part of an older one."""
        if not self._search:
            return judged
        kept, elders = [], 1 - free
        for subject, verdict, motion in judged:
            if (
                subject.found
                and subject.age <= discovery.SETTLED_AGE
                and discovery.is_double(verdict, elders)
            ):
                self.subjects = [other for other in self.subjects if other is not subject]
            else:
                elders[verdict.window.crop] += expit(verdict.logits)
                kept.append((subject, verdict, motion))
        return kept

    def _salience(self, scene: Scene) -> Array | None:
        if not self._search:
            return None
        grid = scene.seen.look.shape[1:]
        if self._allowed is None:
            self._allowed = np.ones(grid, np.float32)
            if self._search.ignore is not None:
                ignored = cv2.resize(
                    self._search.ignore.astype(np.float32), grid[::-1], interpolation=cv2.INTER_AREA
                )
                self._allowed[ignored > 0] = 0
        self.foreground = self.foreground or Subject.blank(0, grid)
        if scene.history.frames == 0:
            self.foreground.update(scene.seen, 0 * self._allowed, UNKNOWN)
        else:
            discovery.follow_foreground(self.foreground, scene, self._judge, self._allowed)
        return self.foreground.belief

    def _discover(self, scene: Scene) -> list[Handover]:
        """Confirm, retire and start found objects."""
        assert self._search and self._allowed is not None and scene.salience is not None
        seen, handovers, least = scene.seen, [], discovery.LEAST_CELLS
        if self._search.min_area is not None:
            least = max(self._search.min_area * scene.salience.size / np.prod(seen.frame_shape), 1.0)
        for subject in self.subjects:
            if subject.found:
                subject.belief = subject.belief * self._allowed
                discovery.weigh_support(subject, scene.salience)
        self.subjects = [s for s in self.subjects if not (s.found and discovery.is_over(s, least))]
        for subject in self.subjects:
            if subject.found and subject.age in discovery.MILESTONES and subject.belief.max() > 0.5:
                if not subject.object_id:
                    subject.object_id, self._next_id = self._next_id, self._next_id + 1
                subject.anchor(seen, subject.belief)
                guess = Prompt(subject.object_id, subject.belief.ravel()[seen.regions] > 0.5, estimated=True)
                handovers.append(Handover(guess, subject.age + discovery.LOOK_BACK))
        taken = sum((subject.belief for subject in self.subjects), 0 * scene.salience)
        for belief in discovery.unexplained(scene.salience, taken, seen, least):
            if sum(subject.found for subject in self.subjects) < discovery.MOST_OBJECTS:
                candidate = Subject.blank(0, belief.shape)
                candidate.anchor(seen, belief)
                candidate.found, candidate.confidence = True, 0.5
                discovery.weigh_support(candidate, scene.salience)
                self.subjects.append(candidate)
        return handovers

    def _report(
        self, frame_shape: tuple[int, int], motions: dict[int, Array], handovers: list[Handover]
    ) -> Beliefs:
        rows, columns = grid_shape(*frame_shape)
        scale = np.array([frame_shape[1] / columns, frame_shape[0] / rows])
        named = [subject for subject in self.subjects if subject.object_id]
        probability = np.zeros((len(named), rows * columns), np.uint8)
        boxes, moved = (
            np.full((len(named), 4), np.nan, np.float32),
            np.full((len(named), 2), np.nan, np.float32),
        )
        for i, subject in enumerate(named):
            if not subject.hidden and (box := bounds(subject.belief >= min(0.5, subject.belief.max()))):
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


def _take_mask(subject: Subject, seen: Observation, prompt: Prompt) -> None:
    subject.confidence = 0.75 if prompt.estimated else 1.0
    belief = None if prompt.mask is None else region_shares(seen.regions, prompt.mask)
    if belief is None or not belief.any():
        subject.forget()
    else:
        belief /= min(float(belief.max()) / 0.7, 1)  # An object smaller than a region still needs one.
        if subject.area and (belief * subject.belief).sum() < 0.3 * min(belief.sum(), subject.area):
            subject.forget()
        if belief.sum() < GLIMPSE * min(subject.usual_area, subject.anchor_area):
            subject.update(seen, belief, UNKNOWN)
        else:
            subject.anchor(seen, belief, exact=not prompt.estimated)


def _own(seen: Observation) -> Observation:
    """A copy whose arrays are writable and pin no shared memory. Kernels compile anew for read-only ones."""
    arrays: dict[str, Any] = {
        name: value.copy() for name, value in vars(seen).items() if isinstance(value, np.ndarray)
    }
    return dataclasses.replace(seen, **arrays)


def _load(kind: type[Record], state: State, name: str) -> Record | None:
    values: dict[str, Any] = {
        key.removeprefix(f"{name}."): value.copy() if value.ndim else value.item()
        for key, value in state.items()
        if key.startswith(f"{name}.")
    }
    return kind(**values) if values else None
