"""Steps that spell out what the compiler recognises as a composite, and near misses of it."""

import numpy as np

from tests.random_graphs.graph import RUNS, fixed, require
from tests.random_graphs.steps.common import axis_of, has_elements, partner


def norm(g, x):
    """Spelled out, a layer norm or an RMS norm, and now and then just not one."""
    require(x.rank > 0 and x.dtype == np.float32 and has_elements(x))
    if g.random.random() < 0.3:
        return g.add("LayerNormalization", x, g.operand(x.shape[-1:]), g.operand(x.shape[-1:]), epsilon=0.01)

    def mean(y):
        return g.add("ReduceMean", y, g.constant([-1 if g.random.random() < 0.85 else axis_of(g, y)]))

    centred = g.add("Sub", x, mean(x)) if g.random.random() < 0.6 else x
    squares = g.add("Pow", centred, g.constant(g.random.choice([2, 2, 2, 4]), np.float32))
    root = g.add("Sqrt", g.add("Add", mean(squares), g.constant(0.01, np.float32)))
    return g.add("Div", g.random.choice([centred, centred, centred, x]), root)


def gelu(g, x):
    require(x.dtype == np.float32)

    def number(right):
        return g.constant(right * g.random.choice([1, 1, 1, 1, 1.01]), np.float32)

    erf = g.add("Erf", g.add("Div", x, number(2**0.5)))
    return g.add("Mul", g.add("Mul", x, g.add("Add", erf, number(1))), number(0.5))


def attention(g, x):
    require(x.rank > 1 and x.dtype == np.float32 and has_elements(x))
    length = g.random.choice([x.shape[-2], tuple(g.random.choices([1, 5, 40, 130, 300], k=RUNS))])
    batch = [g.random.choice([size, size, fixed(1)]) for size in x.shape[:-2]]
    turn = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    keys = g.add("Transpose", g.operand([*batch, length, x.shape[-1]]), perm=turn)
    scores = g.add("Mul", g.add("MatMul", x, keys), g.constant(0.125, np.float32))
    if g.random.random() < 0.6:
        scores = g.add("Where", partner(g, scores, np.bool_), scores, g.constant(-400, np.float32))
    weights = g.add("Softmax", scores, axis=g.random.choice([-1, -1, -1, -1, -2]))
    weights = g.add("Mul", weights, partner(g, weights)) if g.random.random() < 0.2 else weights
    return g.add("MatMul", weights, g.operand([*batch, length, g.random.choice([x.shape[-1], fixed(20)])]))
