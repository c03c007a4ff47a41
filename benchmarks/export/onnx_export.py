"""One call for both of PyTorch's ONNX exporters."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import onnx
import torch

Exporter = Literal["torchscript", "dynamo"]
Axes = Mapping[int, str]


@dataclass(frozen=True)
class Input:
    """An example of a model's input, and the names of its symbolic axes."""

    example: torch.Tensor
    axes: Axes


class Adapter(torch.nn.Module):
    """Gives a model the signature that is wanted in the ONNX file: tensors in, a tuple of tensors out."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


def export(
    module: torch.nn.Module,
    inputs: Mapping[str, Input],
    outputs: Mapping[str, Axes],
    exporter: Exporter = "torchscript",
    opset: int = 17,
) -> onnx.ModelProto:
    examples = tuple(each.example for each in inputs.values())
    common = {"input_names": list(inputs), "output_names": list(outputs), "opset_version": opset}
    module.eval()
    with torch.no_grad():
        if exporter == "dynamo":
            shapes = tuple(dict(each.axes) for each in inputs.values())
            model: onnx.ModelProto = torch.onnx.export(
                module, examples, dynamo=True, dynamic_shapes=(shapes,), verbose=False, **common
            ).model_proto
        else:
            axes = {name: each.axes for name, each in inputs.items()} | dict(outputs)
            file = io.BytesIO()
            torch.onnx.export(module, examples, file, dynamo=False, dynamic_axes=axes, **common)
            model = onnx.load_from_string(file.getvalue())
    drop_annotations(model)
    return model


def drop_annotations(model: onnx.ModelProto) -> None:
    """Removes the exporter's notes, which hold stack traces with the paths of the exporting machine."""
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
