"""What is the same for every video of a run."""

import json
from dataclasses import dataclass, field
from typing import Any

from maskshed.inputs.sources import Source
from maskshed.run.ignore import Ignore
from maskshed_stages.method import Method


@dataclass(frozen=True)
class Tuning:
    """How work is cut up and watched. None of it changes a result."""

    chunk_frames: int = 32
    """The most frames in a chunk. Each chunk costs three Ray calls."""
    chunk_bytes: int = 64 << 20
    chunk_s: float = 1.0
    """A slow method gets chunks of about this much work, so that it too can be checkpointed often."""
    window_bytes: int = 512 << 20
    """A pass has no more than this in flight, however many CPUs are free."""
    stretch_frames: int = 100
    """The least that is worth a task of its own. A video of less than twice this is short."""
    checkpoint_s: float = 3.0
    stall_s: float = 60.0
    """Reading that gets nowhere for this long has hung."""


@dataclass(frozen=True)
class Job:
    method_name: str
    method: Method
    discover: bool
    min_area: int | None = None
    ignore: Ignore = field(default_factory=Ignore)
    one_shot: bool = False
    add: bool = False
    overwrite: bool = False
    tuning: Tuning = field(default_factory=Tuning)

    def settings(self, source: Source) -> str:
        """All that the user chose and that affects this video's rows, prompts apart, as JSON."""
        options: dict[str, Any] = {
            "start": source.start and str(source.start),
            "end": source.end and str(source.end),
            "one_shot": self.one_shot,
            "min_area": self.min_area,
            "ignore": self.ignore.describe(),
        }
        chosen = {name: value for name, value in options.items() if value}
        return json.dumps(self.method.describe() | chosen, sort_keys=True)
