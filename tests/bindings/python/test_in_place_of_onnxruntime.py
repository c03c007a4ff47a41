"""vmx.install() and python -m vmx, each in a process of its own."""

import os
import site
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import ROOT, call, floats, model_from_text

APP = """
import importlib.metadata, importlib.util, sys
import numpy as np
import onnxruntime as ort
import beside
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession

assert InferenceSession is ort.InferenceSession and importlib.util.find_spec("onnxruntime")
for version in (ort.__version__, importlib.metadata.version("onnxruntime")):
    assert tuple(map(int, version.split(".")[:2])) >= (1, 20)
options = ort.SessionOptions()
options.optimized_model_filepath = "optimized.onnx"
ort.InferenceSession(sys.argv[1], options)
session = ort.InferenceSession("optimized.onnx")
wrong_rank, no_file = lambda: session.run(None, {"x": np.ones(3, "f")}), lambda: ort.InferenceSession("no")
for attempt, error in [(wrong_rank, InvalidArgument), (no_file, NoSuchFile)]:
    try:
        attempt()
    except error:
        print(__name__, type(session).__module__, session.run(None, {"x": np.ones((1, 64), "f")})[0].shape)
"""


@pytest.fixture
def folder(tmp_path):
    model = model_from_text(
        "main (float[n, 64] x) => (float[n, 32] y) { y = MatMul(x, w) }", weights={"w": floats(64, 32)}
    )
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path


def python(folder, *arguments, **keywords):
    return call(sys.executable, *arguments, cwd=folder, **keywords)


@pytest.mark.parametrize("is_installed", [True, False])
def test_an_application_runs_unchanged(folder, is_installed):
    (folder / "app").mkdir()
    (folder / "app/main.py").write_text(APP)
    (folder / "app/beside.py").touch()
    for package in Path(site.getsitepackages()[0]).glob("numpy*"):
        (folder / package.name).symlink_to(package)
    environment = os.environ | {"PYTHONPATH": f"{folder}:{ROOT / 'build/python'}"}
    flags = () if is_installed else ("-S",)
    assert (
        python(folder, *flags, "-m", "vmx", "app/main.py", "model.onnx", env=environment)
        == "__main__ vmx._session (1, 32)\n" * 2
    )


TOOLS = """
import vmx; vmx.install()
import numpy as np, onnx, onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer

class Reader(quantization.CalibrationDataReader):
    samples = iter([{"x": np.ones((2, 64), "f")}])
    def get_next(self):
        return next(self.samples, None)

quantization.quantize_static("model.onnx", "static.onnx", Reader())
quantizer = MatMulNBitsQuantizer(onnx.load("model.onnx"), block_size=32)
quantizer.process()
optimizer.optimize_model("model.onnx", opt_level=0)
import onnxruntime as again
assert again is onnxruntime and again.InferenceSession is vmx.InferenceSession
print(again.InferenceSession("static.onnx").get_outputs()[0].name, quantizer.model.model.graph.node[0].op_type)
"""


def test_the_real_packages_tools_keep_working(folder):
    assert python(folder, "-c", TOOLS) == "y MatMulNBits\n"


FALLBACK = """
import warnings, numpy as np, onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NotImplemented
try:
    with warnings.catch_warnings(record=True) as caught:
        session = onnxruntime.InferenceSession("text.onnx")
    (y,) = session.run(None, {"x": np.array(["A"], object)})
    print(session.get_inputs()[0].type, y, str(caught[0].message)[:27])
    session.run(None, {"x": np.ones(1, "f")})
except (NotImplemented, InvalidArgument) as error:
    print(type(error).__name__)
"""


def test_nothing_falls_back_silently(folder):
    text = 'main (string[n] x) => (string[n] y) { y = StringNormalizer <case_change_action="LOWER", locale="C"> (x) }'
    onnx.save(model_from_text(text), folder / "text.onnx")
    (folder / "app.py").write_text(FALLBACK)
    assert python(folder, "-m", "vmx", "app.py") == "UnsupportedError\n"
    assert (
        python(folder, "-m", "vmx", "--fallback", "-m", "app")
        == "tensor(string) ['a'] onnxruntime runs this model\nInvalidArgumentError\n"
    )


def test_listing_providers_does_not_start_cuda(driver):
    script = """
import ctypes, os, vmx
driver = ctypes.CDLL(os.environ["VMX_CUDA_DRIVER"])
print(vmx.get_available_providers()[0], driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())))
"""
    not_initialised = 3
    assert call(sys.executable, "-c", script) == f"CUDAExecutionProvider {not_initialised}\n"


def test_compare(folder):
    report = python(folder, "-m", "vmx", "compare", "model.onnx", "--dim", "n=5")
    for part in ("input 'x': float32[5, 64]", "the outputs agree", "speed-up", "100%  matmul"):
        assert part in report
    np.save(folder / "x.npy", floats(2, 3))
    done = subprocess.run(
        [sys.executable, "-m", "vmx", "compare", "model.onnx", "--input", "x=x.npy"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "axis 1 is 3, but must be 64" in done.stderr) == (2, True)
