"""What a model should give, and the least work it takes, both from ONNX Runtime with its optimisations off."""

import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.catalogue.model import Array, Feeds


@dataclass(frozen=True)
class Reference:
    outputs: list[Array]
    flops: int
    """Two for each multiply-add of the matmuls, convolutions and recurrent cells."""
    bytes_read: int
    """The inputs and the weights, but for tables that are only indexed."""


def relative_error(got: Sequence[Array], want: Sequence[Array]) -> float:
    """The largest difference in any output, over that output's largest magnitude.

    It is infinite where types, shapes or integers differ, or a number is not finite in one of the two.
    """
    if [(each.dtype, each.shape) for each in got] != [(each.dtype, each.shape) for each in want]:
        return math.inf
    worst = 0.0
    for ours, theirs in zip(got, want, strict=True):
        if np.array_equal(ours, theirs):
            continue
        if theirs.dtype.kind != "f" or not (np.isfinite(ours).all() and np.isfinite(theirs).all() and theirs.any()):
            return math.inf
        worst = max(worst, float(np.abs(ours - theirs).max() / np.abs(theirs).max()))
    return worst


def mean_error(got: Sequence[Array], want: Sequence[Array]) -> float:
    """The root mean square of the first output's differences, over that of the output."""
    if got[0].shape != want[0].shape:
        return math.inf
    return float(np.linalg.norm(got[0] - want[0]) / np.linalg.norm(want[0]))


def node_flops(node: dict[str, Any]) -> int:
    inputs, outputs = (
        [shape for tensor in node[side] for shape in tensor.values()]
        for side in ("input_type_shape", "output_type_shape")
    )
    match node["op_name"]:
        case "MatMul":
            products = math.prod(outputs[0]) * inputs[0][-1]
        case "Gemm":
            products = math.prod(inputs[0]) * outputs[0][1]
        case "Conv":
            products = math.prod(outputs[0]) * math.prod(inputs[1][1:])
        case "ConvTranspose":
            products = math.prod(inputs[0]) * math.prod(inputs[1][1:])
        case "LSTM" | "GRU" | "RNN":
            products = math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
        case _:
            products = 0
    return 2 * int(products)


def nodes_of_each_run(profile: Path) -> Iterator[list[dict[str, Any]]]:
    nodes = []
    for event in json.loads(profile.read_text()):
        if event["name"].endswith("_kernel_time"):
            nodes.append(event["args"])
        elif event["name"] == "model_run":
            yield nodes
            nodes = []


def run_reference(path: Path, all_feeds: Sequence[Feeds]) -> list[Reference]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.enable_profiling = True
    options.add_session_config_entry("session.disable_prepacking", "1")  # the profile leaves packed weights out
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(path, options)
        all_outputs = [session.run(None, feeds) for feeds in all_feeds]
        runs = list(nodes_of_each_run(Path(session.end_profiling())))
    references = []
    for feeds, outputs, nodes in zip(all_feeds, all_outputs, runs, strict=True):
        weights = sum(int(node["parameter_size"]) for node in nodes if node["op_name"] not in ("Gather", "Identity"))
        inputs = sum(array.nbytes for array in feeds.values())
        references.append(Reference(outputs, sum(map(node_flops, nodes)), weights + inputs))
    return references
