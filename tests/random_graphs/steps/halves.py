"""float16 graphs whose intermediate values pass float16's range.

The graph is built in float32 by the general steps and then retyped, as a float16 converter does. The float32 results
are thus those of an engine that rounds only at a Cast and at the outputs.
"""

from dataclasses import replace

import numpy as np

from tests.random_graphs import runtime
from tests.random_graphs.graph import JUMPING, RUNS, Graph, Value, peak_of, require
from tests.random_graphs.steps import composites, elementwise, norms, reductions, views
from tests.random_graphs.steps.common import apply, axis_of, has_elements, type_of

LARGEST, EPSILON, LEAST_NORMAL = 65504.0, 2.0**-10, 2.0**-14
"""Of float16."""
NUDGE = 1e-5
"""Relative, and far more than float32's rounding."""
APPROXIMATED = ("Sigmoid", "Softplus", "Gelu", "HardSwish", "LogSoftmax")
"""Near 0, ONNX Runtime's error in these is absolute."""


def rounded(array):
    return np.asarray(array, np.float16).astype(np.float32)


class HalfGraph(Graph):
    """Each node is also evaluated on operands that are nudged at random. That shows how far float32's rounding could
    move a result, which the magnitudes on the way to it would overstate.
    """

    largest = 1e15

    def __init__(self, seed):
        super().__init__(seed)
        self._singles = set()
        """The values that stay float32."""
        self._nudged = {}

    def constant(self, array, dtype=None):
        array = np.asarray(array, dtype)
        return super().constant(rounded(array) if array.dtype == np.float32 else array)

    def is_exact(self, arrays):
        return peak_of(arrays) <= LARGEST and super().is_exact(arrays) and all((rounded(a) == a).all() for a in arrays)

    def _nudge(self, value):
        arrays = self._nudged.get(value.name, value.arrays)
        if value.dtype != np.float32 or value in self.constants:
            return arrays
        return [
            np.asarray(each * self.numbers.uniform(1 - NUDGE, 1 + NUDGE, each.shape), each.dtype) for each in arrays
        ]

    def evaluate(self, node, reads):
        require(self._singles.isdisjoint(reads))
        is_smooth = node.op_type not in JUMPING
        twice = [
            replace(each, arrays=each.arrays + (self._nudge(each) if is_smooth else each.arrays)) for each in reads
        ]
        results = super().evaluate(node, twice)
        self._nudged |= {name: list(arrays[RUNS:]) for name, arrays in zip(node.output, results, strict=True)}
        if node.op_type in APPROXIMATED:
            self._nudged[node.output[0]] = [each + np.float32(NUDGE) for each in results[0][RUNS:]]
        return [arrays[:RUNS] for arrays in results]

    def cast_down(self, x):
        self._singles.add(x)
        node = self.node("Cast", [x], to=type_of(np.float16))
        return self.record(node, [x], [Value(node.output[0], list(map(rounded, x.arrays)), is_exact=False)])

    def cast_up(self, x):
        node = self.node("Cast", [x], to=type_of(np.float32))
        y = self.record(node, [x], [Value(node.output[0], x.arrays, is_exact=False)])
        self._nudged[y.name] = self._nudged.get(x.name, x.arrays)
        self._singles.add(y)
        return y

    def retype(self):
        """Results that float16 cannot hold are no longer among the results."""
        self.results = [value for value in self.results if value.peak < 0.99 * LARGEST]
        for value in self.results:
            if value.dtype == np.float32:
                pairs = zip(value.arrays, self._nudged.get(value.name, value.arrays), strict=True)
                value.slack = [
                    peak_of([nudged - array]) + EPSILON * peak_of([array]) + LEAST_NORMAL for array, nudged in pairs
                ]
        for value in self.inputs + self.constants + self.results:
            if value.dtype == np.float32 and value not in self._singles:
                value.arrays = [array.astype(np.float16) for array in value.arrays]

    def difference(self, got, output, run, compiled):
        """ONNX Runtime rounds where it has a float16 kernel, so its result is right too, and so is one as near."""
        found = super().difference(got, output, run, compiled)
        if not found or output.slack is None:
            return found
        model, inputs = self.model([output])
        ((theirs,),) = runtime.run_all(model, [{value.name: value.arrays[run] for value in inputs}])
        got, theirs, want = (each.astype(np.float64) for each in (got, theirs, output.arrays[run]))
        is_as_near = peak_of([got - want]) <= output.slack[run] + 2 * peak_of([theirs - want]) < np.inf
        return None if is_as_near or np.allclose(got, theirs, 0, output.slack[run], equal_nan=True) else found


def magnify(g, x):
    require(x.dtype == np.float32)
    return g.add("Mul", x, g.random.choice([x, g.constant(g.random.choice([300, -1000]), np.float32)]))


def shrink(g, x):
    require(x.dtype == np.float32 and has_elements(x))
    match g.random.randrange(4):
        case 0:
            return g.add("Sqrt", g.add("Abs", x))
        case 1:
            return g.add("Div", x, g.add("Add", g.add("ReduceL1", x, g.constant([axis_of(g, x)])), g.constant(1, "f")))
    return g.add("Div", x, g.constant(min(max(x.peak, 1), 60_000), np.float32))


STEPS = {
    magnify: 7,
    shrink: 3,
    elementwise.unary: 2,
    elementwise.binary: 4,
    elementwise.where: 1,
    views.transpose: 2,
    views.reshape: 1,
    views.cut: 1,
    views.concat: 1,
    views.pad: 1,
    reductions.reduce: 2,
    reductions.product: 2,
    composites.norm: 4,
    composites.gelu: 1,
    norms.normalise: 1,
}


def large_values(g):
    shape = [g.size(9) for _ in range(g.random.randrange(3))] + [g.size()]
    spread = g.random.choice([3, 300, 300, 3000])
    arrays = [np.asarray(g.numbers.normal(0, spread, sizes), np.float32) for sizes in zip(*shape, strict=True)]
    x = g.cast_down(g.given(arrays)) if g.random.random() < 0.3 else g.given(map(rounded, arrays))
    x.is_exact = False
    for _ in range(g.random.randint(1, 4)):
        x = apply(g, STEPS, x)
    while x.peak > 0.9 * LARGEST:
        x = shrink(g, x)
    require(x in g.results and x.dtype == np.float32)
    if g.random.random() < 0.2:
        x = g.cast_up(x)
    g.retype()
    return [x]
