"""The one reader of masks, however they were saved."""

import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from maskshed.errors import VideoError
from maskshed.io import files
from maskshed.io.limits import MAX_OBJECTS, too_large
from maskshed.video.images import read_image
from maskshed_stages.core.records import Array

VOID = -1
"""Pixels that a mask leaves undecided."""

_WHITES = (255, 65535)
_SMALL_ID = 32
"""In a grey image, white is void beside a value below this, which can only be an id."""
_THIN = 0.1
"""A value is thin when less than this share of its pixels has equal neighbours."""
_RAMP_LEVELS = 32
_SAME_HUE = 0.94
"""The cosine above which two colours of a soft mask are shades of one."""
_MAIN_COLOUR_SHARE = 0.05
_MOST_HALFTONES = 0.5


def davis_colour(number: int) -> int:
    """DAVIS's palette deals an id's bits to red, green and blue in turn, from their top bit down."""
    return sum((number >> bit & 1) << 23 - 8 * (bit % 3) - bit // 3 for bit in range(8))


_DAVIS_IDS = {davis_colour(number): number for number in range(1, _SMALL_ID)} | {davis_colour(255): VOID}
_PALETTE = b"".join(davis_colour(number).to_bytes(3) for number in range(256))


def save_labels(file: Path | BinaryIO, labels: Array) -> None:
    """A PNG of object ids: uint8 with DAVIS's palette, or uint16 grey."""
    image = Image.fromarray(labels)
    if labels.dtype == np.uint8:
        image.putpalette(_PALETTE)
    image.save(file, "PNG")


class MaskReader:
    """Reads the masks of one video. It remembers which id it gave to each colour."""

    def __init__(self) -> None:
        self._ids: dict[int, int] = {}
        self.read_ids = self.read_only_white = False
        """Whether the last mask had small values that can only be ids, or no value but white."""

    def read(self, mask: files.Location | Array | Image.Image, size: tuple[int, int] | None = None) -> Array:
        """(H, W) int32 object ids, 0 for background and `VOID`. `size` is the frame's width and height."""
        name = "the mask"
        self.read_ids = self.read_only_white = False
        if isinstance(mask, str | os.PathLike):
            name = files.public(mask)
            mask = read_image(files.absolute(mask))
        try:
            if isinstance(mask, Image.Image):
                _check_size(mask.size, size)
                labels = self._of_image(mask)
            else:
                pixels = _whole_numbers(np.asarray(mask))
                _check_size(pixels.shape[1::-1], size)
                labels = self._of_pixels(pixels, lossy=False)
            if labels.max() > MAX_OBJECTS and (count := len(object_ids(labels))) > MAX_OBJECTS:
                raise ValueError(f"it has {count:,} objects, above the limit of {MAX_OBJECTS:,}")
        except ValueError as error:
            raise VideoError(f"{name}: {error}") from None
        return labels.astype(np.int32, copy=False)

    def _of_image(self, image: Image.Image) -> Array:
        if image.mode == "P" and _holds_ids(image):
            return self._whites_apart(np.asarray(image), void_below=255)
        is_grey = image.mode in ("1", "L", "F") or image.mode.startswith("I")
        pixels = np.asarray(image if is_grey and not image.has_transparency_data else image.convert("RGBA"))
        return self._of_pixels(_whole_numbers(pixels), lossy=image.format in ("JPEG", "MPO"))

    def _of_pixels(self, pixels: Array, lossy: bool) -> Array:
        if pixels.ndim == 2:
            return self._of_grey(pixels, lossy)
        if pixels.shape[2] in (2, 4):
            alpha, pixels = pixels[..., -1], pixels[..., :-1]
            if alpha.min() <= alpha.max() // 2:
                return alpha > alpha.max() // 2
        if (pixels[..., 1:] == pixels[..., :1]).all():
            return self._of_grey(pixels[..., 0], lossy)
        return self._of_colours(pixels >> 8 if pixels.max() > 255 else pixels, lossy)

    def _of_grey(self, pixels: Array, lossy: bool) -> Array:
        top = int(pixels.max())
        if top and (lossy or _is_soft(pixels, top)):
            _refuse_photograph(
                np.count_nonzero((pixels > top // 8) & (pixels < top - top // 8)) / pixels.size
            )
            return pixels > top // 2
        return self._whites_apart(pixels, void_below=_SMALL_ID)

    def _whites_apart(self, ids: Array, void_below: int) -> Array:
        """Values are ids, apart from white, which is object 1 or, beside small ids, void."""
        labels, top = ids.astype(np.int32), int(ids.max())
        self.read_ids = bool(((ids > 0) & (ids < void_below)).any())
        if top in _WHITES:
            labels[ids == top] = VOID if self.read_ids else 1
            self.read_only_white = not ((ids > 0) & (ids < top)).any()
        return labels

    def _of_colours(self, pixels: Array, lossy: bool) -> Array:
        packed = pixels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
        colours, codes = np.unique(packed, return_inverse=True)
        rim = np.concatenate([codes[0], codes[-1], codes[:, 0], codes[:, -1]])
        background = 0 if colours[0] == 0 else int(np.bincount(rim).argmax())
        counts, flat = _count_flat(codes)
        thin = np.delete(flat < _THIN * counts, background)
        in_palette = set(np.delete(colours, background).tolist()) <= _DAVIS_IDS.keys()
        if lossy or (not in_palette and 2 * thin.sum() >= len(thin) > 1):
            colours = _sharpened(colours, counts, background)
        objects = [colour for colour in np.unique(colours).tolist() if colour != colours[background]]
        if len(objects) > MAX_OBJECTS:
            raise ValueError(f"it has {len(objects):,} colours, above the limit of {MAX_OBJECTS:,} objects")
        self._assign(objects)
        ids = [0 if colour == colours[background] else self._ids[colour] for colour in colours.tolist()]
        return np.array(ids, np.int32)[codes]

    def _assign(self, colours: list[int]) -> None:
        """A colour of DAVIS's palette gets its own id if that is free. Others get the next, reds first."""
        for colour in sorted(colours, key=lambda colour: (colour not in _DAVIS_IDS, -colour)):
            if colour not in self._ids:
                taken, own = set(self._ids.values()), _DAVIS_IDS.get(colour)
                self._ids[colour] = max(taken | {0}) + 1 if own is None or own in taken else own


def object_ids(labels: Array) -> list[int]:
    """The objects in what `MaskReader.read` gave, in rising order."""
    return np.unique(labels[labels > 0]).tolist()


def _check_size(found: tuple[int, ...], wanted: tuple[int, int] | None) -> None:
    if wanted is not None and found != wanted:
        hint = "; draw it on the upright frame" if found[::-1] == wanted else ""
        raise ValueError(f"it is {found[0]} x {found[1]}, but the frames are {wanted[0]} x {wanted[1]}{hint}")


def _whole_numbers(pixels: Array) -> Array:
    """An integer image with at most four channels. Fractions are taken as probabilities."""
    if pixels.ndim == 3 and pixels.shape[0] == 1 and pixels.shape[2] > 4:
        pixels = pixels[0]
    if (
        pixels.dtype.kind not in "buif"
        or not pixels.size
        or pixels.ndim not in (2, 3)
        or pixels.shape[2:] > (4,)
    ):
        raise ValueError(f"an array of {pixels.dtype} with the shape {pixels.shape} is not an image")
    if problem := too_large(pixels.shape[1], pixels.shape[0]):
        raise ValueError(problem)
    if pixels.dtype.kind == "b":
        return pixels.astype(np.uint8)
    if not (pixels.min() >= 0 and pixels.max() < 2**31):
        raise ValueError("it holds negative, huge or missing values; give ids, or values from 0 to 1")
    if pixels.dtype.kind == "f" and (pixels % 1).any():
        return np.where(pixels > max(pixels.max(), 1) / 2, np.uint8(255), np.uint8(0))
    return pixels if pixels.dtype.kind == "u" else pixels.astype(np.int32)


def _is_soft(pixels: Array, top: int) -> bool:
    """Whether the values between black and the brightest are a blurred edge or noise, and not objects."""
    if top < 128 or not ((pixels > 0) & (pixels < top)).any():
        return False
    levels, codes = np.unique(pixels, return_inverse=True)
    counts, flat = _count_flat(codes)
    thin = (flat < _THIN * counts)[(levels > 0) & (levels < top)]
    if len(levels) > _RAMP_LEVELS:
        steps = np.abs(np.concatenate([np.diff(codes, axis=axis).ravel() for axis in (0, 1)]))
        if np.quantile(steps[steps > 0], 0.75) <= 2:
            return True
    return 2 * thin.sum() > len(thin)


def _count_flat(codes: Array) -> tuple[Array, Array]:
    """For each code: its pixels, and those of them that equal their four neighbours."""
    inner = codes[1:-1, 1:-1]
    flat = (inner == codes[:-2, 1:-1]) & (inner == codes[2:, 1:-1])
    flat &= (inner == codes[1:-1, :-2]) & (inner == codes[1:-1, 2:])
    counts = np.bincount(codes.ravel())
    return counts, np.bincount(inner[flat], minlength=len(counts))


def _holds_ids(image: Image.Image) -> bool:
    """Editors also write palettes to save space. Then the colours count, and not their indices."""
    swatch = image.crop((0, 0, 256, 1))
    swatch.frombytes(bytes(range(256)))
    palette, used = np.asarray(swatch.convert("RGBA"))[0], np.flatnonzero(image.histogram())
    clear, black = palette[:, 3] < 128, ~palette[:, :3].any(axis=1)
    backgrounds = clear if clear[used].any() else black
    if backgrounds[used].any() and not backgrounds[0]:
        return False
    if len(used) <= 2:
        return True
    counts, flat = _count_flat(np.asarray(image))
    thin = (flat < _THIN * counts)[used]
    shades_of_white = palette[used, :3].max() == 255 and not np.ptp(palette[used, :3], axis=1).any()
    return not (thin.any() if shades_of_white else 2 * thin.sum() > len(used) > 3)


def _unpack(colours: Array) -> Array:
    return (colours[:, None] >> np.array([16, 8, 0]) & 255).astype(np.float32)


def _sharpened(colours: Array, counts: Array, background: int) -> Array:
    """Replace each colour by the background, or by the main colour that it is more than half way to."""
    offsets = _unpack(colours) - _unpack(colours[[background]])
    lengths = np.linalg.norm(offsets, axis=1)
    directions = offsets / np.maximum(lengths, 1)[:, None]
    left = counts * (lengths > lengths.max() / 4)
    least, main = _MAIN_COLOUR_SHARE * left.sum(), list[int]()
    while left.any():
        commonest = int((left * lengths).argmax())
        shades = directions @ directions[commonest] > _SAME_HUE
        if not main or left[shades].sum() > least or left[commonest] > least / 10:
            main.append(commonest)
        left = left * ~shades
    nearest = np.array(main or [background])[(directions @ directions[main or [background]].T).argmax(axis=1)]
    share = (offsets * directions[nearest]).sum(axis=1) / np.maximum(lengths[nearest], 1)
    _refuse_photograph(counts[(share > 1 / 8) & (np.abs(share - 1) > 1 / 8)].sum() / counts.sum())
    return colours[np.where(share > 0.5, nearest, background)]


def _refuse_photograph(halftones: float) -> None:
    if halftones > _MOST_HALFTONES:
        raise ValueError("it looks like a photograph; a mask shows its objects in flat colours on black")
