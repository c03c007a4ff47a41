"""A server's load: a million runs of three models at mixed sizes, from 8 threads. Memory and threads must stay flat."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import onnx.parser

import vmx
from benchmarks.catalogue.model import Array

CALLERS, ROUNDS, RUNS = 8, 10, 1_000_000
MOST_GROWTH_MB = 8
GRAPHS = (
    "(float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w) r = Relu(h) y = MatMul(r, w) }",
    "(float[n, 64] x) => (int64[2, k] y) { h = MatMul(x, w) r = Relu(h) y = NonZero(r) }",
    "(float[] x) => (float[] y) { h = MatMul(x, w) y = Softmax(h) }",  # it has a variant for each rank
)


def session_of(graph: str, weights: Array) -> vmx.InferenceSession:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> main {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return vmx.InferenceSession(model, vmx.SessionOptions(intra_op_num_threads=CALLERS))


def status(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> bool:
    """Whether they did."""
    rows = np.random.default_rng(0).standard_normal((512, 64), np.float32)
    sessions = [session_of(graph, rows[:64]) for graph in GRAPHS]

    def call(seed: int) -> None:
        random = np.random.default_rng(seed)
        count = RUNS // ROUNDS // CALLERS
        for choice, size in zip(random.integers(0, 4, count), (513 ** random.random(count)).astype(int), strict=True):
            sessions[min(choice, 2)].run(None, {"x": rows[:size] if choice < 3 else rows[None, :size]})

    print("| runs | resident MB | threads |\n|--:|--:|--:|")
    seen = []
    with ThreadPoolExecutor(CALLERS) as pool:
        for done in range(ROUNDS):
            list(pool.map(call, range(done * CALLERS, (done + 1) * CALLERS)))
            seen.append((status("VmRSS") / 1000, status("Threads")))
            runs = (done + 1) * RUNS // ROUNDS
            if done in (0, 1, ROUNDS - 1):
                print(f"| {runs:,} | {seen[-1][0]:.0f} | {seen[-1][1]} |")
    return seen[-1][0] - seen[1][0] < MOST_GROWTH_MB and seen[-1][1] == seen[1][1]


if __name__ == "__main__":
    sys.exit(not main())
