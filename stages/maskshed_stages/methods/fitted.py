"""`fast` and `accurate`: the region filter with fitted networks, without and with MobileNet's descriptors."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from maskshed_stages.core.evidence import Hint, Seed
from maskshed_stages.core.method import Method
from maskshed_stages.core.records import CERTAIN, Array, Beliefs, Patch, Search, State, Survey
from maskshed_stages.core.settings import AbsolutePath, Settings
from maskshed_stages.features.describer import MobileNetDescriber
from maskshed_stages.features.observe import Describer, Observation, RegionObserver, Still
from maskshed_stages.features.picture import Picture, prepare
from maskshed_stages.features.survey import survey
from maskshed_stages.models import mobilenet
from maskshed_stages.models.weights import Weights, require_extra
from maskshed_stages.segmenter.parameters import RELEASED, Parameters, shipped
from maskshed_stages.segmenter.refine import refine
from maskshed_stages.segmenter.segmenter import Networks, Segmenter
from maskshed_stages.tracking.filter import RegionFilter

FOREGROUND_ONLY = Search(min_area=1 << 60)
"""Follows the foreground belief, and finds no object in it."""
ACCURATE_MODULES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors")


class FittedMethod(Method[Picture, Observation | Still]):
    context = 1
    regions_follow_flow = False
    can_search = True
    seed_frames = 10

    def __init__(self, own: Parameters | None, backbone: Weights | None) -> None:
        """A user's `own` parameters travel with the method, as other nodes may not see their file."""
        self._own, self.backbone = own, backbone
        self.kind = "accurate" if backbone else "fast"

    @property
    def parameters(self) -> Parameters:
        return self._own or shipped(self.kind)

    @property
    def describer(self) -> Describer | None:
        basis = self.parameters.basis
        return MobileNetDescriber(self.backbone, basis) if self.backbone and basis is not None else None

    def fetch(self) -> None:
        if self.backbone:
            self.backbone.fetch()

    def describe(self) -> dict[str, Any]:
        return self.parameters.describe()

    def continues(self, stored: Mapping[str, Any]) -> bool:
        """What a release stored with its shipped parameters stays done. Earlier ones noted no `basis`."""
        if not self._own and stored.get("parameters") in RELEASED[self.kind]:
            return True
        return "parameters" in stored and stored.items() <= self.describe().items()

    def prepare(self, frame: Array) -> Picture:
        return prepare(frame)

    def survey(self, frames: Iterable[Array], fps: float) -> Survey:
        return survey(frames, fps)

    def observer(self) -> RegionObserver:
        return RegionObserver(self.describer)

    def search_observer(self) -> RegionObserver:
        return RegionObserver(self.describer, defer_still=True)

    def start(
        self, search: Search | None = None, state: State | None = None, survey: Survey | None = None
    ) -> RegionFilter:
        return RegionFilter(Segmenter(Networks(self.parameters)), search, state, survey)

    def finish(self, picture: Picture, observation: Observation | Still, beliefs: Beliefs) -> list[Patch]:
        return refine(self.parameters, picture, observation, beliefs.probability)

    def seed(self, pictures: Sequence[Picture], hints: Sequence[Hint]) -> list[Hint | Seed]:
        """Run towards the hints' frame, so that they meet a belief about what moves."""
        observer, approach = self.observer(), self.start(FOREGROUND_ONLY)
        for picture in reversed(pictures[1:]):
            approach.step(observer.observe(picture))
        observation = observer.observe(pictures[0])
        beliefs = approach.step(observation, hints)
        return [
            Seed(hint.object_id, hint, row[observation.regions] > CERTAIN // 2, confidence)
            if row.max() > CERTAIN // 2
            else hint
            for hint, row, confidence in zip(
                hints, beliefs.probability, beliefs.confidence.tolist(), strict=True
            )
        ]


class FastSettings(Settings):
    parameters: Path | None = None
    """A file from `maskshed fit`, in place of the shipped one."""

    def own_parameters(self, kind: str) -> Parameters | None:
        own = Parameters.read(self.parameters) if self.parameters else None
        if own and own.kind != kind:
            raise ValueError(
                f"{self.parameters} holds parameters of {own.kind}; give those of `fit --method {kind}`"
            )
        return own


class AccurateSettings(FastSettings):
    weights: AbsolutePath | None = None
    """A folder of pretrained models, in place of the model hub."""

    def parts(self) -> tuple[Parameters | None, Weights]:
        return self.own_parameters("accurate"), Weights(mobilenet.NAME, mobilenet.REVISION, self.weights)


class Fast(FittedMethod):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = given = FastSettings.parse(settings)
        super().__init__(given.own_parameters("fast"), None)


class Accurate(FittedMethod):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = given = AccurateSettings.parse(settings)
        super().__init__(*given.parts())

    @classmethod
    def check_installed(cls) -> None:
        require_extra("the method accurate", "accurate", *ACCURATE_MODULES)
