"""A graph under construction. ONNX Runtime evaluates each node as it is added, in every one of the trial runs.

So a step may propose anything: what ONNX Runtime refuses, or what would be ill-conditioned, is dropped.
"""

import random
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from tests.random_graphs import runtime

RUNS = 4
TOLERANCE = 1e-4
"""Of the largest magnitude on the way to an output. Exact outputs have none."""
SIZES = (0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 23, 32, 33, 65)

ROUNDING = {
    *("Div", "Exp", "Tanh", "Sigmoid", "Erf", "Sqrt", "Softplus", "Gelu", "Sin", "Pow", "HardSwish", "ReduceMean"),
    *("Softmax", "LogSoftmax", "LayerNormalization", "InstanceNormalization", "BatchNormalization", "ReduceL2"),
    *("Conv", "ConvTranspose", "AveragePool", "GlobalAveragePool", "Resize", "LSTM", "GRU", "If", "Loop"),
    *("GroupNormalization", "RMSNormalization", "LpPool", "Attention", "GroupQueryAttention", "MultiHeadAttention"),
}
"""Operators whose results two engines may round differently, even from exact operands."""
JUMPING = {"Floor", "Round", "Sign", "Less", "Equal", "ArgMax", "ArgMin", "TopK", "NonZero", "Unique", "Cast"}
"""Operators that would turn a difference in rounding into a large one."""


class RejectedError(Exception):
    """The step does not lead to a graph with one right answer."""


def require(condition):
    if not condition:
        raise RejectedError


@dataclass(eq=False)
class Value:
    name: str
    arrays: list
    """One for each run."""
    is_exact: bool = True
    scale: float = 1.0
    """The largest magnitude among its ancestors, to which its error is proportional."""
    slack: list | None = None
    """For each run, how far each element may be off, where a family knows better than the scale."""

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

    @property
    def peak(self):
        return peak_of(self.arrays)

    def info(self, sizes=None):
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), sizes)


def fixed(size):
    return (size,) * RUNS


def peak_of(arrays):
    """The largest magnitude, or NaN if there is one."""
    return float(np.max([np.abs(array, dtype=np.float64).max(initial=0) for array in arrays]))


class Graph:
    """A family that needs other data, other limits or another oracle has a subclass."""

    opset = 23
    most_elements = 60_000
    largest = 500
    """No result reaches this magnitude, so that sums and products of exact values stay exact."""
    allows_cuda = True
    allows_winograd = True

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self._count = 0
        self.inputs, self.constants, self.results = [], [], []
        self.nodes = []
        """Each with the values that it reads and those that it gives."""
        self.refusals = 0
        """How many proposed nodes ONNX Runtime has refused."""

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
        require(np.prod(shape) <= self.most_elements)
        whole = self.numbers.integers(-6, 7, shape)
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

    def parameter(self, array, constant_share=0.75):
        """The same in every run, and known at compile time or only at run time."""
        return self.constant(array) if self.random.random() < constant_share else self.given([array] * RUNS)

    def integers(self, numbers):
        return self.parameter(np.asarray(numbers, np.int64), 0.9)

    def node(self, operator, operands, results=1, **attributes):
        names = [self.new_name() for _ in range(results)]
        return helper.make_node(operator, [each.name if each else "" for each in operands], names, **attributes)

    def record(self, node, reads, gives):
        self.nodes.append((node, reads, gives))
        self.results += gives
        return gives[0] if len(gives) == 1 else gives

    def evaluate(self, node, reads):
        """The arrays of each output, from ONNX Runtime."""
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        model = self._model_of([node], [value.info([None] * value.rank) for value in reads], outputs)
        all_feeds = [{value.name: value.arrays[run] for value in reads} for run in range(len(reads[0].arrays))]
        try:
            return list(zip(*runtime.run_all(model, all_feeds), strict=True))
        except runtime.RefusedError as error:
            self.refusals += 1
            raise RejectedError from error

    def is_exact(self, arrays):
        """Whether floats like these, if they come from exact operands, have not been rounded."""
        return all((each * 64.0 % 1 == 0).all() for each in arrays)

    def add(self, operator, *operands, results=1, captures=(), **attributes):
        """Adds a node with ONNX Runtime's results, and gives its value or its values."""
        node = self.node(operator, operands, results, **attributes)
        reads = list(dict.fromkeys(filter(None, [*operands, *captures])))
        has_exact_operands = all(each.is_exact for each in reads)
        require(has_exact_operands or operator not in JUMPING)
        gives = []
        for name, arrays in zip(node.output, self.evaluate(node, reads), strict=True):
            require(max(array.size for array in arrays) <= self.most_elements and arrays[0].ndim <= 6)
            peak = peak_of(arrays)
            require(peak < self.largest)
            is_exact = arrays[0].dtype.kind != "f" or (
                has_exact_operands and operator not in ROUNDING and self.is_exact(arrays)
            )
            gives.append(Value(name, list(arrays), is_exact, max(peak, *(each.scale for each in reads))))
        return self.record(node, reads, gives)

    def leaves(self):
        read = {value for _, reads, _ in self.nodes for value in reads}
        return [value for value in self.results if value not in read]

    def suspects(self):
        """The results that the oracle can judge, and so those to which a failure may be shrunk."""
        return self.results

    def difference(self, got, output, run, compiled):
        """The oracle: None if `got`, which has the right type and shape, is right, and else how it is wrong.

        `compiled` is the loaded model that gave it.
        """
        want = output.arrays[run]
        if output.slack is None and output.is_exact:
            wrong = got != want
        else:
            slack = TOLERANCE * output.scale if output.slack is None else output.slack[run]
            wrong = ~(np.abs(got.astype(np.float64) - want.astype(np.float64)) <= slack)
        if not wrong.any():
            return None
        return f"has {got[wrong][0]} for {want[wrong][0]}, and {wrong.sum()} of {wrong.size} elements wrong"

    def _model_of(self, nodes, inputs, outputs, weights=()):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(nodes, "random", inputs, outputs, weights)
        return helper.make_model(graph, ir_version=11, opset_imports=opsets)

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
        return self._model_of(nodes, infos, [value.info() for value in outputs], weights), inputs
