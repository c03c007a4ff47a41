"""The stand-in for onnxruntime's SessionOptions."""

from dataclasses import dataclass, field
from enum import IntEnum

from vmx._errors import reading
from vmx._operators import Operator
from vmx._types import PathLike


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
    """The first four fields act as the arguments of `vmx.load` do. The rest only tune onnxruntime, and are accepted."""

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
    _config_entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Compiles an ONNX model for one size of a named dimension."""
        with reading("the dimension", name, "a name"):
            self.dims[name] = size

    def register_custom_ops_library(self, path: PathLike) -> None:
        """Adds a VMX plug-in. A library that was built for onnxruntime is refused when the session is made."""
        self.plugins.append(path)

    def add_session_config_entry(self, key: str, value: str) -> None:
        with reading("the key", key, "a string"):
            self._config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        with reading("the key", key, "one that has been added"):
            return self._config_entries[key]
