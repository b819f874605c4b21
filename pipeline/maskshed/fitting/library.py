"""All the footage of a fit, and random draws from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from numpy.random import Generator

from maskshed.fitting.footage import Body, Footage

Item = TypeVar("Item")

LEAST_RADIUS = 22
"""A smaller object is too coarse to paste elsewhere."""


@dataclass(frozen=True)
class Library:
    clips: tuple[Footage, ...]
    fixed: tuple[Footage, ...] = ()
    """From fixed cameras, with masks of the foreground."""
    stills: tuple[Footage, ...] = ()

    def footage(self, random: Generator, clips: float, fixed: float, stills: float) -> Footage:
        """Each kind that there is has its weight."""
        return _drawn((self.clips, self.fixed, self.stills), (clips, fixed, stills), random)

    def body(self, random: Generator, clips: float, fixed: float, stills: float) -> tuple[Footage, Body]:
        return _drawn(self._bodies, (clips, fixed, stills), random)

    @cached_property
    def _bodies(self) -> tuple[list[tuple[Footage, Body]], ...]:
        usable = (
            [
                (each, body)
                for each in kind
                for body in each.bodies
                if body.whole and body.radii.mean() > LEAST_RADIUS
            ]
            for kind in (self.fixed, self.stills)
        )
        return [(clip, body) for clip in self.clips for body in clip.bodies], *usable


def _drawn(kinds: tuple[Sequence[Item], ...], weights: tuple[float, ...], random: Generator) -> Item:
    chances = [(weight + 1e-9) * bool(kind) for kind, weight in zip(kinds, weights, strict=True)]
    kind = kinds[random.choice(len(kinds), p=[chance / sum(chances) for chance in chances])]
    return kind[int(random.integers(len(kind)))]
