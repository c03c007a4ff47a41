"""The time from opening a model to its first result, in a new process, beside ONNX Runtime's.

Usage: python -m benchmarks.start MODEL...
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.catalogue import MODELS

TURNS = 7
SCRIPT = """
import sys, time, numpy
feeds, engine = dict(numpy.load(sys.argv[3])), __import__(sys.argv[1])
start = time.perf_counter()
engine.InferenceSession(sys.argv[2]).run(None, feeds)
print(time.perf_counter() - start)
"""


def milliseconds(engine: str, model: Path, folder: str) -> float:
    variables = os.environ | {"VMX_CACHE_DIR": folder, "VMX_CACHE_BYTES": "8G", "ORT_DISABLE_TELEMETRY": "1"}
    command = sys.executable, "-c", SCRIPT, engine, str(model), f"{folder}/feeds.npz"
    return 1e3 * float(subprocess.check_output(command, env=variables))


def main() -> None:
    print("| model | first start, ms | later starts, ms | ONNX Runtime, ms |\n|---|--:|--:|--:|")
    for name in sys.argv[1:]:
        model = MODELS[name]
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "feeds.npz"), allow_pickle=False, **model.inputs(model.first_shape))
            first = milliseconds("vmx", model.path(), folder)
            turns = [
                [milliseconds(engine, model.path(), folder) for engine in ("vmx", "onnxruntime")] for _ in range(TURNS)
            ]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        print(f"| {name} | {first:.0f} | {ours:.1f} | {theirs:.1f} |")


if __name__ == "__main__":
    main()
