"""onnxruntime's functions and plain types that concern the whole process."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any, NoReturn

from vmx import _native
from vmx._errors import InvalidArgumentError, UnsupportedError
from vmx._providers import get_available_providers

ONNXRUNTIME_VERSION = "1.32.0"
"""The release whose API VMX follows."""

cuda_version = ""
package_name = "onnxruntime"
version = ONNXRUNTIME_VERSION


@dataclass
class Defaults:
    """For sessions that are made later."""

    seed: int | None = None
    threads: int = 0


defaults = Defaults()


def set_seed(seed: int) -> None:
    defaults.seed = seed


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """For sessions without `use_per_session_threads`."""
    defaults.threads = intra_op_num_threads


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the logger `vmx`, from 0 for debugging to 4 for fatal errors."""
    import logging

    if severity not in range(5):
        raise InvalidArgumentError(f"the severity is {severity!r}, but must be 0 to 4")
    logging.getLogger("vmx").setLevel(logging.DEBUG * (1 + severity))


def set_default_logger_callback(
    callback: Callable[[int, str, str, str, str], object] | None, severity: int = 2
) -> None:
    """Calls it with the severity, category, logger, place and text of each record of the logger `vmx`."""
    import logging

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if callback:
                place = f"{record.filename}:{record.lineno}"
                callback(record.levelno // logging.DEBUG - 1, "vmx", "Default", place, record.getMessage())

    set_default_logger_severity(severity)
    logger = logging.getLogger("vmx")
    logger.handlers = [each for each in logger.handlers if each.name != "callback"]
    if callback:
        logger.addHandler(Handler())
        logger.handlers[-1].name = "callback"


def get_version_string() -> str:
    return ONNXRUNTIME_VERSION


def get_build_info() -> str:
    return f"VMX {_native.version}, with the API of onnxruntime {ONNXRUNTIME_VERSION}"


def print_debug_info() -> None:
    print(f"{get_build_info()}\nproviders: {', '.join(get_available_providers())}")


def has_collective_ops() -> bool:
    return False


def get_ep_devices() -> list[Any]:
    """Those of plug-in providers, which VMX lacks."""
    return []


def _only_tunes(*arguments: object, **keywords: object) -> None:
    """Accepted. It only tunes onnxruntime."""


create_and_register_allocator = create_and_register_allocator_v2 = _only_tunes
disable_telemetry_events = enable_telemetry_events = _only_tunes
preload_dlls = set_default_logger_verbosity = _only_tunes


def register_execution_provider_library(*arguments: object) -> NoReturn:
    raise UnsupportedError("VMX has no plug-in providers")


unregister_execution_provider_library = register_execution_provider_library


class OrtArenaCfg:
    """Accepted. It only tunes onnxruntime."""

    def __init__(self, *arguments: object) -> None:
        pass


OrtExecutionProviderDevicePolicy = IntEnum(
    "OrtExecutionProviderDevicePolicy",
    "DEFAULT PREFER_CPU PREFER_NPU PREFER_GPU MAX_PERFORMANCE MAX_EFFICIENCY MIN_OVERALL_POWER",
    start=0,
)
OrtHardwareDeviceType = IntEnum("OrtHardwareDeviceType", "CPU GPU NPU", start=0)
OrtCompileApiFlags = IntFlag(
    "OrtCompileApiFlags", {"NONE": 0, "ERROR_IF_NO_NODES_COMPILED": 1, "ERROR_IF_OUTPUT_FILE_EXISTS": 2}
)
OrtSparseFormat = IntEnum(
    "OrtSparseFormat",
    {"ORT_SPARSE_UNDEFINED": 0, "ORT_SPARSE_COO": 1, "ORT_SPARSE_CSRC": 2, "ORT_SPARSE_BLOCK_SPARSE": 4},
)


class _Lacking(type):
    """Of a class that programs may import and name in annotations, but not use."""

    def __call__(cls, *arguments: object, **keywords: object) -> NoReturn:
        raise UnsupportedError(f"VMX has no {cls.__name__}")

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls


LACKING = {
    name: _Lacking(name, (), {})
    for name in (
        *("AdapterFormat", "LoraAdapter", "ModelCompiler", "SparseTensor", "OrtSyncStream", "OrtHardwareDevice"),
        *("ModelPackage", "ModelPackageComponentContext", "ModelPackageContext", "ModelPackageOptions"),
        *("ModelPackageWriteMode", "OrtEpAssignedNode", "OrtEpAssignedSubgraph", "OrtEpContextData"),
        *("OrtEpContextDataBuffer", "OrtEpDevice", "OrtExternalInitializerInfo"),
    )
}
