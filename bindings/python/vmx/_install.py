"""Puts VMX in the place of the package onnxruntime."""

import importlib.machinery
import importlib.metadata
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import vmx
from vmx import _onnxruntime, _original
from vmx._errors import ONNXRUNTIME_ERRORS
from vmx._runtime import LACKING, ONNXRUNTIME_VERSION

_CORE = ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection")


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        metadata = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {ONNXRUNTIME_VERSION}\n"
        return {"METADATA": metadata, "top_level.txt": "onnxruntime\n"}.get(filename)

    def locate_file(self, path: "str | os.PathLike[str]") -> Any:
        return Path(vmx.__file__).parent / path


class _DistributionFinder(importlib.metadata.DistributionFinder):
    """Libraries ask importlib.metadata whether onnxruntime is there, and in which version."""

    def find_spec(self, *arguments: object, **keywords: object) -> None:
        return None

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterator[_Distribution]:
        if context is None or context.name in (None, "onnxruntime"):
            yield _Distribution()


def _stand_in(name: str, names: dict[str, Any], folders: list[str] | None) -> ModuleType:
    """A package with `folders`, in which the real one's other modules are found."""
    spec = importlib.machinery.ModuleSpec(name, None, origin=vmx.__file__)
    spec.submodule_search_locations = folders
    module = importlib.util.module_from_spec(spec)
    module.__file__ = str(Path(folders[0], "__init__.py")) if folders else vmx.__file__
    vars(module).update(names)
    return module


def _with_native_tools(module: ModuleType) -> ModuleType:
    """onnxruntime's quantisers take some functions from its native module."""

    def find(name: str) -> Any:
        original = None if name.startswith("__") else _original.module(module.__name__)
        if original is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return getattr(original, name)

    vars(module)["__getattr__"] = find
    return module


def install(fallback: bool) -> None:
    state = _original.state
    state.falls_back = fallback
    if state.stand_ins:
        return
    if sys.modules.get("onnxruntime") is not None:
        logging.getLogger("vmx").warning(
            "onnxruntime was imported before vmx.install(), and modules that already have it keep it"
        )
    found = importlib.util.find_spec("onnxruntime")
    folders = list(found.submodule_search_locations or ()) if found else []
    if not folders:
        sys.meta_path.append(_DistributionFinder())

    names = {name: getattr(vmx, name) for name in _onnxruntime.__all__} | LACKING
    core = {
        name: _with_native_tools(_stand_in(f"onnxruntime.capi.{name}", names | ONNXRUNTIME_ERRORS, None))
        for name in _CORE
    }
    vars(core["onnxruntime_inference_collection"])["Session"] = vmx.InferenceSession
    capi = _stand_in("onnxruntime.capi", core, [str(Path(folder, "capi")) for folder in folders])
    tools = {
        name.partition(".")[2]: each for name, each in sys.modules.items() if name.rpartition(".")[0] == "onnxruntime"
    }
    top = _stand_in("onnxruntime", tools | names | {"capi": capi, "__version__": ONNXRUNTIME_VERSION}, folders)
    backend = _stand_in("onnxruntime.backend", {}, None)
    vars(backend)["__getattr__"] = lambda name: getattr(vmx.backend if not name.startswith("__") else object, name)
    vars(top)["backend"] = backend

    state.stand_ins = {each.__name__: each for each in (top, capi, backend, *core.values())}
    state.displaced = {name: each for name in state.stand_ins if (each := sys.modules.get(name)) is not None}
    sys.modules.update(state.stand_ins)
