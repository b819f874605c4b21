"""What can be said about objects on a frame, apart from its pixels. Each kind has a type.

Users give prompts, detectors give detections, and a forward pass hands what it learnt to the backward one.
Masks are boolean, over the whole frame: a user's at the frame's size, a method's perhaps coarser.
"""

from dataclasses import dataclass

from maskshed_stages.core.records import Array, Box, Point


@dataclass(frozen=True)
class MaskPrompt:
    """A user's mask. It is stored as given."""

    object_id: int
    mask: Array
    label: str | None = None


@dataclass(frozen=True)
class Hint:
    """A user's box, points, or both."""

    object_id: int
    box: Box | None = None
    points: tuple[Point, ...] = ()
    label: str | None = None

    @property
    def shows_object(self) -> bool:
        """ "Not this" points alone can correct an object, but cannot start one."""
        return self.box is not None or any(point.inside for point in self.points)


@dataclass(frozen=True)
class Absence:
    """A user says that the object is not in this frame."""

    object_id: int
    label: str | None = None


@dataclass(frozen=True)
class Detection:
    box: Box
    label: str | None = None
    score: float | None = None


@dataclass(frozen=True)
class Detections:
    """A detector looked at this frame. It may have found nothing."""

    found: tuple[Detection, ...] = ()


@dataclass(frozen=True)
class Match:
    """A detection, with the id of the track that it was matched to or started."""

    object_id: int
    detection: Detection


@dataclass(frozen=True)
class Takeover:
    """A user's prompt gave its own id to a detected or discovered object."""

    object_id: int
    former_id: int


@dataclass(frozen=True)
class Seed:
    """A hint, with the mask that a method made of it from the neighbouring frames."""

    object_id: int
    hint: Hint
    mask: Array
    confidence: float
    reach: int = 0


@dataclass(frozen=True)
class Agreement:
    """A user's points only confirmed what the forward pass believed, so they start no backward track."""

    object_id: int
    reach: int = 0


@dataclass(frozen=True)
class Discovery:
    """An object that a forward pass found by itself, to be followed back to where it came from."""

    object_id: int
    mask: Array
    confidence: float
    reach: int


@dataclass(frozen=True)
class Keyframe:
    """A large network's mask, which the backward pass takes as it would a user's."""

    object_id: int
    mask: Array | None
    """None if the object cannot be seen."""
    confidence: float
    reach: int
    """Frames back to the object's keyframe before this, or 0 if this is its first."""
    prompted: bool = False
    """It was made of a prompt or a detection."""
    memory: Array | None = None
    """With the first, what the network needs to follow the object further back."""


Prompt = MaskPrompt | Hint | Absence
Handover = Seed | Agreement | Discovery | Keyframe
"""From a forward pass. Its `reach` is how many frames back the backward pass must go for it."""
TrackEvidence = Prompt | Match | Seed | Discovery | Keyframe
"""What a `Filter` takes."""
Evidence = TrackEvidence | Detections | Takeover | Agreement
"""What the track manager takes."""


def hint_of(evidence: Evidence | None) -> Hint | None:
    """The box and points in a piece of evidence, whoever gave them."""
    match evidence:
        case Hint():
            return evidence
        case Seed(hint=hint):
            return hint
        case Match(object_id, detection):
            return Hint(object_id, detection.box, label=detection.label)
    return None
