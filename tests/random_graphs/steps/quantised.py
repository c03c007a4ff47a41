"""Quantised layers in each of their forms, with scalar and vector scales and zero points, constant or not.

The results come from the operators' formulas: ONNX Runtime's products of bytes saturate on CPUs without VNNI, and it
refuses some vectors of zero points that ONNX allows.
"""

import ml_dtypes
import numpy as np

from tests.random_graphs import formulas
from tests.random_graphs.formulas import along
from tests.random_graphs.graph import RUNS, Graph, Value, fixed, peak_of, require
from tests.random_graphs.steps import views, vision
from tests.random_graphs.steps.common import apply, has_elements, type_of

BYTES = (np.uint8, np.int8)
CODES = (*BYTES, *BYTES, np.uint16, np.int16, ml_dtypes.uint4, ml_dtypes.int4)
ROUNDING = 1e-5
"""Of a float tensor's largest magnitude: more than a layer in float32 is off, even by Winograd's algorithm."""


class QuantisedGraph(Graph):
    most_elements = 200_000
    largest = np.inf

    def __init__(self, seed):
        super().__init__(seed)
        self.has_round_scales = self.random.random() < 0.5
        """Powers of two, with which the arithmetic is exact and ties are common."""

    def elements(self, shape, dtype=np.float32):
        if np.dtype(dtype).kind == "f":
            return super().elements(shape, dtype)
        require(np.prod(shape) <= self.most_elements)
        limits = ml_dtypes.iinfo(dtype)
        return np.asarray(self.numbers.integers(limits.min, limits.max + 1, shape)).astype(dtype)

    def scale(self, near, shape=()):
        exponents = np.log2(near) + self.numbers.uniform(-1, 1, shape)
        return self.parameter(np.asarray(2 ** (np.rint(exponents) if self.has_round_scales else exponents), np.float32))

    def zero(self, dtype, shape=()):
        """Anywhere, or in the middle as for symmetric weights."""
        middle = np.full(shape, (ml_dtypes.iinfo(dtype).min + ml_dtypes.iinfo(dtype).max + 1) // 2).astype(dtype)
        return self.parameter(middle if self.random.random() < 0.3 else self.elements(shape, dtype))

    def define(self, operator, operands, arrays, slack=None, **attributes):
        """Adds a node whose result is given."""
        require(max(array.size for array in arrays) <= self.most_elements)
        node = self.node(operator, operands, **attributes)
        value = Value(node.output[0], list(map(np.asarray, arrays)), slack is None, slack=slack)
        return self.record(node, list(dict.fromkeys(filter(None, operands))), [value])

    def define_floats(self, operator, operands, reals, **attributes):
        slack = [ROUNDING * peak_of(reals)] * RUNS
        return self.define(operator, operands, [each.astype(np.float32) for each in reals], slack, **attributes)

    def define_codes(self, operator, operands, steps, zeros, dtype, is_exact, **attributes):
        """From real numbers of steps. Unless they are exact, one that is nearly a tie may round either way."""
        limits = ml_dtypes.iinfo(dtype)

        def codes(shift):
            pairs = zip(steps, zeros, strict=True)
            return [np.clip(np.rint(each + shift) + zero, limits.min, limits.max) for each, zero in pairs]

        doubt = 0 if is_exact else ROUNDING * peak_of(steps)
        slack = [above - below for above, below in zip(codes(doubt), codes(-doubt), strict=True)]
        slack = slack if peak_of(slack) else None
        return self.define(
            operator, operands, [np.asarray(each).astype(dtype) for each in codes(0)], slack, **attributes
        )


def each_run(formula, *operands):
    """The formula of the operands in float64. A missing one is 0."""
    return [
        np.asarray(formula(*(each.arrays[run].astype(np.float64) if each else np.zeros(()) for each in operands)))
        for run in range(RUNS)
    ]


def maybe(g, value):
    return value if g.random.random() < 0.8 else None


def scalar_or_vector(g, size):
    """A shape for scales or zero points."""
    return (size[0],) if len(set(size)) == 1 and g.random.random() < 0.5 else ()


def granularity(g, x, axis):
    """The shape of the scales, the attributes that say so, and how to spread them over x."""
    if all(len(set(size)) == 1 for size in x.shape) and g.random.random() < 0.2:
        shape, axis, block = list(x.arrays[0].shape), g.random.randrange(x.rank), g.random.choice([2, 16, 32])
        places = np.arange(shape[axis]) // block
        shape[axis] = places[-1] + 1
        return shape, {"axis": axis, "block_size": block}, lambda each: each.take(places, axis) if each.ndim else each
    shape = () if axis is None else scalar_or_vector(g, x.shape[axis])
    return shape, {"axis": axis} if shape else {}, lambda each: along(each, axis, x.rank)


def dequantise(g, x, axis=None):
    shape, attributes, spread = granularity(g, x, axis)
    operands = [x, g.scale(2 / ml_dtypes.iinfo(x.dtype).max, shape), maybe(g, g.zero(x.dtype, shape))]
    reals = each_run(lambda x, scale, zero: (x - spread(zero)) * spread(scale), *operands)
    y = g.define_floats("DequantizeLinear", operands, reals, **attributes)
    y.is_exact = g.has_round_scales
    return y


def step_for(reals, dtype):
    """With which the largest numbers saturate."""
    limits = ml_dtypes.iinfo(dtype)
    return 1.5 * (peak_of(reals) or 1) / (limits.max - limits.min)


def quantise(g, x, dtype, axis=None):
    shape, attributes, spread = granularity(g, x, axis)
    scale, zero = g.scale(step_for(x.arrays, dtype), shape), maybe(g, g.zero(dtype, shape))
    if not zero:
        attributes["output_dtype"] = type_of(dtype)
    steps, zeros = each_run(lambda x, scale: x / spread(scale), x, scale), each_run(spread, zero)
    is_exact = x.is_exact and g.has_round_scales
    return g.define_codes("QuantizeLinear", [x, scale, zero], steps, zeros, dtype, is_exact, **attributes)


class Layer:
    """A matrix product or a convolution of x, whichever fits it, with codes for its weights."""

    def __init__(self, g, x, types=BYTES):
        require(x.rank > 1 and has_elements(x))
        self.is_convolution = x.rank == 4 and len(set(x.shape[1])) == 1
        if self.is_convolution:
            channels = x.shape[1][0]
            group = g.random.choice([1, 1, 1, channels, 2 - channels % 2])
            self.features = fixed(group * g.random.choice([1, 2] if group > 2 else [3, 8, 16, 32, 70]))
            self.attributes = vision.window(g, x) | {"group": group}
            shape = [self.features, fixed(channels // group), *map(fixed, self.attributes["kernel_shape"])]
        else:
            self.features, self.attributes = fixed(g.random.choice([1, 5, 16, 64, 65, 130])), {}
            shape = [x.shape[-1], self.features]
        self.weights = g.operand(shape, g.random.choice(types))
        self.weight_axis, self.result_axis = (0, 1) if self.is_convolution else (1, -1)
        self._rank = x.rank

    def by_weight(self, vector):
        return along(vector, self.weight_axis, self.weights.rank)

    def by_result(self, vector):
        return along(vector, self.result_axis, self._rank)

    def sums(self, x, weights, x_zero=0, weight_zero=0):
        x, weights = x - x_zero, weights - self.by_weight(weight_zero)
        return formulas.convolution(x, weights, **self.attributes) if self.is_convolution else x @ weights


def integer_layer(g, x, x_zero):
    layer = Layer(g, x)
    weight_zero = maybe(g, g.zero(layer.weights.dtype, scalar_or_vector(g, layer.features)))
    operands = [x, layer.weights, x_zero, weight_zero]
    sums = each_run(lambda x, weights, zero, other: layer.sums(x, weights, along(zero, -2, 2), other), *operands)
    name = "ConvInteger" if layer.is_convolution else "MatMulInteger"
    return g.define(name, operands, [each.astype(np.int32) for each in sums], **layer.attributes), layer


def integer_form(g, x):
    return integer_layer(g, x, maybe(g, g.zero(x.dtype, scalar_or_vector(g, x.shape[0]) if x.rank == 2 else ())))[0]


def operator_form(g, x):
    layer = Layer(g, x)
    shape = scalar_or_vector(g, layer.features)
    x_scale, x_zero = g.scale(0.02), g.zero(x.dtype)
    weight_scale, weight_zero = g.scale(0.01, shape), g.zero(layer.weights.dtype, shape)
    has_bias = layer.is_convolution and g.random.random() < 0.7
    bias = g.parameter(g.elements(layer.features[:1], np.int16).astype(np.int32)) if has_bias else None

    def formula(x, x_scale, x_zero, weights, weight_scale, weight_zero, bias):
        return (
            (layer.sums(x, weights, x_zero, weight_zero) + layer.by_result(bias))
            * x_scale
            * layer.by_result(weight_scale)
        )

    operands = [x, x_scale, x_zero, layer.weights, weight_scale, weight_zero]
    reals = each_run(formula, *operands, bias)
    scale, zero = g.scale(step_for(reals, x.dtype)), g.zero(x.dtype)
    steps = [each / scale.arrays[0] for each in reals]
    is_exact = g.has_round_scales and peak_of(each_run(layer.sums, x, layer.weights, x_zero, weight_zero)) < 2**23
    name = "QLinearConv" if layer.is_convolution else "QLinearMatMul"
    operands += [scale, zero, bias] if bias else [scale, zero]
    return g.define_codes(name, operands, steps, zero.arrays, x.dtype, is_exact, **layer.attributes)


def qdq_form(g, x):
    layer = Layer(g, x, CODES)
    operands = [dequantise(g, x), dequantise(g, layer.weights, g.random.choice([layer.weight_axis] * 5 + [1]))]
    has_bias = g.random.random() < 0.6 and (layer.is_convolution or x.rank == 2)
    bias = None
    if has_bias:
        codes = g.parameter(g.elements(layer.features[:1], np.int16).astype(np.int32))
        scale = g.scale(1e-4, scalar_or_vector(g, layer.features))
        bias = g.define_floats("DequantizeLinear", [codes, scale], each_run(np.multiply, codes, scale), axis=0)
    reals = each_run(lambda x, weights, bias: layer.sums(x, weights) + layer.by_result(bias), *operands, bias)
    # Where all the terms cancel, their rounding is out of proportion to the result.
    require(20 * peak_of(reals) >= peak_of(each_run(lambda *both: layer.sums(*map(np.abs, both)), *operands)))
    name = "Conv" if layer.is_convolution else "Gemm" if has_bias else "MatMul"
    y = g.define_floats(name, operands + [bias] * has_bias, reals, **layer.attributes)
    if g.random.random() < 0.3:
        require(4 * max(each.max() for each in reals) >= peak_of(reals))
        y = g.define("Relu", [y], [each.clip(0) for each in y.arrays], y.slack)
    return quantise(g, y, g.random.choice(BYTES)) if g.random.random() < 0.8 else y


def requantise(g, x):
    axis = g.random.randrange(x.rank)
    y = quantise(g, dequantise(g, x, axis), g.random.choice(CODES), axis)
    return dequantise(g, y, axis) if y.is_exact and y.dtype not in BYTES else y


def dynamic_form(g, shape):
    """As ONNX Runtime's quantize_dynamic writes it. Each input spans 255 steps of a power of two, so ties are exact."""

    def draw(sizes):
        least = g.random.randint(-255, 0)
        steps = least + g.numbers.integers(0, 4 * 255, sizes) / 4
        steps.flat[0], steps.flat[-1] = least, least + 255
        return (steps * 2.0 ** g.random.randint(-8, 0)).astype(np.float32)

    x = g.given(map(draw, zip(*shape, strict=True)))
    require(all(array.size > 1 for array in x.arrays))
    codes, scale, zero = g.add("DynamicQuantizeLinear", x, results=3)
    sums, layer = integer_layer(g, codes, zero)
    of_weights = g.scale(0.01, layer.by_result(np.empty(scalar_or_vector(g, layer.features))).shape)
    y = g.add("Mul", g.add("Cast", sums, to=type_of(np.float32)), g.add("Mul", scale, of_weights))
    y.slack = [ROUNDING * np.abs(array) for array in y.arrays]
    return y


def packed(codes, bits):
    """Along the last axis, the lowest bits first."""
    in_byte = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % in_byte)])
    return (codes.reshape(*codes.shape[:-1], -1, in_byte) << bits * np.arange(in_byte)).sum(-1).astype(np.uint8)


def block_form(g, shape):
    """MatMulNBits. Level 4 rounds its input to bytes, which loses nothing if the largest of each block is 127."""
    bits, block = g.random.choice([2, 4, 4, 4, 8]), g.random.choice([16, 32, 32, 128])
    depth, columns = g.random.choice([16, 64, 72, 256, 300]), g.random.choice([1, 17, 64, 70])
    arrays = [g.numbers.integers(-127, 128, (*sizes[:-1], depth)) for sizes in zip(*shape, strict=True)]
    for array in arrays:
        array[..., ::16] = 127
    x = g.given((array / 128).astype(np.float32) for array in arrays)
    blocks = -(-depth // block)
    codes, zeros = (g.numbers.integers(2**bits, size=(columns, blocks, count)) for count in (block, 1))
    match g.random.randrange(3):
        case 0:
            zeros, zero = 2 ** (bits - 1), None
        case 1:
            zero = g.parameter(packed(zeros[..., 0], bits))
        case _:
            zeros = zeros + 0.25
            zero = g.parameter(zeros[..., 0].astype(np.float32))
    scales, bias = g.scale(2.0**-bits, (columns, blocks)), maybe(g, g.operand([fixed(columns)]))
    weights = ((codes - zeros) * scales.arrays[0][..., None]).reshape(columns, -1)[:, :depth].T
    operands = [x, g.parameter(packed(codes, bits), 0.9), scales, zero, None, bias]
    reals = each_run(lambda x, bias: x @ weights + bias, x, bias)
    require(peak_of(reals) > 0.5)
    attributes = {
        "K": depth,
        "N": columns,
        "bits": bits,
        "block_size": block,
        "accuracy_level": g.random.choice([0, 4]),
    }
    return g.define_floats("MatMulNBits", operands, reals, domain="com.microsoft", **attributes)


FORMS = {integer_form: 3, operator_form: 4, qdq_form: 4, requantise: 2}
VIEWS = {views.transpose: 1, views.cut: 1, views.concat: 1}


def layers(g):
    if g.random.random() < 0.45:
        shape = [g.size(2), fixed(g.random.choice([1, 3, 8, 16, 20])), g.size(12), g.size(12)]
    else:
        depth = g.random.choice([g.size(), fixed(64), fixed(130), fixed(515)])
        shape = [*[g.size(3)] * g.random.randrange(2), g.size(33), depth]
    require(all(map(min, shape)))
    if g.random.random() < 0.3:
        return [block_form(g, shape[-3:]) if g.random.random() < 0.4 else dynamic_form(g, shape)]
    dtype = g.random.choice(BYTES)
    x = g.input(shape, dtype) if g.random.random() < 0.7 else quantise(g, g.input(shape), dtype)
    for _ in range(g.random.choice([1, 1, 2])):
        if x.is_exact and x.dtype in BYTES:
            x = apply(g, VIEWS, x) if g.random.random() < 0.15 else x
            require(has_elements(x))
            x = apply(g, FORMS, x)
    require(x in g.results)
    return [x]
