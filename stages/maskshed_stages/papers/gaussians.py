"""Gaussian models of pixel features, and the mixture that splits a first frame (Khan and Shah, 3.1)."""

from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.kernel import kernel, vector_kernel
from maskshed_stages.core.records import Array

MIXTURE_SAMPLE = 4000
MIXTURE_STARTS = 4
MIXTURE_ITERATIONS = 20


@dataclass(frozen=True)
class Gaussians:
    """L of them, over D features."""

    mean: Array
    """(L, D)."""
    whitening: Array
    """(L, D, D): it turns a difference from the mean into independent standard normal values."""
    log_peak: Array
    """(L,): the log density at the mean."""

    @classmethod
    def from_moments(cls, moments: Array, noise: Array | float) -> "Gaussians":
        """`moments` is (L, D + 1, D + 1), as `label_moments` gives it. No deviation is less than `noise`."""
        scaled = moments / np.maximum(moments[:, :1, :1], 1e-9)
        mean = scaled[:, 0, 1:]
        size = mean.shape[1]
        covariance = scaled[:, 1:, 1:] - mean[:, :, None] * mean[:, None, :] + np.eye(size) * noise**2
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        log_peak = np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1) - size / 2 * np.log(2 * np.pi)
        return cls(*(part.astype(np.float32) for part in (mean, whitening, log_peak)))

    def log_density(self, features: Array) -> Array:
        """(L, N) float32, for (D, N) float32 features."""
        return _log_density(features, self.mean, self.whitening, self.log_peak)


@kernel
def label_moments(features: Array, labels: Array, count: int) -> Array:
    """(count, D + 1, D + 1): the sum of x x' over each label's points, where x is 1 and the features."""
    size = len(features) + 1
    moments, point = np.zeros((count, size, size)), np.ones(size)
    for index, label in enumerate(labels):
        for row in range(1, size):
            point[row] = features[row - 1, index]
        for row in range(size):
            for column in range(size):
                moments[label, row, column] += point[row] * point[column]
    return moments


def mixture_labels(features: Array, count: int, noise: Array) -> Array:
    """Each point's likeliest component in a Gaussian mixture, fitted by EM to some of the (D, N) features."""
    random = np.random.default_rng(0)
    sample = features.take(random.integers(features.shape[1], size=MIXTURE_SAMPLE), axis=1)
    fits = [
        _fit_mixture(sample, _spread_labels(sample, count, noise, random), noise)
        for _ in range(MIXTURE_STARTS)
    ]
    _, components, log_shares = max(fits, key=lambda fit: fit[0])
    return (components.log_density(features) + log_shares).argmax(axis=0)


def _spread_labels(sample: Array, count: int, noise: Array, random: np.random.Generator) -> Array:
    """(count, N), one-hot: the nearest of `count` points drawn as k-means++ draws them."""
    scaled = sample / (sample.std(axis=1) + noise)[:, None]
    distances: list[Array] = []
    odds = np.ones(sample.shape[1])
    for _ in range(count):
        centre = scaled[:, random.choice(len(odds), p=odds / odds.sum())]
        distances.append(((scaled - centre[:, None]) ** 2).sum(axis=0))
        odds = np.min(distances, axis=0) + 1e-9
    return np.eye(count)[:, np.argmin(distances, axis=0)]


def _fit_mixture(sample: Array, memberships: Array, noise: Array) -> tuple[float, Gaussians, Array]:
    """The log-likelihood, the components and their (L, 1) log shares."""
    points = np.vstack([np.ones(sample.shape[1]), sample])
    for _ in range(MIXTURE_ITERATIONS):
        components = Gaussians.from_moments((memberships[:, None] * points) @ points.T, noise)
        log_shares = np.log(memberships.mean(axis=1, keepdims=True) + 1e-30)
        scores = components.log_density(sample) + log_shares
        best = scores.max(axis=0)
        memberships = np.exp(scores - best)
        totals = memberships.sum(axis=0)
        memberships /= totals
    return float((best + np.log(totals)).sum()), components, log_shares


@vector_kernel
def _log_density(features: Array, mean: Array, whitening: Array, log_peak: Array) -> Array:
    size, points = features.shape
    density, standard = np.empty((len(mean), points), np.float32), np.empty(points, np.float32)
    for label in range(len(mean)):
        density[label] = log_peak[label]
        for row in range(size):
            standard[:] = 0
            for column in range(row + 1):
                factor, centre = whitening[label, row, column], mean[label, column]
                for point in range(points):
                    standard[point] += factor * (features[column, point] - centre)
            for point in range(points):
                density[label, point] -= np.float32(0.5) * standard[point] * standard[point]
    return density
