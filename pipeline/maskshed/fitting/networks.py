"""The shape of the networks, written once for two back ends: PyTorch to fit them, and ONNX to ship them.

Widths are multiples of 16, as OpenCV takes no less time for those in between.
"""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import onnx
from onnx import numpy_helper

from maskshed_stages.core.records import Array
from maskshed_stages.models.onnx_graph import INPUT, Graph
from maskshed_stages.segmenter.cues import CUES
from maskshed_stages.segmenter.hints import HINT_CUES
from maskshed_stages.segmenter.refine import TILE_CUES

SWEEPS = 2

Planes = Any


class Operations(Protocol):
    def convolve(self, name: str, x: Planes, planes: int, size: int = 3, stride: int = 1) -> Planes:
        """A fitted convolution."""

    def fixed(self, x: Planes, kernel: Array) -> Planes:
        """A convolution by a given kernel."""

    def call(self, operation: str, *inputs: Planes) -> Planes:
        """Relu, Tanh, Add, Mul, or Concat along the planes."""

    def enlarge(self, x: Planes) -> Planes:
        """Enlarge twice, by repeating values."""


def input_planes(role: str, kind: str) -> int:
    return TILE_CUES if role == "refine" else CUES[kind] + HINT_CUES * (role == "seed")


def network(role: str, ops: Operations, x: Planes) -> Planes:
    return _boundary(ops, x) if role == "refine" else _field(ops, x)


def _layer(ops: Operations, name: str, x: Planes, planes: int, size: int = 3, stride: int = 1) -> Planes:
    return ops.call("Relu", ops.convolve(name, x, planes, size, stride))


def _field(ops: Operations, cues: Planes) -> Planes:
    """Potentials by a small U-Net, then mean field. Gives log odds, and a plane for the confidence."""
    x = _layer(ops, "mix2", _layer(ops, "mix1", cues, 48, 1), 32, 1)
    levels = []
    for level, planes in enumerate((32, 32, 48, 48)):
        if level:
            x = _layer(ops, f"down{level}", x, planes, stride=2)
        x = ops.call("Relu", ops.call("Add", ops.convolve(f"same{level}", x, planes), x))
        levels.append(x)
    x = _layer(ops, "wide", x, 48)
    for level, planes in ((2, 32), (1, 32), (0, 16)):
        x = _layer(ops, f"up{level}", ops.call("Add", ops.enlarge(x), levels[level]), planes)
    edges = _layer(ops, "edges", x, 2, 1)
    logits = _mean_field(ops, ops.convolve("unary", x, 1, 1), edges)
    return ops.call("Concat", logits, ops.convolve("quality", x, 1, 1))


def _mean_field(ops: Operations, unary: Planes, edges: Planes) -> Planes:
    """Parallel sweeps for two labels. `edges` are the Potts weights to the right and down.

    The fields are half log odds, so that their tanh is the mean of a label that is -1 or 1.
    """
    ahead, behind = np.zeros((4, 1, 3, 3), np.float32), np.zeros((1, 4, 3, 3), np.float32)
    ahead[0, 0, 1, 2] = ahead[1, 0, 2, 1] = ahead[2:, 0, 1, 1] = 1
    behind[0, :2, 1, 1] = behind[0, 2, 1, 0] = behind[0, 3, 0, 1] = 0.5
    weights, field = ops.call("Concat", edges, edges), unary
    for _ in range(SWEEPS):
        messages = ops.call("Mul", ops.fixed(ops.call("Tanh", field), ahead), weights)
        field = ops.call("Add", ops.fixed(messages, behind), unary)
    return ops.call("Add", field, field)


def _boundary(ops: Operations, cues: Planes) -> Planes:
    """Log odds for the four quarters of each pixel."""
    near = _layer(ops, "mix", cues, 16, 1)
    wide = _layer(ops, "same", _layer(ops, "down", near, 16, stride=2), 16)
    both = ops.call("Add", ops.enlarge(wide), near)
    return ops.convolve("quarters", _layer(ops, "join", both, 16), 4, 1)


class _Onnx(Graph):
    def convolve(self, name: str, x: str, planes: int, size: int = 3, stride: int = 1) -> str:
        return self.convolution(x, f"{name}_weight", f"{name}_bias", size=size, stride=stride)

    def fixed(self, x: str, kernel: Array) -> str:
        return self.convolution(x, kernel, size=kernel.shape[-1])

    def call(self, operation: str, *inputs: str) -> str:
        return self.node(operation, *inputs, axis=1 if operation == "Concat" else None)

    def enlarge(self, x: str) -> str:
        nearest = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
        return self.node("Resize", x, "", np.array([1, 1, 2, 2], np.float32), **nearest)


def to_onnx(role: str, kind: str, weights: Mapping[str, Array]) -> bytes:
    graph = _Onnx(weights)
    return graph.to_bytes(input_planes(role, kind), [network(role, graph, INPUT)])


def from_onnx(graph: bytes) -> dict[str, Array]:
    constants = onnx.load_from_string(graph).graph.initializer
    return {
        c.name: numpy_helper.to_array(c).copy() for c in constants if c.name.endswith(("_weight", "_bias"))
    }


def with_descriptor_cues(weights: Mapping[str, Array]) -> dict[str, Array]:
    """A network of `fast` as one of `accurate` that takes no notice of the further cues yet."""
    gap = [CUES["fast"]] * (CUES["accurate"] - CUES["fast"])
    return {
        name: np.insert(value, gap, 0, 1) if name == "mix1_weight" else value
        for name, value in weights.items()
    }
