"""Sums along long axes, which beyond a few ulps may be at most twice as far from float64 as ONNX Runtime's are.

A graph has one operator that rounds. Whatever comes before it is exact, so both engines sum the same numbers. With the
operator comes a formula, which gives its result in float64 and the scale of that result's terms.
"""

import math

import numpy as np

from tests.random_graphs import formulas, runtime
from tests.random_graphs.graph import RUNS, Graph, fixed, require

FEW_ULPS = 4
DRAWS = 16
GRID = 2.0**-15
"""Data are multiples of this, so that a small convolution by quarters is exact."""
EPSILON = 2.0**-17


class LongGraph(Graph):
    most_elements = 1 << 23
    largest = np.inf
    allows_cuda = False  # the stand-in driver would take minutes
    allows_winograd = False  # it is documented to round more

    def __init__(self, seed):
        super().__init__(seed)
        self._mean = self.random.choice([0, 0.5, 1, 1, 3])
        self._is_page = self.random.random() < 0.25
        self._data = []

    def _draw(self, shape):
        """Noise about a mean, or a page: one level but for a little ink, so that roundings all lean one way."""
        noise = self.numbers.random(shape, np.float32)
        if self._is_page:
            noise = (noise > 0.05) * np.float32(self.numbers.uniform(0.6, 1.4))
        return np.rint((noise + (self._mean - 0.5)) / GRID) * GRID

    def data(self, shape, may_be_constant=False):
        all_sizes = list(zip(*shape, strict=True))
        require(max(map(math.prod, all_sizes)) <= self.most_elements)
        if may_be_constant and len(set(all_sizes)) == 1 and self.random.random() < 0.7:
            return self.constant(self._draw(all_sizes[0]))
        self._data.append(self.given(map(self._draw, all_sizes)))
        return self._data[-1]

    def length(self, others):
        """Of an axis whose tensor has this many elements at each place. It is fixed, or long in one of the runs."""
        is_fixed = self.random.random() < 0.35
        most_bits = (18 if is_fixed else self.random.choice([20, 20, 20, 22])) - math.log2(others)
        longest = int(2 ** self.random.triangular(min(8, most_bits), most_bits, most_bits))
        lengths = [longest, *(self.random.randint(1, max(longest // part, 1)) for part in (8, 64, 512))]
        return fixed(longest) if is_fixed else tuple(lengths)

    def judged(self, output, operands, formula):
        self._output, self._operands, self._formula = output, operands, formula
        return [output]

    def suspects(self):
        return []

    def _errors(self, ours, theirs, operands):
        """The largest of each, in ulps at the scale of the terms."""
        truth, terms = self._formula(*(each.astype(np.float64) for each in operands))
        ulp = np.finfo(np.float32).eps * np.maximum(terms, np.finfo(np.float32).tiny)
        return [(np.abs(each - truth) / ulp).max() for each in (ours, theirs)]

    def difference(self, got, output, run, compiled):
        """ONNX Runtime may be near by luck, so a miss is confirmed by the RMS over this and further draws of data."""
        errors = [self._errors(got, output.arrays[run], [each.arrays[run] for each in self._operands])]
        if errors[0][0] <= 2 * errors[0][1] + FEW_ULPS:
            return None
        computed = [each for each in self._operands if each in self.results]
        model, inputs = self.model([output, *computed])
        for _ in range(DRAWS - 1):
            arrays = {each: each.arrays[run] for each in inputs + self._operands}
            arrays |= {each: self._draw(arrays[each].shape) for each in self._data}
            ((theirs, *operands),) = runtime.run_all(model, [{each.name: arrays[each] for each in inputs}])
            arrays |= zip(computed, operands, strict=True)
            (ours,) = compiled.run([arrays[each] for each in inputs])
            errors.append(self._errors(ours, theirs, [arrays[each] for each in self._operands]))
        ours, theirs = np.sqrt(np.mean(np.square(errors), 0))
        if ours <= 2 * theirs + FEW_ULPS:
            return None
        return f"is {ours:.1f} ulps from float64, and ONNX Runtime's {theirs:.1f}"


def few(g, choices=(1, 1, 2, 3, 4, 8, 17, 32)):
    return fixed(g.random.choice(choices))


def stored(g, shape, may_be_constant=False):
    """Data of this shape, which now and then is a view of another layout or of two parts."""
    match g.random.randrange(8):
        case 0 | 1:
            order = g.random.sample(range(len(shape)), len(shape))
            x = g.data([shape[order.index(axis)] for axis in range(len(shape))], may_be_constant)
            return g.add("Transpose", x, perm=order)
        case 2 if min(shape[axis := g.random.randrange(len(shape))]) > 1:
            parts = [tuple((n + odd) // 2 for n in shape[axis]) for odd in (0, 1)]
            return g.add("Concat", *(g.data([*shape[:axis], part, *shape[axis + 1 :]]) for part in parts), axis=axis)
    return g.data(shape, may_be_constant)


def rows(g):
    """A tensor and its long axis, which may be the first, the last or between."""
    shape = [few(g) for _ in range(g.random.randint(0, 2))]
    axis = g.random.randint(0, len(shape))
    shape.insert(axis, g.length(math.prod(size[0] for size in shape)))
    return stored(g, shape), axis


def picture(g):
    """A large image, as it comes or from an exact convolution or an upsampling."""
    batch, channels = few(g, (1, 1, 1, 2)), few(g, (1, 2, 4, 4, 16, 32))
    area = g.length(batch[0] * channels[0])
    kind = g.random.choice(["stored", "convolved", "convolved", "convolved", "upsampled"])
    side = tuple(max(math.isqrt(n) // (2 if kind == "upsampled" else 1), 1) for n in area)
    if kind == "stored":
        return stored(g, [batch, channels, side, side])
    if kind == "upsampled":
        return g.add("Resize", g.data([batch, channels, side, side]), None, g.constant([1, 1, 2, 2], np.float32))
    taps, depth = g.random.choice([(1, 1), (1, 4), (3, 1)])
    weights = g.constant(g.elements([channels[0], depth, taps, taps]))
    return g.add("Conv", g.data([batch, fixed(depth), side, side]), weights, pads=[taps // 2] * 4)


def linear(function):
    """The formula of a sum of elements or of their products."""
    return lambda *operands: (function(*operands), function(*map(np.abs, operands)))


def normalised(x, axes, is_centred=True):
    """The terms are an element and the mean, over the deviation."""
    centred = x - x.mean(axes, keepdims=True) if is_centred else x
    deviation = np.sqrt(np.square(centred).mean(axes, keepdims=True) + EPSILON)
    return centred / deviation, (np.abs(x) + np.abs(x).mean(axes, keepdims=True)) / deviation


REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceL1": lambda x, axes: np.abs(x).sum(axes),
    "ReduceSumSquare": lambda x, axes: np.square(x).sum(axes),
    "ReduceL2": lambda x, axes: np.sqrt(np.square(x).sum(axes)),
}


def reduction(g):
    if g.random.random() < 0.3:
        x, axes = picture(g), g.random.choice([(2, 3), (0, 2, 3), (1, 2, 3)])
    else:
        x, axis = rows(g)
        axes = tuple(sorted({axis, g.random.choice([axis, g.random.randrange(x.rank)])}))
    name = g.random.choice(list(REDUCTIONS))
    return g.judged(g.add(name, x, g.constant(axes), keepdims=0), [x], linear(lambda x: REDUCTIONS[name](x, axes)))


def running_sum(g):
    x, axis = rows(g)
    reverse = g.random.randrange(2)
    turned = (axis,) * reverse
    y = g.add("CumSum", x, g.constant(axis), reverse=reverse)
    return g.judged(y, [x], linear(lambda x: np.flip(np.flip(x, turned).cumsum(axis), turned)))


def softmax(g):
    x, axis = rows(g)
    name = g.random.choice(["Softmax", "Softmax", "LogSoftmax"])

    def formula(x):
        y = formulas.softmax(x, axis)
        return (y, y) if name == "Softmax" else (np.log(y), 1 - np.log(y))

    return g.judged(g.add(name, x, axis=axis), [x], formula)


def row_norm(g):
    x, axis = rows(g)
    kind = g.random.choice(["LayerNormalization", "RMSNormalization", "spelled out"])
    axes = (axis,) if kind == "spelled out" else tuple(range(axis, x.rank))
    if kind == "spelled out":
        centred = g.add("Sub", x, g.add("ReduceMean", x, g.constant(axes)))
        variance = g.add("ReduceMean", g.add("Mul", centred, centred), g.constant(axes))
        y = g.add("Div", centred, g.add("Sqrt", g.add("Add", variance, g.constant(EPSILON, np.float32))))
    else:
        gain = g.given(np.ones(array.shape[axis:], np.float32) for array in x.arrays)
        y = g.add(kind, x, gain, axis=axis, epsilon=EPSILON)
    return g.judged(y, [x], lambda x: normalised(x, axes, kind != "RMSNormalization"))


def image_norm(g):
    x = picture(g)
    channels = x.shape[1][0]
    groups = g.random.choice([channels, channels, max(channels // 4, 1)])
    operands = [x, g.constant([1] * channels, np.float32), g.constant([0] * channels, np.float32)]
    if groups == channels:
        y = g.add("InstanceNormalization", *operands, epsilon=EPSILON)
    else:
        y = g.add("GroupNormalization", *operands, num_groups=groups, epsilon=EPSILON)
    return g.judged(y, [x], lambda x: [each.reshape(x.shape) for each in normalised(x.reshape(len(x), groups, -1), 2)])


def pool(g):
    x = picture(g)
    if g.random.random() < 0.5:
        return g.judged(g.add("GlobalAveragePool", x), [x], linear(lambda x: x.mean((2, 3), keepdims=True)))
    side = max(min(x.shape[2]) // g.random.randint(1, 3), 1)

    def formula(x):
        count = x.shape[2] // side
        return x[:, :, : count * side, : count * side].reshape(*x.shape[:2], count, side, count, side).mean((3, 5))

    return g.judged(g.add("AveragePool", x, kernel_shape=[side] * 2, strides=[side] * 2), [x], linear(formula))


def product(g):
    height, width = few(g), few(g, (1, 1, 4, 16, 20, 70))
    depth = g.length(max(height[0], width[0]))
    a = stored(g, [height, depth])
    b = g.add("Transpose", a) if g.random.random() < 0.2 else stored(g, [depth, width], may_be_constant=True)
    return g.judged(g.add(g.random.choice(["MatMul", "MatMul", "Gemm"]), a, b), [a, b], linear(np.matmul))


def convolution(g):
    """Deep by its channels, or by a long window."""
    features = few(g, (1, 4, 16, 20))
    if g.random.random() < 0.6:
        taps, side = few(g, (1, 3)), few(g, (3, 4, 6))
        channels = fixed(max(g.length(max(side[0] ** 2, features[0] * taps[0] ** 2))))
        shapes, group = ([fixed(1), channels, side, side], [features, channels, taps, taps]), 1
    else:
        taps, group = fixed(min(max(g.length(4 * features[0])), 1 << 15)), g.random.choice([1, features[0]])
        length = tuple(taps[0] + g.random.randrange(8) for _ in range(RUNS))
        shapes = [fixed(1), fixed(group), length], [features, fixed(1), taps]
    x, weights = g.data(shapes[0]), g.data(shapes[1], may_be_constant=True)
    y = g.add("Conv", x, weights, group=group)
    return g.judged(y, [x, weights], linear(lambda x, weights: formulas.convolution(x, weights, group)))


def attention(g):
    heads, queries, width = few(g, (1, 2)), few(g, (1, 1, 3, 26)), few(g, (8, 16))
    length = g.length(heads[0] * max(width[0], queries[0]))
    query, key, value = (g.data([fixed(1), heads, count, width]) for count in (queries, length, length))
    scale = 1 / (8 * width[0])  # keeps the scores' own rounding out of the weights
    if g.random.random() < 0.3:
        y = g.add("Attention", query, key, value, scale=scale)
    else:
        scores = g.add("MatMul", query, g.add("Transpose", key, perm=[0, 1, 3, 2]))
        y = g.add("MatMul", g.add("Softmax", g.add("Mul", scores, g.constant(scale, np.float32))), value)

    def formula(query, key, value):
        weights = formulas.softmax(query @ key.swapaxes(2, 3) * scale, 3)
        return weights @ value, weights @ np.abs(value)

    return g.judged(y, [query, key, value], formula)


SUMS = {
    reduction: 4,
    running_sum: 1,
    softmax: 2,
    row_norm: 2,
    image_norm: 3,
    pool: 2,
    product: 4,
    convolution: 2,
    attention: 2,
}


def long_sum(g):
    (build,) = g.random.choices(list(SUMS), list(SUMS.values()))
    return build(g)
