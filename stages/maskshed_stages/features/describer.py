"""From a network's feature maps to one short descriptor for each region."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.kernel import vector_kernel
from maskshed_stages.core.records import Array
from maskshed_stages.features.observe import DESCRIPTOR, UNIT
from maskshed_stages.features.picture import Picture
from maskshed_stages.models.mobilenet import STRIDES, feature_maps
from maskshed_stages.models.weights import Weights

ZOOM = 1.75
"""The network sees a frame at this many times the working size."""
USUAL_NORM = 35.0
"""Of the last layer. It is several times larger on things than on sky, ground and water."""


@dataclass(frozen=True)
class MobileNetDescriber:
    weights: Weights
    basis: Array
    """(features + 1, DESCRIPTOR): the projection of all maps' planes, and then its offset."""

    def __call__(self, picture: Picture, centroids: Array) -> tuple[Array, Array]:
        """`Observation.descriptors` and `prominence`, for regions at (2, rows, columns) working pixels.

        A region is smaller than the maps' smoothness, so its mean is their value at its centroid.
        """
        *maps, norms = _maps(self.weights, picture)
        places = _in_pixels(centroids.reshape(2, -1))
        sums, start = np.tile(self.basis[-1], (places.shape[1], 1)), 0
        for planes, stride in zip(maps, STRIDES, strict=True):
            projected = planes.reshape(len(planes), -1).T @ self.basis[start : start + len(planes)]
            _add_samples(projected.reshape(*planes.shape[1:], -1), places / stride, sums)
            start += len(planes)
        prominence = np.zeros((len(sums), 1), np.float32)
        _add_samples(1.5 * np.log(norms[0, ..., None] / USUAL_NORM + 0.05), places / STRIDES[-1], prominence)
        return _unit_bytes(sums).reshape(*centroids.shape[1:], -1), prominence.reshape(centroids.shape[1:])


def find_basis(weights: Weights, pictures: Iterable[Picture]) -> Array:
    """The principal components of some pictures' features, with each map weighing about alike."""
    samples = []
    for picture in pictures:
        height, width = picture.colour.shape[:2]
        places = _in_pixels(np.mgrid[4:width:12, 4:height:12].reshape(2, -1))
        maps = _maps(weights, picture)[:-1]
        parts = [np.zeros((places.shape[1], len(planes)), np.float32) for planes in maps]
        for planes, stride, part in zip(maps, STRIDES, parts, strict=True):
            _add_samples(np.ascontiguousarray(planes.transpose(1, 2, 0)), places / stride, part)
        samples.append(np.hstack(parts))
    features = np.vstack(samples)
    # The map at stride 16 holds two stages.
    shares = np.concatenate(
        [np.full(len(p), (1 + (s == 16)) / len(p)) for p, s in zip(maps, STRIDES, strict=True)]
    )
    gains = np.sqrt(shares) / (features.std(axis=0) + 1e-3)
    basis = gains[:, None] * np.linalg.eigh(np.cov(features * gains, rowvar=False))[1][:, -DESCRIPTOR:]
    return np.vstack([basis, -features.mean(axis=0) @ basis]).astype(np.float32)


def _maps(weights: Weights, picture: Picture) -> list[Array]:
    height, width = picture.colour.shape[:2]
    return feature_maps(weights, picture.rgb(round(ZOOM * height), round(ZOOM * width)))


def _in_pixels(places: Array) -> Array:
    return ((places + 0.5) * ZOOM - 0.5).astype(np.float32)


@vector_kernel
def _add_samples(image: Array, places: Array, sums: Array) -> None:
    """Add the values of an (h, w, planes) image at each x and y: bilinear, clamped to the image."""
    height, width, planes = image.shape
    for i in range(len(sums)):
        x, y = min(max(places[0, i], 0), width - 1), min(max(places[1, i], 0), height - 1)
        left, top = int(x), int(y)
        right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
        across, down, total = np.float32(x - left), np.float32(y - top), sums[i]
        a, b, c, d = image[top, left], image[top, right], image[bottom, left], image[bottom, right]
        for plane in range(planes):
            upper, lower = (
                a[plane] + across * (b[plane] - a[plane]),
                c[plane] + across * (d[plane] - c[plane]),
            )
            total[plane] += upper + down * (lower - upper)


@vector_kernel
def _unit_bytes(vectors: Array) -> Array:
    units = np.empty(vectors.shape, np.int8)
    for i in range(len(vectors)):
        vector, unit, square = vectors[i], units[i], np.float32(1e-9)
        for plane in range(len(vector)):
            square += vector[plane] * vector[plane]
        gain = np.float32(UNIT) / np.sqrt(square)
        for plane in range(len(vector)):
            unit[plane] = np.int32(np.rint(vector[plane] * gain))
    return units
