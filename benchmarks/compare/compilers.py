"""The optional engines, each of which compiles a model as it loads it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from benchmarks.compare import engines, tools


def input_names(model: onnx.ModelProto) -> list[str]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [each.name for each in model.graph.input if each.name not in weights]


def load_fixed(path: Path, threads: int) -> engines.Run:
    """VMX, compiled anew with every size fixed whenever the shapes change."""
    runs: dict[tuple[tuple[int, ...], ...], engines.Run] = {}

    def run(feeds: dict[str, Any]) -> Sequence[Any]:
        shapes = tuple(array.shape for array in feeds.values())
        if shapes not in runs:
            model = onnx.load(path)
            for each in (each for each in model.graph.input if each.name in feeds):
                for dim, size in zip(each.type.tensor_type.shape.dim, feeds[each.name].shape, strict=True):
                    dim.dim_value = size
            with tempfile.TemporaryDirectory() as folder:
                onnx.save(model, source := Path(folder, "model.onnx"))
                tools.compile_model(source, source.with_suffix(".vmx"))
                runs.clear()
                runs[shapes] = engines.load(engines.VMX, source.with_suffix(".vmx"), threads)
        return runs[shapes](feeds)

    return run


def load_tvm(path: Path, threads: int) -> engines.Run:
    """Relax's ONNX importer and its default pipeline for this CPU, without tuning."""
    os.environ["TVM_NUM_THREADS"] = str(threads)
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    model = onnx.load(path)
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu(), "num-cores": threads})
    module = relax.transform.DecomposeOpsForInference()(from_onnx(model))
    function = relax.VirtualMachine(
        tvm.compile(module, target, relax_pipeline=relax.get_default_pipeline(target)), tvm.cpu()
    )["main"]
    names = input_names(model)

    def run(feeds: dict[str, Any]) -> Sequence[Any]:
        outputs = function(*(tvm.runtime.tensor(feeds[name]) for name in names))
        return [each.numpy() for each in ([outputs] if hasattr(outputs, "numpy") else outputs)]

    return run


def load_iree(path: Path, threads: int) -> engines.Run:
    """iree-import-onnx at opset 17, and iree-compile's llvm-cpu back end for this CPU at O3."""
    import iree.compiler
    import iree.runtime

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.mlir")
        importer = [
            sys.executable,
            "-m",
            "iree.compiler.tools.import_onnx",
            str(path),
            "--opset-version",
            "17",
            "-o",
            str(source),
        ]
        if (done := subprocess.run(importer, capture_output=True, text=True)).returncode:
            raise RuntimeError(done.stderr[-400:])
        flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"]
        flags.append("--iree-llvmcpu-stack-allocation-limit=1048576")  # MiniLM's norms exceed the default
        compiled = iree.compiler.compile_file(str(source), target_backends=["llvm-cpu"], extra_args=flags)
    iree.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    module = iree.runtime.load_vm_flatbuffer(compiled, driver="local-task")
    function, names = module[module.vm_module.function_names[0].removesuffix("$async")], input_names(onnx.load(path))

    def run(feeds: dict[str, Any]) -> Sequence[Any]:
        outputs = function(*(feeds[name] for name in names))
        return [each.to_host() for each in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run
