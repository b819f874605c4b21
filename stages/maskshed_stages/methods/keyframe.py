"""`keyframe`: the parts of `accurate`, with SAM 2.1 to correct the filter on a few frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from maskshed_stages.core.evidence import Hint, Seed
from maskshed_stages.core.method import Method, Observer
from maskshed_stages.core.records import Array, Beliefs, Patch, Search, State, Survey
from maskshed_stages.features.observe import RegionObserver
from maskshed_stages.features.picture import Picture, resize
from maskshed_stages.methods.fitted import ACCURATE_MODULES, AccurateSettings, FittedMethod
from maskshed_stages.models.sam_query import Answer, Query
from maskshed_stages.models.weights import Weights, require_extra
from maskshed_stages.segmenter.refine import refine
from maskshed_stages.tracking.keyframes.filter import KeyframeFilter, Pictured
from maskshed_stages.tracking.keyframes.outline import amended

DEFAULT_MODEL = "facebook/sam2.1-hiera-tiny"
REVISIONS = {DEFAULT_MODEL: "de431c4043854a71d8101e17995dfe596bf101a5"}
"""Another size is taken from its main branch."""


class KeyframeSettings(AccurateSettings):
    budget: Annotated[float, Field(ge=0.01, le=1)] = 0.25
    """The share of an object's frames on which SAM may run."""
    model: Annotated[str, Field(pattern=r"^[\w.-]+/sam2\.1-[\w.-]+$")] = DEFAULT_MODEL


class Keyframes(Method[Picture, Pictured]):
    context, seed_frames = FittedMethod.context, FittedMethod.seed_frames
    regions_follow_flow = False
    can_search = always_returns = True

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = given = KeyframeSettings.parse(settings)
        self._filtering, self._budget = FittedMethod(*given.parts()), given.budget
        self.sam = Weights(given.model, REVISIONS.get(given.model, "main"), given.weights)

    @classmethod
    def check_installed(cls) -> None:
        require_extra("the method keyframe", "keyframe", "torch", "transformers", *ACCURATE_MODULES)

    def fetch(self) -> None:
        self._filtering.fetch()
        self.sam.fetch()

    def describe(self) -> dict[str, Any]:
        return self._filtering.describe() | self._own_settings()

    def continues(self, stored: Mapping[str, Any]) -> bool:
        """Earlier releases noted no revision."""
        own = self._own_settings()
        rest = {name: value for name, value in stored.items() if name not in own}
        return all(stored.get(name, own[name]) == own[name] for name in own) and self._filtering.continues(
            rest
        )

    def prepare(self, frame: Array) -> Picture:
        return self._filtering.prepare(frame)

    def survey(self, frames: Iterable[Array], fps: float) -> Survey:
        return self._filtering.survey(frames, fps)

    def seed(self, pictures: Sequence[Picture], hints: Sequence[Hint]) -> list[Hint | Seed]:
        return self._filtering.seed(pictures, hints)

    def observer(self) -> "PicturingObserver":
        return PicturingObserver(self._filtering.observer())

    def search_observer(self) -> "PicturingObserver":
        return PicturingObserver(self._filtering.search_observer())

    def start(
        self, search: Search | None = None, state: State | None = None, survey: Survey | None = None
    ) -> KeyframeFilter:
        return KeyframeFilter(
            self._filtering.start(search, state, survey), partial(_ask, self.sam), self._budget, state
        )

    def finish(self, picture: Picture, observation: Pictured, beliefs: Beliefs) -> list[Patch]:
        def amend(row: int, scores: Patch) -> Patch:
            return amended(
                scores, [one for one in beliefs.outlines if one.object_id == beliefs.object_ids[row]]
            )

        return refine(
            self._filtering.parameters, picture, observation.observation, beliefs.probability, amend
        )

    def _own_settings(self) -> dict[str, Any]:
        return {"budget": self._budget, "model": self.sam.name, "revision": self.sam.revision}


class PicturingObserver(Observer[Picture, Pictured]):
    """Keeps each picture with its observation, for SAM."""

    def __init__(self, observer: RegionObserver) -> None:
        self._observer = observer

    def prime(self, picture: Picture) -> None:
        self._observer.prime(picture)

    def observe(self, picture: Picture) -> Pictured:
        height, width = picture.colour.shape[:2]
        fine = replace(picture, luma=resize(picture.luma, 2 * height, 2 * width))
        return Pictured(self._observer.observe(picture), fine)


def _ask(weights: Weights, query: Query) -> Answer:
    from maskshed_stages.models import sam  # Only the process that runs SAM imports PyTorch.

    return sam.ask(weights, query)
