"""The steps that chains are made of. Each is an operator, with what it needs to take and give float32."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import TensorProto

from benchmarks.speed_fuzzer.graph import Chain, Step

FLOAT = TensorProto.FLOAT
UNARY = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Neg
    Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh ThresholdedRelu"""
REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare"


def other(g: Chain) -> str:
    """An input that broadcasts to the current tensor."""
    return g.input(g.floats(*g.pick([g.shape, tuple(g.pick([1, size]) for size in g.shape)])))


def numbered(g: Chain, x: str) -> str:
    return g("Cast", x, to=FLOAT)


def spatial(g: Chain) -> int:
    g.require(g.rank >= 3 and min(g.shape[2:]) >= 8)
    return g.rank - 2


def pool(operator: str, g: Chain) -> str:
    taps, stride, pad = g.pick([(2, 2, 0), (3, 2, 1), (3, 1, 1), (5, 1, 2), (4, 4, 0)])
    axes = spatial(g)
    return g(operator, g.value, kernel_shape=[taps] * axes, strides=[stride] * axes, pads=[pad] * 2 * axes)


def conv(g: Chain) -> str:
    axes, channels = spatial(g), g.shape[1]
    groups = g.pick([1, 1, 1, channels, *(channels // size for size in (2, 4, 8, 16) if channels % size == 0)])
    features = channels if groups > 1 else g.pick([1, 3, 16, 24, 64, 128])
    taps, stride, dilation = g.pick([(1, 1, 1), (3, 1, 1), (3, 2, 1), (5, 1, 1), (7, 2, 1), (3, 1, 2), (3, 1, 12)])
    depth = channels // groups * taps**axes
    g.require(math.prod(g.shape) // channels * features * depth < 2e9)
    weights = g.weights(features, channels // groups, *[taps] * axes, depth=depth)
    pads = [taps // 2 * dilation] * 2 * axes
    return g("Conv", g.value, weights, group=groups, strides=[stride] * axes, dilations=[dilation] * axes, pads=pads)


def conv_transpose(g: Chain) -> str:
    axes, channels = spatial(g), g.shape[1]
    groups, (taps, pad) = g.pick([1, 1, channels]), g.pick([(2, 0), (3, 1), (4, 1)])
    weights = g.weights(channels, 1 if groups > 1 else g.pick([3, 32]), *[taps] * axes, depth=channels // groups)
    return g("ConvTranspose", g.value, weights, group=groups, strides=[2] * axes, pads=[pad] * 2 * axes)


def resize(g: Chain) -> str:
    g.require(spatial(g) == 2)
    mode, scale = g.pick(["nearest", "linear", "linear", "cubic"]), g.pick([0.5, 0.375, 1.5, 2.0])
    antialias = int(mode != "nearest" and scale < 1 and g.pick([False, True]))
    return g("Resize", g.value, "", [1.0, 1.0, scale, scale], mode=mode, antialias=antialias)


def grid_sample(g: Chain) -> str:
    g.require(spatial(g) == 2)
    grid = g.input(np.tanh(g.floats(g.shape[0], *g.shape[2:], 2)))
    return g("GridSample", g.value, grid, mode=g.pick(["linear", "nearest"]), padding_mode=g.pick(["zeros", "border"]))


def roi_align(g: Chain) -> str:
    g.require(spatial(g) == 2)
    corners = np.sort(g.integers(min(g.shape[2:]), 100, 2, 2), 1).reshape(100, 4).astype("f")
    images = g.input(g.integers(g.shape[0], 100))
    return g(
        "RoiAlign", g.value, g.input(corners), images, output_height=7, output_width=7, sampling_ratio=g.pick([0, 2])
    )


def blocks(operator: str, g: Chain) -> str:
    g.require(
        spatial(g) == 2 and (g.shape[1] % 4 if operator == "DepthToSpace" else g.shape[2] % 2 + g.shape[3] % 2) == 0
    )
    if operator == "SpaceToDepth":
        return g(operator, g.value, blocksize=2)
    return g(operator, g.value, blocksize=2, mode=g.pick(["DCR", "CRD"]))


def channel_norm(operator: str, parameters: int, g: Chain) -> str:
    spatial(g)
    return g(operator, g.value, *(abs(g.floats(g.shape[1])) + 1 for _ in range(parameters)))


def group_norm(g: Chain) -> str:
    g.require(spatial(g) > 0 and g.shape[1] % 8 == 0)
    rows = g("InstanceNormalization", g("Reshape", g.value, [0, 8, -1]), np.ones(8, "f"), np.zeros(8, "f"))
    return g("Reshape", rows, g("Shape", g.value))


def matmul(g: Chain) -> str:
    depth, columns = g.shape[-1], g.pick([1, 2, 10, 64, 300, 1024])
    g.require(math.prod(g.shape) * columns < 2e9)
    weights = g.weights(depth, columns, depth=depth)
    form = g.pick(["weights", "weights", "input", "transposed"])
    if form == "transposed":
        return g("MatMul", g.value, g("Transpose", g.input(weights.T.copy())))
    return g("MatMul", g.value, g.input(weights) if form == "input" else weights)


def matmul_on_the_left(g: Chain) -> str:
    g.require(g.rank > 1 and math.prod(g.shape) < 4e6)
    return g("MatMul", g.weights(g.pick([1, 64, 512]), g.shape[-2], depth=g.shape[-2]), g.value)


def gram(g: Chain) -> str:
    g.require(g.rank == 3 and g.shape[1] <= 1024)
    return g("Einsum", g.value, g.value, equation="bik,bjk->bij")


def quantised_matmul(g: Chain) -> str:
    codes = g("DynamicQuantizeLinear", g.value, results=3)
    weights = (g.integers(128, g.shape[-1], g.pick([64, 512])) - 64).astype("b")
    g.require(g.shape[-1] >= 32)
    return g("Mul", numbered(g, g("MatMulInteger", codes, weights, codes + "__")), codes + "_")


def attention(g: Chain) -> str:
    g.require(g.rank == 4 and g.shape[2] <= 1024)
    scores = g("Mul", g("MatMul", g.value, g("Transpose", g.value, perm=[0, 1, 3, 2])), 0.02)
    return g("MatMul", g("Softmax", scores), g.value)


def recurrent(operator: str, gates: int, g: Chain) -> str:
    g.require(g.rank == 3 and g.shape[0] * g.shape[1] <= 2048)
    hidden = g.pick([32, 128, 256])
    first, second = (g.weights(1, gates * hidden, depth, depth=4 * depth) for depth in (g.shape[2], hidden))
    return g(operator, g("Transpose", g.value, perm=[1, 0, 2]), first, second, hidden_size=hidden)


def dft(g: Chain) -> str:
    g.require(g.rank == 2)
    return g("DFT", g("Unsqueeze", g.value, [2]), "", 1, onesided=g.pick([0, 1]))


def pad(g: Chain) -> str:
    g.require(g.rank > 1 and min(g.shape[-2:]) > 3)
    return g(
        "Pad", g.value, ([0] * (g.rank - 2) + [g.pick([1, 3])] * 2) * 2, mode=g.pick(["constant", "reflect", "edge"])
    )


def slicing(g: Chain) -> str:
    axis, step = g.axis(), g.pick([1, 2, 3, -1])
    start, end = (-1, -(2**62)) if step < 0 else (g.pick([0, g.shape[axis] // 2]), 2**62)
    return g("Slice", g.value, [start], [end], [axis], [step])


def gather(g: Chain) -> str:
    axis = g.axis()
    return g("Gather", g.value, g.input(g.integers(g.shape[axis], g.shape[axis])), axis=axis)


def gather_elements(g: Chain) -> str:
    axis = g.axis()
    return g("GatherElements", g.value, g.input(g.integers(g.shape[axis], *g.shape)), axis=axis)


def gather_nd(g: Chain) -> str:
    g.require(g.rank > 1 and math.prod(g.shape[2:]) < 4096)
    return g("GatherND", g.value, g.input(g.integers(min(g.shape[:2]), 1000, 2)))


def scatter_elements(g: Chain) -> str:
    axis = g.axis()
    return g(
        "ScatterElements", g.value, g.input(g.integers(g.shape[axis], *g.shape)), g.value, axis=axis, reduction="add"
    )


def scatter_nd(g: Chain) -> str:
    g.require(g.shape[0] >= 8)
    rows = np.arange(0, g.shape[0], 4)[:, None]
    return g("ScatterND", g.value, g.input(rows), g.input(g.floats(len(rows), *g.shape[1:])))


def top_k(g: Chain) -> str:
    axis = g.axis()
    return g("TopK", g.value, [min(g.pick([1, 5, 100, 10**6]), g.shape[axis])], axis=axis, results=2)


def transpose(g: Chain) -> str:
    order, dtype = (
        g.random.permutation(g.rank).tolist(),
        g.pick([FLOAT, FLOAT, FLOAT, TensorProto.INT64, TensorProto.INT8]),
    )
    if dtype == FLOAT:
        return g("Transpose", g.value, perm=order)
    # ONNX Runtime's optimiser crashes on a MatMul right after such a Cast.
    return g("Abs", numbered(g, g("Transpose", g("Cast", g.value, to=dtype), perm=order)))


def split(g: Chain) -> str:
    axis = g.axis()
    g.require(g.shape[axis] % 2 == 0)
    first = g("Split", g.value, axis=axis, num_outputs=2, results=2)
    return g("Mul", first, first + "_")


def tile(g: Chain) -> str:
    axis = g.axis()
    return g("Tile", g.value, [g.pick([2, 3]) if k == axis else 1 for k in range(g.rank)])


def trilu(g: Chain) -> str:
    g.require(g.rank > 1)
    return g("Trilu", g.value, upper=g.pick([0, 1]))


def lrn(g: Chain) -> str:
    g.require(spatial(g) == 2)
    return g("LRN", g.value, size=5)


def global_pool(operator: str, g: Chain) -> str:
    spatial(g)
    return g(operator, g.value)


def unary(operator: str, g: Chain) -> str:
    return g(operator, g.value)


def in_domain(operator: str, before: str, g: Chain) -> str:
    return g(operator, g(before, g.value))


def binary(operator: str, g: Chain) -> str:
    return g(operator, g.value, other(g))


def comparison(operator: str, g: Chain) -> str:
    return g("Where", binary(operator, g), g.value, 0.5)


def along_axis(operator: str, g: Chain) -> str:
    return numbered(g, g(operator, g.value, axis=g.axis()))


def reduction(operator: str, g: Chain) -> str:
    return g(operator, g.value, sorted({g.axis(), g.axis()}))


def of_integers(operator: str, g: Chain) -> str:
    dtype = g.pick([np.int32, np.int64])
    whole = g("Cast", g("Mul", g.value, 100.0), to=TensorProto.INT32 if dtype == np.int32 else TensorProto.INT64)
    return numbered(g, g(operator, whole, g.input(g.integers(9, g.shape[-1], dtype=dtype) + 1)))


def for_each(step: Callable[[str, Chain], str], operators: str, prefix: str = "") -> dict[str, Step]:
    return {prefix + name: partial(step, prefix + name) for name in operators.split()}


STEPS: dict[str, Step] = {
    **for_each(unary, UNARY),
    **{name: partial(in_domain, name, "Abs") for name in ("Log", "Sqrt")},
    **{name: partial(in_domain, name, "Softsign") for name in ("Acos", "Asin", "Atanh")},
    **for_each(binary, "Add Sub Mul Div Max Min Mean Sum PRelu"),
    **for_each(comparison, "Equal Less LessOrEqual Greater GreaterOrEqual"),
    **for_each(along_axis, "ArgMax ArgMin Hardmax LogSoftmax LpNormalization Softmax Flatten"),
    **for_each(reduction, REDUCTIONS, "Reduce"),
    **for_each(pool, "AveragePool LpPool MaxPool"),
    **for_each(global_pool, "GlobalAveragePool GlobalMaxPool"),
    **for_each(blocks, "DepthToSpace SpaceToDepth"),
    **for_each(of_integers, "BitwiseAnd BitwiseXor Mod"),
    "BatchNormalization": partial(channel_norm, "BatchNormalization", 4),
    "Clip": lambda g: g("Clip", g.value, 0.0, 6.0),
    "Concat": lambda g: g("Concat", g.value, g.input(g.floats(*g.shape)), axis=g.axis()),
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "CumSum": lambda g: g("CumSum", g.value, g.axis(), reverse=g.pick([0, 0, 1]), exclusive=g.pick([0, 0, 1])),
    "DFT": dft,
    "Einsum": gram,
    "Expand": lambda g: g("Expand", g("Unsqueeze", g.value, [g.rank]), [g.pick([2, 3, 8])]),
    "GRU": partial(recurrent, "GRU", 3),
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "GridSample": grid_sample,
    "InstanceNormalization": partial(channel_norm, "InstanceNormalization", 2),
    "LRN": lrn,
    "LSTM": partial(recurrent, "LSTM", 4),
    "LayerNormalization": lambda g: g("LayerNormalization", g.value, g.floats(g.shape[-1]), g.floats(g.shape[-1])),
    "MatMul": matmul,
    "MatMulInteger": quantised_matmul,
    "Pad": pad,
    "Pow": lambda g: g("Pow", g("Abs", g.value), g.pick([0.5, 2.0, 2.2, 3.0])),
    "QuantizeLinear": lambda g: g(
        "DequantizeLinear", g("QuantizeLinear", g.value, 0.05, np.uint8(128)), 0.05, np.uint8(128)
    ),
    "Resize": resize,
    "RoiAlign": roi_align,
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "Slice": slicing,
    "Split": split,
    "Tile": tile,
    "TopK": top_k,
    "Transpose": transpose,
    "Trilu": trilu,
    "attention": attention,
    "group norm": group_norm,
    "weights on the left": matmul_on_the_left,
}
