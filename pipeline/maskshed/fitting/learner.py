"""Gradient descent on one network, over the samples of recent rollouts."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from maskshed.fitting.optimiser import Optimiser
from maskshed.fitting.samples import CUE_STEP, Sample
from maskshed_stages.models import torch_device
from maskshed_stages.segmenter.layout import layout, plane_count
from maskshed_stages.segmenter.prediction import EVERYWHERE, label_parts
from maskshed_stages.segmenter.refine import HALO

OPTIONAL_GROUPS = ("texture", "residual", "motion", "colour", "previous", "older", "anchor", "running")
DROP_GROUP = 0.03
"""How often such a group of cues is blanked, so that the networks depend on none alone."""
TYPICAL_CELLS = 1100
"""In a sample. A batch holds more small windows than large ones, so that all take about as long."""
SHAPE_BATCH = 5
"""A step is made of batches of this many typical samples, each of one shape, so that none is padded."""


class Learner:
    def __init__(
        self, network: nn.Module, cues: tuple[str, ...], batch: int, memory_bytes: float, seed: int
    ) -> None:
        self._device, self._precision = torch_device.device(), torch_device.precision()
        self.network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._is_field, self._batch, self._room = "tiles" not in cues, batch, memory_bytes
        self._optimiser, self._random = Optimiser(network.parameters()), np.random.default_rng(seed)
        self.samples: deque[Sample] = deque()
        self._groups = np.zeros((len(OPTIONAL_GROUPS), plane_count(cues)), np.float32)
        for row, name in enumerate(OPTIONAL_GROUPS):
            self._groups[row, layout(cues).get(name, slice(0))] = 1

    def add(self, samples: Iterable[Sample]) -> None:
        """Keep samples, in place of the oldest. They are copied, as a view would pin Ray's memory."""
        for sample in samples:
            self.samples.append(Sample(sample.cues.copy(), sample.truth.copy(), sample.missed, sample.absent))
            self._room -= sample.cues.nbytes
        while self._room < 0 and len(self.samples) > 1:
            self._room += self.samples.popleft().cues.nbytes

    def descend(self, steps: int, rate: float) -> float:
        """Returns the mean loss."""
        samples, by_shape, total = list(self.samples), defaultdict(list), 0.0
        for sample in samples:
            by_shape[sample.truth.shape].append(sample)
        batches = max(round(self._batch / SHAPE_BATCH), 1) if self._is_field else 1
        for _ in range(steps):
            self.network.zero_grad()
            for first in self._random.integers(len(samples), size=batches):
                alike = by_shape[samples[first].truth.shape]
                count = math.ceil(self._batch * TYPICAL_CELLS / batches / max(alike[0].truth[0].size, 384))
                loss = self._loss([alike[i] for i in self._random.integers(len(alike), size=count)]) / batches
                loss.backward()
                total += loss.item()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            self._optimiser.step(rate)
        return total / steps

    def _loss(self, batch: list[Sample]) -> Tensor:
        def tensor(values: object) -> Tensor:
            return torch.from_numpy(np.asarray(values)).to(self._device).float()

        dropped = (self._random.random((len(batch), len(self._groups))) < DROP_GROUP) @ self._groups
        cues = tensor([sample.cues for sample in batch]).mul_(tensor(CUE_STEP * (1 - dropped))[:, None, None])
        cues, truth = cues.permute(0, 3, 1, 2), tensor([sample.truth for sample in batch]) / 255
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._precision != torch.float32):
            output = self.network(cues).float()
        if not self._is_field:
            core = (..., slice(HALO, -HALO), slice(HALO, -HALO))
            return functional.binary_cross_entropy_with_logits(output[core], truth[core])
        missed, absent = tensor([(sample.missed, sample.absent) for sample in batch]).T
        return field_loss(output.contiguous(), truth[:, 0], (cues[:, 0] > 0).float(), missed, absent)


def field_loss(output: Tensor, truth: Tensor, inside: Tensor, missed: Tensor, absent: Tensor) -> Tensor:
    """Cross-entropy and soft overlap, each object counting alike, and the errors of `Prediction`'s chances.

    `missed` is the object's true area beyond the window.
    """

    def total(planes: Tensor) -> Tensor:
        return (planes * inside).sum((1, 2))

    logits, quality, absence, presence = output.unbind(1)
    belief = logits.sigmoid()
    # Thin parts have little area but much boundary.
    weight = 1 + 2 * (functional.avg_pool2d(truth, 5, 1, 2) - truth).abs()
    union = total(weight * torch.maximum(belief, truth))
    entropy = total(weight * _surprise(logits, truth))
    overlap_loss = total(weight * (belief - truth).abs()) / (union + 8)
    with torch.no_grad():
        mask = belief * (belief > 0.3) * inside
        overlap = total(torch.minimum(mask, truth)) / (total(torch.maximum(mask, truth)) + missed + 0.3)
        pooling = belief.square() + EVERYWHERE
    doubt = _surprise(total(pooling * quality) / total(pooling), overlap) * (total(mask) > 0)
    doubt = doubt + 0.2 * _surprise(total(pooling * absence) / total(pooling), absent)
    # The logarithm keeps hopeless samples, such as a wrong object, from drowning the rest.
    field = 0.7 * torch.log1p(entropy / (union.detach() + 40)) + overlap_loss
    return (field + 0.6 * doubt).mean() + 0.3 * _presence_loss(presence, mask, pooling, truth)


def _presence_loss(presence: Tensor, mask: Tensor, pooling: Tensor, truth: Tensor) -> Tensor:
    """Each part of a mask is to say whether it lies on the object. A speck counts less than a body."""
    parts, owners = np.zeros(mask.shape, np.int64), [0]
    for index, belief in enumerate(mask.cpu().numpy()):
        count, own = label_parts(belief)
        parts[index] = np.where(own > 0, own + len(owners) - 1, 0)
        owners += [index] * (count - 1)
    flat, owner = (
        torch.from_numpy(parts).to(mask.device).ravel(),
        torch.tensor(owners[1:], dtype=torch.long, device=mask.device),
    )

    def sums(planes: Tensor) -> Tensor:
        return planes.new_zeros(len(owners)).index_add(0, flat, planes.ravel())[1:]

    right = ((sums(mask * truth) / sums(mask) - 0.1) / 0.3).clamp(0, 1)
    weight = (sums(mask) / mask.sum((1, 2))[owner]).sqrt().clamp(0.2) * (sums(mask) / 3).clamp(0.3, 1)
    return (weight * _surprise(sums(pooling * presence) / sums(pooling), right)).sum() / len(mask)


def _surprise(logits: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
