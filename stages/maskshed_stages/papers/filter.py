"""The recursive filter (thesis section 3.6), with any number of objects. Label 0 is the background."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from maskshed_stages.core.evidence import MaskPrompt, TrackEvidence
from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.method import Filter
from maskshed_stages.core.records import CERTAIN, Array, Beliefs, State
from maskshed_stages.papers.mean_field import Inference
from maskshed_stages.papers.sites import Sites

IMPOSSIBLE = 1e4
"""The cost of a label that has never been seen."""
NEVER_PROMPTED = np.int32(1 << 30)


class LabelFilter(Filter[Sites]):
    """Infers each frame's field from the last, lets prompts overrule it, and learns the models from it.

    A method adds `infer` and `measure`. Its models are sums over sites, so those of several frames add up.
    """

    def __init__(self, settings: Any, state: State | None) -> None:
        self.settings = settings
        appearance_size, motion_size = self.model_sizes()
        state = state or {
            "object_ids": np.zeros(0, np.int64),
            "since_prompt": np.zeros(0, np.int32),
            "belief": np.zeros((0, 1), np.float32),
            "appearance": np.zeros((1, settings.history, appearance_size)),
            "motion": np.zeros((1, motion_size)),
        }
        self.object_ids = state["object_ids"].copy()
        self.since_prompt = state["since_prompt"].copy()
        self.belief = state["belief"].copy()
        """(S, L): the last frame's."""
        self.appearance = state["appearance"].copy()
        """(L, history, size): the frames on which each label was last seen, the newest first."""
        self.motion = state["motion"].copy()
        """(L, size): the last frame's alone."""
        self.sweeps = 0
        """How many sweeps the last step took."""

    @abstractmethod
    def model_sizes(self) -> tuple[int, int]:
        """The lengths of one label's appearance and motion models."""

    @abstractmethod
    def infer(self, observation: Any) -> Inference:
        """The new frame's belief, from the last belief and the models."""

    @abstractmethod
    def measure(self, observation: Any, labels: Array) -> tuple[Array, Array]:
        """One frame's appearance and motion models, both (L, size), from its sites' labels."""

    def step(self, observation: Sites, evidence: Sequence[TrackEvidence] = ()) -> Beliefs:
        self.since_prompt += 1
        self.advance(observation)
        for prompt in evidence:
            self._obey(observation, prompt)
        labels = best_labels(self.belief)
        self.learn(observation, labels)
        return self._report(observation, labels)

    def advance(self, observation: Any) -> None:
        if len(self.object_ids):
            inference = self.infer(observation)
        else:
            inference = Inference(np.ones((len(observation.flow), 1), np.float32), 0)
        self.belief, self.sweeps = inference.belief, inference.sweeps

    def learn(self, observation: Sites, labels: Array) -> None:
        """Section 4.3.1. A hidden object keeps the appearance that it had."""
        appearance, motion = self.measure(observation, labels)
        seen = appearance.any(axis=1)
        self.appearance[seen, 1:] = self.appearance[seen, :-1]
        self.appearance[seen, 0] = appearance[seen]
        self.motion = motion * observation.has_flow

    def reported(self) -> Array:
        """(K,) bool: the objects that a step's result holds. The others count as background there."""
        return np.ones(len(self.object_ids), bool)

    def histograms(self, labels: Array, bins: Array, size: int, counts: Array | None = None) -> Array:
        """(L, size): how often each label meets each bin."""
        return (
            np.bincount(labels * size + bins, counts, len(self.motion) * size).reshape(-1, size).astype(float)
        )

    def unseen_cost(self) -> Array:
        """(L,) float32, to keep out an object that has so far only been called absent."""
        return np.where(self.appearance[:, 0].any(axis=1), 0, IMPOSSIBLE).astype(np.float32)

    def label_of(self, object_id: int) -> int:
        """A new object gets the next label, with no belief and empty models."""
        if object_id not in self.object_ids:
            self.object_ids = np.append(self.object_ids, object_id)
            self.since_prompt = np.append(self.since_prompt, NEVER_PROMPTED)
            self.belief = np.pad(self.belief, ((0, 0), (0, 1)))
            self.appearance = np.pad(self.appearance, ((0, 1), (0, 0), (0, 0)))
            self.motion = np.pad(self.motion, ((0, 1), (0, 0)))
        return 1 + self.object_ids.tolist().index(object_id)

    def retire(self, object_id: int) -> None:
        label = self.label_of(object_id)
        self.belief[:, 0] += self.belief[:, label]
        self.belief = np.delete(self.belief, label, axis=1)
        self.appearance = np.delete(self.appearance, label, axis=0)
        self.motion = np.delete(self.motion, label, axis=0)
        self.object_ids = np.delete(self.object_ids, label - 1)
        self.since_prompt = np.delete(self.since_prompt, label - 1)

    def save(self) -> State:
        names = "object_ids", "since_prompt", "belief", "appearance", "motion"
        return {name: getattr(self, name).copy() for name in names}

    def _obey(self, observation: Sites, prompt: TrackEvidence) -> None:
        label = self.label_of(prompt.object_id)
        labels = best_labels(self.belief)
        held, never_prompted = labels == label, np.append(True, self.since_prompt >= NEVER_PROMPTED)
        sites = observation.prompted(prompt, held, held | never_prompted[labels])
        self.belief[:, 0] += self.belief[:, label]
        self.belief[:, label] = 0
        self.belief[sites] = np.arange(self.belief.shape[1]) == label
        self.since_prompt[label - 1] = 0
        if isinstance(prompt, MaskPrompt) and sites.any():
            self.appearance[label] = 0  # It was learnt from the labels that this mask corrects.

    def _report(self, observation: Sites, labels: Array) -> Beliefs:
        rows = np.flatnonzero(self.reported())
        sums = _sum_by_label(labels, observation.area, observation.flow, self.belief)[rows + 1]
        visible = sums[:, 0] > 0
        means = sums[:, 1:] / np.where(visible, sums[:, 0], np.nan)[:, None]
        boxes = label_boxes(labels[observation.regions], len(self.motion))[rows + 1] * np.tile(
            observation.scale, 2
        )
        motion = -means[:, :2] * (observation.scale if observation.has_flow else np.nan)
        probability = (self.belief.T[rows + 1] * np.float32(CERTAIN)).astype(np.uint8, order="C")
        confidence = np.where(visible, means[:, 2], 1 - probability.max(axis=1) / CERTAIN)
        return Beliefs(
            object_ids=self.object_ids[rows],
            probability=probability,
            boxes=np.where(visible[:, None], boxes, np.nan).astype(np.float32),
            motion=motion.astype(np.float32),
            confidence=confidence.astype(np.float32),
            since_prompt=self.since_prompt[rows],
        )


@kernel
def best_labels(belief: Array) -> Array:
    """`argmax` along the rows, as int32. NumPy's is slow on rows this short."""
    labels = np.zeros(len(belief), np.int32)
    for site in range(len(belief)):
        for label in range(1, belief.shape[1]):
            if belief[site, label] > belief[site, labels[site]]:
                labels[site] = label
    return labels


@kernel
def label_boxes(image: Array, count: int) -> Array:
    """(count, 4): x0, y0, x1, y1 around each label of an image. For a missing label, x1 is 0."""
    boxes = np.zeros((count, 4), np.int64)
    boxes[:, 0], boxes[:, 1] = image.shape[1], image.shape[0]
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            label = image[y, x]
            if x == 0 or image[y, x - 1] != label:
                boxes[label, 0], boxes[label, 1] = min(boxes[label, 0], x), min(boxes[label, 1], y)
            if x == image.shape[1] - 1 or image[y, x + 1] != label:
                boxes[label, 2], boxes[label, 3] = max(boxes[label, 2], x + 1), y + 1
    return boxes


@kernel
def _sum_by_label(labels: Array, area: Array, flow: Array, belief: Array) -> Array:
    """(L, 4): each label's area, and its flow in x and y and its own belief summed over that area."""
    sums = np.zeros((belief.shape[1], 4))
    for site, label in enumerate(labels):
        sums[label, 0] += area[site]
        sums[label, 1] += area[site] * flow[site, 0]
        sums[label, 2] += area[site] * flow[site, 1]
        sums[label, 3] += area[site] * belief[site, label]
    return sums
