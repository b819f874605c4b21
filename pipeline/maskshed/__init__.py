"""Object masks for every frame of a video collection, as Parquet tables, on CPUs."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from maskshed.api.evaluation import evaluate
    from maskshed.api.reader import Store as open
    from maskshed.api.segmenting import segment
    from maskshed.api.tracker import Tracker
    from maskshed.exports import export

__all__ = ["Tracker", "evaluate", "export", "open", "segment"]

# Each is imported on first use, so that reading a store loads neither Ray nor numba.
_HOMES = {
    "Tracker": "maskshed.api.tracker:Tracker",
    "evaluate": "maskshed.api.evaluation:evaluate",
    "export": "maskshed.exports:export",
    "open": "maskshed.api.reader:Store",
    "segment": "maskshed.api.segmenting:segment",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'maskshed' has no attribute {name!r}")
    return pkgutil.resolve_name(_HOMES[name])


def __dir__() -> list[str]:
    return __all__
