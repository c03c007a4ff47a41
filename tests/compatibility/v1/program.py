"""An application written against the Python API of version 1. It runs in its own folder, and takes a path to write."""

import pickle
import sys
from pathlib import Path

import numpy as np
import onnx.parser

import vmx

FEEDS = {"x": np.float32([[1, 1]]), "shift": np.float32([[0, 0, 1]])}
EXPECTED = [[11, 22, 34]]
SHARED = {"dims": {"rows": (1, 4)}, "ignore_dim_names": False, "winograd": True, "precision": "tf32"}
SHARED |= {"operators": [], "plugins": [], "composites": []}


class Keep(vmx.Operator):
    domain, name = "com.example", "Keep"

    def infer_types(self, node, inputs):
        return [vmx.TensorType(inputs[0].dtype, rank=1)]

    def infer_shapes(self, node, inputs):
        return [self.compute(node, inputs)[0].shape]

    def compute(self, node, inputs):
        assert isinstance(node, vmx.Node)
        return [inputs[0][inputs[0] > node.attributes["threshold"]]]


def raises(error, call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except error as caught:
        return isinstance(caught, vmx.Error)
    return False


def use_a_model(source):
    options = {"device": "cpu", "threads": 2, "memory_limit": 1 << 30, "seed": 1, "verify": True}
    model = vmx.load(source, function="affine", **options, **SHARED)
    assert isinstance(model, vmx.Model)
    assert (model.inputs[0].name, model.inputs[0].dtype, model.inputs[0].shape) == ("x", "float32", ("rows", 2))
    assert (model.functions[0], model.outputs[0].name, model.metadata.graph_name) == ("affine", "y", "affine")
    assert model.target.startswith("x86-64")
    assert model.run(FEEDS)[0].tolist() == EXPECTED
    assert model.run(inputs=[[[1, 1]], [[0, 0, 1]]], outputs=["y"], keep_on_device=False)[0].tolist() == EXPECTED
    plan = model.dry_run({"x": (4, 2), "shift": (4, 3)})
    assert plan.shapes == [(4, 3)]
    assert plan.arena_bytes >= 0
    model.trim()
    assert pickle.loads(pickle.dumps(model)).run(FEEDS)[0].tolist() == EXPECTED
    assert raises(vmx.InvalidArgumentError, model.run, {"x": FEEDS["x"]})
    assert raises(vmx.CancelledError, model.run, FEEDS, run_options=vmx.RunOptions(terminate=True))


def use_it_as_onnxruntime(proto):
    options = vmx.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = vmx.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = vmx.ExecutionMode.ORT_SEQUENTIAL
    options.add_free_dimension_override_by_name("rows", 1)
    session = vmx.InferenceSession(proto.SerializeToString(), sess_options=options, providers=["CPUExecutionProvider"])
    assert session.run(output_names=None, input_feed=FEEDS)[0].tolist() == EXPECTED
    assert (session.get_inputs()[0].type, session.get_outputs()[0].shape) == ("tensor(float)", [1, 3])
    assert session.get_modelmeta().custom_metadata_map == {}
    assert session.get_providers()[0] in vmx.get_available_providers()
    assert vmx.backend.prepare(proto).run(list(FEEDS.values()))[0].tolist() == EXPECTED


written = vmx.compile(
    {"affine": "affine.onnxtxt"}, sys.argv[1], target="native", weights="exact", dump_ir=None, **SHARED
)
for each in (written, "functions.vmx", Path("functions.vmx").read_bytes()):
    use_a_model(each)
use_it_as_onnxruntime(onnx.parser.parse_model(Path("affine.onnxtxt").read_text()))
for each in ("keep.vmx", "keep.onnxtxt"):
    assert vmx.load(each, operators=[Keep()]).run({"x": [0, -3, 2, -1]})[0].tolist() == [6, 2]
assert raises(vmx.UnsupportedError, vmx.load, "keep.vmx")
assert raises(vmx.FileError, vmx.load, "absent.vmx")
assert raises(vmx.InvalidModelError, vmx.load, b"\0")
assert raises(vmx.OutOfMemoryError, vmx.load("functions.vmx", memory_limit=1).run, FEEDS)
assert all(issubclass(error, vmx.Error) for error in (vmx.InternalError, vmx.OperatorError))
print("done")
