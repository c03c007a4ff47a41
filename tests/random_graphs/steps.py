"""Each step adds a node or a few, starting from a value of the graph, and gives the last result."""

import numpy as np
from onnx import TensorProto, helper

from tests.random_graphs.graph import RUNS, Graph, RejectedError, fixed

STEPS = []


def step(weight):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


def require(condition):
    if not condition:
        raise RejectedError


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


@step(5)
def unary(g, x):
    names = ["Relu", "Neg", "Abs", "Floor", "Round", "Sign", "Tanh", "Sigmoid", "Erf", "Softplus", "Gelu", "HardSwish"]
    return g.add("Not" if x.dtype == bool else g.random.choice(names), x)


@step(9)
def binary(g, x):
    names = (
        ["And", "Or", "Xor"] if x.dtype == bool else ["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Less", "Equal"]
    )
    return g.add(g.random.choice(names), *g.random.sample([x, partner(g, x)], 2))


@step(1)
def divide(g, x):
    safe = g.add("Add", g.add("Abs", partner(g, x)), g.constant(1, x.dtype))
    return g.add("Div" if x.dtype.kind == "f" else g.random.choice(["Div", "Mod"]), x, safe)


@step(2)
def where(g, x):
    if x.dtype == bool:
        return g.add("Where", x, partner(g, x, np.float32), partner(g, x, np.float32))
    return g.add("Where", partner(g, x, np.bool_), x, partner(g, x))


@step(2)
def cast(g, x):
    types = [TensorProto.FLOAT] * 3 + [TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL]
    return g.add("Cast", x, to=g.random.choice(types))


@step(4)
def transpose(g, x):
    require(x.rank > 1)
    return g.add("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


@step(4)
def reshape(g, x):
    axis = axis_of(g, x) % x.rank
    match g.random.randrange(5):
        case 0:
            return g.add("Flatten", x, axis=axis)
        case 1:
            return g.add("Unsqueeze", x, g.constant([axis]))
        case 2:
            return g.add("Squeeze", x, g.constant([axis]))
        case 3:
            return g.add("Reshape", x, g.integers([0] * axis + g.random.choice([[-1], [2, -1], [-1, 3], [-1, 4]])))
    sizes = g.add("Gather", g.add("Shape", x), g.constant(g.random.sample(range(x.rank), x.rank)))
    return g.add("Reshape", x, sizes, allowzero=1)


@step(4)
def cut(g, x):
    stride = g.random.choice([1, 1, 1, 2, 3, -1, -2])
    ends = [g.random.choice([0, 0, 1, 2, -3]), g.random.choice([2**31, 2**31, 5, -1])]
    ends = ends if stride > 0 else [g.random.choice([-1, 6]), g.random.choice([-(2**31), 0])]
    require(stride > 0 or has_elements(x))
    return g.add("Slice", x, *(g.integers([n]) for n in ends), g.constant([axis_of(g, x)]), g.integers([stride]))


@step(4)
def concat(g, x):
    axis, parts = axis_of(g, x), [x]
    for _ in range(g.random.randint(1, 2)):
        shape = x.shape
        shape[axis] = g.size(17)
        old = [each for each in g.results if each.shape == x.shape and each.dtype == x.dtype]
        parts.append(g.random.choice(old) if old and g.random.random() < 0.6 else g.operand(shape, x.dtype))
    return g.add("Concat", *g.random.sample(parts, len(parts)), axis=axis)


@step(1)
def split(g, x):
    return g.random.choice(g.add("Split", x, axis=axis_of(g, x), num_outputs=2, results=2))


@step(2)
def pad(g, x):
    mode = g.random.choice(["constant", "constant", "edge", "reflect", "wrap"])
    require(x.rank > 0 and has_elements(x))
    pads = [g.random.choice([0, 0, min(2, min(size) - (mode == "reflect"))]) for size in x.shape * 2]
    return g.add("Pad", x, g.integers(pads), mode=mode)


@step(2)
def repeat(g, x):
    require(x.rank > 0)
    if g.random.random() < 0.5:
        return g.add("Tile", x, g.integers(g.random.choices([1, 1, 2, 3], k=x.rank)))
    return g.add("Expand", x, g.add("Shape", g.input([g.size(3), *(g.size(5) if max(n) == 1 else n for n in x.shape)])))


@step(2)
def index(g, x):
    axis = axis_of(g, x)
    require(has_elements(x))
    name = g.random.choice(["Gather", "Gather", "GatherElements", "ScatterElements"])
    shape = [g.size(7) for _ in range(g.random.randrange(3))] if name == "Gather" else x.shape
    places = g.given(g.elements([n[run] for n in shape], np.int64) % x.shape[axis][run] for run in range(RUNS))
    if name == "ScatterElements":
        return g.add(name, x, places, g.operand(shape, x.dtype), axis=axis, reduction=g.random.choice(["add", "max"]))
    return g.add(name, x, places, axis=axis)


@step(4)
def reduce(g, x):
    name = g.random.choice(["ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceL1", "ArgMax"])
    axis, keeps = axis_of(g, x), g.random.randrange(2)
    require(has_elements(x) and (name != "ReduceMean" or x.dtype.kind == "f"))
    if name == "ArgMax":
        return g.add(name, x, axis=axis, keepdims=keeps, select_last_index=g.random.randrange(2))
    return g.add(name, x, g.constant(sorted({axis % x.rank, axis_of(g, x) % x.rank})), keepdims=keeps)


@step(2)
def along_an_axis(g, x):
    axis = axis_of(g, x)
    match g.random.randrange(4):
        case 0:
            return g.add("CumSum", x, g.constant(axis), exclusive=g.random.randrange(2), reverse=g.random.randrange(2))
        case 1:
            return g.random.choice(g.add("TopK", x, g.integers([g.random.randint(1, 4)]), axis=axis, results=2))
        case 2:
            return g.add("Trilu", x, g.integers(g.random.randint(-2, 2)), upper=g.random.randrange(2))
    return g.add(g.random.choice(["Softmax", "LogSoftmax"]), x, axis=axis)


@step(2)
def sized_by_data(g, x):
    axis = axis_of(g, x)
    match g.random.randrange(3):
        case 0:
            return g.add("NonZero", x)
        case 1:
            return g.add("Unique", x)
    return g.add("Compress", x, g.input([x.shape[axis]], np.bool_), axis=axis)


@step(1)
def size_as_a_value(g, x):
    size = g.add("Gather", g.add("Shape", x), g.constant(axis_of(g, x)))
    numbers = g.add("Range", g.constant(0), size, g.constant(1)) if g.random.random() < 0.5 else size
    return g.add("Add", x, g.add("Cast", numbers, to=helper.np_dtype_to_tensor_dtype(x.dtype)))


@step(5)
def product(g, x):
    require(x.rank > 0 and x.dtype.kind == "f" and has_elements(x))
    columns = g.random.choice([g.size(), fixed(64), fixed(70)])
    if x.rank == 2 and g.random.random() < 0.3:
        weights = g.operand([columns, x.shape[1]], x.dtype)
        return g.add("Gemm", x, weights, g.operand([columns], x.dtype), transB=1, alpha=0.5)
    batch = [g.random.choice([size, fixed(1)]) for size in x.shape[:-2]] if g.random.random() < 0.4 else []
    return g.add("MatMul", x, g.operand([*batch, x.shape[-1], columns], x.dtype))


@step(2)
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


@step(1)
def gelu(g, x):
    require(x.dtype == np.float32)

    def number(right):
        return g.constant(right * g.random.choice([1, 1, 1, 1, 1.01]), np.float32)

    erf = g.add("Erf", g.add("Div", x, number(2**0.5)))
    return g.add("Mul", g.add("Mul", x, g.add("Add", erf, number(1))), number(0.5))


@step(3)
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


def is_image(x):
    return x.rank in (3, 4) and x.dtype == np.float32 and has_elements(x) and len(set(x.shape[1])) == 1


def window(g, x):
    """Attributes with which the window fits the padded image."""
    size, stride = g.random.choice([1, 1, 2, 3, 3, 3, 3, 5]), g.random.choice([1, 1, 1, 2])
    axes = x.rank - 2
    pads = [size // 2] * 2 * axes if g.random.random() < 0.7 else [g.random.randrange(size) for _ in range(2 * axes)]
    require(all(min(n) + pads[k] + pads[k + axes] >= size for k, n in enumerate(x.shape[2:])))
    return {"kernel_shape": [size] * axes, "strides": [stride] * axes, "pads": pads}


@step(1)
def convolve(g, x):
    require(is_image(x))
    channels, attributes = x.shape[1][0], window(g, x)
    groups = g.random.choice([1, 1, 1, channels, channels, 2 - channels % 2])
    features = groups * g.random.choice([1, 1, 1, 2] if groups > 2 else [3, 8, 16, 24, 32, 70])
    taps = attributes["kernel_shape"]
    is_transposed = g.random.random() < 0.1
    shape = [channels, features // groups, *taps] if is_transposed else [features, channels // groups, *taps]
    weights = g.elements(shape) / np.float32(np.prod(shape[1:]) ** 0.5)
    bias = g.random.choice([None, g.operand([fixed(features)])])
    weights = g.constant(weights) if g.random.random() < 0.9 else g.given([weights] * RUNS)
    return g.add("ConvTranspose" if is_transposed else "Conv", x, weights, bias, group=groups, **attributes)


@step(1)
def on_an_image(g, x):
    require(is_image(x))
    match g.random.randrange(7):
        case 0 | 1:
            return g.add("MaxPool", x, **window(g, x))
        case 2:
            return g.add("AveragePool", x, count_include_pad=g.random.randrange(2), **window(g, x))
        case 3:
            return g.add("Mul", x, g.add("Sigmoid", g.add("GlobalAveragePool", x)))
        case 4:
            scales = g.constant([1, 1] + [2] * (x.rank - 2), np.float32)
            return g.add("Resize", x, None, scales, mode=g.random.choice(["nearest", "linear"]))
    gain, shift, mean = (g.operand(x.shape[1:2]) for _ in range(3))
    return g.add("BatchNormalization", x, gain, shift, mean, g.constant(np.abs(g.elements(x.shape[1][0])) + 1))


def body(g, nodes, inputs, outputs):
    return helper.make_graph(nodes, g.new_name(), inputs, list(map(helper.make_empty_tensor_value_info, outputs)))


@step(1)
def branch(g, x):
    """The branches differ in a size."""
    other, (a, b) = partner(g, x), (g.new_name(), g.new_name())
    then = body(g, [helper.make_node("Add", [x.name, other.name], [a])], [], [a])
    otherwise = body(g, [helper.make_node("Concat", [x.name, x.name], [b], axis=axis_of(g, x))], [], [b])
    return g.add("If", g.input([], np.bool_), then_branch=then, else_branch=otherwise, captures=[x, other])


@step(1)
def loop(g, x):
    """The state is updated, or grows."""
    turn, going, state, new, still = (g.new_name() for _ in range(5))
    grows = helper.make_node("Concat", [state, x.name], [new], axis=axis_of(g, x))
    nodes = [g.random.choice([grows, helper.make_node("Add", [state, x.name], [new])])]
    inputs = [
        helper.make_tensor_value_info(turn, TensorProto.INT64, []),
        helper.make_tensor_value_info(going, TensorProto.BOOL, []),
        helper.make_tensor_value_info(state, helper.np_dtype_to_tensor_dtype(x.dtype), None),
    ]
    inner = body(g, [*nodes, helper.make_node("Identity", [going], [still])], inputs, [still, new])
    return g.add("Loop", g.given(np.array(g.random.randrange(4)) for _ in range(RUNS)), g.constant(True), x, body=inner)


def generate(seed):
    """A graph and its outputs. One in three starts from an image, and leans to the steps of a vision model."""
    g = Graph(seed)
    sees = g.random.random() < 1 / 3
    steps = STEPS + [convolve] * 70 + [on_an_image] * 25 + [unary, binary, concat] * 10 if sees else STEPS
    channels = fixed(g.random.choice([3, 8, 16, 20, 32]))
    length, tries = g.random.randint(2, 12), 0
    while not g.results or (length and tries < 100):
        tries += 1
        try:
            if not g.inputs or (tries > 100 and not g.results):
                image = [g.size(3), channels, *(g.size(23) for _ in range(g.random.choice([1, 2, 2, 2])))]
                g.input(image if sees else [g.size(33) for _ in range(g.random.randint(1, 4))])
            values = g.results or g.inputs
            g.random.choice(steps)(g, values[-1] if g.random.random() < 0.7 else g.random.choice(values))
            length = max(length - 1, 0)
        except RejectedError:
            pass
    read = {value for _, reads, _ in g.nodes for value in reads}
    return g, [value for value in g.results if value not in read or g.random.random() < 0.05]
