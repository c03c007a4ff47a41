"""Steps that work element by element."""

import numpy as np
from onnx import TensorProto, helper

from tests.random_graphs.steps.common import axis_of, partner


def unary(g, x):
    names = ["Relu", "Neg", "Abs", "Floor", "Round", "Sign", "Tanh", "Sigmoid", "Erf", "Softplus", "Gelu", "HardSwish"]
    return g.add("Not" if x.dtype == bool else g.random.choice(names), x)


def binary(g, x):
    names = (
        ["And", "Or", "Xor"] if x.dtype == bool else ["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Less", "Equal"]
    )
    return g.add(g.random.choice(names), *g.random.sample([x, partner(g, x)], 2))


def divide(g, x):
    safe = g.add("Add", g.add("Abs", partner(g, x)), g.constant(1, x.dtype))
    return g.add("Div" if x.dtype.kind == "f" else g.random.choice(["Div", "Mod"]), x, safe)


def where(g, x):
    if x.dtype == bool:
        return g.add("Where", x, partner(g, x, np.float32), partner(g, x, np.float32))
    return g.add("Where", partner(g, x, np.bool_), x, partner(g, x))


def cast(g, x):
    types = [TensorProto.FLOAT] * 3 + [TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL]
    return g.add("Cast", x, to=g.random.choice(types))


def size_as_a_value(g, x):
    size = g.add("Gather", g.add("Shape", x), g.constant(axis_of(g, x)))
    numbers = g.add("Range", g.constant(0), size, g.constant(1)) if g.random.random() < 0.5 else size
    return g.add("Add", x, g.add("Cast", numbers, to=helper.np_dtype_to_tensor_dtype(x.dtype)))
