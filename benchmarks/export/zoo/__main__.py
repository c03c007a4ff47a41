"""python -m benchmarks.export.zoo FOLDER EXPORTER [NAME...]: writes each model that FOLDER lacks, with its inputs."""

import sys
import warnings
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch
import transformers

from benchmarks.export.onnx_export import Adapter, Exporter, export
from benchmarks.export.zoo import generative, sequences, sparse, vision
from benchmarks.export.zoo.architecture import Architecture

ZOO = vision.ZOO | generative.ZOO | sequences.ZOO | sparse.ZOO


def calibrate(architecture: Architecture) -> None:
    """Gives batch norms the statistics of their inputs. Without them, the values of a deep network vanish."""
    architecture.model.eval()
    for module in architecture.model.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.register_forward_pre_hook(take_scale_once)
    with torch.no_grad():
        architecture.call(architecture.model, *(each.example for each in architecture.inputs.values()))
    for module in architecture.model.modules():
        module._forward_pre_hooks = {k: v for k, v in module._forward_pre_hooks.items() if v is not take_scale_once}


def take_scale_once(norm: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
    norm.running_var.fill_(inputs[0].square().mean())


def write(name: str, exporter: Exporter, path: Path) -> None:
    torch.manual_seed(0)
    architecture = ZOO[name]()
    calibrate(architecture)
    model = export(Adapter(architecture.model, architecture.call), architecture.inputs, {"y": {}}, exporter, opset=18)
    np.savez(path.with_suffix(".npz"), **{key: each.example.numpy() for key, each in architecture.inputs.items()})
    onnx.save(model, path)


def main() -> None:
    folder, exporter, *names = sys.argv[1:]
    warnings.simplefilter("ignore")  # tracing warns of every Python condition on a size
    transformers.logging.set_verbosity_error()
    for name in names or ZOO:
        path = Path(folder, f"{name}.{exporter}.onnx")
        if path.exists() or path.with_suffix(".refused").exists():
            continue
        print(f"Exporting {path.name}", file=sys.stderr)
        try:
            write(name, cast(Exporter, exporter), path)
        except (RuntimeError, torch.onnx.OnnxExporterError) as error:
            path.with_suffix(".refused").write_text(str(error))


main()
