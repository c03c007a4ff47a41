"""Steps with subgraphs."""

import numpy as np
from onnx import TensorProto, helper

from tests.random_graphs.graph import RUNS
from tests.random_graphs.steps.common import axis_of, body, partner


def branch(g, x):
    """The branches differ in a size."""
    other, (a, b) = partner(g, x), (g.new_name(), g.new_name())
    then = body(g, [helper.make_node("Add", [x.name, other.name], [a])], [], [a])
    otherwise = body(g, [helper.make_node("Concat", [x.name, x.name], [b], axis=axis_of(g, x))], [], [b])
    return g.add("If", g.input([], np.bool_), then_branch=then, else_branch=otherwise, captures=[x, other])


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
