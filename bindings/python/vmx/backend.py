"""ONNX's backend interface, as `onnx.backend.test.BackendTest` takes it. It needs the package onnx."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from vmx._errors import UnsupportedError, reading
from vmx._model import Model, load
from vmx._providers import get_device


class BackendRep(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list or a lone array. The outputs can be indexed by position or by name."""
        results = self.model.run(inputs if isinstance(inputs, Mapping | list | tuple) else [inputs])
        return base.namedtupledict("Outputs", [output.name for output in self.model.outputs])(*results)


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        with reading("device", device, "CPU, CUDA or CUDA:N"):
            kind = device.partition(":")[0]
        return kind == "CPU" or (kind == "CUDA" and get_device() == "GPU")

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Compiles the model. Keywords are those of `vmx.load`, or tolerances from ONNX's test runner."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"VMX cannot run on {device!r} here; use CPU")
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return BackendRep(load(model, device=device.lower() if device.startswith("CUDA") else "cpu", **options))

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node at `opset_version`, or else the newest. Output types are inferred."""
        with reading("node", node, "an onnx.NodeProto"):
            names = list(filter(None, node.input))
            outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        with reading("inputs", inputs, f"an array of one of ONNX's types for each of {names}"):
            given = inputs.items() if isinstance(inputs, Mapping) else zip(names, inputs, strict=True)
            arrays = {name: np.asarray(value) for name, value in given}
            declared = [
                onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ]
        version = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        with reading("opset_version", version, "an integer"):
            opsets = [onnx.helper.make_opsetid(*opset) for opset in {node.domain: 1, "": version}.items()]
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, outputs), opset_imports=opsets)
        return cls.run_model(model, arrays, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
