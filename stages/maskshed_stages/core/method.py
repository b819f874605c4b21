"""What the pipeline asks of a method, and the methods by name.

    frame -prepare-> picture -observe-> observation -step-> beliefs -finish-> patches

Only `step` depends on earlier results. The other stages may run anywhere, in any order.
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from maskshed_stages.core.evidence import Hint, Seed, TrackEvidence
from maskshed_stages.core.records import Array, Beliefs, Patch, Search, State, Survey
from maskshed_stages.core.settings import Settings

METHODS = {
    "fast": "maskshed_stages.methods.fitted:Fast",
    "accurate": "maskshed_stages.methods.fitted:Accurate",
    "keyframe": "maskshed_stages.methods.keyframe:Keyframes",
    "region-crf": "maskshed_stages.papers.region_crf:RegionCrf",
    "pixel-crf": "maskshed_stages.papers.pixel_crf:PixelCrf",
    "pixel-map": "maskshed_stages.papers.pixel_map:PixelMap",
}
DEFAULT_METHOD = "fast"


class Observation(Protocol):
    """All that can be said of a frame without beliefs: a frozen record of arrays, which may be read-only."""

    @property
    def regions(self) -> Array:
        """The site of each pixel, as an integer image over the whole frame at the method's working size."""


AnyPicture = TypeVar("AnyPicture")
AnyObservation = TypeVar("AnyObservation", bound=Observation)


class Observer(ABC, Generic[AnyPicture, AnyObservation]):
    """Observes the consecutive pictures of a pass.

    An observation depends on its picture and the `Method.context` before it, and on nothing else. So a new
    observer, primed with those, goes on exactly as the old one would.
    """

    @abstractmethod
    def prime(self, picture: AnyPicture) -> None:
        """Take a picture as context alone."""

    @abstractmethod
    def observe(self, picture: AnyPicture) -> AnyObservation: ...


class Filter(ABC, Generic[AnyObservation]):
    """Holds one pass's beliefs and object models, in bounded memory."""

    @abstractmethod
    def step(self, observation: AnyObservation, evidence: Sequence[TrackEvidence] = ()) -> Beliefs:
        """Advance one frame. An object has at most one piece of evidence, which starts or corrects it."""

    @abstractmethod
    def retire(self, object_id: int) -> None:
        """Forget an object."""

    @abstractmethod
    def save(self) -> State:
        """A snapshot from which `Method.start` goes on with exactly the same results."""


class Method(ABC, Generic[AnyPicture, AnyObservation]):
    """A configuration of the pipeline. It is small and picklable, and never changes.

    A class in `METHODS` is made from a mapping of settings. It raises ValueError, with one line that
    names it, for one that is unknown or invalid.
    """

    context: ClassVar[int]
    """How many earlier pictures an observation depends on: 2 at most."""
    regions_follow_flow: ClassVar[bool]
    """Whether a frame's sites differ between a forward and a backward pass."""
    can_search: ClassVar[bool] = False
    """Whether it works with no prompt."""
    seed_frames: ClassVar[int] = 0
    """How many neighbouring pictures `seed` can use."""
    always_returns: ClassVar[bool] = False
    """Whether any pass may hand objects over to a backward one, and not only a pass that searches."""
    settings: Settings

    @classmethod
    def check_installed(cls) -> None:
        """Raises ValueError, with the command that installs it, if the method's extra is missing."""

    def fetch(self) -> None:
        """Bring pretrained weights to this machine, or raise ValueError. Stages that lack them do so too."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Every setting that affects results, as JSON values."""

    def continues(self, stored: Mapping[str, Any]) -> bool:
        """Whether rows stored under those described settings count as this method's own."""
        return stored == self.describe()

    @abstractmethod
    def prepare(self, frame: Array) -> AnyPicture:
        """Reduce an (H, W, 3) uint8 RGB frame to the picture that later stages need: a record of arrays."""

    @abstractmethod
    def observer(self) -> Observer[AnyPicture, AnyObservation]: ...

    def search_observer(self) -> Observer[AnyPicture, AnyObservation]:
        """The observer of a pass with a `Search`. It may put off the work on frames where nothing moves."""
        return self.observer()

    def survey(self, frames: Iterable[Array], fps: float) -> Survey:
        """Look ahead from a pass's first frame, through as many of the frames as are of use."""
        return Survey(fps)

    @abstractmethod
    def start(
        self, search: Search | None = None, state: State | None = None, survey: Survey | None = None
    ) -> Filter[AnyObservation]:
        """A filter with no objects, or one that goes on from `state`."""

    @abstractmethod
    def finish(self, picture: AnyPicture, observation: AnyObservation, beliefs: Beliefs) -> list[Patch]:
        """Full-size masks that do not overlap, one for each of `beliefs.object_ids`."""

    def seed(self, pictures: Sequence[AnyPicture], hints: Sequence[Hint]) -> list[Hint | Seed]:
        """Estimate masks for the hints that start objects on `pictures[0]`.

        The other pictures lead away from that frame, in either direction. Seeding is optional: a filter
        takes bare boxes and points too, but then has only the past to go by.
        """
        return list(hints)


def build_method(name: str = DEFAULT_METHOD, settings: Mapping[str, Any] | None = None) -> Method:
    if name not in METHODS:
        raise ValueError(f"there is no method {name!r}; choose from {', '.join(METHODS)}")
    kind = pkgutil.resolve_name(METHODS[name])
    kind.check_installed()
    return kind(settings or {})
