"""What the Python API costs: a call of a one-operator model beside ONNX Runtime's, and two threads on one model."""

import os
import statistics
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnx.numpy_helper
import onnx.parser

import vmx

HEADER = '<ir_version: 8, opset_import: ["" : 18]>'
TURNS = 15


def microseconds(call: Callable[[], object]) -> float:
    return timeit.timeit(call, number=5000) / 5000 * 1e6


def call_cost() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    model = onnx.parser.parse_model(HEADER + "main (float[n] x) => (float[n] y) { y = Relu(x) }").SerializeToString()
    feeds = {"x": np.ones(4, np.float32)}
    ours, theirs = vmx.InferenceSession(model), onnxruntime.InferenceSession(model)
    turns = [
        (microseconds(lambda: ours.run(None, feeds)), microseconds(lambda: theirs.run(None, feeds)))
        for _ in range(TURNS)
    ]
    vmx_time, ort_time = map(statistics.median, zip(*turns, strict=True))
    print(f"one operator: VMX {vmx_time:.2f} us, ONNX Runtime {ort_time:.2f} us, ratio {vmx_time / ort_time:.2f}")


def runs_per_second(model: vmx.Model, inputs: list[Any], threads: int) -> float:
    def work(_: int) -> int:
        runs, end = 0, time.perf_counter() + 0.2
        while time.perf_counter() < end:
            model.run(inputs)
            runs += 1
        return runs

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads))) / 0.2


def two_contexts() -> None:
    graph = "main (float[n, 384] x) => (float[n, 384] y) { h = MatMul(x, up) r = Relu(h) y = MatMul(r, down) }"
    proto = onnx.parser.parse_model(HEADER + graph)
    random = np.random.default_rng(0)
    for name, shape in (("up", (384, 1536)), ("down", (1536, 384))):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name))
    model, inputs = vmx.load(proto, threads=1), [random.standard_normal((64, 384), np.float32)]
    ratios = [runs_per_second(model, inputs, 2) / runs_per_second(model, inputs, 1) for _ in range(TURNS)]
    print(f"two contexts of one thread each: {statistics.median(ratios):.2f}x the throughput of one")


if __name__ == "__main__":
    call_cost()
    two_contexts()
