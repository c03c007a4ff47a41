"""The stand-in for onnxruntime's InferenceSession."""

import dataclasses
import os
import threading
import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vmx import _native, _original
from vmx._binding import IOBinding
from vmx._devices import OrtMemoryInfo
from vmx._errors import InvalidArgumentError, InvalidModelError, OutOfMemoryError, UnsupportedError, reading
from vmx._model import Model, RunOptions
from vmx._options import Options
from vmx._options import path_or_bytes as own_source
from vmx._profile import Profile
from vmx._providers import CPU, CUDA, ProviderOptions, Providers, cuda_settings, known_providers
from vmx._session_options import SessionOptions
from vmx._types import ModelMetadata, ModelSource, TensorInfo
from vmx._values import OrtValue, spelled

_OWN_KEYWORDS = ("precision", "winograd", "weights")
_TUNING_KEYWORDS = ("disabled_optimizers", "enable_fallback", "read_config_from_model")


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, with its type as ONNX spells it: "tensor(float)"."""

    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(tensor: TensorInfo) -> NodeArg:
    held = f"tensor({spelled(tensor.dtype)})"
    held = f"map({tensor.key_dtype},{held})" if tensor.key_dtype else held
    held = f"seq({held})" if tensor.sequence else held
    return NodeArg(tensor.name, f"optional({held})" if tensor.optional else held, list(tensor.declared_shape))


class InferenceSession:
    """Runs a .vmx or an ONNX model, from a path or bytes. Many threads may share it, and it pickles."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **keywords: Any,
    ) -> None:
        """Runs on the first of `providers` that can take the model.

        The keywords `precision`, `winograd` and `weights` are those of `vmx.load`.
        """
        if unknown := [name for name in keywords if name not in _OWN_KEYWORDS + _TUNING_KEYWORDS]:
            warnings.warn(f"InferenceSession has no use for the keyword {', '.join(unknown)}", stacklevel=2)
        self._source = own_source(path_or_bytes)
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._model_bytes = self._source if isinstance(self._source, bytes) else None
        options = self._sess_options = sess_options or SessionOptions()
        with reading("sess_options", options, "a vmx.SessionOptions"):
            self._settings = options._for_model()
        self._overrides = {name: keywords[name] for name in _OWN_KEYWORDS if name in keywords}
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self.set_providers(providers or options._providers, provider_options)
        if options.optimized_model_filepath:
            _original.write_optimized(self._source, options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again."""
        wanted = known_providers(providers, provider_options)
        try:
            self._model, self._stream = self._load(wanted)
        except (UnsupportedError, InvalidModelError) as refusal:
            self._model = _original.take_over(self._source, self._sess_options, wanted, refusal)
            self._stream = None
        self._providers = [CUDA, CPU] if self._is_on_cuda() else [CPU]
        self._provider_options = {
            name: {key: str(value) for key, value in wanted.get(name, {}).items()} for name in self._providers
        }
        if self._is_on_cuda():
            self._provider_options[CUDA].setdefault("device_id", "0")
        listed = self._model.inputs, self._model.outputs, self._model.initializers
        self._inputs_meta, self._outputs_meta, self._overridable_initializers = (
            [
                _node_arg(each) if isinstance(each, TensorInfo) else NodeArg(each.name, each.type, each.shape)
                for each in values
            ]
            for values in listed
        )

    def _load(self, wanted: dict[str, Mapping[str, Any]]) -> "tuple[Model | _original.Fallback, int | None]":
        def with_settings(settings: dict[str, Any]) -> Options:
            return dataclasses.replace(self._settings, **settings | self._overrides)

        if next(iter(wanted), CPU) == CUDA:
            settings, stream = cuda_settings(wanted[CUDA])
            try:
                return Model(self._source, with_settings(settings)), stream
            except (UnsupportedError, OutOfMemoryError) as error:
                if CPU not in wanted:
                    raise
                warnings.warn(f"the session runs on the CPU, because {error}", stacklevel=4)
        return Model(self._source, with_settings({})), None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {
            "_stream": None,
            "_profile": None,
        }  # a stream's address means nothing in another process

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all for None. They stay on the GPU if a plain input lies there."""
        if self._profile is None and len(self._providers) == 1:
            return self._model.run(input_feed, output_names, run_options)
        has_values = isinstance(input_feed, Mapping) and any(isinstance(each, OrtValue) for each in input_feed.values())
        return self._run(output_names, input_feed, run_options, False if has_values else None)

    def _run(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        run_options: RunOptions | None,
        stays: bool | Collection[str] | None,
    ) -> list[Any]:
        profile, start = self._profile, time.time_ns()
        launches: list[_native.Launch] = []
        results = self._model.run(
            feeds, names, run_options, stream=self._stream, keep_on_device=stays, profile=launches if profile else None
        )
        if profile:
            profile.add_run(start, launches, self._providers[0])
        return results

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which calls `callback` with the outputs, `user_data` and an error message, if any."""
        with reading("input_feed", input_feed, "a dict"):
            feeds = dict(input_feed)

        def work() -> None:
            results: list[Any] = []
            try:
                results, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                message = str(error) or type(error).__name__
            callback(results, user_data, message)

        threading.Thread(target=work, name="vmx-run").start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(each) for each in self._run(output_names, input_dict_ort_values, run_options, False)]

    def run_with_ortvaluevector(self, *arguments: object) -> None:
        raise UnsupportedError("VMX has no OrtValueVector; use run_with_ort_values")

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not isinstance(iobinding, IOBinding):
            raise InvalidArgumentError(f"the binding must come from io_binding(), and is {type(iobinding).__name__}")
        iobinding._run(self, run_options)

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    def end_profiling(self) -> str:
        """Writes the trace of the runs so far and returns its path, or "" if profiling is off."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_ns if self._profile else 0

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [self._memory_info()] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [self._memory_info()] * len(self._outputs_meta)

    def get_input_epdevices(self) -> list[None]:
        return [None] * len(self._inputs_meta)

    def get_provider_graph_assignment_info(self) -> None:
        raise UnsupportedError("VMX runs the whole model on one device; vmx.explain lists its kernels")

    def get_tuning_results(self) -> list[Any]:
        return []

    def _only_tunes(self, *arguments: object, **keywords: object) -> None:
        """Accepted. It only tunes onnxruntime."""

    disable_fallback = enable_fallback = release_captured_graph = set_ep_dynamic_options = set_tuning_results = (
        _only_tunes
    )

    def _is_on_cuda(self) -> bool:
        return self._model.target == "cuda"

    def _memory_info(self) -> OrtMemoryInfo:
        if self._is_on_cuda():
            return OrtMemoryInfo("Cuda", device_id=int(self._provider_options[CUDA]["device_id"]))
        return OrtMemoryInfo("Cpu")
