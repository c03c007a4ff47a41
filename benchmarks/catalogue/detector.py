"""A one-stage object detector in the manner of YOLOv8n, with random weights, spelled as an exporter would spell it."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

STRIDES = (8, 16, 32)
BINS = 16
"""The distance from an anchor to a side of its box is the mean of a distribution over this many steps."""
SILU_GAIN = 1.5
"""Over a weight's deviation of 1 / sqrt(fan-in), this keeps activations near 1 through the whole depth."""


class Network:
    """A graph under construction. Methods take and return the names of tensors."""

    def __init__(self, seed: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self._channels = {"images": 3}
        self._random = np.random.default_rng(seed)

    def constant(self, value: Any, dtype: type = np.int64) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"constant_{len(self.weights)}"))
        return self.weights[-1].name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        self._channels[name] = self._channels.get(inputs[0], 0)
        return name

    def split(self, x: str, first: int, second: int) -> list[str]:
        name = f"Split_{len(self.nodes)}"
        parts = [f"{name}_0", f"{name}_1"]
        self.nodes.append(helper.make_node("Split", [x, self.constant([first, second])], parts, name, axis=1))
        self._channels.update(zip(parts, (first, second), strict=True))
        return parts

    def concat(self, *parts: str) -> str:
        y = self.node("Concat", *parts, axis=1)
        self._channels[y] = sum(self._channels[part] for part in parts)
        return y

    def linear(self, x: str, channels: int, size: int = 1, stride: int = 1, gain: float = SILU_GAIN) -> str:
        """A convolution whose bias stands for a folded batch norm."""
        weights = self._random.standard_normal((channels, self._channels[x], size, size))
        weights *= gain / np.sqrt(weights[0].size)
        operands = (self.constant(each, np.float32) for each in (weights, self._random.normal(0, 0.2, channels)))
        y = self.node("Conv", x, *operands, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4)
        self._channels[y] = channels
        return y

    def conv(self, x: str, channels: int, size: int = 1, stride: int = 1, gain: float = SILU_GAIN) -> str:
        y = self.linear(x, channels, size, stride, gain)
        return self.node("Mul", y, self.node("Sigmoid", y))

    def c2f(self, x: str, channels: int, depth: int = 1, shortcut: bool = False) -> str:
        half = channels // 2
        parts = self.split(self.conv(x, channels), half, half)
        for _ in range(depth):
            y = self.conv(self.conv(parts[-1], half, 3), half, 3, gain=1 if shortcut else SILU_GAIN)
            parts.append(self.node("Add", parts[-1], y) if shortcut else y)
        return self.conv(self.concat(*parts), channels)

    def sppf(self, x: str, channels: int) -> str:
        parts = [self.conv(x, channels // 2)]
        for _ in range(3):
            parts.append(self.node("MaxPool", parts[-1], kernel_shape=[5, 5], strides=[1, 1], pads=[2] * 4))
        return self.conv(self.concat(*parts), channels, gain=1)

    def upsample(self, x: str) -> str:
        scales = self.constant([1, 1, 2, 2], np.float32)
        return self.node(
            "Resize", x, "", scales, mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric"
        )

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.constant(shape))


def pyramid(net: Network, width: int) -> list[str]:
    """The backbone and the neck: a feature map for each of STRIDES."""
    x = net.conv("images", width, 3, 2)
    stages = []
    for factor, depth in ((2, 1), (4, 2), (8, 2), (16, 1)):
        x = net.c2f(net.conv(x, factor * width, 3, 2), factor * width, depth, shortcut=True)
        stages.append(x)
    top = net.sppf(stages[3], 16 * width)
    middle = net.c2f(net.concat(net.upsample(top), stages[2]), 8 * width)
    fine = net.c2f(net.concat(net.upsample(middle), stages[1]), 4 * width)
    middle = net.c2f(net.concat(net.conv(fine, 4 * width, 3, 2), middle), 8 * width)
    top = net.c2f(net.concat(net.conv(middle, 8 * width, 3, 2), top), 16 * width)
    return [fine, middle, top]


def anchors(net: Network, features: str, stride: int) -> str:
    """[1, 3, cells]: the x and y of each cell's centre, in cells, and the stride."""
    shape = net.node("Shape", features)
    rows, columns = (
        net.node(
            "Range",
            net.constant(0.5, np.float32),
            net.node("Cast", net.node("Gather", shape, net.constant(axis)), to=TensorProto.FLOAT),
            net.constant(1, np.float32),
        )
        for axis in (2, 3)
    )
    grid = net.node("Slice", shape, net.constant([2]), net.constant([4]))
    planes = (columns, net.reshape(rows, -1, 1), net.constant(stride, np.float32))
    return net.concat(*(net.reshape(net.node("Expand", plane, grid), 1, 1, -1) for plane in planes))


def head(net: Network, maps: list[str], width: int, classes: int) -> tuple[str, str]:
    """The boxes as centre and size in pixels, and a score for each class."""
    levels = []
    for x in maps:
        branches = [
            net.linear(net.conv(net.conv(x, hidden, 3), hidden, 3), channels)
            for hidden, channels in ((4 * width, 4 * BINS), (max(4 * width, classes), classes))
        ]
        levels.append(net.reshape(net.concat(*branches), 0, 4 * BINS + classes, -1))
    bins, logits = net.split(net.node("Concat", *levels, axis=2), 4 * BINS, classes)
    bins = net.node("Softmax", net.node("Transpose", net.reshape(bins, 0, 4, BINS, -1), perm=[0, 2, 1, 3]), axis=1)
    distances = net.node("Conv", bins, net.constant(np.arange(BINS).reshape(1, BINS, 1, 1), np.float32))
    before, after = net.split(net.reshape(distances, 0, 4, -1), 2, 2)

    grids = [anchors(net, x, stride) for x, stride in zip(maps, STRIDES, strict=True)]
    centres, strides = net.split(net.node("Concat", *grids, axis=2), 2, 1)
    low, high = net.node("Sub", centres, before), net.node("Add", centres, after)
    middle = net.node("Div", net.node("Add", low, high), net.constant(2, np.float32))
    return net.node("Mul", net.concat(middle, net.node("Sub", high, low)), strides), net.node("Sigmoid", logits)


def detector(width: int = 16, classes: int = 80, seed: int = 0) -> onnx.ModelProto:
    """`width` is the stem's channel count. The images' height and width must be multiples of 32."""
    net = Network(seed)
    results = head(net, pyramid(net, width), width, classes)
    outputs = []
    for result, name, channels in zip(results, ("boxes", "scores"), (4, classes), strict=True):
        net.nodes.append(helper.make_node("Identity", [result], [name]))
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", channels, "anchors"]))
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, "height", "width"])
    graph = helper.make_graph(net.nodes, "detector", [images], outputs, net.weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
