"""What is asked of SAM about one view of one object, and what it answers."""

from dataclasses import dataclass

from maskshed_stages.core.records import Array, Box, Point

SIDE = 512


@dataclass(frozen=True)
class Query:
    """Coordinates are the view's pixels."""

    image: Array
    """(SIDE, SIDE, 3) uint8 RGB."""
    expected: Array
    """(SIDE, SIDE) float32 in [0, 1]: what the filter believes."""
    memories: Array
    """Of earlier answers: the prompt's, and then the latest ones, newest first. There may be none."""
    given: bool = False
    """`expected` is the true mask, and only its memory is wanted."""
    box: Box | None = None
    points: tuple[Point, ...] = ()


@dataclass(frozen=True)
class Answer:
    logits: Array
    """(SIDE, SIDE) float32."""
    quality: float
    """SAM's estimate of the mask's overlap with the truth."""
    present: bool
    memory: Array
    """float16."""
