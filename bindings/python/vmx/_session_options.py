"""The stand-in for onnxruntime's SessionOptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from vmx import _runtime
from vmx._errors import CancelledError, UnsupportedError, reading
from vmx._operators import Operator
from vmx._options import Options, absolute_paths, as_path, own_dims, own_operators
from vmx._providers import is_on
from vmx._types import Array, PathLike
from vmx._values import OrtValue

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """The first four fields and the last three are arguments of `vmx.load`. Most others only tune onnxruntime."""

    intra_op_num_threads: int = 0
    dims: dict[str, int | tuple[int, int]] = field(default_factory=dict)
    operators: list[Operator] = field(default_factory=list)
    plugins: list[PathLike] = field(default_factory=list)

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    optimized_model_filepath: PathLike = ""

    precision: str | None = None
    winograd: bool | None = None
    weights: str | None = None

    _config_entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _providers: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list, init=False, repr=False)
    _is_load_cancelled: bool = field(default=False, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Compiles an ONNX model for one size of a named dimension, if it has that."""
        with reading("the dimension", name, "a name"):
            self.dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Accepted; the model takes that size as it takes any other."""

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Compiles the model with this value in place of its own."""
        with reading("the initializer", value, "an OrtValue, with a string as its name"):
            self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        with reading("the initializers", names, "two lists of one length"):
            pairs = list(zip(names, values, strict=True))
        for name, value in pairs:
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(self, *files: object) -> None:
        raise UnsupportedError(
            f"VMX reads external data from files; name their folder in the config entry {_DATA_FOLDER!r}"
        )

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers.append((name, options))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_provider_for_devices(self, devices: object, options: object) -> None:
        raise UnsupportedError("VMX has no plug-in providers; name the CPU's or CUDA's")

    def set_provider_selection_policy(self, policy: object) -> None:
        """Accepted; without `providers`, a session runs on the CPU."""

    def set_provider_selection_policy_delegate(self, delegate: object) -> None:
        raise UnsupportedError("VMX has no plug-in providers to select among; name the CPU's or CUDA's")

    def set_ep_context_data_read_func(self, *arguments: object) -> None:
        """Accepted; a model with an EPContext node is refused."""

    def clear_ep_context_data_read_func(self) -> None:
        """Accepted."""

    def set_load_cancellation_flag(self, value: bool) -> None:
        """Makes later sessions fail before they load."""
        self._is_load_cancelled = value

    def register_custom_ops_library(self, path: PathLike) -> None:
        """Adds a VMX plug-in. A library that was built for onnxruntime is refused when the session is made."""
        self.plugins.append(path)

    def add_session_config_entry(self, key: str, value: str) -> None:
        with reading("the key", key, "a string"):
            self._config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        with reading("the key", key, "one that has been added"):
            return self._config_entries[key]

    def _for_model(self) -> Options:
        entries = self._config_entries
        if self._is_load_cancelled:
            raise CancelledError("loading was cancelled")
        if entries.get("ep.context_enable") == "1":
            raise UnsupportedError("VMX writes no EPContext models; use vmx.compile")
        known = ("vmx.precision", "vmx.winograd", "vmx.weights")
        if unknown := [key for key in entries if str(key).startswith("vmx.") and key not in known]:
            raise UnsupportedError(f"there is no config entry {unknown[0]!r}; VMX's are {', '.join(known)}")
        threads = (
            self.intra_op_num_threads
            if self.use_per_session_threads
            else _runtime.defaults.threads or self.intra_op_num_threads
        )
        return Options(
            own_dims(self.dims),
            operators=own_operators(self.operators),
            plugins=absolute_paths("plugins", self.plugins),
            precision=entries.get("vmx.precision", self.precision),
            winograd=is_on("vmx.winograd", entries["vmx.winograd"]) if "vmx.winograd" in entries else self.winograd,
            weights=entries.get("vmx.weights", self.weights),
            threads=0 if threads == -1 else threads,
            seed=_runtime.defaults.seed,
            dims_may_be_absent=True,
            initializers=dict(self._initializers),
            data_folder=as_path(entries[_DATA_FOLDER]).absolute() if _DATA_FOLDER in entries else None,
        )
