"""The largest inputs that are taken. Anything larger is refused before memory is spent on it."""

MAX_SIDE = 16_384
MAX_PIXELS = 8192 * 6144
"""Of a frame or a mask: above 8K video, open gate included."""
MAX_OBJECTS = 1000
"""Named by the prompts of one frame."""


def too_large(width: int, height: int) -> str | None:
    """Why a picture of this size is refused, if it is."""
    if width * height <= MAX_PIXELS and max(width, height) <= MAX_SIDE:
        return None
    return f"{width} x {height} is above the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} on a side"
