"""Integer arithmetic that wraps, on what the compiler could take for sizes: shapes, ranges, counters, small tensors."""

import numpy as np
from onnx import helper

from tests.random_graphs.graph import RUNS, Graph, Value, fixed, require
from tests.random_graphs.steps.common import apply, body, has_elements, scalar_info, type_of

TYPES = [np.int64] * 7 + [np.int32] * 5 + [np.int16, np.int8, np.uint64, np.uint32, np.uint16, np.uint8]

FORMULAS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "Clip": np.clip,
    "Mod": lambda a, b, fmod: np.fmod(a, b) if fmod else np.mod(a, b),
    "ReduceSum": lambda x, keepdims: x.sum(dtype=x.dtype, keepdims=bool(keepdims)),
    "ReduceProd": lambda x, keepdims: x.prod(dtype=x.dtype, keepdims=bool(keepdims)),
    "ReduceMax": lambda x, keepdims: x.max(keepdims=bool(keepdims)),
    "ReduceMin": lambda x, keepdims: x.min(keepdims=bool(keepdims)),
}
"""ONNX Runtime takes some integers through float64, or saturates. Its result counts only where NumPy agrees."""


class IntegerGraph(Graph):
    largest = np.inf

    def evaluate(self, node, reads):
        results = super().evaluate(node, reads)
        if formula := FORMULAS.get(node.op_type):
            arrays = {value.name: value.arrays for value in reads}
            attributes = {each.name: each.i for each in node.attribute}
            with np.errstate(over="ignore"):
                for run, result in enumerate(results[0]):
                    require(np.array_equal(result, formula(*(arrays[name][run] for name in node.input), **attributes)))
        return results


def number(g, dtype):
    """Anywhere in the type's range, at one of its ends, near a power of two, or small."""
    limits = np.iinfo(dtype)
    near_a_power = g.random.choice([1, -1]) * 2 ** g.random.randrange(limits.bits) + g.random.randint(-1, 1)
    anywhere = g.random.randint(limits.min, limits.max)
    at_an_end = g.random.choice([limits.min + g.random.randrange(3), limits.max - g.random.randrange(20)])
    chosen = g.random.choice([anywhere, anywhere, anywhere, at_an_end, near_a_power, g.random.randint(-9, 9)])
    return (chosen - limits.min) % 2**limits.bits + limits.min


def scalar(g, value, dtype):
    return g.parameter(np.asarray(value, dtype), 0.92)


def partner(g, x):
    old = [each for each in g.results if each.dtype == x.dtype and each.shape in (x.shape, [])]
    return g.random.choice(old) if old and g.random.random() < 0.2 else scalar(g, number(g, x.dtype), x.dtype)


def arithmetic(g, x):
    return g.add(g.random.choice(["Mul", "Mul", "Mul", "Add", "Sub"]), *g.random.sample([x, partner(g, x)], 2))


def divide(g, x):
    """Never by 0, which fails a run, nor by -1, which can trap in ONNX Runtime."""
    modest = g.random.choice([2, 3, 7, 16, 127, 1009, 1_000_003, 2**31 - 1]) % (np.iinfo(x.dtype).max + 1)
    operands = [x, scalar(g, g.random.choice([modest, modest, number(g, x.dtype)]), x.dtype)]
    operands = operands[::-1] if g.random.random() < 0.1 else operands
    require(not any(np.isin(array, (0, -1)).any() for array in operands[1].arrays))
    if g.random.random() < 0.4:
        return g.add("Div", *operands)
    return g.add("Mod", *operands, fmod=int(x.dtype.itemsize < 8 and g.random.random() < 0.3))


def compare(g, x):
    name = g.random.choice(["Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"])
    holds = g.add(name, x, g.random.choice([partner(g, x), g.constant(0, x.dtype)]))
    if x.dtype in (np.int32, np.int64) and g.random.random() < 0.6:
        return g.add("Where", holds, x, partner(g, x))
    return g.add("Cast", holds, to=type_of(x.dtype))


def bound(g, x):
    require(x.dtype.itemsize != 2)  # ONNX Runtime has no such kernels
    if g.random.random() < 0.25:
        return g.add("Clip", x, *(scalar(g, n, x.dtype) for n in sorted(number(g, x.dtype) for _ in range(2))))
    return g.add(g.random.choice(["Min", "Max"]), x, partner(g, x))


def unary(g, x):
    return g.add(g.random.choice(["Abs", "Abs", "Sign", "Neg" if x.dtype.kind == "i" else "BitwiseNot"]), x)


def bits(g, x):
    if x.dtype in (np.uint8, np.uint32, np.uint64) and g.random.random() < 0.6:
        count = scalar(g, g.random.randrange(8 * x.dtype.itemsize), x.dtype)
        return g.add("BitShift", x, count, direction=g.random.choice(["LEFT", "RIGHT"]))
    return g.add(g.random.choice(["BitwiseAnd", "BitwiseOr", "BitwiseXor"]), x, partner(g, x))


def convert(g, x):
    return g.add("Cast", x, to=type_of(g.random.choice(TYPES)))


def remainder(g, x, count):
    """In int64, from 0 to below the count."""
    rest = g.add("Mod", x, g.constant(count, x.dtype), fmod=0)
    return rest if rest.dtype == np.int64 else g.add("Cast", rest, to=type_of(np.int64))


def look_up(g, x):
    table = [number(g, x.dtype) for _ in range(g.random.choice([3, 7, 64, 101]))]
    return g.add("Gather", g.parameter(np.asarray(table, x.dtype)), remainder(g, x, len(table)))


def combine(g, x):
    require(x.rank == 1 and has_elements(x) and x.dtype in (np.int32, np.int64))
    match g.random.randrange(4):
        case 0:
            return g.add("Concat", x, g.constant([number(g, x.dtype)], x.dtype), axis=0)
        case 1:
            return g.add("Gather", x, g.constant(g.random.choice([0, -1])))
        case 2:
            return g.add("CumSum", x, g.constant(0))
    name = g.random.choice(["ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"])
    return g.add(name, x, keepdims=g.random.randrange(2))


def as_a_size(g, x):
    require(x.rank == 0)
    return g.add("Range", g.constant(0), remainder(g, x, g.random.choice([5, 17, 100])), g.constant(1))


ELEMENTWISE = {arithmetic: 4, divide: 5, compare: 3, bound: 2, unary: 2, bits: 1, convert: 3, look_up: 1}
STEPS = ELEMENTWISE | {combine: 3, as_a_size: 2}


def hashed(g, x, steps):
    if (dtype := g.random.choice(TYPES)) != x.dtype:
        x = g.add("Cast", x, to=type_of(dtype))
    for _ in range(g.random.randint(1, 2)):
        x = arithmetic(g, x)
    for _ in range(g.random.randint(1, 4)):
        x = apply(g, steps, x)
    return x


def source(g):
    x = g.input([g.size() for _ in range(g.random.randint(1, 2))])
    match g.random.randrange(8):
        case 0:
            return g.add("Shape", x)
        case 1:
            return g.add("Size", x)
        case 2:
            return g.add("Size", g.add("NonZero", x))
        case 3:
            dtype = g.random.choice(TYPES)
            count = g.random.choice([1, 3, 64, 65])
            return g.parameter(np.asarray([number(g, dtype) for _ in range(count)], dtype), 0.5)
        case 4:
            return g.input(g.random.choice([[], [fixed(2)], [g.size()]]), np.int64)
    size = g.add("Gather", g.add("Shape", x), g.constant(0))
    if g.random.random() < 0.3:
        return size
    return g.add("Range", g.constant(g.random.choice([0, 0, -3])), size, g.constant(g.random.choice([1, 1, 2])))


def on_a_counter(g):
    """A loop that stacks a hash of its counter, and mixes it into its state.

    The body is built on the vector of all the counter's values, so that the steps' checks hold in every turn.
    """
    turns = g.random.choice([g.random.choices(range(1, 9), k=RUNS), fixed(g.random.randint(1, 8))])
    counter = Value(g.new_name(), [np.arange(count) for count in turns])
    y = hashed(g, counter, ELEMENTWISE)
    require(y.rank == 1)
    nodes = [node for node, _, _ in g.nodes]
    g.nodes, g.results = [], []
    going, still, state, scaled, new = (g.new_name() for _ in range(5))
    factor, first = g.constant(number(g, y.dtype), y.dtype), scalar(g, number(g, y.dtype), y.dtype)
    nodes += [
        helper.make_node("Identity", [going], [still]),
        helper.make_node("Mul", [state, factor.name], [scaled]),
        helper.make_node("Add", [scaled, y.name], [new]),
    ]
    inputs = [scalar_info(counter.name, np.int64), scalar_info(going, bool), scalar_info(state, y.dtype)]
    inner, captures = body(g, nodes, inputs, [still, new, y.name]), g.inputs + g.constants
    count = g.constant(turns[0]) if len(set(turns)) == 1 else g.given(turns)
    return g.add("Loop", count, g.constant(True), first, body=inner, captures=captures, results=2)


def wrapping(g):
    if g.random.random() < 0.2:
        return on_a_counter(g)
    y = hashed(g, source(g), STEPS)
    if g.random.random() < 0.15:
        g.add("Cast", y, to=type_of(g.random.choice([np.float32, np.float64, bool])))
    return g.leaves()
