"""A chain of steps under construction."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.catalogue.model import Array, Feeds, Shape

OPSET = 21
Item = TypeVar("Item")


class UnfitError(Exception):
    """A step does not apply to the current tensor."""


class Chain:
    """Each step takes `value`, a float32 tensor of `shape`, and gives the next one."""

    def __init__(self, shape: Shape) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.feeds: Feeds = {}
        self.shape = shape
        self.value = self.input(self.floats(*shape))

    @property
    def rank(self) -> int:
        return len(self.shape)

    def require(self, condition: bool) -> None:
        if not condition:
            raise UnfitError

    def pick(self, choices: Sequence[Item]) -> Item:
        self.require(len(choices) > 0)
        return choices[int(self.random.integers(len(choices)))]

    def axis(self) -> int:
        """One that is longer than 1."""
        return self.pick([axis for axis, size in enumerate(self.shape) if size > 1])

    def floats(self, *shape: int) -> Array:
        return self._data().standard_normal(shape, "f")

    def integers(self, high: int, *shape: int, dtype: Any = np.int64) -> Array:
        return self._data().integers(high, size=shape).astype(dtype)

    def weights(self, *shape: int, depth: int) -> Array:
        return self.floats(*shape) / np.float32(depth**0.5)

    def input(self, array: Array) -> str:
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        return name

    def __call__(self, operator: str, *operands: Any, results: int = 1, **attributes: Any) -> str:
        """Adds a node and names its first result. An operand that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        outputs = [f"v{len(self.nodes)}" + "_" * k for k in range(results)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def add(self, step: "Step", seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.value = step(self)
        inferred = onnx.shape_inference.infer_shapes(self.model(0), data_prop=True).graph.output[0]
        self.shape = tuple(size.dim_value for size in inferred.type.tensor_type.shape.dim)
        self.require(self.rank > 0 and min(self.shape) > 0)

    def model(self, symbolic_axes: int) -> onnx.ModelProto:
        """Bit k of `symbolic_axes` leaves axis k of the first input open, and the same of inputs of equal shape."""
        first = self.feeds["x0"].shape
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                [
                    f"d{k}" if array.shape == first and symbolic_axes >> k & 1 else size
                    for k, size in enumerate(array.shape)
                ],
            )
            for name, array in self.feeds.items()
        ]
        graph = helper.make_graph(self.nodes, "chain", inputs, [onnx.ValueInfoProto(name=self.value)], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)

    def _data(self) -> np.random.Generator:
        """Apart from `random`, so that a step makes the same choices at another size."""
        return np.random.default_rng(len(self.feeds) + len(self.constants))

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype("f")
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)


Step = Callable[[Chain], str]
