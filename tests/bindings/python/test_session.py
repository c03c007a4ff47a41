import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import vmx
import vmx.backend
from support import floats, model_from_text

MODEL = model_from_text("""main (float[batch, 3] x, int64[?] at) => (float[batch, 3] y, int64[2] shape) {
    y = Relu(x)
    shape = Shape(x)
}""")
MODEL.producer_name, MODEL.doc_string, MODEL.model_version = "tests", "two outputs", 7
onnx.helper.set_model_props(MODEL, {"author": "nobody"})
FEEDS = {"x": floats(2, 3), "at": np.arange(2)}


def observe(engine, source):
    """What a program that was written for onnxruntime sees."""
    options = engine.SessionOptions()
    options.intra_op_num_threads = 2
    options.inter_op_num_threads = 1
    options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = engine.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = engine.InferenceSession(source, sess_options=options, providers=[("CPUExecutionProvider", {})])
    meta = session.get_modelmeta()
    return {
        "tensors": [(each.name, each.type, each.shape) for each in session.get_inputs() + session.get_outputs()],
        "meta": (meta.producer_name, meta.graph_name, meta.description, meta.version, meta.custom_metadata_map),
        "providers": session.get_providers(),
        "threads": session.get_session_options().intra_op_num_threads,
        "all": [array.tolist() for array in session.run(None, FEEDS)],
        "named": [array.tolist() for array in session.run(["shape"], FEEDS, engine.RunOptions())],
    }


def test_stands_in_for_onnxruntime(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    expected = observe(onnxruntime, tmp_path / "model.onnx")
    compiled = vmx.compile(MODEL, tmp_path / "model.vmx", target="native")
    for source in (str(tmp_path / "model.onnx"), MODEL.SerializeToString(), compiled):
        assert observe(vmx, source) == expected


def test_other_providers_fall_back_with_a_warning():
    with pytest.warns(UserWarning, match="no CoreMLExecutionProvider"):
        session = vmx.InferenceSession(MODEL, providers=["CoreMLExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="runs on the CPU, because there is no CUDA device 99"):
        session = vmx.InferenceSession(
            MODEL, providers=[("CUDAExecutionProvider", {"device_id": 99}), "CPUExecutionProvider"]
        )
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_pickles_with_its_options(tmp_path, monkeypatch):
    onnx.save(MODEL, tmp_path / "model.onnx")
    options = vmx.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(vmx.InferenceSession("model.onnx", options))
    monkeypatch.undo()
    session = pickle.loads(pickled)
    assert session.get_inputs()[0].shape == [2, 3]
    assert session.run(["shape"], FEEDS)[0].tolist() == [2, 3]


def test_backend():
    assert vmx.backend.run_model(MODEL, list(FEEDS.values()))["shape"].tolist() == [2, 3]
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert vmx.backend.run_node(node, [np.float32([1, 5]), np.float32(2)])[0].tolist() == [1, 2]
    assert vmx.backend.supports_device("CPU")
    with pytest.raises(vmx.UnsupportedError, match="NPU"):
        vmx.backend.prepare(MODEL, "NPU")
