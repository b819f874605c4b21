"""`accurate` as a configuration of the pipeline."""

from typing import ClassVar

from maskshed_stages.core.settings import AbsolutePath
from maskshed_stages.features.describer import Describer
from maskshed_stages.methods.fast import Fast, FastSettings
from maskshed_stages.models import mobilenet
from maskshed_stages.models.weights import Weights, require_extra


class AccurateSettings(FastSettings):
    weights: AbsolutePath | None = None
    """A folder of pretrained models, in place of the model hub."""


class Accurate(Fast):
    kind = "accurate"
    modules = ("huggingface_hub", "onnx", "onnxruntime", "safetensors")
    settings_type: ClassVar[type[AccurateSettings]] = AccurateSettings
    settings: AccurateSettings

    @classmethod
    def check_installed(cls) -> None:
        require_extra("the method accurate", "accurate", *cls.modules)

    @property
    def backbone(self) -> Weights:
        return Weights(mobilenet.NAME, mobilenet.REVISION, self.settings.weights)

    @property
    def describer(self) -> Describer:
        assert self.parameters.basis is not None
        return Describer(self.backbone, self.parameters.basis)

    def fetch(self) -> None:
        self.backbone.fetch()
