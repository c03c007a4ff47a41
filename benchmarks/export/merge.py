"""Joins a decoder's first step and its later steps in one model, the way that published "merged" decoders are."""

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper


def merged(first: onnx.ModelProto, later: onnx.ModelProto) -> onnx.ModelProto:
    """An If on the new input `use_cache_branch` picks one. An output that only `first` has is empty in `later`."""
    inputs = {each.name: each for model in (first, later) for each in model.graph.input}
    weights: dict[tuple[int, tuple[int, ...], bytes], TensorProto] = {}

    def branch(model: onnx.ModelProto, name: str) -> onnx.GraphProto:
        graph = compose.add_prefix_graph(model.graph, f"{name}/", rename_inputs=False)
        shared = {
            tensor.name: weights.setdefault((tensor.data_type, tuple(tensor.dims), tensor.raw_data), tensor).name
            for tensor in graph.initializer
        }
        for node in graph.node:
            node.input[:] = [shared.get(operand, operand) for operand in node.input]
        outputs = [helper.make_tensor_value_info(f"{name}/{each.name}", TensorProto.FLOAT, None) for each in wanted]
        made = {each.name for each in graph.output}
        empty = numpy_helper.from_array(np.zeros((0, 1, 1, 1), np.float32))
        fillers = [helper.make_node("Constant", [], [o.name], value=empty) for o in outputs if o.name not in made]
        return helper.make_graph([*graph.node, *fillers], name, [], outputs)

    wanted = first.graph.output
    choice = helper.make_node(
        "If",
        ["use_cache_branch"],
        [each.name for each in wanted],
        then_branch=branch(later, "later"),
        else_branch=branch(first, "first"),
    )
    switch = helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1])
    results = [helper.make_tensor_value_info(each.name, TensorProto.FLOAT, None) for each in wanted]
    graph = helper.make_graph([choice], "merged", [*inputs.values(), switch], results, list(weights.values()))
    return helper.make_model(graph, opset_imports=first.opset_import, ir_version=first.ir_version)
