"""Grey pictures of more than 8 bits, as 8 bits."""

from collections.abc import Callable

import numpy as np

from maskshed_stages.core.records import Array


def white_level(levels_of: Callable[[int], Array], frames: int) -> float:
    """Cameras put 10, 12 or 14 bits into 16: take the fewest that hold the first, middle and last frame."""
    brightest = max(float(np.nanmax(levels_of(number))) for number in sorted({0, frames // 2, frames - 1}))
    return float(2 ** np.ceil(np.log2(max(brightest, 1) + 1)) - 1)


def eight_bits(levels: Array, white: float) -> Array:
    scaled = np.nan_to_num(levels.astype(np.float32)) * (255 / white)
    return scaled.round().clip(0, 255).astype(np.uint8)
