"""What is the same for every video of a run."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from maskshed.errors import usage_errors
from maskshed.run.ignore import Ignore
from maskshed.video.moments import Moment
from maskshed.video.sources import Source
from maskshed_stages.core.method import DEFAULT_METHOD, Method, build_method


@dataclass(frozen=True)
class Tuning:
    """How work is cut up and watched. None of it changes a result."""

    chunk_frames: int = 32
    """The most frames in a chunk. Each chunk costs three Ray calls."""
    chunk_bytes: int = 64 << 20
    chunk_s: float = 1.0
    """A slow method gets chunks of about this much work, so that it too can be checkpointed often."""
    window_bytes: int = 512 << 20
    """A pass has no more pictures than this in flight, however many CPUs are free."""
    range_frames: int = 100
    """The least that is worth a task of its own."""
    checkpoint_s: float = 3.0
    stall_s: float = 60.0
    """Reading that gets nowhere for this long has hung."""

    @property
    def short_frames(self) -> int:
        """A video with fewer frames is short: it is not worth splitting, or starting Ray for."""
        return 2 * self.range_frames


@dataclass(frozen=True)
class Choices:
    """What the user chose that affects rows, apart from prompts and ranges."""

    method: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    one_shot: bool = False
    min_area: int | None = None
    ignore: Ignore = field(default_factory=Ignore)

    def completed_by(self, method: str, stored_settings: str) -> "Choices":
        """With a stored video's choices where these make none."""
        if self.method not in (None, method):
            return self
        described, stored = split_settings(stored_settings)
        with usage_errors():
            names = _stored_as_set(build_method(method, self.settings))
        settings = {name: value for name, value in described.items() if name in names}
        boxes = tuple(tuple(box) for box in stored.get("ignore", ()) if isinstance(box, list))
        return Choices(
            method,
            settings | dict(self.settings),
            self.one_shot or stored.get("one_shot", False),
            stored.get("min_area") if self.min_area is None else self.min_area,
            replace(self.ignore, boxes=self.ignore.boxes or boxes),
        )


_OPTIONS = "start", "end", "one_shot", "min_area", "ignore"


def split_settings(settings: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The `settings` of a video's row, as the method's description and the options."""
    described = json.loads(settings or "{}")
    options = {name: described.pop(name) for name in _OPTIONS if name in described}
    return described, options


@dataclass(frozen=True)
class Job:
    choices: Choices
    method: Method
    discover: bool
    add: bool
    overwrite: bool
    tuning: Tuning
    afresh: bool = False
    """Nothing that is stored carries over. It comes with `overwrite`."""

    @property
    def method_name(self) -> str:
        return self.choices.method or DEFAULT_METHOD

    def settings(self, source: Source) -> str:
        """The `settings` of a video's row: the method's, and the options that were given."""
        choices = self.choices
        options = _typed(source.start), _typed(source.end), choices.one_shot or None, choices.min_area
        named = zip(_OPTIONS, (*options, choices.ignore.as_setting() or None), strict=True)
        given = {name: value for name, value in named if value is not None}
        return json.dumps(self.method.describe() | given, sort_keys=True)


def _stored_as_set(method: Method) -> set[str]:
    """The settings that a row holds as they are given. A file's digest or a model's revision is none."""
    settings = method.settings.model_dump(mode="json")
    return {name for name, value in method.describe().items() if name in settings and settings[name] == value}


def _typed(moment: Moment | None) -> int | str | None:
    """As it would be typed."""
    if moment is None or moment.seconds is None:
        return moment.frame if moment else None
    return f"{round(moment.seconds, 6):f}".rstrip("0").rstrip(".") + "s"
