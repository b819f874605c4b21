"""Muon (Jordan et al., 2024) for the wide layers, and AdamW for the rest.

It reaches AdamW's loss in far fewer steps here. PyTorch's own Muon takes no convolution kernels.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Optimiser:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        parameters = list(parameters)
        self._wide = [(p, torch.zeros_like(p)) for p in parameters if _is_wide(p)]
        rest = [p for p in parameters if not _is_wide(p)]
        self._adam = torch.optim.AdamW(rest, betas=(0.9, 0.98), fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        for weight, momentum in self._wide:
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            update = _orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
            # Scaled to the size of AdamW's updates, so that one rate serves both.
            scaled = update.view(weight.shape) * (0.2 * max(update.shape) ** 0.5)
            weight.sub_(scaled.add_(weight, alpha=WEIGHT_DECAY), alpha=rate)


def _is_wide(parameter: Tensor) -> bool:
    return parameter.ndim == 4 and len(parameter) > 4


def _orthogonalised(matrix: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
