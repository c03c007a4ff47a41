import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import vmx
from support import BIN, floats, model_from_text

PAIR = model_from_text("""main (float[n, 3] x, float[n, 3] y) => (float[n, 3] sum, float[n, 3] difference) {
    sum = Add(x, y)
    difference = Sub(x, y)
}""")
X, Y = floats(4, 3), floats(4, 3, seed=1)


@pytest.fixture(scope="module")
def pair():
    return vmx.load(PAIR)


@pytest.fixture(scope="module")
def counter():
    """Takes as long as its input says."""
    return vmx.load(
        model_from_text("""main (int64 steps) => (float total) <float zero = {0}, float one = {1}, bool yes = {1}> {
            total = Loop(steps, yes, zero) <body = step (int64 i, bool go, float before) => (bool again, float after) {
                again = Identity(go)
                after = Add(before, one)
            }>
        }""")
    )


class Foreign:
    """A tensor of another library."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_compile_then_load_from_a_path_or_bytes(tmp_path):
    path = vmx.compile(PAIR, tmp_path / "pair.vmx", target="x86-64-v2", dims={"n": (1, 4)})
    for source in (path, str(path), path.read_bytes()):
        model = vmx.load(source, verify=True)
        assert model.target == "x86-64-v2"
        np.testing.assert_array_equal(model.run([X, Y]), [X + Y, X - Y])
    with pytest.raises(vmx.InvalidArgumentError, match="'n'"):
        model.run([floats(5, 3)] * 2)


def test_signature(pair):
    assert pair.inputs[1] == vmx.TensorInfo("y", "float32", ("n", 3), False)
    assert [each.name for each in pair.outputs] == ["sum", "difference"]
    assert len(pair.functions) == 1


def test_names_pick_inputs_and_outputs(pair):
    np.testing.assert_array_equal(pair.run({"y": Y, "x": X}, ["difference"]), [X - Y])


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1].copy()[::-1],
        np.repeat(X, 2, axis=1)[:, ::2],
        X.astype(">f4"),
        np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(4, 3),
        X.tolist(),
        Foreign(X),
        Foreign(np.asfortranarray(X)),
    ],
    ids=["fortran", "reversed", "strided", "big-endian", "misaligned", "list", "dlpack", "strided-dlpack"],
)
def test_any_layout(pair, x):
    np.testing.assert_array_equal(pair.run([x, Y])[0], X + Y)


def test_broadcast_and_empty_inputs(pair):
    np.testing.assert_array_equal(pair.run([np.broadcast_to(X[0], (4, 3)), Y])[0], X[0] + Y)
    assert pair.run([X[:0], Y[:0]])[0].shape == (0, 3)


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [
        ("bool", np.bool_),
        ("uint8", np.uint8),
        ("int64", np.int64),
        ("float16", np.float16),
        ("double", np.float64),
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("int4", ml_dtypes.int4),
    ],
)
def test_dtypes(spelling, dtype):
    model = vmx.load(model_from_text(f"main ({spelling}[n] x) => ({spelling}[n] y) {{ y = Identity(x) }}", opset=21))
    x = np.array([1, 0, -3]).astype(dtype)
    (y,) = model.run([x])
    assert y.dtype == dtype
    assert y.tolist() == x.tolist()


def test_outputs_outlive_later_runs_and_the_model():
    model = vmx.load(PAIR)
    large = floats(100_000, 3)
    first = model.run([large, large])[0]
    model.run([-large, -large])
    del model
    first += 1
    np.testing.assert_array_equal(first, large + large + 1)


@pytest.mark.parametrize(
    ("inputs", "outputs", "text"),
    [
        ({"x": X}, None, "input 'y' is missing"),
        ({"x": X, "y": Y, "z": X}, None, "no input 'z'; it has 'x', 'y'"),
        ([X], None, "the call has 1"),
        (X[:2], None, "must be a dict or a list"),
        ([X, Y], ["product"], "no output 'product'"),
        ([X, Y.astype(np.float64)], None, "input 'y' is float64, but the model takes float32"),
        ([X, None], None, "input 'y' is object"),
        ([X, "text"], None, "input 'y' is str"),
        ([X, np.zeros([1] * 20, np.float32)], None, "input 'y' has rank 20"),
        ([X, Y[:2]], None, "input 'y' axis 0 is 2, but 'n' is 4"),
    ],
)
def test_misuse(pair, inputs, outputs, text):
    with pytest.raises(vmx.InvalidArgumentError, match=text):
        pair.run(inputs, outputs)
    np.testing.assert_array_equal(pair.run([X, Y])[0], X + Y)


def test_fractions_are_not_dropped(counter):
    assert counter.run([3])[0] == 3
    with pytest.raises(vmx.InvalidArgumentError, match="is float64"):
        counter.run([2.5])


def test_bad_models(tmp_path):
    with pytest.raises(vmx.FileError, match="No such file"):
        vmx.load(tmp_path / "absent.onnx")
    with pytest.raises(vmx.InvalidModelError):
        vmx.load(b"\x00 not a model")
    with pytest.raises(vmx.InvalidArgumentError, match="no function 'other'"):
        vmx.load(PAIR, function="other")


def test_dry_run_limit_and_trim():
    model = vmx.load(PAIR, memory_limit=1000)
    assert model.dry_run({"x": (10**9, 3), "y": (10**9, 3)}).shapes == [(10**9, 3)] * 2
    with pytest.raises(vmx.OutOfMemoryError, match="memory limit is 1000"):
        model.run([floats(100, 3)] * 2)
    model.trim()
    np.testing.assert_array_equal(model.run([X, Y])[0], X + Y)


def test_many_threads_share_a_model(pair):
    def is_right(rows):
        x = floats(rows, 3)
        return np.array_equal(pair.run([x, x])[0], x + x)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(0, 100_000, 501)))


def first_output(model, inputs):
    return model.run(inputs)[0]


def test_pickles(pair):
    np.testing.assert_array_equal(first_output(pickle.loads(pickle.dumps(pair)), [X, Y]), X + Y)


def test_forked_child_runs_the_parents_model():
    model, large = vmx.load(PAIR, threads=2), floats(300_000, 3)
    expected = first_output(model, [large, large])
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(first_output(model, [large, large]), expected)
    )
    child.start()
    child.join(300)
    child.kill()  # if it hangs
    assert child.exitcode == 0


def test_another_thread_can_end_a_run(counter):
    """The timer could not fire if the run held the GIL."""
    options = vmx.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(vmx.CancelledError):
        counter.run([2**62], run_options=options)
    with pytest.raises(vmx.CancelledError):
        counter.run([1], run_options=options)
    assert counter.run([3])[0] == 3


def test_ctrl_c_ends_a_run(counter):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.05, signal.raise_signal, (signal.SIGINT,)).start()
    with pytest.raises(KeyboardInterrupt):
        counter.run([2**62])
    signal.signal(signal.SIGINT, previous)
    assert counter.run([3])[0] == 3


def run_python(program):
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, input=PAIR.SerializeToString(), capture_output=True, cwd=BIN.parent / "python")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_process_ends_cleanly_while_a_daemon_thread_runs():
    assert b"done" in run_python("""import sys, threading, numpy, vmx
model, x, started = vmx.load(sys.stdin.buffer.read()), numpy.ones((100_000, 3), "f"), threading.Event()
def serve():
    while model.run([x, x]):
        started.set()
threading.Thread(target=serve, daemon=True).start()
started.wait()
print("done")""")


@pytest.mark.parametrize("modules", ["vmx, onnx, onnxruntime", "onnxruntime, onnx, vmx"])
def test_shares_a_process_with_onnx(modules):
    program = f"""import {modules}, sys
model = sys.stdin.buffer.read()
onnx.checker.check_model(model)
feeds = dict(x=[[1, 2, 3]], y=[[1, 1, 1]])
print([engine.InferenceSession(model).run(None, feeds)[0].tolist() for engine in (vmx, onnxruntime)])"""
    assert run_python(program) == b"[[[2.0, 3.0, 4.0]], [[2.0, 3.0, 4.0]]]\n"
