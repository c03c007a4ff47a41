"""The real onnxruntime, where one is installed, even while VMX has taken its name."""

import dataclasses
import importlib
import os
import sys
import threading
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from vmx._errors import ONNXRUNTIME_ERRORS, Error, UnsupportedError
from vmx._model import RunOptions
from vmx._session_options import GraphOptimizationLevel, SessionOptions
from vmx._types import ModelMetadata


@dataclasses.dataclass
class State:
    """What vmx.install() has done."""

    stand_ins: dict[str, ModuleType] = dataclasses.field(default_factory=dict)
    displaced: dict[str, ModuleType] = dataclasses.field(default_factory=dict)
    falls_back: bool = False


state = State()
_lock = threading.RLock()


def module(name: str = "onnxruntime") -> ModuleType | None:
    """None if it is not installed."""
    with _lock:
        if name in state.displaced:
            return state.displaced[name]
        # Its modules import each other by their full names, so for a moment they get those back.
        for each in state.stand_ins:
            sys.modules.pop(each, None)
        sys.modules.update(state.displaced)
        try:
            return importlib.import_module(name)
        except ImportError:
            return None
        finally:
            state.displaced |= {each: sys.modules[each] for each in state.stand_ins if each in sys.modules}
            sys.modules.update(state.stand_ins)


def _options_for(original: ModuleType, options: SessionOptions) -> Any:
    theirs = original.SessionOptions()
    theirs.intra_op_num_threads = max(options.intra_op_num_threads, 0)
    theirs.log_severity_level = options.log_severity_level
    theirs.graph_optimization_level = original.GraphOptimizationLevel(int(options.graph_optimization_level))
    for key, value in options._config_entries.items():
        theirs.add_session_config_entry(key, value)
    for name, size in options.dims.items():
        if isinstance(size, int):
            theirs.add_free_dimension_override_by_name(name, size)
    for path in options.plugins:
        theirs.register_custom_ops_library(os.fspath(path))
    return theirs


def write_optimized(source: Path | bytes, options: SessionOptions) -> None:
    """Writes `optimized_model_filepath`: by onnxruntime's optimiser where there is one, and else as a plain copy."""
    path = Path(options.optimized_model_filepath)
    if path.suffix == ".ort" or options._config_entries.get("session.save_model_format") == "ORT":
        raise UnsupportedError("VMX neither writes nor reads .ort files; use vmx.compile")
    if original := module():
        # The higher levels write operators for one CPU's layout, which VMX does not take.
        level = min(options.graph_optimization_level, GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
        theirs = _options_for(original, options)
        theirs.graph_optimization_level = original.GraphOptimizationLevel(int(level))
        theirs.optimized_model_filepath = str(path)
        original.InferenceSession(source, theirs, ["CPUExecutionProvider"])
        return
    model = source if isinstance(source, bytes) else source.read_bytes()
    if b"\x0a\x08location\x12" in model and (isinstance(source, bytes) or not source.parent.samefile(path.parent)):
        raise UnsupportedError("a model with external data can only be written to its own folder")
    path.write_bytes(model)


class Fallback:
    """onnxruntime's session in the place of a Model."""

    target = "onnxruntime"

    def __init__(
        self,
        original: ModuleType,
        source: Path | bytes,
        options: SessionOptions,
        providers: dict[str, Mapping[str, Any]],
    ) -> None:
        self._original = original
        theirs = _options_for(original, options)
        self._initializers = {
            name: original.OrtValue.ortvalue_from_numpy(array) for name, array in options._initializers.items()
        }
        for name, value in self._initializers.items():
            theirs.add_initializer(name, value)
        self._session = original.InferenceSession(
            source, theirs, [(name, dict(own)) for name, own in providers.items()] or None
        )
        self.inputs, self.outputs = self._session.get_inputs(), self._session.get_outputs()
        self.initializers = self._session.get_overridable_initializers()
        meta = self._session.get_modelmeta()
        self.metadata = ModelMetadata(*(getattr(meta, each.name) for each in dataclasses.fields(ModelMetadata)))

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None,
        run_options: RunOptions | None,
        **placement: object,
    ) -> list[Any]:
        feeds = {name: getattr(value, "_held", value) for name, value in inputs.items()}
        theirs = self._original.RunOptions()
        theirs.terminate = bool(run_options and run_options.terminate)
        try:
            return list(self._session.run(outputs, feeds, theirs))
        except Exception as error:
            if kind := ONNXRUNTIME_ERRORS.get(type(error).__name__):
                raise kind(str(error)) from error
            raise


def take_over(
    source: Path | bytes, options: SessionOptions, providers: dict[str, Mapping[str, Any]], refusal: Error
) -> Fallback:
    """Raises the refusal, unless `install` was asked for a fallback and onnxruntime takes the model."""
    original = module() if state.falls_back else None
    if original is None:
        raise refusal
    try:
        fallback = Fallback(original, source, options, providers)
    except Exception as error:
        raise refusal from error
    warnings.warn(f"onnxruntime runs this model, because VMX refuses it: {refusal}", stacklevel=4)
    return fallback
