"""python -m benchmarks.gpu.race NETWORK PRECISION [tiny]: times VMX, PyTorch and torch.compile in turns."""

import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu import BUNDLE, runtime
from benchmarks.gpu.networks import LARGE, NETWORKS, Network

ROUNDS = 7
WARM_UP_ROUNDS = 4
"""Both compilers make their CUDA graphs in these."""
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "f16": 1e-2, "bf16": 8e-2}
"""Of the largest output, against PyTorch in full fp32."""

Calls = Sequence[Sequence[Any]]
Step = Callable[[list[Any]], Sequence[Any]]


def compiled_by_vmx(network: Network, precision: str, folder: Path, device: str = "cuda") -> runtime.Context:
    """It leaves model.onnx in the folder."""
    example = tuple(tensor[:2] for tensor in network.workloads[LARGE][0])
    axes = {f"input_{index}": each for index, each in enumerate(network.axes)}
    source, path = folder / "model.onnx", folder / "model.vmx"
    torch.onnx.export(
        network.module, example, source, dynamo=False, input_names=list(axes), dynamic_axes=axes, opset_version=17
    )
    flags = ["--target", "cuda" if device == "cuda" else "native", "--precision", precision]
    subprocess.run([BUNDLE / "bin/vm-compile", source, "-o", path, *flags], check=True)
    return runtime.Context(path, len(network.module(*example)), device)


def play(step: Step, calls: Calls) -> Any:
    """The first output of the last call."""
    outputs: Sequence[Any] = []
    for inputs in calls:
        outputs = step([*inputs, *outputs[1:]] if len(inputs) < len(calls[0]) else list(inputs))
    return outputs[0]


def torch_step(module: Any, precision: str, device: str, uses_graphs: bool = False) -> Step:
    def step(inputs: list[Any]) -> Sequence[Any]:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "fp32"
        with torch.autocast(device, torch.float16 if precision == "f16" else torch.bfloat16, precision.endswith("f16")):
            if not uses_graphs:
                return list(module(*inputs))
            torch.compiler.cudagraph_mark_step_begin()
            first, *cache = module(*inputs)
            return [first, *(part.clone() for part in cache)]  # the next replay of a graph overwrites its outputs

    return step


def seconds_of(step: Step, calls: Calls, wait: Callable[[], object]) -> float:
    start = time.perf_counter()
    play(step, calls)
    wait()
    return time.perf_counter() - start


def main(name: str, precision: str, tiny: bool) -> bool:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    network = NETWORKS[name](tiny)
    with tempfile.TemporaryDirectory() as folder:
        context = compiled_by_vmx(network, precision, Path(folder))
    device, wait = ("cpu", lambda: None) if tiny else ("cuda", torch.cuda.synchronize)
    module = network.module.eval().to(device, memory_format=torch.channels_last)
    optimised = torch.compile(module, dynamic=True, **({"backend": "eager"} if tiny else {"mode": "reduce-overhead"}))
    card = "a rehearsal" if tiny else torch.cuda.get_device_name()

    all_right = True
    for workload, on_host in network.workloads.items():
        calls = [[tensor.to(device) for tensor in inputs] for inputs in on_host]
        engines: dict[str, tuple[Step, Calls]] = {
            "VMX": (context.run, [list(map(runtime.view_of, inputs)) for inputs in calls]),
            "eager": (torch_step(module, precision, device), calls),
            "torch.compile": (torch_step(optimised, precision, device, uses_graphs=True), calls),
        }
        want = play(torch_step(module, "fp32", device), calls).cpu()
        error = float((runtime.fetch(play(*engines["VMX"])) - want).abs().max() / want.abs().max())
        all_right &= error <= TOLERANCES[precision]
        turns = [[seconds_of(*each, wait) for each in engines.values()] for _ in range(WARM_UP_ROUNDS + ROUNDS)]
        rounds = turns[WARM_UP_ROUNDS:]
        ours = 1000 * statistics.median(times[0] for times in rounds) / len(calls)
        eager, compiled = (statistics.median(times[peer] / times[0] for times in rounds) for peer in (1, 2))
        print(
            f"{name}, {workload}, {precision}, on {card}: {ours:.3f} ms a call, {eager:.2f}x eager, "
            f"{compiled:.2f}x torch.compile, error {error:.0e}{'' if error <= TOLERANCES[precision] else ' WRONG'}",
            flush=True,
        )
    return all_right


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # tracing warns of every Python condition on a size
    sys.exit(0 if main(sys.argv[1], sys.argv[2], len(sys.argv) > 3) else 1)
