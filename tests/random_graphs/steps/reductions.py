"""Steps that combine or select elements along an axis."""

import numpy as np

from tests.random_graphs.graph import fixed, require
from tests.random_graphs.steps.common import axis_of, has_elements


def reduce(g, x):
    name = g.random.choice(["ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceL1", "ArgMax"])
    axis, keeps = axis_of(g, x), g.random.randrange(2)
    require(has_elements(x) and (name != "ReduceMean" or x.dtype.kind == "f"))
    if name == "ArgMax":
        return g.add(name, x, axis=axis, keepdims=keeps, select_last_index=g.random.randrange(2))
    return g.add(name, x, g.constant(sorted({axis % x.rank, axis_of(g, x) % x.rank})), keepdims=keeps)


def along_an_axis(g, x):
    axis = axis_of(g, x)
    match g.random.randrange(4):
        case 0:
            return g.add("CumSum", x, g.constant(axis), exclusive=g.random.randrange(2), reverse=g.random.randrange(2))
        case 1:
            return g.random.choice(g.add("TopK", x, g.integers([g.random.randint(1, 4)]), axis=axis, results=2))
        case 2 if x.rank > 1:
            return g.add("Trilu", x, g.integers(g.random.randint(-2, 2)), upper=g.random.randrange(2))
    return g.add(g.random.choice(["Softmax", "LogSoftmax"]), x, axis=axis)


def sized_by_data(g, x):
    axis = axis_of(g, x)
    match g.random.randrange(3):
        case 0:
            return g.add("NonZero", x)
        case 1:
            return g.add("Unique", x)
    return g.add("Compress", x, g.input([x.shape[axis]], np.bool_), axis=axis)


def product(g, x):
    require(x.rank > 0 and x.dtype.kind == "f" and has_elements(x))
    columns = g.random.choice([g.size(), fixed(64), fixed(70)])
    if x.rank == 2 and g.random.random() < 0.3:
        weights = g.operand([columns, x.shape[1]], x.dtype)
        return g.add("Gemm", x, weights, g.operand([columns], x.dtype), transB=1, alpha=0.5)
    batch = [g.random.choice([size, fixed(1)]) for size in x.shape[:-2]] if g.random.random() < 0.4 else []
    return g.add("MatMul", x, g.operand([*batch, x.shape[-1], columns], x.dtype))
