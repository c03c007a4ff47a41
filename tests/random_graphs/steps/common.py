"""What the steps share."""

from contextlib import suppress

import numpy as np
from onnx import helper

from tests.random_graphs.graph import RejectedError, fixed, require


def has_elements(x):
    """ONNX says little about some operators on empty tensors, and ONNX Runtime's answers there are accidents."""
    return all(array.size for array in x.arrays)


def axis_of(g, x):
    require(x.rank > 0)
    return g.random.randrange(-x.rank, x.rank)


def partner(g, x, dtype=None):
    """An old value or a new one that broadcasts with x."""
    dtype = dtype or x.dtype
    old = [each for each in g.results + g.inputs if each.dtype == dtype and each.shape in (x.shape, x.shape[1:])]
    if old and g.random.random() < 0.5:
        return g.random.choice(old)
    sometimes_one = [tuple(g.random.choice((1, n)) for n in size) for size in x.shape]
    shape = [
        g.random.choice((size, size, size, fixed(1), other)) for size, other in zip(x.shape, sometimes_one, strict=True)
    ]
    return g.operand(shape[g.random.randint(0, x.rank) :], dtype)


def body(g, nodes, inputs, outputs):
    return helper.make_graph(nodes, g.new_name(), inputs, list(map(helper.make_empty_tensor_value_info, outputs)))


def scalar_info(name, dtype):
    return helper.make_tensor_value_info(name, type_of(dtype), [])


def type_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def apply(g, steps, x):
    """The result of one of the steps, which are a mapping to their weights, or x if a few tries find none that fits."""
    for step in g.random.choices(list(steps), list(steps.values()), k=8):
        with suppress(RejectedError):
            return step(g, x)
    return x


def grow(g, steps, x, count):
    """Most steps continue from the last result, and the others branch off an earlier one."""
    for _ in range(count):
        x = apply(g, steps, x if g.random.random() < 0.7 else g.random.choice(g.results or [x]))
    return x
