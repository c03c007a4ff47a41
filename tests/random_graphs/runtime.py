"""ONNX Runtime, with its optimisations off."""

import onnxruntime


class RefusedError(Exception):
    """ONNX Runtime does not load the model, or does not run it on these inputs."""


def run_all(model, all_feeds):
    """The outputs for each of the feeds."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=False)
        return [session.run(None, feeds) for feeds in all_feeds]
    except Exception as error:  # its errors have no common base
        raise RefusedError(str(error)) from error
