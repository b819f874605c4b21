"""MobileNetV3-large (Howard et al., 2019) without its classifier, on ONNX Runtime.

The graph is written from timm's weights when a process first needs it, so neither timm nor PyTorch is needed.
"""

import os
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from maskshed_stages.core.records import Array
from maskshed_stages.models.device import on_gpu
from maskshed_stages.models.weights import Weights

NAME, REVISION = "timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7"
STAGES = ((2, 2, "Relu"), (3, 2, "Relu"), (4, 2, "HardSwish"), (2, 1, "HardSwish"), (3, 2, "HardSwish"))
"""The blocks, stride and activation of each stage after the stem."""
STRIDES = (4, 8, 16, 32)
"""Of the feature maps. A map's first value is centred on the image's first pixel."""
MEAN, SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
"""Of ImageNet's pixels."""
NORM_EPSILON = 1e-5
GPU, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def feature_maps(weights: Weights, image: Array) -> list[Array]:
    """For an RGB image, (planes, h, w) at each of `STRIDES`, and then the last layer's norm."""
    if GPU in _runtime().get_available_providers():
        return on_gpu(_run, weights, image)
    return _run(weights, image)


def _run(weights: Weights, image: Array) -> list[Array]:
    session = _session(weights, max(cv2.getNumThreads(), 1))
    planes = cv2.dnn.blobFromImage(image, mean=MEAN)
    return [output[0] for output in session.run(None, {session.get_inputs()[0].name: planes})]


def _runtime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It would report to its makers. Read on import.
    import onnxruntime

    return onnxruntime


@cache
def _session(weights: Weights, threads: int) -> Any:
    from safetensors.numpy import load_file

    runtime = _runtime()
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [name for name in (GPU, CPU) if name in runtime.get_available_providers()]
    return runtime.InferenceSession(
        _graph(load_file(weights.fetch() / "model.safetensors")), options, providers
    )


def _graph(tensors: Mapping[str, Array]) -> bytes:
    from maskshed_stages.models.onnx_graph import INPUT, Graph

    graph = Graph()

    def layer(x: str, name: str, norm: str, activation: str | None = None, stride: int = 1) -> str:
        """A convolution, with its batch norm folded in."""
        gain = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + NORM_EPSILON)
        kernel = tensors[f"{name}.weight"] * gain[:, None, None, None]
        if x == INPUT:
            kernel /= np.array(SPREAD, np.float32)[:, None, None]
        bias = tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"]
        group = len(kernel) if kernel.shape[1] == 1 else 1
        x = graph.convolution(x, kernel, bias, size=kernel.shape[-1], stride=stride, group=group)
        return graph.node(activation, x) if activation else x

    def excited(x: str, name: str) -> str:
        gate = graph.node("GlobalAveragePool", x)
        for part, activation, slope in (("reduce", "Relu", None), ("expand", "HardSigmoid", 1 / 6)):
            constants = (tensors[f"{name}.conv_{part}.{kind}"] for kind in ("weight", "bias"))
            gate = graph.node(activation, graph.convolution(gate, *constants, size=1), alpha=slope)
        return graph.node("Mul", x, gate)

    x = layer(INPUT, "conv_stem", "bn1", "HardSwish", 2)
    y = layer(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", "Relu")
    x, ends = graph.node("Add", x, layer(y, "blocks.0.0.conv_pw", "blocks.0.0.bn2")), list[str]()
    for stage, (blocks, stride, activation) in enumerate(STAGES, 1):
        for number in range(blocks):
            block = f"blocks.{stage}.{number}"
            y = layer(x, f"{block}.conv_pw", f"{block}.bn1", activation)
            y = layer(y, f"{block}.conv_dw", f"{block}.bn2", activation, 1 if number else stride)
            if f"{block}.se.conv_reduce.weight" in tensors:
                y = excited(y, f"{block}.se")
            y = layer(y, f"{block}.conv_pwl", f"{block}.bn3")
            x = graph.node("Add", x, y) if number else y
        ends.append(x if stride > 1 else graph.node("Concat", ends.pop(), x, axis=1))
    last = layer(x, "blocks.6.0.conv", "blocks.6.0.bn1", "HardSwish")
    return graph.to_bytes(3, [*ends, graph.node("ReduceL2", last, axes=[1])])
