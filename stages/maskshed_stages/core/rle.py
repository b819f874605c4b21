"""COCO's compressed run-length encoding, at a cost that follows the object and not the frame.

Pixels are counted down each column, from the left. Lengths alternate between background and object.
From the fourth on, each is stored as its difference from the one two before, in signed groups of five bits.
"""

from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.records import Array, Patch

_FIRST_CHARACTER, _MORE, _SIGN, _BITS = 48, 0x20, 0x10, 0x1F
_SHIFTS = 5 * np.arange(7)
_LIMITS = _SIGN << _SHIFTS
"""A value needs one more group for each of these that its magnitude reaches."""


@dataclass(frozen=True)
class Runs:
    """A mask as vertical runs in COCO's order. None crosses from one column to the next."""

    x: Array
    y0: Array
    y1: Array
    """Exclusive."""

    @classmethod
    def of(cls, patch: Patch) -> "Runs":
        height, width = patch.mask.shape
        padded = np.zeros((height + 2, width), bool)
        padded[1:-1] = patch.mask
        y, x = np.divmod(np.flatnonzero(padded[1:] != padded[:-1]), max(width, 1))
        x, y = np.divmod(np.sort(x * (height + 1) + y), height + 1)
        return cls(x[::2] + patch.x0, y[::2] + patch.y0, y[1::2] + patch.y0)

    @classmethod
    def parse(cls, rle: str, height: int) -> "Runs":
        lengths = lengths_of(rle)
        edges = lengths.cumsum()[: len(lengths) // 2 * 2]
        starts, ends = edges[::2], edges[1::2]
        columns = (ends - 1) // height - starts // height + 1
        x = (starts // height).repeat(columns) + _count_within(columns)
        y0, y1 = starts.repeat(columns) - x * height, ends.repeat(columns) - x * height
        return cls(x, np.maximum(y0, 0), np.minimum(y1, height))

    def rle(self, height: int, width: int) -> str:
        edges = np.empty(2 * len(self.x) + 2, np.int64)
        edges[0], edges[-1] = 0, height * width
        edges[1:-1:2], edges[2:-1:2] = self.x * height + self.y0, self.x * height + self.y1
        joined = 2 * np.flatnonzero(edges[2:-2:2] == edges[3:-1:2]) + 2
        if len(joined):
            edges = np.delete(edges, np.concatenate([joined, joined + 1]))
        lengths = np.diff(edges[:-1] if edges[-2] == edges[-1] else edges)
        lengths[3:] -= lengths[1:-2].copy()
        sizes = _LIMITS.searchsorted(np.maximum(lengths, ~lengths), side="right") + 1
        groups = (lengths.repeat(sizes) >> 5 * _count_within(sizes)) & _BITS | _MORE
        groups[sizes.cumsum() - 1] -= _MORE
        return (groups + _FIRST_CHARACTER).astype(np.uint8).tobytes().decode()

    @property
    def area(self) -> int:
        return int((self.y1 - self.y0).sum())

    @property
    def box(self) -> tuple[int, int, int, int]:
        """x0, y0, x1, y1 of a mask that is not empty; the last two are exclusive."""
        return int(self.x[0]), int(self.y0.min()), int(self.x[-1]) + 1, int(self.y1.max())

    @property
    def centroid(self) -> tuple[float, float]:
        """Of a mask that is not empty. The centre of the top left pixel is (0.5, 0.5)."""
        lengths = self.y1 - self.y0
        area = int(lengths.sum())
        return int(lengths @ self.x) / area + 0.5, int(lengths @ (self.y0 + self.y1)) / (2 * area)

    def patch(self) -> Patch:
        """The mask, cropped to its box."""
        if not len(self.x):
            return Patch.empty()
        x0, y0, x1, y1 = self.box
        offsets = (self.x - x0) * (y1 - y0) - y0
        edges = np.stack([offsets + self.y0, offsets + self.y1], axis=1).ravel()
        lengths = np.diff(edges, prepend=0, append=(x1 - x0) * (y1 - y0))
        columns = (np.arange(len(lengths)) % 2 == 1).repeat(lengths).reshape(x1 - x0, y1 - y0)
        return Patch(x0, y0, np.ascontiguousarray(columns.T))


def lengths_of(rle: str) -> Array:
    """The lengths themselves, which are COCO's uncompressed form."""
    groups = np.frombuffer(rle.encode(), np.uint8).astype(np.int64) - _FIRST_CHARACTER
    last = np.flatnonzero(groups < _MORE)
    sizes = np.diff(last, prepend=-1)
    groups[last] -= 2 * (groups[last] & _SIGN) - _MORE
    lengths = np.add.reduceat((groups - _MORE) << 5 * _count_within(sizes), last - sizes + 1)
    lengths[1::2], lengths[2::2] = lengths[1::2].cumsum(), lengths[2::2].cumsum()
    return lengths


def encode(mask: Array) -> str:
    """The RLE of an (H, W) boolean mask."""
    return Runs.of(Patch(0, 0, mask)).rle(*mask.shape)


def decode(rle: str, height: int, width: int) -> Array:
    mask = np.zeros((height, width), bool)
    paint(mask, Runs.parse(rle, height).patch(), True)
    return mask


def paint(image: Array, patch: Patch, value: int) -> None:
    """Set the pixels of a 2-D `image` that the patch covers."""
    height, width = patch.mask.shape
    np.copyto(image[patch.y0 : patch.y0 + height, patch.x0 : patch.x0 + width], value, where=patch.mask)


def _count_within(sizes: Array) -> Array:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
