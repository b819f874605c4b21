"""Gradient descent on one network, over the samples of recent rollouts."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from maskshed.fitting.networks import input_planes, network
from maskshed.fitting.optimiser import Optimiser
from maskshed.fitting.samples import CUE_STEP, OPTIONAL_GROUPS, SIDES, Samples
from maskshed_stages.core.records import Array
from maskshed_stages.models import torch_device
from maskshed_stages.segmenter.cues import GROUPS
from maskshed_stages.segmenter.judge import EVERYWHERE
from maskshed_stages.segmenter.refine import HALO

DROP_GROUP = 0.04
"""How often a group of cues is blanked, so that the networks depend on none alone."""
HEADS = ("unary", "edges", "quality", "quarters")


class Module(torch.nn.Module):
    """The PyTorch back end of `networks.Operations`. Layers are made when they are first used."""

    def __init__(self, role: str, kind: str) -> None:
        super().__init__()
        self.role = role
        self.weights = torch.nn.ParameterDict()
        self._kernels: dict[tuple[bytes, torch.device], Tensor] = {}
        self._extent: Tensor | None = None
        self(torch.ones(1, input_planes(role, kind), 8, 8))

    def forward(self, cues: Tensor) -> Tensor:
        # Samples are padded to one size. Blanking the padding gives what the window alone would.
        self._extent = None if self.role == "refine" else (cues[:, :1] != 0).to(cues.dtype)
        return network(self.role, self, cues)

    def _within(self, x: Tensor) -> Tensor:
        if self._extent is None:
            return x
        step = self._extent.shape[-1] // x.shape[-1]
        return x * self._extent[..., ::step, ::step]

    def convolve(self, name: str, x: Tensor, planes: int, size: int = 3, stride: int = 1) -> Tensor:
        if f"{name}_weight" not in self.weights:
            gain = 0.1 if name in HEADS else 0.5 if name.startswith("same") else 1.2
            weight = torch.randn(planes, x.shape[1], size, size) * gain / math.sqrt(x.shape[1] * size * size)
            self.weights[f"{name}_weight"] = weight
            self.weights[f"{name}_bias"] = torch.full((planes,), 0.2 if name == "edges" else 0.0)
        weight, bias = self.weights[f"{name}_weight"], self.weights[f"{name}_bias"]
        return self._within(functional.conv2d(x, weight, bias, stride, size // 2))

    def fixed(self, x: Tensor, kernel: Array) -> Tensor:
        key = kernel.tobytes(), x.device
        if key not in self._kernels:
            self._kernels[key] = torch.from_numpy(kernel).to(x.device)
        return self._within(functional.conv2d(x, self._kernels[key], padding=kernel.shape[-1] // 2))

    def call(self, operation: str, *inputs: Tensor) -> Tensor:
        return torch.cat(inputs, 1) if operation == "Concat" else getattr(torch, operation.lower())(*inputs)

    def enlarge(self, x: Tensor) -> Tensor:
        return functional.interpolate(x, scale_factor=2.0)


class Learner:
    def __init__(
        self, role: str, kind: str, start: Mapping[str, Array] | None, batch: int, replay_bytes: float
    ) -> None:
        self._role, self._batch = role, batch
        self._device = device = torch_device.device()
        self._module = Module(role, kind)
        if start:
            self._module.weights.load_state_dict(
                {name: torch.from_numpy(value) for name, value in start.items()}
            )
        self._module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._rate = torch.zeros((), device=device)
        self._precision = torch_device.precision()
        self._optimiser = Optimiser(self._module.parameters(), self._rate)
        side, planes = SIDES[role], input_planes(role, kind)
        capacity = max(int(replay_bytes) // (side * side * planes), 1)
        self._cues = torch.empty((capacity, side, side, planes), dtype=torch.int8, device=device)
        self._truth = torch.empty(
            (capacity, 4 if role == "refine" else 1, side, side), dtype=torch.uint8, device=device
        )
        self._missed = torch.empty(capacity, device=device)
        self._held, self._added = torch.zeros((), device=device), 0
        self._groups = torch.zeros((len(OPTIONAL_GROUPS), planes), device=device)
        for row, name in enumerate(OPTIONAL_GROUPS if role != "refine" else ()):
            self._groups[row, GROUPS[name]] = 1
        self._loss = torch.zeros((), device=device)
        self._replay: Callable[[], None] | None = None

    def add(self, samples: Samples) -> None:
        """Keep samples, in place of the oldest."""
        slots = (self._added + torch.arange(len(samples.cues), device=self._device))[
            -len(self._cues) :
        ] % len(self._cues)
        cues, truth, missed = (
            torch.tensor(part[-len(slots) :], device=self._device) for part in vars(samples).values()
        )
        self._cues[slots], self._truth[slots], self._missed[slots] = cues.permute(0, 2, 3, 1), truth, missed
        self._added += len(samples.cues)
        self._held.fill_(min(self._added, len(self._cues)))

    @property
    def has_samples(self) -> bool:
        return self._added > 0

    def descend(self, steps: int, rate: float) -> float:
        """Returns the mean loss."""
        self._rate.fill_(rate)
        if self._replay is None:
            self._replay = _recorded(self._step) if self._device.type == "cuda" else self._step
        self._loss.zero_()
        for _ in range(steps):
            self._replay()
        return self._loss.item() / steps

    def weights(self) -> dict[str, Array]:
        return {
            name: np.array(value.detach().cpu().numpy(), order="C")
            for name, value in self._module.weights.items()
        }

    def _step(self) -> None:
        device = self._device
        chosen = (torch.rand(self._batch, device=device) * (self._held - 0.01)).long()
        dropped = (
            torch.rand(self._batch, len(self._groups), device=device) < DROP_GROUP
        ).float() @ self._groups
        scale = (CUE_STEP * (1 - dropped)).to(self._precision)
        cues = self._cues[chosen].to(scale.dtype).mul_(scale[:, None, None]).permute(0, 3, 1, 2)
        with torch.autocast(
            device.type, torch.bfloat16, enabled=self._precision != torch.float32, cache_enabled=False
        ):
            output = self._module(cues).float()
        truth = self._truth[chosen] / 255
        if self._role == "refine":
            core = (..., slice(HALO, -HALO), slice(HALO, -HALO))
            loss = functional.binary_cross_entropy_with_logits(output[core], truth[core])
        else:
            loss = field_loss(output, truth, (cues[:, :1] > 0).float(), self._missed[chosen])
        self._module.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._module.parameters(), 1.0)
        self._optimiser.step()
        self._loss += loss.detach()


def field_loss(output: Tensor, truth: Tensor, inside: Tensor, missed: Tensor) -> Tensor:
    """Cross-entropy and soft overlap, each object counting alike, and the error of the confidence.

    `missed` is the object's true area beyond the window.
    """

    def total(planes: Tensor) -> Tensor:
        return (planes * inside).sum((1, 2, 3))

    logits, quality = output[:, :1], output[:, 1:]
    belief = logits.sigmoid()
    # Thin parts have little area but much boundary.
    weight = 1 + 2 * (functional.avg_pool2d(truth, 5, 1, 2) - truth).abs()
    union = total(weight * torch.maximum(belief, truth))
    entropy = total(weight * functional.binary_cross_entropy_with_logits(logits, truth, reduction="none"))
    overlap_loss = total(weight * (belief - truth).abs()) / (union + 8)
    with torch.no_grad():
        mask = belief * (belief > 0.3)
        overlap = (total(torch.minimum(mask, truth)) + 0.3) / (
            total(torch.maximum(mask, truth)) + missed + 0.3
        )
        pooling = belief.square() + EVERYWHERE
    confidence = total(pooling * quality) / total(pooling)
    doubt = functional.binary_cross_entropy_with_logits(confidence, overlap, reduction="none")
    # The logarithm keeps hopeless samples, such as a wrong object, from drowning the rest.
    return (0.7 * torch.log1p(entropy / (union.detach() + 40)) + overlap_loss + 0.2 * doubt).mean()


def _recorded(step: Callable[[], None]) -> Callable[[], None]:
    """A step as a CUDA graph, as launching such small kernels would take most of the time."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay
