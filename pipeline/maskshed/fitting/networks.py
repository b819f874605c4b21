"""The networks as PyTorch modules, and their way to and from the ONNX graphs of a parameters file.

Widths are multiples of 16, as OpenCV takes no less time for those in between.
"""

import logging
import math
import warnings
from collections.abc import Sequence
from functools import cache

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate, relu

from maskshed_stages.features.window import STRIDE
from maskshed_stages.segmenter.layout import layout, plane_count

SWEEPS = 2


def _layer(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1.2, bias: float = 0
) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs * size * size))
    nn.init.constant_(layer.bias, bias)
    return layer


def _enlarged(x: Tensor, factor: float = 2.0) -> Tensor:
    return interpolate(x, scale_factor=factor)


class FieldNetwork(nn.Module):
    """Potentials by a small U-Net, then mean field.

    It gives the planes that `Prediction.of` reads: log odds, quality, absence and presence.
    """

    ahead: Tensor
    behind: Tensor

    def __init__(self, planes: int) -> None:
        super().__init__()
        self.mix1, self.mix2 = _layer(planes, 48, 1), _layer(48, 32, 1)
        self.same0, self.same1, self.same2, self.same3 = (_layer(n, n, gain=0.5) for n in (32, 32, 48, 48))
        self.down1, self.down2, self.down3 = (
            _layer(a, b, stride=2) for a, b in ((32, 32), (32, 48), (48, 48))
        )
        self.wide = _layer(48, 48)
        self.up2, self.up1, self.up0 = _layer(48, 32), _layer(32, 32), _layer(32, 16)
        self.unary, self.edges = _layer(16, 1, 1, gain=0.1), _layer(16, 2, 1, gain=0.1, bias=0.2)
        self.quality, self.doubts = _layer(16, 1, 1, gain=0.1), _layer(16, 2, 1, gain=0.1, bias=1)
        self.context, self.context_doubts = _layer(48, 32), _layer(32, 3, 1, gain=0.05)
        ahead, behind = torch.zeros(4, 1, 3, 3), torch.zeros(1, 4, 3, 3)
        ahead[0, 0, 1, 2] = ahead[1, 0, 2, 1] = ahead[2:, 0, 1, 1] = 1
        behind[0, :2, 1, 1] = behind[0, 2, 1, 0] = behind[0, 3, 0, 1] = 0.5
        self.register_buffer("ahead", ahead, persistent=False)
        self.register_buffer("behind", behind, persistent=False)

    def forward(self, cues: Tensor) -> Tensor:
        x = relu(self.mix2(relu(self.mix1(cues))))
        levels = [relu(self.same0(x) + x)]
        for down, same in (self.down1, self.same1), (self.down2, self.same2), (self.down3, self.same3):
            x = relu(down(levels[-1]))
            levels.append(relu(same(x) + x))
        coarse = _enlarged(relu(self.wide(levels[3]))) + levels[2]
        x = relu(self.up1(_enlarged(relu(self.up2(coarse))) + levels[1]))
        x = relu(self.up0(_enlarged(x) + levels[0]))
        context = _enlarged(self.context_doubts(relu(self.context(coarse))), 4.0)
        doubts = torch.cat([self.quality(x), self.doubts(x)], 1) + context
        return torch.cat([self._mean_field(self.unary(x), relu(self.edges(x))), doubts], 1)

    def _mean_field(self, unary: Tensor, edges: Tensor) -> Tensor:
        """Parallel sweeps for two labels. `edges` are the Potts weights to the right and down.

        The fields are half log odds, so that their tanh is the mean of a label that is -1 or 1.
        """
        weights, field = torch.cat([edges, edges], 1), unary
        for _ in range(SWEEPS):
            field = (
                conv2d(conv2d(field.tanh(), self.ahead, padding=1) * weights, self.behind, padding=1) + unary
            )
        return field + field


class BoundaryNetwork(nn.Module):
    """Log odds for the four quarters of each pixel."""

    def __init__(self, planes: int) -> None:
        super().__init__()
        self.mix, self.down, self.same = (
            _layer(planes, 16, 1),
            _layer(16, 16, stride=2),
            _layer(16, 16, gain=0.5),
        )
        self.join, self.quarters = _layer(16, 16), _layer(16, 4, 1, gain=0.1)

    def forward(self, cues: Tensor) -> Tensor:
        near = relu(self.mix(cues))
        return self.quarters(relu(self.join(_enlarged(relu(self.same(relu(self.down(near))))) + near)))


def new_network(cues: Sequence[str]) -> nn.Module:
    return (BoundaryNetwork if "tiles" in cues else FieldNetwork)(plane_count(cues))


def load(network: nn.Module, cues: tuple[str, ...], graph: bytes, graph_cues: tuple[str, ...]) -> None:
    """Take the layers that a graph has. Cues that it did not take start with no weight."""
    constants = onnx.load_from_string(graph).graph.initializer
    # Files of version 1 have `mix1_weight` for `mix1.weight`.
    found = {c.name.replace("_weight", ".weight").replace("_bias", ".bias"): c for c in constants}
    weights = {
        name: torch.tensor(numpy_helper.to_array(found[name]))
        for name in network.state_dict()
        if name in found
    }
    if (first := weights.get("mix1.weight")) is not None:
        weights["mix1.weight"] = torch.zeros(len(first), plane_count(cues), 1, 1)
        for name, planes in layout(graph_cues).items():
            weights["mix1.weight"][:, layout(cues)[name]] = first[:, planes]
    network.load_state_dict(weights, strict=False)


def to_onnx(network: nn.Module, cues: tuple[str, ...]) -> bytes:
    """An export takes seconds, so each shape of network is exported once, and then given the weights."""
    model, weights = onnx.load_from_string(_exported(cues)), network.state_dict()
    for constant in model.graph.initializer:
        if constant.name in weights:
            constant.CopyFrom(
                numpy_helper.from_array(weights.pop(constant.name).cpu().numpy(), constant.name)
            )
    assert not weights, f"the export has lost {list(weights)}"
    return model.SerializeToString()


@cache
def _exported(cues: tuple[str, ...]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
        network = new_network(cues).eval()
        for parameter in network.parameters():  # The exporter would merge equal constants, and drop zeros.
            nn.init.normal_(parameter)
        step = 2 if "tiles" in cues else STRIDE
        sides = {2: step * torch.export.Dim("rows", min=2), 3: step * torch.export.Dim("columns", min=2)}
        example = torch.zeros(1, plane_count(cues), 32, 48)
        program = torch.onnx.export(network, (example,), dynamic_shapes=(sides,), verbose=False)
    assert program is not None
    model = program.model_proto
    graph = model.graph
    graph.ClearField("value_info")
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("metadata_props")  # They hold the paths of the machine that fits.
    return model.SerializeToString()
