"""Powers whose results are whole numbers, which a cast to an integer would show to be the least bit short."""

import numpy as np

from tests.random_graphs.graph import require
from tests.random_graphs.steps.common import type_of


def exact(g):
    """(root ^ degree) ^ (count / degree), for roots that are sizes or data."""
    dtype = g.random.choice([np.float64] * 4 + [np.float32, np.int64])
    degree = g.random.choice([1, 2, 2, 4]) if dtype != np.int64 else 1
    count = g.random.choice([1, 1, 2, 3, 5])
    if g.random.random() < 0.4:
        base = g.add("Cast", g.add("Shape", g.input([g.size(), g.size()])), to=type_of(dtype))
    else:
        least = -40 if degree == 1 else 0
        base = g.given(g.numbers.integers(least, 41, size).astype(dtype) for size in g.size())
    require(base.peak ** max(degree, count) < 2 ** (24 if dtype == np.float32 else 53))
    for _ in range(degree // 2):
        base = g.add("Mul", base, base)
    exponent_type = g.random.choice([dtype, dtype, np.float32, np.int64 if degree == 1 else np.float64])
    power = g.add("Pow", base, g.parameter(np.asarray(count / degree, exponent_type), 0.6))
    require(all((array % 1 == 0).all() for array in power.arrays))
    power.is_exact = True
    if dtype != np.int64 and g.random.random() < 0.3:
        power = g.add(g.random.choice(["Floor", "Ceil"]), power)
    return [g.add("Cast", power, to=type_of(g.random.choice([np.int64, np.int32])))]
