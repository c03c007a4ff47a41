"""The stand-in for onnxruntime's InferenceSession."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vmx._model import RunOptions, load
from vmx._session_options import SessionOptions
from vmx._types import Array, ModelMetadata, ModelSource, TensorInfo

_CPU = "CPUExecutionProvider"


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, with its type as ONNX spells it: "tensor(float)"."""

    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(tensor: TensorInfo) -> NodeArg:
    spellings = {"float32": "float", "float64": "double", "float8_e8m0fnu": "float8e8m0"}
    spellings |= {"float4_e2m1fn": "float4e2m1", "float6_e2m3fn": "float6e2m3", "float6_e3m2fn": "float6e3m2"}
    element = spellings.get(tensor.dtype, tensor.dtype.replace("_", ""))
    held = f"seq(tensor({element}))" if tensor.sequence else f"tensor({element})"
    spelled = f"optional({held})" if tensor.optional else held
    return NodeArg(tensor.name, spelled, [] if tensor.dynamic_rank else list(tensor.shape))


class InferenceSession:
    """Runs a .vmx or an ONNX model, from a path or bytes. Many threads may share it, and it pickles."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **tuning: Any,
    ) -> None:
        """`provider_options` and further keywords only tune onnxruntime, and are accepted."""
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != _CPU:
                warnings.warn(f"VMX has no {name}; the session runs on the CPU", stacklevel=2)
        options = self._options = sess_options or SessionOptions()
        self._model = load(
            path_or_bytes,
            threads=options.intra_op_num_threads,
            dims=options.dims,
            operators=options.operators,
            plugins=options.plugins,
        )

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Array]:
        """Returns the named outputs, or all of them for None."""
        return self._model.run(input_feed, output_names, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(tensor) for tensor in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(tensor) for tensor in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_session_options(self) -> SessionOptions:
        return self._options
