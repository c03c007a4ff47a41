"""Steps that move elements and compute nothing."""

import numpy as np

from tests.random_graphs.graph import RUNS, fixed, require
from tests.random_graphs.steps.common import axis_of, has_elements


def transpose(g, x):
    require(x.rank > 1)
    return g.add("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


def reshape(g, x):
    axis = axis_of(g, x) % x.rank
    match g.random.randrange(5):
        case 0:
            return g.add("Flatten", x, axis=axis)
        case 1:
            return g.add("Unsqueeze", x, g.constant([axis]))
        case 2 if x.shape[axis] == fixed(1):
            return g.add("Squeeze", x, g.constant([axis]))
        case 3:
            rest = g.random.choice([[-1], [2, -1], [-1, 3], [-1, 4]])
            require(all(np.prod(array.shape[axis:]) % max(rest) == 0 for array in x.arrays))
            return g.add("Reshape", x, g.integers([0] * axis + rest))
    sizes = g.add("Gather", g.add("Shape", x), g.constant(g.random.sample(range(x.rank), x.rank)))
    return g.add("Reshape", x, sizes, allowzero=1)


def cut(g, x):
    stride = g.random.choice([1, 1, 1, 2, 3, -1, -2])
    ends = [g.random.choice([0, 0, 1, 2, -3]), g.random.choice([2**31, 2**31, 5, -1])]
    ends = ends if stride > 0 else [g.random.choice([-1, 6]), g.random.choice([-(2**31), 0])]
    require(stride > 0 or has_elements(x))
    return g.add("Slice", x, *(g.integers([n]) for n in ends), g.constant([axis_of(g, x)]), g.integers([stride]))


def concat(g, x):
    axis, parts = axis_of(g, x), [x]
    for _ in range(g.random.randint(1, 2)):
        shape = x.shape
        shape[axis] = g.size(17)
        old = [each for each in g.results if each.shape == x.shape and each.dtype == x.dtype]
        parts.append(g.random.choice(old) if old and g.random.random() < 0.6 else g.operand(shape, x.dtype))
    return g.add("Concat", *g.random.sample(parts, len(parts)), axis=axis)


def split(g, x):
    return g.random.choice(g.add("Split", x, axis=axis_of(g, x), num_outputs=2, results=2))


def pad(g, x):
    mode = g.random.choice(["constant", "constant", "edge", "reflect", "wrap"])
    require(x.rank > 0 and has_elements(x))
    pads = [g.random.choice([0, 0, min(2, min(size) - (mode == "reflect"))]) for size in x.shape * 2]
    return g.add("Pad", x, g.integers(pads), mode=mode)


def repeat(g, x):
    require(x.rank > 0)
    if g.random.random() < 0.5:
        return g.add("Tile", x, g.integers(g.random.choices([1, 1, 2, 3], k=x.rank)))
    return g.add("Expand", x, g.add("Shape", g.input([g.size(3), *(g.size(5) if max(n) == 1 else n for n in x.shape)])))


def index(g, x):
    axis = axis_of(g, x)
    require(has_elements(x))
    name = g.random.choice(["Gather", "Gather", "GatherElements", "ScatterElements"])
    shape = [g.size(7) for _ in range(g.random.randrange(3))] if name == "Gather" else x.shape
    places = g.given(g.elements([n[run] for n in shape], np.int64) % x.shape[axis][run] for run in range(RUNS))
    if name == "ScatterElements":
        return g.add(name, x, places, g.operand(shape, x.dtype), axis=axis, reduction=g.random.choice(["add", "max"]))
    return g.add(name, x, places, axis=axis)
