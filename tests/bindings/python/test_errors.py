"""Bad input gives a vmx.Error that is also the exception which Python would have raised."""

import pickle

import numpy as np
import onnx
import pytest

import vmx
from support import model_from_text

NEG = model_from_text("main (int8[n, m] x) => (int8[n, m] y) { y = Neg(x) }")
COUNT = model_from_text("main (seq(int8[n]) xs) => (int64 count) { count = SequenceLength(xs) }")
NODE = onnx.helper.make_node("Neg", ["x"], ["y"])
CUDA = "CUDAExecutionProvider"


class Failing:
    def __init__(self, error):
        self.error = error

    def __array__(self, *arguments, **keywords):
        raise self.error


@pytest.fixture(scope="module")
def neg():
    return vmx.load(NEG)


def assert_refused(builtin, subject, call, *arguments, **keywords):
    with pytest.raises(builtin, match=subject) as caught:
        call(*arguments, **keywords)
    assert isinstance(caught.value, vmx.Error)
    assert type(pickle.loads(pickle.dumps(caught.value))) is type(caught.value)


@pytest.mark.parametrize(
    ("value", "builtin"),
    [
        ([[1, 2], [3]], ValueError),
        ([[1, [2]]], ValueError),
        ([[300]], OverflowError),
        ([[2**63]], OverflowError),
        ([[10**30]], ValueError),
        (Failing(TypeError()), TypeError),
        (Failing(MemoryError()), MemoryError),
    ],
)
def test_inputs(neg, value, builtin):
    assert_refused(builtin, "input 'x'", neg.run, [value])
    assert_refused(builtin, "input 'x'", neg.dry_run, [value])
    assert neg.run([[[1]]])[0] == -1


@pytest.mark.parametrize(("value", "builtin"), [([1, [2]], ValueError), ([300], OverflowError), ({}, TypeError)])
def test_elements_of_sequences(value, builtin):
    assert_refused(builtin, "input 'xs'", vmx.load(COUNT).run, [[value]])


@pytest.mark.parametrize("shape", [(1, 2**70), (1, 2.5), ((1,), (2,))])
def test_shapes(neg, shape):
    assert_refused(RuntimeError, "input 'x'", neg.dry_run, [shape])


@pytest.mark.parametrize(
    ("name", "value", "builtin"),
    [
        ("outputs", 1, TypeError),
        ("outputs", [["y"]], TypeError),
        ("outputs", np.array(["y", "y"]), ValueError),
        ("keep_on_device", 1, TypeError),
        ("stream", -1, TypeError),
    ],
)
def test_options_of_a_run(neg, name, value, builtin):
    assert_refused(builtin, name, neg.run, [[[1]]], **{name: value})


@pytest.mark.parametrize(
    ("name", "value", "builtin"),
    [
        *[(name, 1.5, TypeError) for name in ("device", "function", "threads", "seed", "verify", "winograd", "dims")],
        *[(name, 1.5, TypeError) for name in ("precision", "operators", "plugins", "composites", "ignore_dim_names")],
        ("threads", 2**40, TypeError),
        ("memory_limit", 2**70, TypeError),
        ("memory_limit", None, TypeError),
        ("memory_limit", "lots", ValueError),
        ("dims", {"n": 2**70}, TypeError),
        ("dims", {"n": (1, 2, 3)}, ValueError),
        ("dims", {1: 1, "n": 1}, TypeError),
        ("operators", [object()], AttributeError),
        ("plugins", ["a\0b"], TypeError),
    ],
)
def test_options_of_a_load(name, value, builtin):
    assert_refused(builtin, name.rstrip("s"), vmx.load, NEG, **{name: value})


@pytest.mark.parametrize("model", [None, 1, "a\0b", "\ud800", {"f": None}, {1: "model.onnx"}], ids=ascii)
def test_models(tmp_path, model):
    assert_refused(TypeError, "the model", vmx.load, model)
    assert_refused(TypeError, "the model", vmx.compile, model, tmp_path / "model.vmx")


@pytest.mark.parametrize(
    ("name", "builtin"),
    [("output", TypeError), ("target", AttributeError), ("weights", TypeError), ("dump_ir", TypeError)],
)
def test_options_of_a_compile(tmp_path, name, builtin):
    assert_refused(builtin, name, vmx.compile, NEG, **{"output": tmp_path / "model.vmx", name: 1})


def test_session():
    assert_refused(AttributeError, "sess_options", vmx.InferenceSession, NEG, [CUDA])
    assert_refused(TypeError, "providers", vmx.InferenceSession, NEG, providers=[1])
    assert_refused(ValueError, CUDA, vmx.InferenceSession, NEG, providers=[(CUDA, {"user_compute_stream": "x"})])
    assert_refused(KeyError, "absent", vmx.SessionOptions().get_session_config_entry, "absent")


def test_backend():
    assert_refused(ValueError, "inputs", vmx.backend.run_node, NODE, [])
    assert_refused(ValueError, "inputs", vmx.backend.run_node, NODE, [[[1], [2, 3]]])
    assert_refused(AttributeError, "device", vmx.backend.prepare, NEG, None)


def test_exceptions_of_the_application_pass_unchanged(neg):
    class OwnError(ValueError):
        pass

    with pytest.raises(OwnError):
        neg.run([Failing(OwnError())])


def test_memory_limit_may_have_a_unit():
    with pytest.raises(vmx.OutOfMemoryError, match="memory limit is 2048"):
        vmx.load(NEG, memory_limit="2K").run([np.zeros((100, 100), np.int8)])
