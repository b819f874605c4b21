"""Writing a network as an ONNX graph. The base install has no `onnx`, so only the extras import this."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper, numpy_helper

from maskshed_stages.core.records import Array

INPUT = "cues"
"""The name of the one input: an image of any size."""


class Graph:
    """Values are known by their names."""

    def __init__(self, constants: Mapping[str, Array] | None = None) -> None:
        self._constants = dict(constants or {})
        self._nodes: list[onnx.NodeProto] = []

    def node(self, operation: str, *inputs: str | Array, **attributes: Any) -> str:
        """An array among the inputs becomes a constant."""
        name, names = f"x{len(self._nodes)}", list[str]()
        for value in inputs:
            names.append(value if isinstance(value, str) else f"{name}_{len(names)}")
            if not isinstance(value, str):
                self._constants[names[-1]] = value
        self._nodes.append(helper.make_node(operation, names, [name], **attributes))
        return name

    def convolution(self, *inputs: str | Array, size: int, stride: int = 1, group: int = 1) -> str:
        shape = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.node("Conv", *inputs, group=group, **shape)

    def to_bytes(self, input_planes: int, outputs: Sequence[str]) -> bytes:
        def image(name: str, *shape: int | str | None) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, *shape])

        body = helper.make_graph(
            self._nodes,
            "maskshed",
            [image(INPUT, input_planes, "height", "width")],
            [image(name, None, None, None) for name in outputs],
            [numpy_helper.from_array(value, name) for name, value in self._constants.items()],
        )
        model = helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        return model.SerializeToString()
