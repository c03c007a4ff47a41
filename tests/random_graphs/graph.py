"""A graph under construction. ONNX Runtime evaluates each node as it is added, in every one of the trial runs.

So a step may propose anything: what ONNX Runtime refuses, or what would be ill-conditioned, is dropped.
"""

import random
from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

RUNS = 4
OPSET = 20
MOST_ELEMENTS = 60_000
SIZES = (0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 23, 32, 33, 65)

ROUNDING = {
    *("Div", "Exp", "Tanh", "Sigmoid", "Erf", "Sqrt", "Softplus", "Gelu", "Sin", "Pow", "HardSwish", "ReduceMean"),
    *("Softmax", "LogSoftmax", "LayerNormalization", "InstanceNormalization", "BatchNormalization", "ReduceL2"),
    *("Conv", "ConvTranspose", "AveragePool", "GlobalAveragePool", "Resize", "LSTM", "GRU", "If", "Loop"),
}
"""Operators whose results two engines may round differently, even from exact operands."""
JUMPING = {"Floor", "Round", "Sign", "Less", "Equal", "ArgMax", "ArgMin", "TopK", "NonZero", "Unique", "Cast"}
"""Operators that would turn a difference in rounding into a large one."""


class RejectedError(Exception):
    """The step does not lead to a graph with one right answer."""


@dataclass(eq=False)
class Value:
    name: str
    arrays: list
    """One for each run."""
    is_exact: bool = True
    scale: float = 1.0
    """The largest magnitude among its ancestors, to which its error is proportional."""

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """Each size is a tuple with a number for each run."""
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    def info(self, sizes=None):
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), sizes)


def fixed(size):
    return (size,) * RUNS


def model_of(nodes, inputs, outputs, weights=()):
    graph = helper.make_graph(nodes, "random", inputs, outputs, weights)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", OPSET)])


def evaluate(node, operands):
    """The arrays of each output."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    model = model_of([node], [value.info([None] * value.rank) for value in operands], outputs)
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        runs = [session.run(None, {value.name: value.arrays[run] for value in operands}) for run in range(RUNS)]
    except Exception as error:
        raise RejectedError from error
    return list(zip(*runs, strict=True))


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        self._count = 0
        self.inputs, self.constants, self.results = [], [], []
        self.nodes = []
        """Each with the values that it reads and those that it gives."""

    def new_name(self):
        self._count += 1
        return f"v{self._count}"

    def size(self, most=65):
        """A fixed size or one that varies. Few graphs have a 0, since it hides all else in its run."""
        sizes = [size for size in SIZES if size <= most and (size or self.random.random() < 0.3)]
        if self.random.random() < 0.4:
            return fixed(max(self.random.choice(sizes), 1))
        return tuple(self.random.choices(sizes, k=RUNS))

    def elements(self, shape, dtype=np.float32):
        """Floats are quarters, whose sums and products are exact."""
        if np.prod(shape) > MOST_ELEMENTS:
            raise RejectedError
        whole = self._numbers.integers(-6, 7, shape)
        kind = np.dtype(dtype).kind
        return np.asarray(whole / 4 if kind == "f" else whole > 0 if kind == "b" else whole, dtype)

    def given(self, arrays):
        self.inputs.append(Value(self.new_name(), list(map(np.asarray, arrays))))
        return self.inputs[-1]

    def input(self, shape, dtype=np.float32):
        return self.given(self.elements([size[run] for size in shape], dtype) for run in range(RUNS))

    def constant(self, array, dtype=None):
        self.constants.append(Value(self.new_name(), [np.asarray(array, dtype)] * RUNS))
        return self.constants[-1]

    def operand(self, shape, dtype=np.float32):
        """A weight if the shape allows it, most of the time, and otherwise an input."""
        if all(len(set(size)) == 1 for size in shape) and self.random.random() < 0.8:
            return self.constant(self.elements([size[0] for size in shape], dtype))
        return self.input(shape, dtype)

    def integers(self, numbers):
        """Known at compile time, or now and then only at run time."""
        array = np.asarray(numbers, np.int64)
        return self.given([array] * RUNS) if self.random.random() < 0.1 else self.constant(array)

    def add(self, operator, *operands, results=1, captures=(), **attributes):
        names = [self.new_name() for _ in range(results)]
        node = helper.make_node(operator, [each.name if each else "" for each in operands], names, **attributes)
        reads = list(dict.fromkeys(filter(None, [*operands, *captures])))
        has_exact_operands = all(each.is_exact for each in reads)
        if operator in JUMPING and not has_exact_operands:
            raise RejectedError
        gives = []
        for name, arrays in zip(names, evaluate(node, reads), strict=True):
            if max(array.size for array in arrays) > MOST_ELEMENTS or arrays[0].ndim > 6:
                raise RejectedError
            peak = np.max([np.abs(array.astype(np.float64)).max(initial=0) for array in arrays])
            if not peak < 500:
                raise RejectedError
            is_exact = (
                has_exact_operands and operator not in ROUNDING and all((each * 64.0 % 1 == 0).all() for each in arrays)
            )
            is_exact |= arrays[0].dtype.kind != "f"
            gives.append(Value(name, list(arrays), is_exact, max(peak, *(each.scale for each in reads))))
        self.nodes.append((node, reads, gives))
        self.results += gives
        return gives[0] if results == 1 else gives

    def model(self, outputs):
        """Of the nodes that lead to the outputs, and its inputs. Sizes that are equal in every run share a name."""
        needed, nodes = set(outputs), []
        for node, reads, gives in reversed(self.nodes):
            if needed.intersection(gives):
                nodes.insert(0, node)
                needed.update(reads)
        inputs = [value for value in self.inputs if value in needed]
        infos = [
            value.info([size[0] if len(set(size)) == 1 else "n" + "_".join(map(str, size)) for size in value.shape])
            for value in inputs
        ]
        weights = [numpy_helper.from_array(value.arrays[0], value.name) for value in self.constants if value in needed]
        return model_of(nodes, infos, [value.info() for value in outputs], weights), inputs
