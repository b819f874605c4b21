"""What the published methods have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from maskshed_stages.core.method import Method, Observer
from maskshed_stages.core.records import Array, Beliefs, Patch
from maskshed_stages.papers.masks import paint_masks
from maskshed_stages.papers.picture import Picture, PictureFlow, reduce_frame
from maskshed_stages.papers.settings import PaperSettings
from maskshed_stages.papers.sites import Sites


class PaperMethod(Method):
    settings_type: ClassVar[type[PaperSettings]]

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings: Any = self.settings_type.parse(settings)

    def describe(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json")

    def prepare(self, frame: Array) -> Picture:
        return reduce_frame(frame, self.settings.working_pixels)

    def finish(self, picture: Picture, observation: Sites, beliefs: Beliefs) -> list[Patch]:
        return paint_masks(observation, beliefs)


class PixelMethod(PaperMethod):
    """A method with a site for each pixel, whose observation needs only the picture and its flow."""

    context = 1
    regions_follow_flow = False

    def observer(self) -> Observer:
        return _PixelObserver(self)

    @abstractmethod
    def observe_pixels(self, picture: Picture, flow: Array, has_flow: bool) -> Sites: ...


class _PixelObserver(Observer):
    def __init__(self, method: PixelMethod) -> None:
        self._method = method
        self._flow = PictureFlow()
        self._previous: Picture | None = None

    def prime(self, picture: Picture) -> None:
        self._previous = picture

    def observe(self, picture: Picture) -> Sites:
        previous, self._previous = self._previous, picture
        return self._method.observe_pixels(
            picture, self._flow.backward(picture, previous), previous is not None
        )
