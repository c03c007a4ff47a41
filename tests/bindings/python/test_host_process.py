"""Loading and compiling leave the application's process, and its files, as they were."""

import os
import sys

import numpy as np
import onnx
import pytest

import vmx
from support import ROOT, call, floats, model_from_text

RELU = model_from_text("main (float[n] x) => (float[n] y) { y = Relu(x) }")


def in_a_new_process(program, folder):
    """`program` finds model.onnx in its working folder."""
    onnx.save(RELU, folder / "model.onnx")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python"), "TMPDIR": str(folder / "absent")}
    return call(sys.executable, "-c", program, cwd=folder, env=environment, timeout=250)


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("load", [vmx.load, vmx.InferenceSession])
def test_a_loaded_model_keeps_no_hold_on_its_files(tmp_path, load, is_external):
    table, bias = floats(600, 1024), floats(1024)
    text = "main (int64[n] ids) => (float[] y) { rows = Gather(table, ids) y = Add(rows, bias) }"
    model = model_from_text(text, weights={"table": table, "bias": bias})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=is_external, location="weights")
    loaded = load(tmp_path / "model.onnx")
    with open("/proc/self/maps") as maps:
        assert str(tmp_path) not in maps.read()
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    feeds = {"ids": np.array([0, 599])}
    results = loaded.run(feeds) if load is vmx.load else loaded.run(None, feeds)
    np.testing.assert_array_equal(results[0], table[[0, 599]] + bias)


def test_compiling_installs_no_signal_handler_and_needs_no_temporary_folder(tmp_path):
    program = """import vmx
def signals():
    lines = [line.split() for line in open("/proc/thread-self/status") if line.startswith(("SigCgt", "SigIgn", "SigBlk"))]
    return [int(mask, 16) & 0x7FFFFFFF for _, mask in lines]  # the C library owns the next two
before = signals()
vmx.compile("model.onnx", "model.vmx", target="portable,cuda")
vmx.load("model.onnx")
print(signals() == before)"""
    assert in_a_new_process(program, tmp_path) == "True\n"


def test_a_child_that_is_forked_during_a_compile_can_compile(tmp_path):
    """The forks begin with the very first compile, in which LLVM and ONNX set themselves up."""
    program = """import os, signal, threading, time, vmx
stop = threading.Event()
def keep_compiling():
    while not stop.is_set():
        vmx.compile("model.onnx", "parent.vmx", target="native")
thread = threading.Thread(target=keep_compiling)
thread.start()
children = []
for _ in range(30):
    time.sleep(0.005)
    if (child := os.fork()) == 0:
        signal.alarm(120)
        vmx.compile("model.onnx", f"{os.getpid()}.vmx", target="native")
        os._exit(0)
    children.append(child)
stop.set()
thread.join()
print({os.waitpid(child, 0)[1] for child in children})"""
    assert in_a_new_process(program, tmp_path) == "{0}\n"
