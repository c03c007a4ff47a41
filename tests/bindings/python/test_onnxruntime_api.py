"""The rest of onnxruntime's Python API, beside the real one where the two must agree."""

import json
import queue

import numpy as np
import onnx
import onnxruntime
import pytest

import vmx
from support import assert_same, floats, model_from_text

W = floats(4, 3)
MODEL = model_from_text(
    """main (float[batch, 4] x, optional(float[?]) extra) => (float[rows, ?] y, int64[?, ?] at, bool has) {
    y = MatMul(x, w)  at = NonZero(x)  has = OptionalHasElement(extra)
}""",
    weights={"w": W},
).SerializeToString()
X = floats(2, 4)
CUDA = ["CUDAExecutionProvider"]
both = pytest.mark.parametrize("engine", [onnxruntime, vmx])


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_every_name_is_there():
    accidents = {
        "capi",
        "contextlib",
        "import_capi_exception",
        "onnxruntime_validation",
        "quantization",
        "tools",
        "transformers",
    }
    assert [name for name in public(onnxruntime) - accidents if not hasattr(vmx, name)] == []
    for name in (
        "InferenceSession",
        "SessionOptions",
        "RunOptions",
        "OrtValue",
        "IOBinding",
        "OrtDevice",
        "OrtMemoryInfo",
    ):
        assert public(getattr(onnxruntime, name)) - public(getattr(vmx, name)) <= {"name"}, name
    with pytest.raises(vmx.UnsupportedError, match="VMX has no SparseTensor"):
        vmx.SparseTensor.sparse_coo_from_numpy([1], X, X, None)


@both
def test_declared_shapes_and_what_may_be_left_out(engine):
    options = engine.SessionOptions()
    options.intra_op_num_threads = -1
    options.add_free_dimension_override_by_name("absent", 3)
    session = engine.InferenceSession(MODEL, options)
    assert [each.shape for each in session.get_outputs()] == [["rows", 3], [2, None], []]
    assert not session.run(["has"], {"x": X})[0]


@both
def test_values(engine):
    value = engine.OrtValue.ortvalue_from_numpy(array := X.copy())
    seen = value.shape(), value.data_type(), value.element_type(), value.device_name(), value.tensor_size_in_bytes()
    assert seen == ([2, 4], "tensor(float)", 1, "cpu", 32)
    assert value.data_ptr() == array.ctypes.data
    value.update_inplace(2 * X)
    session = engine.InferenceSession(MODEL)
    (y,) = session.run_with_ort_values(["y"], {"x": value})
    assert_same([array, y.numpy(), np.from_dlpack(y), *session.run(["y"], {"x": value})], [2 * X, *[2 * X @ W] * 3])


@both
def test_binding(engine):
    session = engine.InferenceSession(MODEL)
    binding, x, y = session.io_binding(), X.copy(), np.zeros((2, 3), np.float32)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("at")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    x *= 3
    session.run_with_iobinding(binding)
    assert_same([y, *binding.copy_outputs_to_cpu()], [x @ W, np.array(x.nonzero()), x @ W])
    binding.clear_binding_outputs()
    binding.bind_ortvalue_output("y", engine.OrtValue.ortvalue_from_shape_and_type([3, 3], np.float32))
    with pytest.raises(Exception, match=r"(?i)shape"):
        session.run_with_iobinding(binding)


def test_binding_on_cuda():
    session = vmx.InferenceSession(MODEL, providers=CUDA, provider_options=[{"use_tf32": "0"}])
    x = vmx.OrtValue.ortvalue_from_numpy(X, "cuda", 0)
    y = vmx.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, "cuda", 0)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, y.shape(), y.data_ptr())
    binding.bind_output("at", "cuda")
    binding.bind_output("has")
    for factor in (1, 2):
        x.update_inplace(factor * X)
        session.run_with_iobinding(binding)
        assert_same([y.numpy(), *session.run(["y"], {"x": x})], [factor * X @ W] * 2)
    assert [each.device_name() for each in binding.get_outputs()] == ["cuda", "cuda", "cpu"]
    assert session.get_provider_options()[CUDA[0]] == {"use_tf32": "0", "device_id": "0"}
    session.set_providers(["CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_an_output_may_be_bound_to_an_input():
    session = vmx.InferenceSession(model_from_text("main (float[n, n] x) => (float[n, n] y) { y = Transpose(x) }"))
    binding, value = session.io_binding(), vmx.OrtValue.ortvalue_from_numpy(floats(5, 5))
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert_same([value.numpy()], [floats(5, 5).T])


def test_run_async():
    session, told = vmx.InferenceSession(MODEL), queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *arguments: told.put(arguments), "mine")
    results, *rest = told.get(timeout=60)
    assert_same(results, [X @ W])
    assert rest == ["mine", ""]
    session.run_async(["y"], {}, lambda *arguments: told.put(arguments), None)
    assert told.get(timeout=60) == ([], None, "input 'x' is missing")


@both
def test_initializers_of_the_options(engine):
    options, value = engine.SessionOptions(), engine.OrtValue.ortvalue_from_numpy(2 * W)
    options.add_initializer("w", value)
    assert_same(engine.InferenceSession(MODEL, options).run(["y"], {"x": X}), [X @ (2 * W)])


@both
def test_external_data_of_a_model_in_memory(engine, tmp_path):
    onnx.save(onnx.load_from_string(MODEL), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    options = engine.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    assert_same(engine.InferenceSession((tmp_path / "m.onnx").read_bytes(), options).run(["y"], {"x": X}), [X @ W])


@both
def test_profile(engine, tmp_path):
    options = engine.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = engine.InferenceSession(MODEL, options)
    for _ in range(2):
        session.run(None, {"x": X})
    events = json.loads((tmp_path / session.end_profiling()).read_text())
    assert [event["name"] for event in events].count("model_run") == 2
    assert "matmul" in {event["args"]["op_name"].lower() for event in events if event["cat"] == "Node"}


def test_a_seed_holds_for_later_sessions(monkeypatch):
    monkeypatch.setattr(vmx._runtime.defaults, "seed", None)
    model = model_from_text("main (float[n] x) => (float[n] y) { y = RandomNormalLike(x) }")

    def drawn(seed):
        vmx.set_seed(seed)
        return vmx.InferenceSession(model).run(None, {"x": floats(4)})[0].tolist()

    assert drawn(1) == drawn(1) != drawn(2)


def test_own_options_come_from_keywords_options_and_the_environment(monkeypatch):
    model = model_from_text(
        "main (float[n, 256] x) => (float[n, 256] y) { y = MatMul(x, w) }", weights={"w": floats(256, 256)}
    )

    def result(*options, **keywords):
        return vmx.InferenceSession(model, *options, **keywords).run(None, {"x": floats(1, 256)})[0].tolist()

    exact, rounded, entries = result(), result(weights="int8"), vmx.SessionOptions()
    entries.add_session_config_entry("vmx.weights", "int8")
    assert exact != rounded == result(entries) == result(vmx.SessionOptions(weights="int8"))
    monkeypatch.setenv("VMX_WEIGHTS", "int8")
    assert (result(), result(weights="exact")) == (rounded, exact)
    monkeypatch.setenv("VMX_PRECISION", "fp8")
    with pytest.raises(vmx.InvalidArgumentError, match="VMX_PRECISION: there is no precision 'fp8'"):
        result()
    with pytest.warns(UserWarning, match="no use for the keyword wieghts"):
        result(precision="fp32", wieghts="int8")
