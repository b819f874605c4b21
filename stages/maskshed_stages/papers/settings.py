"""The settings of the published methods. The defaults are the texts' own, where the texts give one."""

from typing import Annotated, Literal

from pydantic import Field

from maskshed_stages.core.settings import Settings

Weight = Annotated[float, Field(ge=0, le=100)]


class PaperSettings(Settings):
    working_pixels: int = Field(320 * 240, ge=16 * 16, le=1920 * 1080)
    """Larger frames are reduced to this many pixels."""
    history: int = Field(5, ge=1, le=100)
    """How many frames the appearance model remembers."""


class CrfSettings(PaperSettings):
    bins: int = Field(10, ge=2, le=32)
    """For each of hue, saturation, value, and the two components of flow."""
    appearance_weight: Weight = 1.0
    motion_weight: Weight = 1.0
    temporal_weight: Weight = 2.0
    """Alpha 1 in equation 4.2."""
    spatial_weight: Weight = 1.0
    """Alpha 2 in equation 4.3."""
    pairwise_motion_weight: Weight = 1.0
    """Beta 1 in equation 4.8."""
    tolerance: float = Field(1e-3, gt=0)
    """Mean field stops when a sweep lowers the free energy by less."""
    max_sweeps: int = Field(200, ge=1, le=10_000)


class RegionCrfSettings(CrfSettings):
    oversegmenter: Literal["watershed", "grey-watershed", "normalized-cuts", "grid", "slic"] = "watershed"
    smoothing: float = Field(2.0, gt=0, le=20)
    """The watershed's Gaussian, in working pixels. More gives fewer regions."""
    region_side: int = Field(10, ge=4, le=100)
    """The other oversegmenters aim at regions of this side, in working pixels."""


class PixelCrfSettings(CrfSettings):
    appearance_weight: Weight = 0.2
    """Log-likelihoods have no bound, unlike the regions' distances, and at 1 they drown the other terms."""
    motion_weight: Weight = 0.2


class PixelMapSettings(PaperSettings):
    history: int = Field(1, ge=1, le=100)
    layers: int = Field(6, ge=1, le=16)
    """How many classes a frame is split into, apart from the prompted objects."""
    cues: Literal["both", "colour", "flow"] = "both"
    smoothing: float = Field(3.0, gt=0, le=50)
    """The Gaussian that turns a mask into a spatial density, in working pixels. Faster objects need more."""
