"""What is kept of an object's keyframes, and when it is due for the next."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from maskshed_stages.core.evidence import Keyframe
from maskshed_stages.core.records import Array, Box
from maskshed_stages.features.motion import chain_flow
from maskshed_stages.segmenter.refine import LEVELS
from maskshed_stages.tracking.keyframes.view import FINE_CELL

RECENT_MEMORIES = 2
SURE = 4.0
"""No keyframe's log odds count for more."""
SHRINKING = 0.99
USUAL_DOUBT = 0.1
"""An object whose confidence lacks this much on every frame uses up its budget exactly."""
LONGEST_WAIT = 3
"""However sure the filter is, an object waits no more than this many times what its budget requires."""
MOST_CREDIT = 4.0


@dataclass(eq=False)
class SamMemory:
    object_id: int
    memories: Array = field(default_factory=lambda: np.zeros(0, np.float16))
    """SAM's, in the order of `Query.memories`."""
    logits: Array = field(default_factory=lambda: np.zeros(0, np.int8))
    """Of the last keyframe, in `LEVELS`. Empty if it did not show the object."""
    luma: Array = field(default_factory=lambda: np.zeros(0, np.uint8))
    trail: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    """(2, rows, columns): each cell's displacement back to that frame, by chained flow."""
    extent: Array = field(default_factory=lambda: np.zeros(2))
    """The object's width and height. They shrink only slowly, as a part of it may merely be hidden."""
    age: int = 0
    """Frames since the last keyframe."""
    keyed: bool = False
    """It has had a keyframe."""
    waited: int = 0
    """Frames since SAM was last asked."""
    credit: float = 1.0
    """The queries that the budget allows now."""
    doubt: float = 0.0
    """What the filter's confidence has lacked, summed over the frames waited."""
    lost: bool = False
    """SAM did not find the object when it was last asked."""
    covered: int = 0
    """Frames for which the other pass's keyframes will do."""

    def advance(self, flow: Array, budget: float, confidence: float | None) -> None:
        """A hidden object has no confidence."""
        self.credit = min(self.credit + budget, MOST_CREDIT)
        self.doubt += USUAL_DOUBT if confidence is None else 1 - confidence
        self.age, self.waited, self.covered = self.age + 1, self.waited + 1, max(self.covered - 1, 0)
        self.extent = self.extent * SHRINKING
        if self.logits.size:
            self.trail = chain_flow(flow, self.trail)

    def is_due(self, budget: float) -> bool:
        doubted = max(self.doubt / USUAL_DOUBT, self.waited / LONGEST_WAIT) * budget >= 1
        return self.credit >= 1 and (doubted or self.lost or not len(self.memories))

    def pay(self, price: float = 1) -> None:
        """SAM is being asked."""
        self.credit, self.waited, self.doubt = self.credit - price, 0, 0.0

    def replay(self, keyframe: Keyframe, luma: Array) -> None:
        mask = keyframe.mask
        self.keep(
            None if mask is None else SURE * (2 * cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0) - 1),
            luma,
        )
        self.pay(0)
        self.covered, self.lost = keyframe.reach, False
        if keyframe.memory is not None:
            self.memories = keyframe.memory

    def add_keyframe(self, logits: Array | None, confidence: float, prompted: bool, luma: Array) -> Keyframe:
        """Keep this frame, and give it as the backward pass takes it."""
        reach, mask = self.age if self.keyed else 0, None if logits is None else logits > 0
        self.keep(logits, luma)
        return Keyframe(
            self.object_id, mask, confidence, reach, prompted, None if reach else self.memories[:1]
        )

    def keep(self, logits: Array | None, luma: Array) -> None:
        """Make this frame the last keyframe."""
        self.age, self.keyed, self.logits = 0, True, np.zeros(0, np.int8)
        if logits is not None:
            self.logits, self.luma = np.rint(LEVELS * np.clip(logits, -SURE, SURE)).astype(np.int8), luma
            self.trail = np.zeros((2, *(side // FINE_CELL for side in luma.shape)), np.float32)
            self.extent = np.maximum(self.extent, cv2.boundingRect((logits > 0).view(np.uint8))[2:])

    def widened(self, box: Box | None) -> Box | None:
        """A box around what can be observation, with room on both sides for what is hidden."""
        if not box:
            return None
        x0, y0, x1, y1 = box
        across, down = np.clip(self.extent - (x1 - x0, y1 - y0), 0, max(x1 - x0, y1 - y0)).tolist()
        return x0 - across, y0 - down, x1 + across, y1 + down

    def memorise(self, memory: Array, afresh: bool) -> None:
        earlier = [] if afresh else list(self.memories)
        self.memories = np.stack([*earlier[:1], memory, *earlier[1:RECENT_MEMORIES]])
