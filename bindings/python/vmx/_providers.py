"""onnxruntime's execution providers, of which VMX has two."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from vmx import _native
from vmx._errors import InvalidArgumentError, reading
from vmx._model import limit_in_bytes

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if _native.cuda_is_available() else [CPU]


def get_device() -> str:
    return "GPU" if _native.cuda_is_available() else "CPU"


def known_providers(providers: Providers | None, options: ProviderOptions | None) -> dict[str, Mapping[str, Any]]:
    """With their options, in the order of preference."""
    known = {}
    with reading("providers", providers, "a list of names or of (name, options), with a list as provider_options"):
        options = options or ()
        for index, provider in enumerate([providers] if isinstance(providers, str) else providers or ()):
            name, own = (
                (provider, options[index] if index < len(options) else {}) if isinstance(provider, str) else provider
            )
            if name in (CPU, CUDA):
                known[name] = own
            else:
                warnings.warn(f"VMX has no {str(name).encode('unicode_escape').decode()}", stacklevel=4)
    return known


def cuda_settings(given: Mapping[str, Any]) -> tuple[dict[str, Any], int | None]:
    """The options of a model, and the stream of its runs. The provider's other options only tune onnxruntime."""
    with reading(f"what {CUDA} is given", given, "a dict, with integers for its limit and its stream"):
        settings: dict[str, Any] = {"device": f"cuda:{given.get('device_id', 0)}"}
        if "use_tf32" in given:
            settings["precision"] = "tf32" if is_on("use_tf32", given["use_tf32"]) else "fp32"
        if "gpu_mem_limit" in given:
            limit = given["gpu_mem_limit"]
            settings["memory_limit"] = limit_in_bytes("gpu_mem_limit", limit if isinstance(limit, str) else int(limit))
        return settings, int(given["user_compute_stream"]) if "user_compute_stream" in given else None


def is_on(subject: str, switch: object) -> bool:
    """Reads a switch as onnxruntime's string options spell it."""
    word = str(switch).lower()
    if word not in ("0", "1", "false", "true"):
        raise InvalidArgumentError(f"{subject} is {switch!r}, but must be 0 or 1")
    return word in ("1", "true")
