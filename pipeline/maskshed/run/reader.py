"""A shot range's frames, read under the watchdog, with their time and damage noted in its checkpoint."""

from collections.abc import Generator, Iterable, Iterator

from maskshed.run.job import Job
from maskshed.run.journal import Checkpoint
from maskshed.run.watchdog import watched
from maskshed.video.opening import Video
from maskshed.video.shots import read_shot
from maskshed_stages.core.records import Array

Images = Generator[tuple[int, Array], None, None]


class Reader:
    def __init__(self, job: Job, video: Video, checkpoint: Checkpoint) -> None:
        self._job, self._video, self._checkpoint = job, video, checkpoint
        self.end = 0
        """The frame after the last that `shot` gave."""

    def shot(self, start: int, stop: int) -> Images:
        """The numbered frames from `start` up to `stop` or the next cut."""
        self.end = start
        return self._shot(start, stop)

    def _shot(self, start: int, stop: int) -> Images:
        images: Iterator[Array]
        if self._job.choices.one_shot:
            images = self._video.read(start, stop, on_damage=self._note_damage)
        else:
            images = read_shot(self._video, start, stop, self._note_damage)
        for number, image in self._watched(range(start, stop), images):
            self.end = number + 1
            yield number, image

    def ahead(self, start: int, stop: int) -> Images:
        """Frames for a survey, which ends at a cut by itself."""
        if start < stop:
            yield from self._watched(
                range(start, stop), self._video.read(start, stop, on_damage=self._note_damage)
            )

    def backwards(self, start: int, stop: int) -> Images:
        images = self._video.read(start, stop, backward=True, on_damage=self._note_damage)
        return self._watched(reversed(range(start, stop)), images)

    def _watched(self, numbers: Iterable[int], images: Iterator[Array]) -> Images:
        for number in numbers:
            with self._checkpoint.clock.timing("read"), watched():
                image = next(images, None)
            if image is None:
                return
            yield number, image

    def _note_damage(self, number: int) -> None:
        known = self._checkpoint.damaged
        self._checkpoint.damaged = number if known is None else min(known, number)
