"""The runtimes that are compared. Each is imported only in the process that runs it."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.catalogue.model import Model
from benchmarks.compare import tools

VMX, BASELINE, CONTROL, OPENVINO = ("vmx", "onnxruntime", "control", "openvino")
OPTIMISED, FIXED = ("optimised", "fixed")
"""ONNX Runtime after its transformer optimiser, and VMX compiled for each shape."""
ROUNDED, OPENVINO_DEFAULT = ROUNDING_ENGINES = ("vmx-bf16", "openvino-default")
USUAL_ENGINES = (VMX, BASELINE, OPTIMISED, CONTROL, OPENVINO)
ENGINES = (*USUAL_ENGINES, *ROUNDING_ENGINES, FIXED)
LIBRARIES = {CONTROL: BASELINE, OPTIMISED: BASELINE, FIXED: VMX, ROUNDED: VMX, OPENVINO_DEFAULT: OPENVINO}

Run = Callable[[dict[str, Any]], Sequence[Any]]


def import_library(engine: str) -> ModuleType:
    name = LIBRARIES.get(engine, engine)
    if name == OPENVINO:
        # OpenVINO reports each import over the network, unless its telemetry package cannot be imported.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return import_module(name)


def optimise(model: Model, path: Path) -> None:
    """The optimiser's own first step, which folds constants, would need PyTorch."""
    library = import_library(BASELINE)
    options = library.SessionOptions()
    options.graph_optimization_level = library.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    library.InferenceSession(model.path(), options)
    optimiser = import_module("onnxruntime.transformers.optimizer")
    optimiser.optimize_model(str(path), *model.transformer or (), opt_level=0).save_model_to_file(str(path))


def prepare(engine: str, model: Model, folder: Path) -> Path:
    """The file that the engine loads."""
    path = folder / engine
    if engine in (VMX, ROUNDED):
        tools.compile_model(model.path(), path, "--precision", "bf16" if engine == ROUNDED else "fp32")
    elif engine == OPTIMISED:
        optimise(model, path)
    else:
        return model.path()
    return path


def load(engine: str, path: Path, threads: int) -> Run:
    library = import_library(engine)
    if engine == FIXED:
        return load_fixed(path, threads)
    if library.__name__ == OPENVINO:
        config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        if engine == OPENVINO:
            config |= {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
        request = library.Core().compile_model(path, "CPU", config).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = library.InferenceSession(str(path), options)
    return lambda feeds: session.run(None, feeds)


def load_fixed(path: Path, threads: int) -> Run:
    """VMX, compiled anew with every size fixed whenever the shapes change."""
    runs: dict[tuple[str, ...], Run] = {}

    def run(feeds: dict[str, Any]) -> Sequence[Any]:
        flags = tuple(f"--shape={name}={','.join(map(str, array.shape))}" for name, array in feeds.items())
        if flags not in runs:
            with tempfile.TemporaryDirectory() as folder:
                tools.compile_model(path, executable := Path(folder, "model.vmx"), *flags)
                runs.clear()
                runs[flags] = load(VMX, executable, threads)
        return runs[flags](feeds)

    return run
