"""`keyframe` as a configuration of the pipeline."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field

from maskshed_stages.core.method import Filter, Observer
from maskshed_stages.core.records import Beliefs, Patch, Search, State
from maskshed_stages.features.picture import Picture, resize
from maskshed_stages.methods.accurate import Accurate, AccurateSettings
from maskshed_stages.models.weights import Weights, require_extra
from maskshed_stages.segmenter.judge import Judge
from maskshed_stages.segmenter.refine import refine
from maskshed_stages.tracking.keyframes.filter import KeyframeFilter, Pictured
from maskshed_stages.tracking.keyframes.outline import amended


class KeyframeSettings(AccurateSettings):
    budget: Annotated[float, Field(ge=0.01, le=1)] = 0.25
    """The share of an object's frames on which SAM may run."""
    model: Annotated[str, Field(pattern=r"^[\w.-]+/sam2\.1-[\w.-]+$")] = "facebook/sam2.1-hiera-tiny"


class Keyframes(Accurate):
    always_returns = True
    settings_type: ClassVar[type[KeyframeSettings]] = KeyframeSettings
    settings: KeyframeSettings

    @classmethod
    def check_installed(cls) -> None:
        modules = "torch", "transformers", *cls.modules
        require_extra("the method keyframe", "keyframe", *modules)

    @property
    def sam(self) -> Weights:
        return Weights(self.settings.model, None, self.settings.weights)

    def fetch(self) -> None:
        super().fetch()
        self.sam.fetch()

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"budget": self.settings.budget, "model": self.settings.model}

    def observer(self) -> Observer:
        return _Picturing(super().observer())

    def search_observer(self) -> Observer:
        return _Picturing(super().search_observer())

    def start(self, search: Search | None = None, state: State | None = None) -> Filter:
        return KeyframeFilter(Judge(self.parameters), self.sam, self.settings.budget, search, state)

    def finish(self, picture: Picture, observation: Pictured, beliefs: Beliefs) -> list[Patch]:  # type: ignore[override]
        def amend(row: int, scores: Patch) -> Patch:
            return amended(
                scores, [one for one in beliefs.outlines if one.object_id == beliefs.object_ids[row]]
            )

        return refine(self.parameters, picture, observation.seen, beliefs.probability, amend)


class _Picturing(Observer):
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def prime(self, picture: Picture) -> None:
        self._observer.prime(picture)

    def observe(self, picture: Picture) -> Pictured:
        height, width = picture.colour.shape[:2]
        fine = replace(picture, luma=resize(picture.luma, 2 * height, 2 * width))
        return Pictured(self._observer.observe(picture), fine)  # type: ignore[arg-type]
