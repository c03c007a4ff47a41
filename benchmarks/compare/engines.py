"""The runtimes that are compared. Each is imported only in the process that runs it."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

VMX, BASELINE, CONTROL, OPENVINO = USUAL_ENGINES = ("vmx", "onnxruntime", "control", "openvino")
FIXED, TVM, IREE = OPTIONAL_ENGINES = ("fixed", "tvm", "iree")
ENGINES = USUAL_ENGINES + OPTIONAL_ENGINES
LIBRARIES = {CONTROL: BASELINE, FIXED: VMX, IREE: "iree.runtime"}

Run = Callable[[dict[str, Any]], Sequence[Any]]


def import_library(engine: str) -> ModuleType:
    if engine == OPENVINO:
        # OpenVINO reports each import over the network, unless its telemetry package cannot be imported.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return import_module(LIBRARIES.get(engine, engine))


def load(engine: str, path: Path, threads: int) -> Run:
    library = import_library(engine)
    if engine in OPTIONAL_ENGINES:
        run: Run = getattr(import_module("benchmarks.compare.compilers"), f"load_{engine}")(path, threads)
        return run
    if engine == OPENVINO:
        config = {
            "INFERENCE_PRECISION_HINT": "f32",
            "KV_CACHE_PRECISION": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
        }
        request = library.Core().compile_model(path, "CPU", config).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = library.InferenceSession(str(path), options)
    return lambda feeds: session.run(None, feeds)
