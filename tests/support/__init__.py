"""Helpers for every pytest test. A typical test is

model = model_from_text("main (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }")
compiled = assert_matches_onnxruntime(model, {"x": floats(1, 4)}, {"x": floats(37, 4)})
assert len(compiled.launches) == 1
"""

from support.compare import assert_gives, assert_matches_onnxruntime, assert_runs, assert_same, on_host, run_onnxruntime
from support.compiled import DEVICES, CompiledModel, compile_model
from support.models import floats, integers, model_from_text
from support.tools import BIN, ROOT, Refusal, call, run_tool

__all__ = [
    "BIN",
    "DEVICES",
    "ROOT",
    "CompiledModel",
    "Refusal",
    "assert_gives",
    "assert_matches_onnxruntime",
    "assert_runs",
    "assert_same",
    "call",
    "compile_model",
    "floats",
    "integers",
    "model_from_text",
    "on_host",
    "run_onnxruntime",
    "run_tool",
]
