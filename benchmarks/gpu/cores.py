"""python -m benchmarks.gpu.cores [tiny]: times VMX on the CPU, from one core to all, beside any ONNX Runtime."""

import importlib.util
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch

from benchmarks.gpu import runtime
from benchmarks.gpu.networks import CHANGING, NETWORKS
from benchmarks.gpu.race import Calls, Step, compiled_by_vmx, play, seconds_of

ROUNDS, CALLS = 3, 4
PAUSE_SECONDS = 0.1
"""In which the other engine's threads stop spinning."""


def onnxruntime_step(source: Path, threads: int) -> Step:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, {f"input_{index}": each.numpy() for index, each in enumerate(inputs)})


def seconds_after_pause(step: Step, calls: Calls) -> float:
    time.sleep(PAUSE_SECONDS)
    return seconds_of(step, calls, lambda: None)


def race(name: str, tiny: bool, folder: Path) -> None:
    network = NETWORKS[name](tiny)
    context = compiled_by_vmx(network, "fp32", folder, "cpu")
    calls = network.workloads[CHANGING][:CALLS]
    cores = len(os.sched_getaffinity(0))
    for threads in sorted({min(1 << power, cores) for power in range(cores.bit_length() + 1)}):
        context.set_threads(threads)
        engines: list[tuple[Step, Calls]] = [(context.run, [list(map(runtime.view_of, inputs)) for inputs in calls])]
        if importlib.util.find_spec("onnxruntime"):
            engines.append((onnxruntime_step(folder / "model.onnx", threads), calls))
        for engine in engines:
            play(*engine)
        rounds = [[seconds_after_pause(*engine) for engine in engines] for _ in range(ROUNDS)]
        ours = 1000 * statistics.median(times[0] for times in rounds) / len(calls)
        ratio = statistics.median(times[-1] / times[0] for times in rounds)
        beside = f", {ratio:.2f}x ONNX Runtime" if len(engines) > 1 else ""
        print(f"{name}, {CHANGING}, fp32, {threads} of {cores} cores: {ours:.2f} ms a call{beside}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # tracing warns of every Python condition on a size
    torch.set_grad_enabled(False)
    for model in ("bert", "resnet"):
        with tempfile.TemporaryDirectory() as scratch:
            race(model, len(sys.argv) > 1, Path(scratch))
