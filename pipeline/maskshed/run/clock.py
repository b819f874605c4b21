"""Where CPU time goes."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class Clock(dict[str, float]):
    """CPU seconds for each stage."""

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        began = time.thread_time()
        yield
        self[stage] = self.get(stage, 0.0) + time.thread_time() - began

    def add(self, other: Mapping[str, float]) -> None:
        for stage, seconds in other.items():
            self[stage] = self.get(stage, 0.0) + seconds
