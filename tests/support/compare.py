"""Comparison with ONNX Runtime."""

import numpy as np
import onnxruntime

from support.compiled import compile_model
from support.recording import record


def run_onnxruntime(path, *all_feeds):
    """The outputs for each of the feeds, with graph optimisations off so that each operator means what it says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    return [session.run(None, {name: np.asarray(array) for name, array in feeds.items()}) for feeds in all_feeds]


def assert_same(got, want, rtol=1e-4, atol=1e-5, context=""):
    """Two lists of arrays agree in dtype, shape and values: floats within the tolerance, all else exactly."""
    assert [(each.dtype, each.shape) for each in got] == [(each.dtype, each.shape) for each in want], context
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        where = f"output {index} {context}"
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol, atol, equal_nan=True, err_msg=where)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=where)


def assert_gives(compiled, feeds, want, run_flags=(), rtol=1e-4, atol=1e-5):
    shapes = {name: np.shape(array) for name, array in feeds.items()}
    assert_same(compiled.run(feeds, *run_flags), want, rtol, atol, f"at {shapes}")
    record(compiled, feeds, want, run_flags, rtol, atol)


def assert_matches_onnxruntime(model, *all_feeds, flags=(), run_flags=(), rtol=1e-4, atol=1e-5, kernels=()):
    """Compiles `model` once, checks it on each of the feeds and returns the CompiledModel.

    Each of `kernels`, such as "conv_winograd", must run on some of the feeds.
    """
    assert all_feeds, "give at least one set of inputs"
    compiled = compile_model(model, *flags)
    for feeds, want in zip(all_feeds, run_onnxruntime(compiled.source, *all_feeds), strict=True):
        assert_gives(compiled, feeds, want, run_flags, rtol, atol)
    assert_runs(compiled, kernels, *all_feeds, run_flags=run_flags)
    return compiled


def assert_runs(compiled, kernels, *all_feeds, run_flags=()):
    """Each of the CPU's `kernels` is launched on some of the feeds. The last are tried first."""
    missing = set(kernels) if compiled.device == "cpu" else set()
    if compiled.is_emulated:
        missing = {name.replace("u8s8", "s8s8") for name in missing}  # Arm takes signed bytes on the left
    for feeds in reversed(all_feeds):
        if missing:
            missing -= compiled.kernels_run(feeds, *run_flags)
    assert not missing, f"these kernels did not run: {missing}"


def on_host(tensor):
    return tensor if isinstance(tensor, np.ndarray) else tensor.numpy()
