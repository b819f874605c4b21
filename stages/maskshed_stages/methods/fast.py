"""`fast` as a configuration of the pipeline."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from maskshed_stages.core.method import Filter, Method, Observer
from maskshed_stages.core.records import CERTAIN, Array, Beliefs, Patch, Prompt, Search, State
from maskshed_stages.core.settings import Settings
from maskshed_stages.features.observe import Describe, FastObserver, Observation, Still
from maskshed_stages.features.picture import Picture, prepare
from maskshed_stages.segmenter.judge import Judge
from maskshed_stages.segmenter.parameters import Parameters, shipped
from maskshed_stages.segmenter.refine import refine
from maskshed_stages.tracking.filter import FastFilter

FOREGROUND_ONLY = Search(min_area=1 << 60)
"""Follows the foreground belief, and finds no object in it."""


class FastSettings(Settings):
    parameters: Path | None = None
    """A file from `maskshed fit`, in place of the shipped one."""


class Fast(Method):
    context = 1
    regions_follow_flow = False
    can_search = True
    seed_frames = 10
    kind: ClassVar[str] = "fast"
    """Of the parameters that it takes."""
    settings_type: ClassVar[type[FastSettings]] = FastSettings

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = self.settings_type.parse(settings)
        path = self.settings.parameters
        # A user's file travels with the method, as other nodes may not see it.
        self._own = Parameters.read(path) if path else None
        if self._own and self._own.kind != self.kind:
            raise ValueError(
                f"{path} holds parameters of {self._own.kind}; give those of `fit --method {self.kind}`"
            )

    def with_parameters(self, parameters: Parameters) -> Self:
        other = copy.copy(self)
        other._own = parameters
        return other

    @property
    def parameters(self) -> Parameters:
        return self._own or shipped(self.kind)

    @property
    def describer(self) -> Describe | None:
        return None

    def describe(self) -> dict[str, Any]:
        return {"parameters": self.parameters.digest}

    def prepare(self, frame: Array) -> Picture:
        return prepare(frame)

    def observer(self) -> Observer:
        return FastObserver(self.describer)

    def search_observer(self) -> Observer:
        return FastObserver(self.describer, defer_still=True)

    def start(self, search: Search | None = None, state: State | None = None) -> Filter:
        return FastFilter(Judge(self.parameters), search, state)

    def finish(self, picture: Picture, observation: Observation | Still, beliefs: Beliefs) -> list[Patch]:
        return refine(self.parameters, picture, observation, beliefs.probability)

    def seed(self, pictures: Sequence[Picture], prompts: Sequence[Prompt]) -> list[Prompt]:
        """Run towards the prompts' frame, so that they meet a belief about what moves."""
        wanted = [p for p in prompts if p.object_id is not None and p.mask is None and _shows_something(p)]
        if not wanted:
            return list(prompts)
        observer, approach = FastObserver(self.describer), FastFilter(Judge(self.parameters), FOREGROUND_ONLY)
        for picture in reversed(pictures[1:]):
            approach.step(observer.observe(picture))
        seen = observer.observe(pictures[0])
        beliefs = approach.step(seen, wanted)
        masks = {
            object_id: row[seen.regions] > CERTAIN // 2
            for object_id, row in zip(beliefs.object_ids.tolist(), beliefs.probability, strict=True)
            if row.max() > CERTAIN // 2
        }
        return [
            dataclasses.replace(p, mask=masks[p.object_id], estimated=True) if p.object_id in masks else p
            for p in prompts
        ]


def _shows_something(prompt: Prompt) -> bool:
    return not prompt.absent and bool(prompt.box or any(point.inside for point in prompt.points))
