"""Seeded random nodes in loops. Their numbers are VMX's own, so the oracle asks only for their properties."""

import numpy as np
from onnx import helper

from tests.random_graphs.graph import RUNS, Graph, fixed
from tests.random_graphs.steps.common import body, scalar_info

LEAST_WIDTH = 96
"""Two turns of this many coin tosses are never equal by chance."""


class NoiseGraph(Graph):
    opset = 21  # the last in which ONNX Runtime has the random operators

    def difference(self, got, output, run, compiled):
        turns = got.reshape(-1, got.shape[-1])
        if (distinct := len(np.unique(turns, axis=0))) < len(turns):
            return f"has {distinct} different draws in {len(turns)} turns"
        want = output.arrays[run]
        # Both are means of independent samples of one distribution; chance never parts them by 8 deviations.
        if not abs(got.mean() - want.mean()) <= 8 * want.std() * (2 / want.size) ** 0.5:
            return f"has a mean of {got.mean():.3g}, not about {want.mean():.3g}"
        (again,) = compiled.run([value.arrays[run] for value in self.model([output])[1]])
        return None if np.array_equal(got, again) else "changes from one call to the next"


def draw(g):
    """A node that gives a matrix of one row."""
    width = g.random.randint(LEAST_WIDTH, 2 * LEAST_WIDTH)
    widths = g.random.choice([fixed(width), g.random.choices(range(LEAST_WIDTH, 2 * LEAST_WIDTH), k=RUNS)])
    halves, seed = g.given(np.full((1, each), 0.5, np.float32) for each in widths), g.random.randrange(1000)
    match g.random.randrange(5):
        case 0:
            return g.node(g.random.choice(["RandomUniform", "RandomNormal"]), [], shape=[1, width], seed=float(seed))
        case 1:
            return g.node("Dropout", [halves, g.constant(0.5, np.float32), g.constant(True)], seed=seed)
        case 2:
            return g.node("Multinomial", [g.constant([[0, 1, 0, 1]], np.float32)], sample_size=width, seed=float(seed))
    return g.node(g.random.choice(["RandomUniformLike", "RandomNormalLike", "Bernoulli"]), [halves], seed=float(seed))


def in_a_branch(g, node):
    """The other branch is never taken, which only the run knows."""
    other = helper.make_node(node.op_type, node.input, [g.new_name()])
    other.attribute.extend(node.attribute)
    then, otherwise = (body(g, [each], [], each.output) for each in (node, other))
    return g.node("If", [g.given([True] * RUNS)], then_branch=then, else_branch=otherwise)


def repeated(g, node):
    """The operator, operands and attributes of a Loop or a Scan that stacks the node's results."""
    turns = g.random.choice([tuple(g.random.choices(range(1, 6), k=RUNS)), fixed(g.random.randint(2, 5))])
    if g.random.random() < 0.35:
        inner = body(g, [node], [scalar_info(g.new_name(), np.float32)], node.output)
        return "Scan", [g.input([turns])], {"body": inner, "num_scan_inputs": 1}
    going, still = g.new_name(), g.new_name()
    inputs = [scalar_info(g.new_name(), np.int64), scalar_info(going, bool)]
    inner = body(g, [node, helper.make_node("Identity", [going], [still])], inputs, [still, *node.output])
    count = g.constant(turns[0]) if len(set(turns)) == 1 else g.given(turns)
    return "Loop", [count, g.constant(True)], {"body": inner}


def in_a_loop(g):
    node = draw(g)
    if g.random.random() < 0.25:
        node = in_a_branch(g, node)
    if g.random.random() < 0.3:
        operator, operands, attributes = repeated(g, node)
        node = g.node(operator, operands, **attributes)
    operator, operands, attributes = repeated(g, node)
    return [g.add(operator, *operands, captures=g.inputs + g.constants, **attributes)]
