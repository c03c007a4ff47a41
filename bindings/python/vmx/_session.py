"""The stand-in for onnxruntime's InferenceSession."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vmx import _native
from vmx._errors import UnsupportedError, reading
from vmx._model import RunOptions, load
from vmx._session_options import SessionOptions
from vmx._sizes import parse_bytes
from vmx._types import ModelMetadata, ModelSource, TensorInfo

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"


def get_available_providers() -> list[str]:
    try:
        return [_CUDA, _CPU] if _native.cuda_device_count() else [_CPU]
    except UnsupportedError:
        return [_CPU]


def get_device() -> str:
    return "GPU" if _CUDA in get_available_providers() else "CPU"


def _known_providers(
    providers: Sequence[str | tuple[str, Mapping[str, Any]]], options: Sequence[Mapping[str, Any]]
) -> dict[str, Mapping[str, Any]]:
    known = {}
    for index, provider in enumerate(providers):
        name, own = (
            (provider, options[index] if index < len(options) else {}) if isinstance(provider, str) else provider
        )
        if name in (_CPU, _CUDA):
            known[name] = own
        else:
            warnings.warn(f"VMX has no {str(name).encode('unicode_escape').decode()}", stacklevel=3)
    return known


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
        """Runs on the first of `providers` that can take the model. What only tunes onnxruntime is accepted."""
        options = self._options = sess_options or SessionOptions()
        with reading("sess_options", options, "a vmx.SessionOptions"):
            load_here = functools.partial(
                load,
                path_or_bytes,
                threads=options.intra_op_num_threads,
                dims=options.dims,
                operators=options.operators,
                plugins=options.plugins,
            )
        with reading("providers", providers, "a list of names or of (name, options), with a list as provider_options"):
            wanted = _known_providers(providers or (), provider_options or ())
        self._stream: int | None = None
        if next(iter(wanted), _CPU) == _CUDA:
            cuda = wanted[_CUDA]
            with reading(f"what {_CUDA} is given", cuda, "a dict, with integers for its limit and its stream"):
                device = f"cuda:{cuda.get('device_id', 0)}"
                precision = "fp32" if str(cuda.get("use_tf32")).lower() in ("0", "false") else "tf32"
                limit = cuda.get("gpu_mem_limit", 0)
                limit = parse_bytes("gpu_mem_limit", limit) if isinstance(limit, str) else int(limit)
                stream = int(cuda["user_compute_stream"]) if "user_compute_stream" in cuda else None
            try:
                self._model = load_here(device=device, precision=precision, memory_limit=limit)
            except UnsupportedError as error:
                if _CPU not in wanted:
                    raise
                warnings.warn(f"the session runs on the CPU, because {error}", stacklevel=2)
            else:
                self._stream = stream
                return
        self._model = load_here()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_stream": None}  # a stream's address means nothing in another process

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None. They stay on the GPU if an input lies there."""
        return self._model.run(input_feed, output_names, run_options, stream=self._stream)

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(tensor) for tensor in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(tensor) for tensor in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata

    def get_providers(self) -> list[str]:
        return [_CUDA, _CPU] if self._model.target == "cuda" else [_CPU]

    def get_session_options(self) -> SessionOptions:
        return self._options
